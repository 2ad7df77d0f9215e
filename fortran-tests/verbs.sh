#!/bin/bash
# The two users' programs on software RDMA, in a virtual machine, with each protocol that the first
# user tried.
#
# slow: yes
# timeout: 3600
set -euo pipefail

if [[ ${1-} == in-guest ]]; then
  export FERRY_TRANSPORTS=verbs
  for flags in 304 305 310; do
    FERRY_STATS=1 mpirun -n 4 --mca btl_openib_flags $flags ./lost_message 200 2>&1 | tee log
    grep -q 'verbs rendezvous sent' log || { echo "CHECK FAILED: verbs was not used"; exit 1; }
  done
  exec mpirun -n 2 --mca btl_openib_eager_limit 20001 ./eager_limit 20001 0.2
fi

vm=$TEST_SOURCES/../tools/rdma-vm
[[ -e $TEST_TREE/bin/mpifort ]] || { echo "SKIPPED: built without Fortran"; exit; }
[[ -e $TEST_TREE/lib/ferry/libferry_verbs.so ]] || { echo "SKIPPED: built without verbs"; exit; }
reason=$("$vm" --check 2>&1) || { echo "SKIPPED: $reason"; exit; }
for program in lost_message eager_limit; do
  mpifort -O2 "$(dirname "$0")/$program.f90" -o $program
done
"$vm" --timeout 3600 -- "$0" in-guest
