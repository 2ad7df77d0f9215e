#!/usr/bin/env bash
# Another user of the machine cannot read or join a job. Each access path is shown to work for the
# job's owner. The two users are numbers that no account has.
#
# transports: default
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
((EUID == 0)) || { echo "SKIPPED: changing user needs root" && exit; }

OWNER=64101 OTHER_USER=64102
run_as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
expect_owner_only() {
  run_as $OWNER "$@" >out 2>&1 || fail "the owner cannot run $*: $(<out)"
  if run_as $OTHER_USER "$@" >out 2>&1; then fail "the other user can run $*"; fi
}

# The tree may be in a directory that only root can enter.
mkdir -p bin lib/ferry
cp -P "$TEST_TREE"/bin/{ferry,mpirun} bin
cp "$TEST_TREE"/lib/libmpi_abi.so.1 lib
cp "$TEST_TREE"/lib/ferry/ferry-auditor.so lib/ferry
compile delayed_join
compile unauthorized_client
export LD_LIBRARY_PATH=$PWD/lib
chmod -R a+rX . && chown $OWNER .

setpriv --reuid $OWNER --regid $OWNER --clear-groups bin/mpirun -n 2 ./delayed_join &
launcher=$!
trap 'kill $launcher 2>/dev/null || :' EXIT
until [[ -e ready ]]; do kill -0 $launcher && sleep 0.05; done
read -r pid socket <ready

expect_owner_only bin/ferry status $launcher
job=$(bin/ferry status --json $launcher | sed -n 's/.*"job": "\(.*\)".*/\1/p')
for endpoint in "packets $socket" "packets ferry-status/$job/0" "stream ferry-status/$job"; do
  read -ra words <<<"$endpoint"
  expect_output answered run_as $OWNER ./unauthorized_client "${words[@]}"
  expect_output "rejected" run_as $OTHER_USER ./unauthorized_client "${words[@]}"
done

if run_as $OTHER_USER env FERRY_JOB="$socket" FERRY_RANK=1 SKIP_JOIN_DELAY=1 ./delayed_join \
  2>err; then
  fail "the other user joined"
fi
grep -q 'belongs to another user' err || fail "the other user received '$(<err)'"

memory=$(find "/proc/$pid/fd" -lname '/memfd:*' -print -quit)
expect_owner_only head -c 1 "$memory"
expect_owner_only head -c 1 "/proc/$pid/environ"
named=$(awk '$2 ~ /s$/ && $6 !~ /^\/memfd:|gconv/' "/proc/$pid/maps")
[[ -z $named ]] || fail "shared memory has a name: $named"

touch join
wait $launcher || fail "the job failed after the unauthorized connections"
