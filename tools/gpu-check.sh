#!/usr/bin/env bash
# The script of `./dev gpu-bundle`. It needs a GPU, CUDA 13, NCCL and PyTorch, and goes on after a failure.
set -uo pipefail
cd "$(dirname "$0")" || exit
python=$(command -v "${PYTHON:-python3}")
wheels=$("$python" -c 'import glob, site; print(":".join(glob.glob(site.getsitepackages()[0] + "/nvidia/*/lib")))')
export PATH=$PWD/bin:/usr/local/cuda/bin:$PATH
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64:$wheels
failed=()

# The limits add up to less than 8 minutes.
step() {
  local name=$1 seconds=$2
  shift 2
  echo "== $name"
  timeout --kill-after 2 "$seconds" "$@" || failed+=("$name")
}

# NCCL refuses two ranks on one GPU unless they seem to be on different hosts. That checks results, not speed.
two_ranks() {
  # shellcheck disable=SC2016
  step "two ranks on one GPU: $*" 25 env NCCL_SOCKET_IFNAME==lo NCCL_NET=Socket \
    muster run --procs-per-node 2 -- sh -c 'NCCL_HOSTID=rank$MUSTER_RANK exec muster "$@" --device cuda' sh "$@"
}

step "a GPU" 10 nvidia-smi -L
step "kernel tests" 30 bin/kernel_tests --gtest_filter='*/cuda_*'
for tool in memcheck racecheck; do
  step "compute-sanitizer $tool" 40 compute-sanitizer --tool $tool --error-exitcode 1 bin/kernel_tests --gtest_filter='*/cuda_bf16'
done
two_ranks bench --max-bytes 4
two_ranks train --data data --epochs 1 --batch-size 2048 --learning-rate 0.003 --precision bf16 --output out
step "their accuracy" 5 "$python" -c 'import json; m = json.load(open("out/metrics.json")); assert m["accuracy"] > 0.7, m'
step "benchmark" 280 "$python" bench/run.py --muster bin/muster --python "$python" --data data --rounds 1 --only gpu

((${#failed[@]} == 0)) || printf 'FAILED: %s\n' "${failed[@]}"
exit $((${#failed[@]} > 0))
