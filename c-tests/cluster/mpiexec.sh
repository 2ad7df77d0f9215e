#!/usr/bin/env bash
# MPICH's mpiexec starts a Ferry program, on one node and on two simulated nodes.
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"

if ! mpiexec=$("$TEST_PEER_TOOL" prefix mpich 2>&1)/bin/mpiexec.hydra; then
  echo "SKIPPED: MPICH is not installed"
  exit
fi
compile shared_file
compile failing_rank
expect_output 000 "$mpiexec" -launcher fork -n 3 ./shared_file
expect_output 00220 "$mpiexec" -launcher fork -hosts 127.0.0.2:2,127.0.0.3:2 -n 5 ./shared_file
expect_output 0020020 "$mpiexec" -launcher fork -hosts 127.0.0.2:2,127.0.0.3:1 -n 7 ./shared_file
status=0
"$mpiexec" -launcher fork -n 3 ./failing_rank abort 1 42 || status=$?
((status == 42)) || fail "MPI_Abort gave status $status"
