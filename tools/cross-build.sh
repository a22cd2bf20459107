#!/usr/bin/env bash
# Usage: cross-build.sh SYSROOT PACKAGE... Builds Muster for aarch64 into build-aarch64, against Debian's arm64 packages.
set -euo pipefail
sysroot=$1
shift

# The packages are only unpacked, so this system's own are left alone.
make_sysroot() {
  local packages link
  packages=$(printf '%s,' "$@" libstdc++-12-dev)
  [[ $(cat "$sysroot/made-from.txt" 2>/dev/null) != "$packages" ]] || return 0
  rm -rf "$sysroot"
  mmdebstrap --quiet --variant extract --architectures arm64 --include "$packages" bookworm "$sysroot"
  # An absolute link would lead out of the sysroot.
  find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln --symbolic --force --no-dereference --relative "$sysroot$(readlink "$link")" "$link"
  done
  echo "$packages" >"$sysroot/made-from.txt"
}

make_sysroot "$@"
export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig
cmake --preset aarch64 -DCMAKE_SYSROOT="$sysroot" >/dev/null
cmake --build build-aarch64 --parallel "$(nproc)" --target muster_runtime
