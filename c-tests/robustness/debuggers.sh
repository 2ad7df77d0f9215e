#!/usr/bin/env bash
# Under gdb, Valgrind and AddressSanitizer a correct program gives only its own output, and the two
# checkers still find an application's buffer overrun.
#
# timeout: 240
# variant: -- gdb
# variant: -- valgrind
# variant: FERRY_SHM_SINGLE_COPY=always -- valgrind
#   slow: yes
# variant: FERRY_TRANSPORTS=tcp -- valgrind
#   slow: yes
# variant: -- sanitizer
# variant: FERRY_TRANSPORTS=tcp -- sanitizer
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"

flags=(-g) tool=()
case $1 in
  gdb) tool=(gdb -nx -batch-silent -return-child-result -ex run --args) ;;
  valgrind) tool=(valgrind --quiet --leak-check=full --error-exitcode=9) ;;
  sanitizer) flags+=(-fsanitize=address) ;;
esac
[[ $1 == sanitizer ]] || command -v "$1" >/dev/null || { echo "SKIPPED: $1 is missing" && exit; }
compile smoke_test "${flags[@]}"

expect_exit 0 "" mpirun -n 2 "${tool[@]}" ./smoke_test
[[ $(<out) == "2 ranks" ]] || fail "the output is '$(<out)'"
[[ $1 != gdb ]] || exit 0
if mpirun -n 1 "${tool[@]}" ./smoke_test overrun 2>err; then fail "the overrun was not detected"; fi
grep -q 'smoke_test\.c:' err || fail "no line is named in '$(<err)'"
