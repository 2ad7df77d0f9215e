#!/bin/bash
# Under -fdefault-integer-8, arguments of MPI_INTEGER_KIND work and default ones do not compile.
set -euo pipefail
[[ -e $TEST_TREE/bin/mpifort ]] || { echo "SKIPPED: built without Fortran"; exit; }
source=$(dirname "$0")/programs/integer_kind.F90

# Takes the text that the error must contain, and the command.
expect_error() {
  if "${@:2}" >output 2>&1 || ! grep -q "$1" output; then
    echo "CHECK FAILED: expected an error with '$1' from: ${*:2}"
    cat output
    exit 1
  fi
}

for interface in MPIF_H USE_MPI USE_MPI_F08; do
  compile=(mpifort -fdefault-integer-8 "-D$interface" "$source" -o program)
  "${compile[@]}" -DINTEGER_KIND=MPI_INTEGER_KIND -DRANK_KIND=k
  mpirun -n 2 ./program
  expect_error 'mpifort: .*MPI_INTEGER_KIND' "${compile[@]}" -DINTEGER_KIND=8 -DRANK_KIND=k
  expect_error 'mpifort: .*MPI_INTEGER_KIND' "${compile[@]}" -DINTEGER_KIND=4 -DRANK_KIND=8
done

printf '      %s\n' "include 'mpif.h'" end >fixed.f
mpifort -fdefault-integer-8 -std=f2008 -Wall -Werror -fsyntax-only fixed.f
read -ra compiler < <(mpifort --showme:command)
expect_error ints_need_mpifort "${compiler[@]}" "-I$TEST_TREE/include" -fdefault-integer-8 -fsyntax-only fixed.f
