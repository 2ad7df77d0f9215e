#!/usr/bin/env bash
# The shared pointer works among ranks on several nodes, where rank 0 serves it by messages.
#
# transports: default
set -euo pipefail

mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" "$TEST_SOURCES/file/shared_pointer.c"
printf '#!/bin/sh\nshift\nexec sh -c "$*"\n' >rsh
chmod +x rsh
mkdir job
FERRY_RSH=$PWD/rsh FERRY_TCP_INTERFACES=lo TEST_RANKS=3 mpirun --host a:2,b:1 -wdir job "$PWD/a.out"
[[ -z $(ls -A job) ]]
