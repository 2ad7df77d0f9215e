#!/usr/bin/env bash
# Imitates the launcher that it is named after, and appends its arguments to the log beside it.
set -eu
name=${0##*/} log=${0%/*}/log
if [[ $name == pbs_attach ]]; then
  [[ $2 != unknown ]] || { echo "job not found" >&2; exit 1; }
  echo "$name $*" >>"$log"
  exit
fi
echo "$name ${*:1:$#-1}" >>"$log"
if [[ $name == srun ]]; then
  LAUNCHER_VARIABLES=${!SLURM_*} exec sh -c "${!#}"
fi
host=${*: -2:1}
exec env -i HOSTNAME="$host" TMPDIR="/$host" sh -c "${!#}"
