#!/usr/bin/env bash
# OSU and IMB programs, built by others against MPICH's ABI, run unchanged. OSU checks its data.
# The arguments are the rank count and the command.
#
# no-output: Fail
# variant: -- 2 osu_latency -c -i 4 -x 1 -m 1:1048576
#   output: Pass
# variant: -- 2 osu_bibw -c -i 2 -x 1 -m 1:131072
#   output: Pass
# variant: -- 2 osu_latency_mt -c -t 2:2 -i 2 -x 1 -m 1:131072
#   output: Pass
# variant: -- 4 osu_mbw_mr -c -i 2 -x 1 -m 1:16384
#   output: Pass
# variant: -- 3 osu_allreduce -c -i 2 -x 1 -m 4:262144
#   output: Pass
# variant: -- 4 osu_alltoallw -c -i 2 -x 1 -m 1:131072
#   output: Pass
# variant: -- 3 osu_ibcast -c -i 2 -x 1 -m 1:131072
#   output: Pass
# variant: -- 3 IMB-MPI1 -iter 3 -msglog 12:17
#   output: All processes entering MPI_Finalize
# variant: -- 3 IMB-NBC -iter 2 -msglog 12:13 -npmin 3
#   output: All processes entering MPI_Finalize
set -euo pipefail

if ! directory=$("$TEST_PEER_TOOL" benchmarks 2>&1); then
  echo "SKIPPED: $directory"
  exit
fi
mpirun -n "$1" "$directory/$2" "${@:3}"
