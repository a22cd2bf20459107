# shellcheck shell=bash disable=SC2034
# What ./dev installs: Debian's packages, and pinned tools and frameworks in a cache outside the checkout.

cache=${MUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/muster}
export MUSTER_CACHE=$cache
python_tools=$cache/tools/bin

# Debian 12's default Boost is too old.
boost=
if grep -qs bookworm /etc/os-release; then boost=1.81; fi
library_packages=(
  "libboost$boost-dev" "libboost-program-options$boost-dev"
  rapidjson-dev libspdlog-dev libsodium-dev zlib1g-dev libyaml-dev libre2-dev libcurl4-openssl-dev
  libpmix-dev libopenmpi-dev libdnnl-dev
)
build_packages=(g++ cmake ninja-build pkg-config "${library_packages[@]}")
test_packages=(ccache openmpi-bin libgtest-dev libgmock-dev librapidcheck-dev "libboost-context$boost-dev" zsh)

need_packages() {
  local missing=() package as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "dev: this is not Debian; make sure that you have the like of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "dev: installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# A folder in the cache is current if it holds a copy of the list that it was made from.
is_current() {
  cmp -s "$1" "$2/made-from.txt"
}

need_pip_environment() {
  local list=tools/environments/$1.txt folder=$cache/$1
  is_current "$list" "$folder" && return
  need_packages python3-venv
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --requirement "$list"
  cp "$list" "$folder/made-from.txt"
}

# It runs on the benchmarks' own PyTorch, which must not get its packages.
need_ft_launcher() {
  local list=tools/environments/ft-launcher.txt folder=$cache/ft-launcher
  is_current $list "$folder" && return
  "$cache/torch/bin/python" -m venv --clear --system-site-packages "$folder"
  "$folder/bin/pip" install --quiet --requirement $list
  cp $list "$folder/made-from.txt"
}

need_newest_releases() {
  need_pip_environment newest
  "$cache/newest/bin/pip" install --quiet --upgrade --requirement tools/environments/newest.txt
}

# Without micromamba, the tests' PyTorch comes from PyPI. That build is larger, as it brings CUDA along.
install_torch_by_pip() {
  need_packages python3-venv
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet torch==2.13.0 numpy safetensors==0.8.0
}

need_environment() {
  local list=tools/environments/$1.txt folder=$cache/$1
  is_current "$list" "$folder" && return
  echo "dev: installing the $1 environment into $folder" >&2
  rm -rf "$folder"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge --file "$list"
    # conda-forge builds DeepSpeed for CUDA only, and has no torchtune.
    [[ $1 != libraries ]] ||
      DS_ACCELERATOR=cpu "$folder/bin/pip" install --quiet deepspeed==0.17.6 torchtune==0.6.1 torchao==0.11.0
    # This accelerate pins threads, which shows only with the OpenMP of conda-forge's PyTorch.
    [[ $1 != torch-2.8 ]] || "$folder/bin/pip" install --quiet accelerate==1.16.0
    # Horovod beside another PyTorch than it was built for, as an upgrade leaves it.
    [[ $1 != broken-horovod ]] || cp -r "$cache"/horovod/lib/python3.9/site-packages/horovod* "$folder/lib/python3.9/site-packages"
  elif [[ $1 == torch ]]; then
    install_torch_by_pip "$folder"
  else
    echo "dev: the $1 environment comes from conda-forge; install micromamba first" >&2
    return 1
  fi
  cp "$list" "$folder/made-from.txt"
}

# The files of a small Debian, from which tests make images.
need_debian_root() {
  [[ ! -e $cache/debian ]] || return 0
  need_packages debootstrap
  rm -rf "$cache/debian.new"
  debootstrap --variant minbase bookworm "$cache/debian.new" >/dev/null
  rm -r "$cache"/debian.new/var/{cache,lib}/apt
  mv "$cache/debian.new" "$cache/debian"
}

need_python() {
  local folder=$cache/python-$1
  [[ -x $folder/bin/python ]] || micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "python=$1"
}
