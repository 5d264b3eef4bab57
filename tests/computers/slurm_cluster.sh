#!/bin/sh
# Boots a Slurm cluster with a login node. Run it in new mount, network, host name and process namespaces.
# $1 has Debian's packages, unpacked. $2 has etc/, which is laid over /etc, and takes the logs.
set -eu
PATH=/usr/sbin:/usr/bin
packages=$1 folder=$2

# The daemons go by their own names: under Debian's they drop all GRES.
mkdir -p "$folder/usr/sbin"
for daemon in slurmctld slurmd slurmstepd; do ln -s "$daemon-wlm" "$folder/usr/sbin/$daemon"; done
mount -t overlay overlay -o "lowerdir=$folder/usr:$packages/usr:/usr" /usr
mount -t overlay overlay -o "lowerdir=$folder/etc:/etc" /etc
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/gpus /run/munge /run/slurm /run/sshd
echo PrivateData=usage > /run/slurm/private.conf # for settings that a test changes
hostname login
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, Slurm resolves no address
for index in 0 1 2 3; do mknod -m 666 "/run/gpus/$index" c 1 3; done

mungekey --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file "$folder/munged.log" --seed-file /run/munge/seed
slurmctld -L "$folder/slurmctld.log"
for node in $(sed -n 's/^NodeName=\([a-z0-9-]*\) .*Port=.*/\1/p' /etc/slurm/slurm.conf); do
  slurmd -N "$node" -L "$folder/$node.log"
done
/usr/sbin/sshd -f /etc/ssh/login_node -E "$folder/sshd.log"
echo booted
exec cat
