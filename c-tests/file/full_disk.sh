#!/usr/bin/env bash
# A write that only partly fits is an error, on every rank of a collective.
set -euo pipefail

if [[ ${1:-} != inside ]]; then
  mkdir disk
  isolated=(unshare --map-root-user --mount)
  if ! "${isolated[@]}" mount -t tmpfs tmpfs disk; then
    echo "SKIPPED: this user cannot create a mount namespace"
    exit
  fi
  exec "${isolated[@]}" "$0" inside
fi

mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" "$TEST_SOURCES/file/programs/fill_disk.c"
mount -t tmpfs -o size=1500k tmpfs disk
TEST_RANKS=3 mpirun -n 3 -wdir disk "$PWD/a.out"
