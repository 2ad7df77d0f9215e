#!/usr/bin/env bash
# ferry doctor passes healthy hosts, and reports each injected fault.
#
# transports: default
# variant: -- hosts
# variant: -- slurm
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"

# expect_findings STATUS PATTERN... -- COMMAND...
expect_findings() {
  local expected=$1 status=0 patterns=() pattern
  shift
  while [[ $1 != -- ]]; do patterns+=("$1") && shift; done
  "${@:2}" >out 2>&1 || status=$?
  [[ $status == "$expected" ]] || fail "status $status from ${*:2}: $(<out)"
  for pattern in "${patterns[@]}"; do grep -qE "$pattern" out || fail "no '$pattern' in: $(<out)"; done
}

if [[ $1 == slurm ]]; then
  enter_sandbox slurm-box -- "$@"
  expect_findings 0 'through srun' 'reaches every other' -- salloc --quiet -N2 ferry doctor
  exit
fi
enter_sandbox host-box -- "$@"

expect_findings 0 'ok +shared memory' 'ok +version +Ferry' -- ferry doctor
expect_findings 2 'use ferry doctor' -- ferry doctor --hostfile
expect_findings 2 'use ferry doctor' -- ferry doctor -n 2
expect_findings 2 'cannot read the host file' -- ferry doctor --hostfile hosts
printf 'host1:4\nhost2\nhost2\nhost3 slots=2\nhost4 slots=0\n' >hosts
expect_findings 0 '^host1, host2, host3$' 'reaches every other, over tcp' \
  'ok +latency +median [0-9.]+ us' 'ok +bandwidth +median [0-9]+ MB/s; worst .*, from host. to host.' -- \
  ferry doctor --hostfile hosts
expect_findings 0 'WARNING +shared memory' 'Fix: .*FERRY_TRANSPORTS' -- \
  env FERRY_TRANSPORTS=tcp ferry doctor
expect_findings 1 'FAILED .*leave none' -- \
  env FERRY_MISSPELT=1 FERRY_TRANSPORTS=tcp FERRY_TCP_INTERFACES=no0 ferry doctor

cat >login <<LOGIN
case \$1 in
  host1) ulimit -l 64; exec $FERRY_RSH "\$1" "unshare --user --map-root-user \$2" ;;
  host2) exec $FERRY_RSH "\$1" "mount -t tmpfs tmpfs '$PWD' && \$2" ;;
  host3) echo 'ferry-relay Ferry 0.0.1, protocol 1' ;;
  host4) echo 'Permission denied (publickey).' >&2; exit 255 ;;
esac
LOGIN
mkdir inner
(
  export FERRY_RSH="sh '$PWD/login'"
  cd inner
  expect_findings 1 'memlock +64 kB' 'WARNING +paths +cannot enter' \
    'FAILED +start .*host3: it has Ferry 0.0.1' \
    'FAILED +start .*host4.*Permission denied' '^Between 2 hosts' -- \
    ferry doctor --host host1,host2,host3,host4
)

ip -n host2 route add unreachable 192.0.2.1
ip -n host1 route add unreachable 192.0.2.2
expect_findings 1 'FAILED +network .*cannot reach .*FERRY_TCP_INTERFACES' -- \
  ferry doctor --host host1,host2
