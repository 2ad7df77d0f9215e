#!/usr/bin/env bash
# Each failure ends a job on three hosts with one message, and leaves no process or file.
#
# variant: -- causes
# variant: -- kills 12
# variant: -- kills 200
# slow: yes
# timeout: 600
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
enter_sandbox host-box -- "$@"

compile failing_rank
mount -t tmpfs tmpfs /dev/shm
export TMPDIR=/dev/shm FERRY_LAUNCH_FAN_OUT=2
job=(mpirun --host "host1,host2,host3" -n 5 ./failing_rank)

expect_clean_exit() {
  expect_exit "$@"
  grep -q "final output" out || fail "output was lost by ${*:3}"
  if list_leftover_processes || [[ -n $(ls -A /dev/shm) ]]; then
    fail "something outlived ${*:3}"
  fi
}

if [[ $1 == causes ]]; then
  expect_clean_exit 42 \
    "mpirun: rank 1 on host host2: aborted with code 42 (MPI_Abort or a fatal MPI error)" \
    "${job[@]}" abort 1 42
  expect_clean_exit 1 \
    "mpirun: rank 2 on host host3: exited with status 0 without calling MPI_Finalize" \
    "${job[@]}" exit 2 0
  "${job[@]}" >out &
  until grep -q running out; do sleep 0.05; done
  kill -KILL $!
  while list_leftover_processes >/dev/null; do sleep 0.05; done
else
  RANDOM=1
  for ((round = 0; round < $2; round++)); do
    rank=$((RANDOM % 5))
    # Many kills occur before or inside MPI_Init.
    delay_microseconds=$((RANDOM * 8 >> RANDOM % 10))
    expect_clean_exit 137 "mpirun: rank $rank on host host$((rank % 3 + 1)): killed by SIGKILL" \
      "${job[@]}" kill $rank $delay_microseconds
  done
fi
