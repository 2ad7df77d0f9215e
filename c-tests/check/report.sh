#!/usr/bin/env bash
# A finding has the files and lines of both calls, whatever built the program and whatever starts it.
#
# variant: -- standard
# variant: -- mpich
# variant: -- openmpi
# variant: -- fortran
# variant: -- pmi
# variant: -- static
#   slow: yes
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
cp "$TEST_SOURCES"/check/programs/mismatch.* .

launcher=(mpirun --check=findings.json) source_file=mismatch.c senders='ranks 1-3'
case $1 in
  fortran)
    skip_without mpifort --version
    source_file=mismatch.f90
    mpifort -g "$source_file" ;;
  mpich | openmpi)
    skip_without "$TEST_PEER_TOOL" prefix "$1"
    "$TEST_PEER_TOOL" cc "$1" -g "$source_file" ;;
  static) mpicc -static-mpi -g "$source_file" ;;
  pmi)
    skip_without "$TEST_PEER_TOOL" prefix mpich
    launcher=(env FERRY_CHECK=1 "$("$TEST_PEER_TOOL" prefix mpich)/bin/mpiexec.hydra" -launcher fork)
    senders='rank 1'
    ;&
  *) mpicc -g "$source_file" ;;
esac

status=0
"${launcher[@]}" -n 4 ./a.out 2>report || status=$?
((status == 1)) || fail "exit status $status, with: $(<report)"
expect_output 1 grep -c '^ferry: error: .* \[datatype-mismatch\]$' report
expect_match report "^  $senders, MPI_Send(_c)? at .*$source_file:11\b.*: sends 1 x MPI_INT"
expect_match report "^  rank 0, MPI_Recv(_c)? at .*$source_file:13: receives 1 x MPI_(FLOAT|REAL) on"
[[ $1 == standard ]] || exit 0

tr -d ' \n' <findings.json >compact.json
for field in '"errors":1' '"kind":"datatype-mismatch"' '"file":"mismatch.c"' '"line":11' '"ranks":\[1,2,3\]'; do
  expect_match compact.json "$field"
done
expect_exit 0 'mpirun: --check found 0 errors and 0 warnings' mpirun --check -n 1 ./a.out
expect_exit 0 '' mpirun -n 2 ./a.out
expect_exit 1 'mpirun: cannot write the findings to "no/f.json": No such file or directory (os error 2)' \
  mpirun --check=no/f.json ./a.out
if mpirun -n 1 env FERRY_CHECK=1 ./a.out : -n 1 ./a.out 2>report; then fail "one rank was checked alone"; fi
expect_match report 'FERRY_CHECK=1, but rank 1 has'
