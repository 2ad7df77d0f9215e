#!/usr/bin/env bash
# A host whose link goes down is reported, and both sides terminate their ranks. A host that is down
# at launch is reported too. The ranks only sleep, so the launcher must detect the failure.
#
# slow: yes
# timeout: 90
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
enter_sandbox host-box --ssh -- "$@"

cp "$(command -v sleep)" failing_rank
: >out
{
  until (($(wc -l <out) == 2)); do sleep 0.05; done
  ip link set host2 down
} &
expect_exit 1 "mpirun: lost host host2, and its ranks with it: it has been silent for 20 s" \
  mpirun --host host1,host2 sh -c 'echo running; exec ./failing_rank 1000'
while list_leftover_processes >/dev/null; do sleep 0.05; done

if mpirun --host host1,host2 true 2>err; then fail "a job ran on a host that is down"; fi
grep "cannot start ranks on host host2" err
