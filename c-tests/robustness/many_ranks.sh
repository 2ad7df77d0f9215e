#!/usr/bin/env bash
# 256 ranks on one node, each communicating with every other, under a hard limit of 1024
# descriptors. With fewer, down to none to spare, a job runs or names the limit to raise.
#
# timeout: 300
# variant: -- 256
# variant: FERRY_TRANSPORTS=tcp -- 256
#   slow: yes
# variant: -- few-descriptors
# variant: FERRY_TRANSPORTS=tcp -- few-descriptors
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
compile smoke_test

if [[ $1 != few-descriptors ]]; then
  ulimit -n 1024
  expect_output "$1 ranks" mpirun -n "$1" ./smoke_test all-pairs
  exit
fi

failure_count=0 max_failure_count=20
# libfabric opens descriptors of its own.
[[ ${FERRY_TRANSPORTS:-} != libfabric ]] || max_failure_count=32
for ((limit = 5; ; limit++)); do
  if output=$(mpirun -n 2 prlimit --nofile=$limit ./smoke_test all-pairs 2>&1); then break; fi
  [[ $output == *"ulimit -n"* ]] || fail "with $limit descriptors: $output"
  ((++failure_count < max_failure_count)) || fail "$limit descriptors are not enough"
done
((failure_count > 0)) || fail "no limit was low enough"
