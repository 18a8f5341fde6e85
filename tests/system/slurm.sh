#!/bin/bash
# Runs a command under a one-node Slurm with two dummy GPUs: slurm.sh FOLDER COMMAND...
# It is to be started in new network, mount and process namespaces, so nothing can be reached, or is left behind.
set -euo pipefail
state=$1
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo # or the resolver takes this host to have no IPv4
hostname node
echo "127.0.0.1 localhost node" > "$state/hosts"
mount --bind "$state/hosts" /etc/hosts
for folder in /run /etc/slurm /etc/munge; do mount -t tmpfs -o mode=755 none $folder; done
mkdir /run/{munge,slurmctld,slurmd}
mknod /run/gpu0 c 1 3
mknod /run/gpu1 c 1 5

export SLURM_CONF=/etc/slurm/slurm.conf
cat > $SLURM_CONF <<END
ClusterName=test
SlurmctldHost=node
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MpiDefault=none
MinJobAge=900
GresTypes=gpu
NodeName=node CPUs=6 RealMemory=128000 Gres=gpu:2
PartitionName=all Nodes=node Default=YES State=UP
END
echo "Name=gpu File=/run/gpu[0-1] Flags=nvidia_gpu_env" > /etc/slurm/gres.conf

mungekey --create
munged --force --log-file="$state/munged.log" --seed-file=/run/munge/seed
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format=%T | grep --quiet --line-regexp idle; do sleep 0.2; done'

trap 'squeue --noheader --states=all --Format=State,NumCPUs,tres-per-job,Comment:80 > "$state/jobs"' EXIT
"$@"
