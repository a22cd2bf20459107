#!/bin/bash
# Usage: slurm.sh TRACKING, under sandbox.sh. Runs a Slurm with MUNGE, whose nodes n1 to n3 each have a network and a
# name of their own. TRACKING is cgroup or linuxproc. It makes the file `ready` when jobs can be submitted.
set -euo pipefail
export SLURM_CONF=$PWD/slurm.conf
subnet=10.77.0

cat >slurm.conf <<END
ClusterName=sandbox
SlurmctldHost=sandbox($subnet.254)
SlurmUser=root
ProctrackType=proctrack/$1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation=/var/lib/slurm
SlurmdSpoolDir=/var/lib/slurmd-%n
SlurmdPidFile=/run/slurmd-%n.pid
MailProg=/bin/true
# A job that is queued again waits for this long, which is two minutes by default.
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=n[1-3] CPUs=4 RealMemory=2000
PartitionName=all Nodes=ALL Default=YES
END
echo CgroupPlugin=cgroup/v1 >cgroup.conf
mkdir -p /run/munge /var/lib/slurm

mungekey --create --keyfile munge.key
munged --force --key-file munge.key --seed-file munge.seed --log-file /var/log/munged.log

ip link add cluster up type bridge
ip address add $subnet.254/24 dev cluster
for number in 1 2 3; do
  node=n$number
  echo "$subnet.$number $node" >>/etc/hosts
  ip netns add $node
  ip link add $node master cluster up type veth peer eth0 netns $node
  printf '%s\n' "address add $subnet.$number/24 dev eth0" "link set eth0 up" "link set lo up" | ip -netns $node -batch -
done

slurmctld -D >/var/log/slurmctld.log 2>&1 &
for node in n{1..3}; do
  nsenter --net=/run/netns/"$node" unshare --uts sh -c "hostname $node && exec slurmd -D" >/var/log/"$node".log 2>&1 &
done
until [[ $(sinfo --noheader --format %D/%T) == 3/idle ]]; do sleep 0.2; done
touch ready
wait
