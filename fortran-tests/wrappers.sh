#!/bin/bash
# mpifort's other names, a static link, and mpif.h under strict flags in both source forms.
set -euo pipefail
[[ -e $TEST_TREE/bin/mpifort ]] || { echo "SKIPPED: built without Fortran"; exit; }
tests=$(dirname "$0")

mpif77 -O2 -no-pie "$tests/legacy.f" -o legacy 2>/dev/null
mpirun -n 2 ./legacy

mpif90 -static-mpi "$tests/mixed.f90" "$tests/mixed.c" -o static 2>&1 | sed '/warning/d'
[[ $(ldd static) != *mpi* ]] || { echo "CHECK FAILED: the static program needs MPI"; exit 1; }
mpirun -n 2 ./static

printf '      %s\n' 'implicit none' "include 'mpif.h'" 'print *, MPI_Wtime()' end | tee a.f >a.f90
mpifort -std=f2008 -pedantic -Wall -Werror -fsyntax-only a.f a.f90
mpifort -ffixed-line-length-132 -fdefault-real-8 -Werror -fsyntax-only a.f

[[ $(FERRY_FC='ccache f95' mpifort -show) == 'ccache f95 '*'-lferry_fortran -lmpi_abi' ]]
