#!/usr/bin/env bash
# Spawning without hints takes the job's free slots on all hosts, and then wraps around.
# shellcheck disable=SC2016
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"

compile print_spawned_hosts
# Each name is a node on this machine.
printf '#!/bin/sh\nTEST_HOST=$1 exec sh -c "$2"\n' >remote_shell
chmod +x remote_shell
export FERRY_RSH=$PWD/remote_shell
expect_output "local x x y " mpirun -H localhost:2,x:2,y -n 1 ./print_spawned_hosts 4
expect_output "x y local " mpirun -H localhost:2,x:2,y -n 3 ./print_spawned_hosts 1 1 1
