#!/usr/bin/env bash
# Run under `unshare -rnm` with a hosts file. Makes the network namespaces a (10.77.0.1) and b (10.77.0.2), joined by
# their eth1, and keeps them until its input closes. Each also has a docker0, with the same address in both.
set -euo pipefail
mount -t tmpfs none /run
mount --bind "$1" /etc/hosts
ip netns add a
ip netns add b
ip link add eth1 netns a type veth peer name eth1 netns b
number=0
for host in a b; do
  ip -n $host link add docker0 type bridge
  ip -n $host address add 172.17.0.1/16 dev docker0
  ip -n $host address add 10.77.0.$((++number))/24 dev eth1
  for link in lo docker0 eth1; do ip -n $host link set $link up; done
done
echo ready
exec cat
