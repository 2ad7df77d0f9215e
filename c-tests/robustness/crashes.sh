#!/usr/bin/env bash
# A rank that crashes prints the signal, the MPI call and a backtrace, and dies as it would have.
#
# transports: default
# timeout: 180
# variant: -- reports
# variant: -- handlers
# variant: -- core
set -euo pipefail
# shellcheck source=c-tests/install/programs/common.sh
source "$TEST_SOURCES/install/programs/common.sh"

require_tools addr2line
compile crashing_rank -g -fno-omit-frame-pointer
ulimit -S -c 0

# Prints the pattern of the frame at the source line that is marked with $1.
find_frame() {
  local source=$TEST_SOURCES/robustness/programs/crashing_rank.c
  echo " at .*/crashing_rank.c:$(grep -n "line: $1 " "$source" | cut -d : -f 1)\$"
}

# expect_crash RANK_COUNT MODE STATUS PATTERN...
expect_crash() {
  local status=0 pattern
  mpirun -n "$1" ./crashing_rank "$2" 2>err || status=$?
  [[ $status == "$3" ]] || fail "status $status in mode $2: $(<err)"
  for pattern in "${@:4}"; do grep -qE -- "$pattern" err || fail "no '$pattern' in: $(<err)"; done
}

# expect_no_report MODE STATUS
expect_no_report() {
  expect_crash 1 "$@"
  if grep '^ferry:' err; then fail "mode $1 is reported"; fi
}

case $1 in
  reports)
    expect_crash 2 store 139 '^ferry: rank 1 on host .*: SIGSEGV at address 0x10 \(address not mapped\)$' \
      "#0 +store_value$(find_frame store)" "crash$(find_frame caller)" '^mpirun: rank 1 .* SIGSEGV$'
    expect_crash 1 call 139 ', in MPI_Sendrecv$' "$(find_frame call)"
    expect_crash 1 callback 139 ', in MPI_Reduce_local$' "$(find_frame store)"
    expect_crash 2 background 139 'SIGSEGV at address 0x10 .*, in the background progress'
    expect_crash 1 null 139 'at address 0x0 ' "#0 +crash$(find_frame null)"
    (ulimit -s 2048 && expect_crash 1 recursion 139 'stack overflow' "$(find_frame recursion)")
    expect_crash 1 corrupt 134 ': SIGABRT$' "$(find_frame corrupt)"
    expect_crash 2 heap 134 ': SIGABRT$' "$(find_frame heap)"
    expect_crash 1 sent 135 ': SIGBUS$' "$(find_frame sent)"
    expect_crash 4 all 139 "$(find_frame store)"
    mpirun=$(command -v mpirun)
    if PATH=/nonexistent "$mpirun" -n 1 ./crashing_rank store 2>err; then fail "it did not crash"; fi
    grep -E '#0 .*/crashing_rank\+0x' err
    grep 'put addr2line on the PATH' err ;;
  handlers)
    expect_no_report handler-before 41
    expect_no_report handler-after 134
    expect_no_report handler-chained 139
    FERRY_BACKTRACE=0 expect_no_report store 139 ;;
  core)
    require_tools gdb
    if [[ $(</proc/sys/kernel/core_pattern) != core ]] || ! ulimit -S -c unlimited; then
      echo "SKIPPED: core dumps are not written to the working directory"
      exit
    fi
    expect_crash 1 store 139 "$(find_frame store)"
    # shellcheck disable=SC2016 # gdb expands it.
    gdb -nx -batch -ex 'print $_siginfo._sifields._sigfault.si_addr' crashing_rank core* >out
    grep -E "^#0 .*store_value \(\)$(find_frame store)" out
    grep -F '(void *) 0x10' out ;;
esac
