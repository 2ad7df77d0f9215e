#!/usr/bin/env bash
# Messages arrive intact over a libfabric whose tcp provider needs no ofi_rxm, where chunks are
# padded, frames are longer and eager data is not copied. The system's version may be older, so this
# loads the one that comes with Open MPI.
#
# output: rank 0: libfabric direct bytes
set -euo pipefail
if ! prefix=$("$TEST_PEER_TOOL" prefix openmpi) || [[ ! -e $prefix/lib/libfabric.so.1 ]]; then
  echo "SKIPPED: needs Open MPI's libfabric: run 'tools/peer install openmpi'"
  exit
fi
export FERRY_TRANSPORTS=libfabric FI_PROVIDER=tcp FERRY_STATS=1
for program in point_to_point/ring libfabric/mixed_bursts; do
  mpicc -O1 -D_GNU_SOURCE -I "$TEST_SOURCES" "$TEST_SOURCES/$program.c" -o program -lm
  mpirun -n 2 env LD_PRELOAD="$prefix/lib/libfabric.so.1" ./program
done
