#!/usr/bin/env bash
# Files on the kernel's NFS server, in a virtual machine. Each rank has an independent mount.
#
# transports: default
# timeout: 600
set -euo pipefail

vm=$TEST_SOURCES/../tools/rdma-vm
reason=$("$vm" --check 2>&1) || { echo "SKIPPED: $reason" && exit; }
[[ -x /usr/sbin/rpc.nfsd ]] || { echo "SKIPPED: run: apt-get install nfs-kernel-server" && exit; }

mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" "$TEST_SOURCES/file/programs/nfs_clients.c" -o nfs_clients
"$vm" --mem 1024 --timeout 550 --module nfsd --module nfsv3 --module nfsv4 -- \
  "$TEST_SOURCES/file/programs/nfs_guest.sh"
