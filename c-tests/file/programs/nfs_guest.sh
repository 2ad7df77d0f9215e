#!/usr/bin/env bash
# Inside rdma-vm: exports a tmpfs on the loopback interface, and runs ./nfs_clients on two mounts
# of it.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

mkdir -p /tmp/export /tmp/client0 /tmp/client1 /run/rpcbind /run/rpc_pipefs
mount -t tmpfs tmpfs /tmp/export
mount -t tmpfs tmpfs /var/lib/nfs
mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/{etab,rmtab}
# The server sees both mounts as one client, and would not recall that client's delegations.
echo 0 >/proc/sys/fs/leases-enable
rpcbind
exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.1:/tmp/export
rpc.mountd
# With an empty client database, the server skips the NFSv4 grace period.
mount -t rpc_pipefs rpc_pipefs /run/rpc_pipefs
nfsdcld --pipefsdir /run/rpc_pipefs
rpc.nfsd 2
echo Y >/proc/fs/lockd/nlm_end_grace

printf '#!/bin/sh\nshift\nexec sh -c "$*"\n' >/tmp/rsh
chmod +x /tmp/rsh
export FERRY_RSH=/tmp/rsh FERRY_TCP_INTERFACES=lo FERRY_TRANSPORTS=shm,tcp

# run_checks EXPORT MOUNT_OPTIONS LOCK_SCOPE
run_checks() {
  echo "== $2 (at $SECONDS s)"
  for rank in 0 1; do
    mount -t nfs -o "nosharecache,actimeo=600,$2" "127.0.0.1:$1" /tmp/client$rank
  done
  mpirun --host a,b "$PWD/nfs_clients" "$3"
  umount /tmp/client{0,1}
}
run_checks / vers=4.2 global
run_checks /tmp/export vers=3,nolock local
