#!/bin/bash
# Usage: sandbox.sh FOLDER COMMAND...
#
# Runs a scheduler as root of a machine of its own: with its own processes, mounts and cgroups, and a network that has no
# way out. FOLDER holds its state, and FOLDER/pid names a process to `nsenter`. SIGTERM ends all of it.
set -euo pipefail
folder=$1
shift
hierarchies=(blkio cpu cpuacct cpuset devices freezer memory pids systemd)

# A kubelet would otherwise change how the real machine panics and overcommits.
protect_kernel_settings() {
  for settings in /proc/sys/{fs,kernel,vm}; do mount --bind --read-only "$settings" "$settings"; done
}

mount_own_cgroups() {
  mount --types sysfs sysfs /sys
  mount --types tmpfs tmpfs /sys/fs/cgroup
  for name in "${hierarchies[@]}"; do
    local options=$name
    [[ $name != systemd ]] || options=none,name=systemd
    mount --mkdir --types cgroup --options "$options" cgroup "/sys/fs/cgroup/$name"
  done
}

mount_own_state() {
  mount --types tmpfs tmpfs /run
  mkdir -p lib log
  echo "127.0.0.1 localhost sandbox" >hosts
  echo "nameserver 127.0.0.1" >resolv.conf
  for path in /var/lib /var/log /etc/hosts /etc/resolv.conf; do mount --bind "${path##*/}" "$path"; done
  mount --make-rshared / # A kubelet needs that. It reaches no further than the sandbox.
}

become_init() {
  cd "$folder"
  hostname sandbox
  ip link set lo up
  protect_kernel_settings
  mount_own_cgroups
  mount_own_state
  exec catatonit -- "$@"
}

# They are below ours, so that our limits hold for the sandbox too.
make_cgroups() {
  for name in "${hierarchies[@]}"; do
    local ours
    ours=/sys/fs/cgroup/$name$(grep -E "^[0-9]+:(name=)?$name:" /proc/self/cgroup | cut -d: -f3)
    cgroups+=("$ours/muster-sandbox-$$")
    mkdir "${cgroups[-1]}"
    [[ $name != cpuset ]] || cp "$ours"/cpuset.{cpus,mems} "${cgroups[-1]}"
  done
}

# The kernel lets go of a cgroup a moment after its last process has ended.
remove_cgroups() {
  for _ in {1..100}; do
    find "${cgroups[@]}" -depth -type d -delete 2>/dev/null || true
    [[ -n $(ls -d "${cgroups[@]}" 2>/dev/null) ]] || return 0
    sleep 0.1
  done
}

enter_namespaces() {
  for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
  exec unshare --cgroup --ipc --mount --net --pid --uts --mount-proc --kill-child "$0" "$folder" "$@"
}

[[ $$ != 1 ]] || become_init "$@"
cgroups=()
trap remove_cgroups EXIT
make_cgroups
enter_namespaces "$@" &
until init=$(pgrep --parent $!); do
  kill -0 $!
  sleep 0.05
done
trap 'kill -KILL $init; wait' TERM INT
echo "$init" >"$folder/pid"
wait
