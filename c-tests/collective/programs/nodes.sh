#!/usr/bin/env bash
# Simulated nodes on this host, to be sourced. Each letter of the argument is a rank's host.

read -ra hosts <<<"$(fold -w 1 <<<"$1" | xargs)"
printf '#!/bin/sh\nshift\nexec sh -c "$*"\n' >rsh
chmod +x rsh
export FERRY_RSH=$PWD/rsh FERRY_TCP_INTERFACES=lo

build_program() {
  mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" -o "${1##*/}" "$TEST_SOURCES/collective/$1.c" -lm
}

run_on_hosts() { mpirun --host "$(IFS=,; echo "${hosts[*]}")" "$@"; }
