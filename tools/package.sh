#!/usr/bin/env bash
# Usage: package.sh TREE TOOLCHAIN. Rebuilds what `muster run` needs in an installed TREE for an old glibc, and packs it.
set -euo pipefail
tree=$(realpath "$1") toolchain=$2
oldest_glibc=2.28 most_megabytes=20
bundled=$tree/lib/muster/bundled
# shellcheck source=tools/portable.sh
source tools/portable.sh

build_portable() {
  stage_dependencies build-portable/dependencies
  with_portable_compiler cmake --preset portable \
    -DCMAKE_PREFIX_PATH="$PWD/build-portable/dependencies;$toolchain" >/dev/null
  cmake --build build-portable --parallel "$(nproc)" --target muster_runtime
  cp -r build-portable/bin "$tree"
  cp -r build-portable/lib/muster "$tree/lib"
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
bundle_pmix "$tree"
remove_search_paths "$tree/bin/muster" "$tree"/lib/muster/plugins/*
check_portable "$tree/bin/muster" "$tree"/lib/muster/{pmix_host.so,plugins/*,bundled/*}
archive=dist/$("$tree/bin/muster" --version | tr ' ' -).tar.gz
tar --create --gzip --owner 0 --group 0 --file "$archive" --directory "${tree%/*}" "${tree##*/}"
echo "package: wrote $archive"
