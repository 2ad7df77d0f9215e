#!/usr/bin/env bash
# The three ways to start under Slurm, on two nodes, and how such jobs fail.
#
# variant: -- pmi2
# variant: -- pmix
# variant: -- mpirun
# variant: -- hybrid
# variant: -- heterogeneous
#   slow: yes
# shellcheck disable=SC2016
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
enter_sandbox slurm-box -- "$@"

if [[ $1 == hybrid ]]; then
  # Slurm 22.05 reads SRUN_CPUS_PER_TASK, and later versions SLURM_CPUS_PER_TASK.
  SRUN_CPUS_PER_TASK=4 SRUN_OUTPUT=unused expect_output "8 4 4" salloc --quiet -N2 -n4 --ntasks-per-node=2 -c4 \
    mpirun bash -c 'if ((FERRY_RANK == 3)); then echo $SLURM_CPUS_ON_NODE $SLURM_CPUS_PER_TASK $SLURM_NTASKS; fi'
  exit
fi
compile shared_file
if [[ $1 == heterogeneous ]]; then
  for fan_out in 1 32; do
    FERRY_LAUNCH_FAN_OUT=$fan_out expect_output 0111 salloc --quiet -w n1 -n1 : -w n2 -n3 mpirun ./shared_file
  done
  exit
fi
compile failing_rank
if [[ $1 == mpirun ]]; then
  expect_output 0022 salloc --quiet -N2 --ntasks-per-node=2 mpirun ./shared_file
  FERRY_LAUNCH_FAN_OUT=1 expect_output 010 salloc --quiet -N2 -n4 mpirun --bynode -n 3 ./shared_file
  expect_exit 137 "mpirun: rank 1 on host n2: killed by SIGKILL" \
    salloc --quiet -N2 -n2 mpirun ./failing_rank kill 1 100000
  # Both nodes are in step 0, and deliver all their output through its connections.
  expect_output "4000000 0" salloc --quiet -N2 -n2 sh -c \
    'mpirun sh -c "yes \$SLURM_STEP_ID | head -n 2000000" 2>&1 | uniq -c | xargs'
  FERRY_SLURM_SHARED_STEP=0 expect_output 01 salloc --quiet -N2 -n2 mpirun ./shared_file
  if srun --mpi=none -N2 -n2 ./shared_file 2>err; then fail "it ran as jobs of one rank"; fi
  grep -- --mpi=pmi2 err
  exit
fi

expect_output 0022 srun --mpi="$1" -N2 --ntasks-per-node=2 ./shared_file
(
  eval "$(ferry env)"
  expect_output 01010 srun --mpi="$1" -N2 -n5 --exclusive --distribution=cyclic ./shared_file
)
if [[ $1 == pmix ]]; then
  if FERRY_PMIX_LIBRARY=$PWD/libpmix.so srun --mpi=pmix -n1 ./shared_file 2>err; then fail "it loaded"; fi
  grep -F "$PWD/libpmix.so" err | grep FERRY_PMIX_LIBRARY
  ln -s "$(PATH=$PATH:/sbin ldconfig -p | sed -n 's/.*libpmix.so.2 .*=> //p' | head -n 1)" libpmix.so
  FERRY_PMIX_LIBRARY=$PWD/libpmix.so expect_output 01 srun --mpi=pmix -N2 -n2 ./shared_file
fi
mpicc -g -I "$TEST_SOURCES" "$TEST_SOURCES/deadlock/reported.c" -o reported
if srun --mpi="$1" -N2 -n3 ./reported cycle 2>err; then fail "a deadlock was not detected"; fi
for text in "deadlock:" "0 -> 1 -> 2 -> 0" "on n2" "reported.c:"; do
  grep -qF -- "$text" err || fail "no '$text' in $(<err)"
done
for failure_mode in "abort 3 42" "kill 3 1000" "exit 0 0"; do
  read -ra words <<<"$failure_mode"
  if srun --mpi="$1" -N2 --ntasks-per-node=2 ./failing_rank "${words[@]}"; then
    fail "$failure_mode was not detected"
  fi
done
