#!/usr/bin/env bash
# Usage: package.sh TREE TOOLCHAIN. Rebuilds what `muster run` needs in an installed TREE for an old glibc, and packs it.
set -euo pipefail
tree=$(realpath "$1") toolchain=$2
oldest_glibc=2.28 most_megabytes=20
bundled=$tree/lib/muster/bundled

# The system's own header-only and static libraries, as the tests had them, but not its C library's headers.
stage_dependencies() {
  local system
  system=$(gcc -print-multiarch)
  mkdir -p "$1/include" "$1/lib"
  ln -sft "$1/include" /usr/include/{boost,fmt,rapidjson,sodium,sodium.h,spdlog,yaml.h,zconf.h,zlib.h,"$system"/curl}
  ln -sft "$1/lib" /usr/lib/"$system"/lib{boost_program_options,sodium,yaml,z}.a
}

build_portable() {
  local compiler=$toolchain/bin/x86_64-conda-linux-gnu
  stage_dependencies build-portable/dependencies
  CC=$compiler-gcc CXX=$compiler-g++ cmake --preset portable \
    -DCMAKE_PREFIX_PATH="$PWD/build-portable/dependencies;$toolchain" >/dev/null
  cmake --build build-portable --parallel "$(nproc)" --target muster_runtime
  cp -r build-portable/bin "$tree"
  cp -r build-portable/lib/muster "$tree/lib"
}

bundle_pmix() {
  local library
  mkdir -p "$bundled"
  for library in $(LD_LIBRARY_PATH=$toolchain/lib ldd "$tree/lib/muster/pmix_host.so" | grep -o "$toolchain/[^ ]*"); do
    strip -o "$bundled/${library##*/}" "$library"
    python3 tools/copy_licence.py "$toolchain" "${library##*/}" "$tree/share/licences"
  done
  for library in libboost-program-options1.81-dev libfmt-dev libsodium-dev libspdlog-dev libyaml-dev rapidjson-dev zlib1g-dev; do
    install -D --mode 644 "/usr/share/doc/$library/copyright" "$tree/share/licences/${library%-dev}/copyright"
  done
  # shellcheck disable=SC2016
  {
    "$toolchain/bin/patchelf" --remove-rpath "$tree/bin/muster" "$tree"/lib/muster/plugins/*
    "$toolchain/bin/patchelf" --force-rpath --set-rpath '$ORIGIN' "$bundled"/*
    "$toolchain/bin/patchelf" --force-rpath --set-rpath '$ORIGIN/bundled' "$tree/lib/muster/pmix_host.so"
  }
}

check_portable() {
  local newest foreign megabytes
  newest=$(readelf --version-info "$@" | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -1)
  foreign=$(readelf --dynamic "$@" | grep -Po 'NEEDED.*\[\K[^]]*' |
    grep -Ev '^(lib(c|m|dl|rt|util|pthread)\.so|ld-linux)' | grep -Fvx "$(ls "$bundled")" || true)
  megabytes=$(($(cat "$@" | wc -c) / 1000000 + 1))
  echo "package: \`muster run\` takes under $megabytes MB, and needs glibc $newest ${foreign:+and $foreign}"
  printf '%s\n' "$newest" $oldest_glibc | sort -V --check=quiet && [[ -z $foreign ]] && ((megabytes <= most_megabytes)) &&
    return
  echo "package: expected $most_megabytes MB at most, and nothing but glibc $oldest_glibc" >&2
  return 1
}

build_portable
bundle_pmix
check_portable "$tree/bin/muster" "$tree"/lib/muster/{pmix_host.so,plugins/*,bundled/*}
archive=dist/$("$tree/bin/muster" --version | tr ' ' -).tar.gz
tar --create --gzip --owner 0 --group 0 --file "$archive" --directory "${tree%/*}" "${tree##*/}"
echo "package: wrote $archive"
