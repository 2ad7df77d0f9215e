#!/usr/bin/env bash
# In namespaces of its own with a 64 MB /dev/shm, a job moves far more than that, and leaves
# nothing behind even if it is killed.
#
# variant: FERRY_SHM_SINGLE_COPY=never -- finish
# variant: FERRY_EAGER_LIMIT=10M -- finish
# variant: -- kill-ranks
# variant: -- kill-all
set -euo pipefail

if [[ ${2:-} != inside ]]; then
  isolated=(unshare --map-root-user --mount --ipc)
  if ! "${isolated[@]}" mount -t tmpfs tmpfs /dev/shm; then
    echo "SKIPPED: this user cannot create a mount namespace"
    exit
  fi
  exec "${isolated[@]}" "$0" "$1" inside
fi

mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" "$TEST_SOURCES/shared_memory/programs/heavy_traffic.c"
mount -t tmpfs -o size=64m tmpfs /dev/shm
mkdir job
export TMPDIR=$PWD/job XDG_RUNTIME_DIR=$PWD/job

if [[ $1 == finish ]]; then
  mpirun -n 8 -wdir job "$PWD/a.out"
else
  : >pids
  mpirun -n 3 -wdir job "$PWD/a.out" "$PWD/pids" &
  until mapfile -t target_pids <pids && ((${#target_pids[@]} == 3)); do sleep 0.05; done
  [[ $1 == kill-ranks ]] || target_pids=("$!" "${target_pids[@]}")
  # The first exit may terminate the others before this kill does.
  kill -KILL "${target_pids[@]}" || true
  if wait "$!"; then exit 1; fi
fi

left=$(find /dev/shm job -mindepth 1; tail -n +2 /proc/sysvipc/shm)
echo "left behind: $left"
[[ -z $left ]]
