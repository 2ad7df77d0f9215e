#!/usr/bin/env bash
# The checks that run inside rdma-vm, in a directory that contains the programs. The first argument
# selects a check_ function below. Jobs run as a user who is not root, so memlock limits apply.
set -euo pipefail
export FERRY_TRANSPORTS=verbs FERRY_STATS=1
WARNING='too little locked memory'

# run_as_user LIMIT-IN-KB [VARIABLE=VALUE...] COMMAND...
run_as_user() {
  # The soft limit is 0, and Ferry has to raise it.
  output=$(timeout 900 prlimit "--memlock=0:$(($1 << 10))" \
    setpriv --reuid 65534 --regid 65534 --clear-groups \
    --inh-caps +dac_read_search --ambient-caps +dac_read_search \
    env "${@:2}" 2>&1) || fail "the job failed"
}

# run_job LIMIT-IN-KB [VARIABLE=VALUE...] MPIRUN-ARGUMENTS...
run_job() {
  echo "== $* (at $SECONDS s)"
  local limit=$1 variables=()
  shift
  while [[ $1 == *=* ]]; do variables+=("$1") && shift; done
  run_as_user "$limit" "${variables[@]}" mpirun -n 2 "$@"
}
fail() { printf '%s\nCHECK FAILED: %s\n' "$output" "$1" && exit 1; }
get_counter() { sed -n "s/^ferry: rank 0: verbs $1: //p" <<<"$output"; }
expect_counter() { test "$(get_counter "$1")" "$2" "$3" || fail "expected $1 $2 $3"; }
expect_warnings() {
  [[ $(grep -c "$WARNING" <<<"$output") == "$1" ]] || fail "expected $1 warnings"
}
expect_text() { [[ $output == *"$1"* ]] || fail "expected '$1'"; }

add_second_device() {
  ip link add rdma1 type dummy
  ip address add 198.51.100.1/24 dev rdma1
  ip link set rdma1 up
  rdma link add rxe1 type rxe netdev rdma1
  chmod 666 /dev/infiniband/uverbs1
}

check_quick() {
  run_job 1024 ./exchange window 128
  expect_warnings 1 && expect_text 'ulimit -l is 1024 kB' && expect_counter 'RDMA writes' -gt 0
  run_job 64 ./exchange sendrecv 1024
  expect_warnings 1 && expect_text 'tcp rendezvous sent'
  run_job 131072 ./replaced_pages
  expect_warnings 0 && expect_counter 'cache hits' -gt 0
  run_job 131072 OMPI_MCA_btl_openib_flags=4 ./exchange special-memory 512
  expect_counter 'RDMA reads' -gt 0 && expect_counter 'RDMA writes' -eq 0
}

check_windows() {
  run_job 131072 ./windows stopped
  expect_warnings 0 && expect_text 'rank 0: window operations: 22 by RDMA, 0 by messages'
  echo "== two connections, and atomics (at $SECONDS s)"
  run_as_user 8192 FERRY_VERBS_MAX_CONNECTIONS=2 FERRY_DEADLOCK=off mpirun -n 4 ./windows stopped
  expect_counter 'peak open connections' -eq 2 && expect_counter connections -gt 3
  run_as_user 131072 mpirun -n 3 ./windows atomics
  [[ $(grep -c 'window operations: .* by RDMA, 0 by messages' <<<"$output") == 3 ]] ||
    fail "expected only RDMA atomics"
  run_job 1024 ./windows large
  expect_warnings 1 && expect_text 'kB for a window, so one-sided calls to it use messages'
  expect_text 'rank 0: window operations: 0 by RDMA, 2 by messages'
  run_job 131072 FERRY_LEAVE_PINNED=0 ./windows alloc-mem
  expect_counter registrations -eq 4 && expect_counter 'cache hits' -eq 12
}

check_fork() {
  local warning='ibv_fork_init failed'
  run_job 131072 ./fork_protection new-kernel
  expect_counter 'cache hits' -gt 0
  run_job 131072 ./fork_protection old-kernel
  expect_counter 'cache hits' -eq 0 && expect_counter 'RDMA writes' -gt 0
  [[ $output != *"$warning"* ]] || fail "unexpected '$warning'"
  run_job 131072 ./fork_protection registered-before-init
  expect_text "$warning"
}

check_doctor() {
  unset FERRY_TRANSPORTS FERRY_STATS
  # The doctor runs its own binary, which may be in a directory that this user cannot access.
  mkdir /tmp/tree && mount --bind "$TEST_TREE" /tmp/tree
  PATH=/tmp/tree/bin:$PATH
  run_as_user 1048576 ferry doctor
  expect_text 'ok       RDMA           rxe0:1 (Ethernet, ACTIVE)' &&
    expect_text 'ok       memlock        1048576 kB'

  chmod 600 /dev/infiniband/uverbs0
  run_as_user 64 ferry doctor
  expect_text 'cannot open /dev/infiniband/uverbs' && expect_text 'Fix: load ib_uverbs'
  expect_text 'WARNING  memlock        64 kB' && expect_text 'Fix: put "* - memlock unlimited"'

  chmod 666 /dev/infiniband/uverbs0
  ip link set rdma0 down
  run_as_user 1048576 ferry doctor
  expect_text 'rxe0:1 (Ethernet, DOWN): no port is active' &&
    expect_text 'Fix: if DOWN, check the cable'
}

