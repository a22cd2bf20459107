#!/usr/bin/env bash
# Usage: gpu-bundle.sh BUILD FOLDER. Fills FOLDER with what tools/gpu_check runs, taken from a finished BUILD.
set -euo pipefail
build=$1 bundle=$2
source=$(dirname "$0")/..

if [[ ! -f $build/lib/muster/backends/cuda.so ]]; then
  echo "gpu-bundle: this build has no CUDA backend; install the CUDA toolkit and NCCL" >&2
  exit 1
fi
rm -rf "$bundle"
install -D --strip -t "$bundle/bin" "$build/bin/muster" "$build"/tests/kernel_{tests,times}
install -D --strip -t "$bundle/lib/muster/plugins" "$build/lib/muster/plugins/local.so"
install -D --strip -t "$bundle/lib/muster/backends" "$build/lib/muster/backends/cuda.so"
install -D --mode 644 -t "$bundle/bench" "$source"/bench/*.py
install -D --mode 644 -t "$bundle/gpu_check" "$source"/tools/gpu_check/*.py
install "$source/tools/gpu_check/check.sh" "$bundle/check"
cp -r /usr/share/datasets/fashion-mnist "$bundle/data"
# The CPU backend needs MPI and oneDNN, so its weights travel in its place.
PYTHONPATH=$source/tools python3 -m gpu_check.reference "$build/bin/muster" "$bundle/sample"
