#!/usr/bin/env bash
# Functions shared by the shell tests.

# Re-executes the test inside tools/BOX, unless it is there already: enter_sandbox BOX [OPTION] --
# "$@"
enter_sandbox() {
  [[ -z ${INSIDE_BOX:-} ]] || return 0
  local box=("$TEST_SOURCES/../tools/$1") error_output
  shift
  while [[ $1 != -- ]]; do box+=("$1") && shift; done
  shift
  if ! error_output=$("${box[@]}" true 2>&1); then
    echo "SKIPPED: $error_output"
    exit
  fi
  INSIDE_BOX=1 exec "${box[@]}" "$0" "$@"
}

# Builds a program from the directory "programs" beside the test: compile NAME [FLAG...]
compile() {
  mpicc -O1 -Wall -Wextra -Werror -D_GNU_SOURCE -I "$TEST_SOURCES" "${0%/*}/programs/$1.c" -o "$1" "${@:2}"
}

fail() {
  echo "CHECK FAILED: $*"
  exit 1
}

# expect_match FILE PATTERN
expect_match() {
  grep -qE "$2" "$1" || fail "no '$2' in: $(<"$1")"
}

skip_without() {
  "$@" &>error_output || { echo "SKIPPED: $(<error_output)"; exit; }
}

# expect_output TEXT COMMAND...
expect_output() {
  local output
  output=$("${@:2}") || fail "status $? from ${*:2}"
  [[ $output == "$1" ]] || fail "'$output' instead of '$1' from ${*:2}"
}

# The job ends with this status, and with this one line on stderr:
# expect_exit STATUS LINE COMMAND...
expect_exit() {
  local status=0
  "${@:3}" >out 2>err || status=$?
  [[ $status == "$1" && $(<err) == "$2" ]] || fail "status $status and '$(<err)' from ${*:3}"
}

# The sandbox has its own PID namespace.
list_leftover_processes() {
  grep -lsE '^[0-9]+ \((failing_rank|ferry|ferry-agent|mpirun)\) [^Z]' /proc/[0-9]*/stat
}
