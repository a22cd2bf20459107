#!/usr/bin/env bash
# Usage: gpu-bundle.sh TREE. Packs a packaged TREE with what gpu-check.sh runs.
set -euo pipefail
bundle=dist/muster-gpu-bundle
most_bytes=60000000

if [[ ! -f $1/lib/muster/backends/cuda.so ]]; then
  echo "gpu-bundle: this build has no CUDA backend; install the CUDA toolkit and NCCL" >&2
  exit 1
fi
rm -rf $bundle
cp -r "$1" $bundle
rm $bundle/lib/muster/backends/cpu.so # It needs MPI.
strip -o $bundle/bin/kernel_tests build/tests/kernel_tests
cp -r /usr/share/datasets/fashion-mnist $bundle/data
install -Dt $bundle/bench bench/*.py
cp tools/gpu-check.sh $bundle/check
tar --create --gzip --file $bundle.tar.gz --directory dist ${bundle#*/}
rm -r $bundle

bytes=$(stat -c %s $bundle.tar.gz)
echo "gpu-bundle: wrote $bundle.tar.gz, $bytes bytes of $most_bytes at most; unpack it, and run ./check there"
((bytes <= most_bytes))
