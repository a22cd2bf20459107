#!/usr/bin/env bash
# Usage: wheel.sh CACHE. Makes a manylinux wheel in dist/, with the environments that ./dev has put into CACHE.
#
# scikit-build-core builds it, as it does for `pip install .`, but with the compiler for an old glibc. Then the libraries
# are added that it must bring. `auditwheel repair` would do that by putting a Python script in the program's place, so
# auditwheel only checks the result and tags it.
set -euo pipefail
cache=$1
toolchain=$cache/portable tools=$cache/wheel work=$PWD/build-wheel
# shellcheck source=tools/portable.sh
source tools/portable.sh

static_runtime="-s -static-libstdc++ -Wl,--gc-sections"
settings=(
  -DCMAKE_PREFIX_PATH="$work/dependencies;$toolchain" -DCMAKE_SKIP_RPATH=ON
  -DBoost_NO_BOOST_CMAKE=ON -DBoost_NO_WARN_NEW_VERSIONS=ON
  -DCMAKE_{EXE,MODULE}_LINKER_FLAGS="$static_runtime -static-libgcc"
  -DCMAKE_SHARED_LINKER_FLAGS="$static_runtime" # libmuster.so throws to its caller, so they must share the unwinder.
)

# Open MPI and oneDNN are their makers' wheels, as they will be where the extra `train` is installed.
stage_training_libraries() {
  local staged=$work/dependencies
  ln -sft "$staged/include" "$tools"/include/{mpi*.h,oneapi}
  ln -sft "$staged/lib" "$tools/lib/libdnnl.so"
  ln -sf "$tools/lib/libmpi.so.40" "$staged/lib/libmpi.so"
  mkdir -p "$staged/lib/pkgconfig"
  printf '%s\n' "Name: Open MPI" "Description: from PyPI" "Version: 5" "Cflags: -I$staged/include" \
    "Libs: -L$staged/lib -lmpi" >"$staged/lib/pkgconfig/ompi-c.pc"
}

build_plain_wheel() {
  local quoted
  printf -v quoted '%q ' "${settings[@]}" -DMUSTER_CUDA=OFF
  rm -rf "$work"/{plain,unpacked,packed,checked}
  CMAKE_ARGS=$quoted with_portable_compiler "$tools/bin/python" -m build --wheel --no-isolation --outdir "$work/plain" \
    --config-setting build-dir="$work/cpu"
}

# Where NVIDIA's wheels are, as seen from the backends' folder, for any Python that the wheel may be installed with.
nvidia_folders() {
  local folder
  for folder in python3.{8..20}/{site,dist}-packages/nvidia/{"$1",nccl}/lib; do
    echo "\$ORIGIN/../../$folder"
  done | paste --serial --delimiters :
}

# Usage: add_cuda_backend TREE RELEASE FOLDER, where FOLDER is that of cuBLAS in NVIDIA's wheel.
add_cuda_backend() {
  local backend=$1/lib/muster/backends/cuda-$2.so
  with_portable_compiler tools/cuda-backend.sh "$cache/cuda-$2" "$work/cuda-$2" "$backend" "${settings[@]}"
  search_in "$(nvidia_folders "$3")" "$backend"
  python3 tools/copy_licence.py "$cache/cuda-$2" libcudart_static.a "$1/share/licences/cuda-$2"
}

add_libraries() {
  local tree=$1
  remove_search_paths "$tree/../scripts/muster" "$tree"/lib/libmuster.so* "$tree"/lib/muster/plugins/*
  bundle_pmix "$tree"
  bundle "$tree" "$toolchain/lib/libgomp.so.1"
  search_in "\$ORIGIN/../bundled:\$ORIGIN/../.." "$tree/lib/muster/backends/cpu.so"
  add_cuda_backend "$tree" 12 cublas
  add_cuda_backend "$tree" 13 cu13
  # That is where tools which collect notices look for them.
  mv "$tree/share/licences" "$(echo "$tree"/../../*.dist-info)/licenses"
}

check_and_tag() {
  local from_other_wheels=(--exclude={libmpi,libdnnl,libcublasLt,libnccl}".so.*") wheel
  PATH=$toolchain/bin:$PATH "$tools/bin/auditwheel" repair --plat manylinux_2_28_x86_64 --only-plat \
    "${from_other_wheels[@]}" --wheel-dir "$work/checked" "$1"
  wheel=$(echo "$work"/checked/*.whl)
  if python3 -m zipfile --list "$wheel" | grep -F muster_run.libs/; then
    echo "wheel: auditwheel had to add these libraries; bundle them in add_libraries" >&2
    return 1
  fi
  cp "$wheel" dist
  echo "wheel: wrote dist/${wheel##*/}, $(stat --format %s "$wheel") bytes"
}

stage_dependencies "$work/dependencies"
stage_training_libraries
build_plain_wheel
"$tools/bin/wheel" unpack --dest "$work/unpacked" "$work"/plain/*.whl
add_libraries "$work"/unpacked/*/*.data/data
mkdir -p "$work/packed" dist
"$tools/bin/wheel" pack --dest-dir "$work/packed" "$work"/unpacked/*
check_and_tag "$work"/packed/*.whl
