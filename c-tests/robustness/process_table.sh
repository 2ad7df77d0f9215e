#!/usr/bin/env bash
# A debugger finds each rank's host, executable and process in mpirun's MPIR process table, while
# the ranks wait in MPI_Init.
#
# transports: default
# variant: -- 1 localhost
# variant: -- 3 a:2,b:1
set -euo pipefail
# shellcheck source=c-tests/install/programs/common.sh
source "$TEST_SOURCES/install/programs/common.sh"

require_tools gdb
mpicc "$programs/hello.c" -o hello
printf '#!/bin/sh\nshift\nexec sh -c "$*"\n' >rsh
cat >program <<'PROGRAM'
#!/bin/sh
echo "$FERRY_RANK $$" >>pids
exec ./hello >>output
PROGRAM
chmod +x rsh program
touch output
cat >commands <<'COMMANDS'
set language c
starti
set {int}&MPIR_being_debugged = 1
break *MPIR_Breakpoint
continue
printf "state %d\n", {int}&MPIR_debug_state
set $rank = 0
while $rank < {int}&MPIR_proctable_size
  set $entry = *(char ***)&MPIR_proctable + 3 * $rank
  printf "entry %d %d %s %s\n", $rank, *(int *)($entry + 2), $entry[0], $entry[1]
  set $rank = $rank + 1
end
shell sleep 0.5 && cp output early_output
continue
COMMANDS
FERRY_RSH=$PWD/rsh FERRY_TCP_INTERFACES=lo gdb -nx -batch -return-child-result --readnever -x commands \
  --args "$TEST_TREE/bin/ferry" mpirun -n "$1" --host "$2" ./program | tee log
grep -x 'state 1' log
[[ $(grep '^entry' log | cut -d ' ' -f 2,3) == "$(sort pids)" ]] || fail "the processes are $(<pids)"
[[ $1 == 1 || $(grep '^entry' log | cut -d ' ' -f 4 | xargs) == "a a b" ]] || fail "the hosts differ"
[[ $(grep -cF " $PWD/program" log) == "$1" ]] || fail "the executables differ"
[[ ! -s early_output && $(grep -c "Ferry $1" output) == "$1" ]] || fail "the ranks were not held"
