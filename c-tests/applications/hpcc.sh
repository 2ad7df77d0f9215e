#!/usr/bin/env bash
# Debian's HPC Challenge, an Open MPI binary, passes its own checks.
#
# slow: yes
# timeout: 300
# output: ferry: rank 1: shm eager sent
set -euo pipefail
# shellcheck source=c-tests/applications/shared/common.sh
source "$TEST_SOURCES/applications/shared/common.sh"

cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt
mpirun -n 4 hpcc
grep -x -e Success=1 hpccoutf.txt
grep -x -e CommWorldProcs=4 hpccoutf.txt
