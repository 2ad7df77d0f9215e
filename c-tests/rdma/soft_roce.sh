#!/usr/bin/env bash
# Verbs on the kernel's software RoCE device, in a virtual machine, under low memlock limits.
# "make test-rdma" runs the full set.
#
# transports: default
# timeout: 1800
# variant: -- quick
# variant: -- fork
# variant: -- doctor
# variant: -- windows
#   slow: yes
# variant: -- connections
#   slow: yes
# variant: -- ports
#   slow: yes
# variant: -- rails
#   slow: yes
# variant: -- fallbacks
#   slow: yes
# variant: -- pmi
#   slow: yes
# variant: -- deadlocks
#   slow: yes
# variant: -- sharing
#   slow: yes
# variant: -- large 131072
#   slow: yes
# variant: -- large 8192
#   slow: yes
# variant: -- large 1024
#   slow: yes
set -euo pipefail

vm=$TEST_SOURCES/../tools/rdma-vm
[[ -e $TEST_TREE/lib/ferry/libferry_verbs.so ]] || { echo "SKIPPED: built without verbs" && exit; }
reason=$("$vm" --check 2>&1) || { echo "SKIPPED: $reason" && exit; }

[[ $1 == doctor ]] || for program in exchange replaced_pages other_user link_down \
  fork_protection adapter_limits windows; do
  mpicc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -I "$TEST_SOURCES" \
    "$TEST_SOURCES/rdma/programs/$program.c" -o $program -rdynamic -Wl,--as-needed -libverbs
done
[[ $1 != deadlocks ]] || mpicc -O1 -I "$TEST_SOURCES" "$TEST_SOURCES/deadlock/reported.c" -o reported
[[ $1 != large ]] || install "$("$TEST_PEER_TOOL" benchmarks)/osu_bibw" .
[[ $1 != pmi ]] || set -- pmi "$("$TEST_PEER_TOOL" prefix mpich)/bin/mpiexec.hydra"
chmod 755 .
"$vm" --mem 3072 --timeout 1700 -- "$TEST_SOURCES/rdma/programs/guest.sh" "$@"
