#!/usr/bin/env bash
# "ferry status" shows each rank to the job's owner alone, and --timeout prints the same view.
#
# portable: no
# output: waiting in MPI_Recv: receiving from rank 0, tag 12, on MPI_COMM_WORLD
set -euo pipefail

mpicc "$TEST_SOURCES/deadlock/programs/slow_sender.c" -o slow_sender
mpirun -n 2 ./slow_sender &
job=$!
trap 'kill $job 2>/dev/null || true' EXIT
until ferry status $job >view && grep -q "waiting in MPI_Recv" view &&
  grep -q "computing, outside MPI since MPI_Send" view; do
  sleep 0.1
done
ferry status --json $job >view.json
grep -q '"unexpected_messages": 1' view.json
grep -q '"tag": 12' view.json

if ((EUID == 0)); then
  exec 3<"$TEST_TREE/bin/ferry"
  setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3 status --json >other_user.json
  grep -q '"jobs": \[\]' other_user.json
fi

if mpirun --timeout 3 -n 2 ./slow_sender; then exit 1; fi
