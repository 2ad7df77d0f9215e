#!/usr/bin/env bash
# The mpi4py wheel passes the tests of its source package, with the library of either vendor's ABI.
#
# timeout: 900
# variant: -- mpich 2
# variant: -- openmpi 2
#   slow: yes
# variant: -- mpich 1
#   slow: yes
# variant: -- mpich 3
#   slow: yes
# variant: -- openmpi 1
#   slow: yes
# variant: -- openmpi 3
#   slow: yes
set -euo pipefail
if ! mpi4py=$("$TEST_PEER_TOOL" mpi4py 2>&1); then
  echo "SKIPPED: $mpi4py"
  exit
fi
export FERRY_NAME_FOLDER=$PWD/names OPENBLAS_NUM_THREADS=1
# MPIX_Comm_revoke is a vendor extension that returns an error.
mpirun -n "$2" --abi "$1" "$mpi4py/bin/python" "$mpi4py/test/main.py" -x testRevoke 2>&1 | tee log
ran=$(sed -nE 's/^Ran ([0-9]+) tests.*/\1/p' log | head -n 1)
skipped=$(sed -nE 's/^OK \(skipped=([0-9]+).*/\1/p' log | head -n 1)
((ran - skipped >= ($2 == 1 ? 1900 : 2000)))