check_fallbacks() {
  run_job 131072 ./replaced_pages without-userfaultfd
  expect_counter 'cache hits' -eq 0 && expect_counter registrations -gt 0
  expect_text 'RDMA registrations are not cached'
  run_job 131072 ./exchange special-memory 4096
  run_job 131072 OMPI_MCA_btl_openib_flags=305 ./exchange sendrecv 4096
  expect_counter registrations -eq 0
  run_job 8192 ./other_user
  expect_warnings 1 && expect_text 'the kernel refused' && expect_counter 'bounced bytes' -gt 0
  run_job 0 ./exchange sendrecv 1024
  expect_warnings 1
  run_job 64 ./exchange window 1024

  echo "== a link failure (at $SECONDS s)"
  if output=$(timeout 900 mpirun -n 2 ./link_down \
    'ip link set rdma0 down; ip address flush rdma0' 2>&1); then
    fail "the job succeeded"
  fi
  expect_text 'RDMA between rank '
}

check_connections() {
  local job=(FERRY_VERBS_MAX_CONNECTIONS=2 mpirun -n 5 ./adapter_limits)
  for quirk in inline-96 no-srq; do
    echo "== two connections, $quirk (at $SECONDS s)"
    run_as_user 8192 "${job[@]}" $quirk
    expect_counter 'peak open connections' -eq 2 && expect_counter connections -gt 4
  done
}

check_ports() {
  run_job 131072 ./adapter_limits rxe0
  expect_text 'RDMA did not start, so TCP is used; port rxe0:1 of ' &&
    expect_text 'tcp eager sent'
  run_job 131072 FERRY_VERBS_GID_INDEX=200 ./adapter_limits
  expect_text 'it has no GID at FERRY_VERBS_GID_INDEX=200' && expect_text 'tcp eager sent'

  add_second_device
  run_job 131072 FERRY_VERBS_MTU=512 FERRY_VERBS_TRAFFIC_CLASS=96 ./adapter_limits rxe0
  expect_text 'the preferred RDMA port is not used; rxe1:1 replaces it' &&
    expect_counter 'RDMA writes' -gt 0
}

check_rails() {
  local warning='large messages are not striped'
  add_second_device
  for operations in write read; do
    run_job 131072 FERRY_VERBS_OPERATIONS=$operations ./adapter_limits large
    expect_counter 'striped receives' -gt 0 && expect_counter connections -eq 2
    [[ $output != *"$warning"* ]] || fail "unexpected '$warning'"
  done
  run_job 131072 ./adapter_limits large rxe1
  expect_text "$warning" && expect_text 'port rxe1:1 of localhost does not reach'
  expect_counter 'striped receives' -eq 0
  run_job 8192 ./adapter_limits large
  expect_text 'striping over 2 ports needs 32768 kB' && expect_counter 'striped receives' -eq 0
}

check_pmi() {
  local program=(./exchange sendrecv 256) mpiexec=("$1" -launcher fork)
  run_as_user 131072 "${mpiexec[@]}" -n 2 "${program[@]}"
  expect_counter 'RDMA writes' -gt 0
  echo "== the second rank, and then the first, has a memlock limit too low for RDMA"
  local without_memlock=(prlimit --memlock=0 "${program[@]}")
  run_as_user 131072 "${mpiexec[@]}" -n 1 "${program[@]}" : -n 1 "${without_memlock[@]}"
  expect_text 'tcp rendezvous sent'
  run_as_user 131072 "${mpiexec[@]}" -n 1 "${without_memlock[@]}" : -n 1 "${program[@]}"
  expect_text 'tcp rendezvous sent'
}

check_deadlocks() {
  export FERRY_STATS=0
  echo "== a wrong tag and a cycle (at $SECONDS s)"
  if output=$(timeout 900 mpirun -n 2 ./reported tag 2>&1); then fail "the job succeeded"; fi
  expect_text 'deadlock:' && expect_text \
    'rank 1 waits for tag 12, and holds an unmatched message with tag 11'
  if output=$(timeout 900 mpirun -n 3 ./reported cycle 2>&1); then fail "the job succeeded"; fi
  expect_text 'deadlock:' && expect_text '0 -> 1 -> 2 -> 0'
}

check_sharing() {
  run_job 131072 ./exchange one-buffer 4096 1 1
  once=$(get_counter registrations)
  run_job 131072 ./exchange one-buffer 4096 64 2
  expect_warnings 0 && expect_counter registrations -eq "$once"
  run_job 131072 FERRY_LEAVE_PINNED=0 ./exchange one-buffer 4096 64 1
  expect_counter registrations -eq "$once"
}

check_large() {
  local limit=$1
  run_job "$limit" ./osu_bibw -m 4194304:4194304 -i 1 -x 1
  expect_text 4194304 && expect_counter 'RDMA writes' -gt 0
  run_job "$limit" ./exchange window 4096
  expect_warnings 1 && expect_counter 'RDMA writes' -gt 0
  run_job "$limit" ./exchange sendrecv 40960
  expect_counter 'peak pinned bytes, send pool' -le $((limit * 1024 * 3 / 8))
}

"check_$1" "${@:2}"
