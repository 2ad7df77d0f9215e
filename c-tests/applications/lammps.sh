#!/usr/bin/env bash
# LAMMPS melts a crystal. Debian's build also links MPI from a shared library; conda's uses
# DT_RPATH.
#
# slow: yes
# timeout: 300
# output: ferry: rank 1: shm eager sent
# output: on 4 procs for 250 steps with 4000 atoms
# variant: -- debian
# variant: -- conda
# variant: -- conda_in_script
set -euo pipefail
# shellcheck source=c-tests/applications/shared/common.sh
source "$TEST_SOURCES/applications/shared/common.sh"

case $1 in
  debian) program=(/usr/bin/lmp) ;;
  conda) program=("$applications/lammps/bin/lmp") ;;
  conda_in_script) program=(env "PATH=$applications/lammps/bin:$PATH" sh -c 'exec lmp "$@"' lmp) ;;
esac
mpirun -n 4 "${program[@]}" -in /usr/share/lammps/examples/melt/in.melt

# The temperature and the total energy at the last step, as under Open MPI.
grep -E '^ +250 +1\.66455[0-9]* .* -2\.28121[0-9]* ' log.lammps
