#!/usr/bin/env bash
# FERRY_OVERSUBSCRIBED changes the selected algorithm. An invalid algorithm name, or settings that
# differ between ranks, end the job with a report.
#
# transports: default
set -euo pipefail
# shellcheck source=c-tests/collective/programs/nodes.sh
source "$TEST_SOURCES/collective/programs/nodes.sh" aab

expect_failure() {
  local pattern=$1
  if "${@:2}" >report 2>&1; then echo "unexpected success: ${*:2}"; exit 1; fi
  grep -E "$pattern" report || { cat report; exit 1; }
}

build_program barrier
build_program programs/session_barrier

# One node has no hierarchy, so the counts show the default algorithm.
for expected in tcp,yes=linear tcp,no=dissemination shm,no=shared_memory; do
  IFS=',=' read -r transport is_oversubscribed algorithm <<<"$expected"
  FERRY_TRANSPORTS=$transport FERRY_OVERSUBSCRIBED=$is_oversubscribed FERRY_STATS=1 \
    FERRY_COLLECTIVE_ALGORITHMS=barrier:hierarchical mpirun -n 3 ./session_barrier 2>stats
  grep -q "barrier:$algorithm" stats
  # The communicator's creation is a barrier by messages.
  [[ $transport == shm || $(grep -o 'barrier:[a-z]*' stats | sort -u) == "barrier:$algorithm" ]]
done
FERRY_STATS=1 mpirun -n 3 ./session_barrier 2>stats
[[ -s stats && $(<stats) != *algorithm* ]]

expect_failure 'FERRY_COLLECTIVE_ALGORITHMS="bcast:bruck" is not valid.* bcast:\{.*binomial' \
  env FERRY_COLLECTIVE_ALGORITHMS=bcast:bruck mpirun -n 3 ./barrier

for setting in FERRY_OVERSUBSCRIBED=no FERRY_COLLECTIVE_ALGORITHMS=bcast:binomial; do
  pattern="this rank has .*$setting.*, but rank 0 has .*: give all ranks the same values"
  expect_failure "$pattern" mpirun -n 2 ./barrier : -n 1 env $setting ./barrier
  expect_failure "$pattern" run_on_hosts -n 2 ./barrier : -n 1 env $setting ./barrier
  expect_failure '[Dd]eadlock' mpirun -n 2 ./session_barrier : -n 1 env $setting ./session_barrier
done
