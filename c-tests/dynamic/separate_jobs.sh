#!/usr/bin/env bash
# A server outlives the clients that have disconnected, and fails with one that has not.
#
# output: client 1, rank 1
# output: client 3, rank 0
# output: client 4, rank 0
# output: lost its TCP connection to rank 0 of another job
# output: in MPI_Comm_accept
set -euo pipefail
export FERRY_NAME_FOLDER=$PWD/names
mpicc -Wall -Wextra -Werror "$TEST_SOURCES/dynamic/programs/service.c" -o service

FERRY_LONG_WAIT=0.2 mpirun -n 2 ./service serve 4 &
server=$!
sleep 1
mpirun -n 2 ./service ask
./service crash_after || true
# These two programs are the same rank of the same job.
mpirun -n 1 sh -c './service ask && ./service ask'
wait "$server"
[[ -z $(ls names) ]]

mpirun -n 1 ./service serve 1 &
server=$!
./service crash_during || true
if wait "$server"; then exit 1; fi
