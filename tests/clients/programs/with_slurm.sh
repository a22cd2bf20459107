#!/bin/sh
# Runs a command beside a Slurm cluster of the nodes n08 to n10. Start it in new network, mount and PID namespaces.
set -eu
ip link set lo up
ip address add 192.0.2.1/32 dev lo # Slurm resolves nothing on a machine that has only 127.0.0.1.
printf '127.0.0.1 localhost %s\n127.0.0.8 n08\n127.0.0.9 n09\n127.0.0.10 n10\n' "$(hostname)" >hosts
mount --bind hosts /etc/hosts
state=$(mktemp -d)
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
NodeName=n[08-10] NodeAddr=127.0.0.[8-10] Port=[6818-6820] CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
slurmctld -D >slurmctld.log 2>&1 &
for node in n08 n09 n10; do
  mkdir "$state/$node"
  slurmd -D -N $node >$node.log 2>&1 &
done
until [ "$(sinfo --noheader --format %D/%T 2>/dev/null)" = 3/idle ]; do sleep 0.1; done
"$@"
