#!/usr/bin/env bash
# Debian's NetPIPE, an MPICH binary, checks the data of each size.
# It requires two ranks: with more, it hangs under MPICH too.
#
# slow: yes
# timeout: 300
# output: ferry: rank 1: shm eager sent
# output: Integrity check passed
# no-output: Integrity check failed
set -euo pipefail
# shellcheck source=c-tests/applications/shared/common.sh
source "$TEST_SOURCES/applications/shared/common.sh"

mpirun -n 2 NPmpich2 -i -n 5 -u 1048576
