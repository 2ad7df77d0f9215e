#!/usr/bin/env bash
# On hosts whose sysfs lists a Slingshot adapter, the default transports load libfabric. The job
# falls back to TCP, with a warning, unless all ranks start the same provider.
#
# transports: default
set -euo pipefail
if [[ ${1:-} != isolated ]]; then
  /sbin/ldconfig -p | grep 'libfabric.so.1 ' >/dev/null ||
    { echo "SKIPPED: libfabric is not installed"; exit; }
  unshare --map-root-user --mount --net true || { echo "SKIPPED: needs namespaces"; exit; }
  exec unshare --map-root-user --mount --net "$0" isolated
fi
ip link set lo up
mount -t tmpfs none /sys/class
mkdir -p /sys/class/cxi/cxi0
mpicc -D_GNU_SOURCE -I "$TEST_SOURCES" "$TEST_SOURCES/point_to_point/ring.c" -o ring -lm
unset FI_PROVIDER
export FERRY_LAUNCHER=fork FERRY_STATS=1

expect_output() {
  grep -F "$1" output || { cat output; echo "CHECK FAILED: the output lacks '$1'"; exit 1; }
}

FI_PROVIDER=tcp mpirun -n 3 --host a:2,b:1 ./ring &>output
expect_output "rank 0: shm eager sent"
expect_output "rank 2: libfabric eager sent"

mpirun -n 2 --host a,b ./ring &>output
expect_output "libfabric offers no suitable provider"
expect_output "rank 0: tcp eager sent"

mpirun -n 1 --host a env FI_PROVIDER=tcp ./ring : -n 1 --host b ./ring &>output
expect_output "the ranks do not all have the same provider"
expect_output "rank 0: tcp eager sent"

ferry doctor &>output
expect_output "Slingshot, through libfabric"
