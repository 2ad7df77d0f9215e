#!/usr/bin/env bash
# Functions shared by the installation tests.
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
# shellcheck disable=SC2034 # The tests use it.
programs=$TEST_SOURCES/install/programs

require_tools() {
  local tool
  for tool; do
    command -v "$tool" >/dev/null || { echo "SKIPPED: $tool is not installed"; exit; }
  done
}

# Runs the repository's make on the tree under test, without building anything.
make_from_tree() {
  make -s -C "$TEST_SOURCES/.." --assume-old={all,portable} TREE="$TEST_TREE" "$@"
}

# Each program that hello.c or hello.f90 was built into runs on Ferry, alone and under mpirun.
check_hello() {
  local program
  for program; do
    expect_output 'Ferry 1' "$program"
    expect_output $'Ferry 2\nFerry 2' mpirun -n 2 "$program"
  done
}
