#!/usr/bin/env bash
# Usage: cuda-backend.sh TOOLKIT BUILD FILE [CMAKE_OPTION...]
# Builds the CUDA backend in the folder BUILD with a conda-forge TOOLKIT, and writes it to FILE without a search path.
set -euo pipefail
toolkit=$1 build=$2 file=$3
shift 3

cmake --preset release -B "$build" -DCMAKE_SKIP_RPATH=ON "$@" \
  -DCUDAToolkit_NVCC_EXECUTABLE="$toolkit/bin/nvcc" -DCUDAToolkit_ROOT="$toolkit/targets/x86_64-linux" \
  -DNCCL_INCLUDE_DIR="$toolkit/include" -DNCCL_LIBRARY="$toolkit/lib/libnccl.so" >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target muster_backend_cuda
strip -o "$file" "$build/lib/muster/backends/cuda.so"
