#!/usr/bin/env bash
# IOR's pattern across network namespaces, placed by a host file.
#
# variant: -- namespaces
# variant: -- ssh
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
if [[ $1 == ssh ]]; then
  enter_sandbox host-box --ssh -- "$@"
else
  enter_sandbox host-box -- "$@"
fi

compile shared_file
printf 'host%d slots=2\n' 1 2 3 4 >hosts
if [[ $1 == ssh ]]; then
  FERRY_LAUNCH_FAN_OUT=2 expect_output 00224466 mpirun -f hosts ./shared_file
  exit
fi
round_robin=01230123
for ranks in 1 2 3 4 5 6 7 8; do
  expect_output "${round_robin:0:ranks}" mpirun --machinefile hosts --bynode -np $ranks \
    ./shared_file
done
expect_output 0022 mpirun --host localhost:2,host3:2 ./shared_file
