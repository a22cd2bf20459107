# shellcheck shell=bash disable=SC2154
# What package.sh and wheel.sh share: building for glibc 2.28 with the conda-forge compiler in $toolchain.

# The system's own header-only and static libraries, as the tests had them, but not its C library's headers.
stage_dependencies() {
  local system
  system=$(gcc -print-multiarch)
  mkdir -p "$1/include" "$1/lib"
  ln -sft "$1/include" /usr/include/{boost,fmt,rapidjson,re2,sodium,sodium.h,spdlog,yaml.h,zconf.h,zlib.h,"$system"/curl}
  ln -sft "$1/lib" /usr/lib/"$system"/lib{boost_program_options,re2,sodium,yaml,z}.a
}

with_portable_compiler() {
  local compiler=$toolchain/bin/x86_64-conda-linux-gnu
  CC=$compiler-gcc CXX=$compiler-g++ CUDAHOSTCXX=$compiler-g++ "$@"
}

# Usage: search_in FOLDERS LIBRARY... The libraries that they load in their turn are looked for there too.
search_in() {
  local folders=$1
  shift
  "$toolchain/bin/patchelf" --force-rpath --set-rpath "$folders" "$@"
}

remove_search_paths() {
  "$toolchain/bin/patchelf" --remove-rpath "$@"
}

# Usage: bundle TREE LIBRARY. Copies one of the toolchain's libraries into the tree, with its licence.
bundle() {
  local copy=$1/lib/muster/bundled/${2##*/}
  mkdir -p "${copy%/*}"
  strip -o "$copy" "$2"
  search_in "\$ORIGIN" "$copy"
  python3 tools/copy_licence.py "$toolchain" "$(basename "$(realpath "$2")")" "$1/share/licences"
}

# It also adds the licences of what is linked statically.
bundle_pmix() {
  local host=$1/lib/muster/pmix_host.so library
  for library in $(LD_LIBRARY_PATH=$toolchain/lib ldd "$host" | grep -o "$toolchain/[^ ]*"); do
    bundle "$1" "$library"
  done
  search_in "\$ORIGIN/bundled" "$host"
  # conda-forge's static libstdc++ and libgcc come without their licence, which is the same as in Debian.
  install -D --mode 644 -t "$1/share/licences/gcc-runtime" /usr/share/doc/libstdc++6/copyright /usr/share/common-licenses/GPL-3
  for library in libboost-program-options1.81-dev libfmt-dev libre2-dev libsodium-dev libspdlog-dev libyaml-dev rapidjson-dev zlib1g-dev; do
    install -D --mode 644 "/usr/share/doc/$library/copyright" "$1/share/licences/${library%-dev}/copyright"
  done
}
