#!/usr/bin/env bash
# mpirun --profile counts an application's calls and bytes, whatever built it and wherever it runs.
#
# variant: -- standard
# variant: -- mpich
# variant: -- openmpi
# variant: -- fortran
# variant: -- hosts
# variant: -- errors
# variant: -- longjmp
set -euo pipefail
# shellcheck source=c-tests/cluster/programs/common.sh
source "$TEST_SOURCES/cluster/programs/common.sh"
programs=$TEST_SOURCES/profile/programs

hosts=()
case $1 in
  fortran)
    skip_without mpifort --version
    mpifort "$programs/sum.f90"
    mpirun --profile -n 2 ./a.out 2>report
    expect_match report 'MPI_Allreduce(_c)? .*% +8 .* 256 B '
    exit ;;
  errors)
    mpicc "$programs/uneven.c"
    expect_exit 2 'mpirun: write --profile=p.html, with the "="' mpirun --profile p.html ./a.out
    expect_exit 1 \
      'mpirun: cannot write the profile to "no/p.html": No such file or directory (os error 2)' \
      mpirun --profile=no/p.html ./a.out
    expect_exit 0 '' mpirun -n 2 ./a.out
    if mpirun --profile -n 2 ./a.out leave 2>report; then fail "the exit status was lost"; fi
    expect_match report 'no profile, since no rank'
    exit ;;
  longjmp)
    mpicc "$programs/longjmp.c"
    mpirun --profile -n 1 ./a.out 2>report
    expect_match report 'MPI_Send .*% +3 .* 12 B '
    expect_match report 'MPI_Bcast .*% +3 .* 12 B '
    exit ;;
  mpich | openmpi)
    skip_without "$TEST_PEER_TOOL" prefix "$1"
    "$TEST_PEER_TOOL" cc "$1" "$programs/uneven.c" ;;
  hosts)
    enter_sandbox host-box -- "$@"
    hosts=(--host 'host1,host2,host3')
    ;&
  *) mpicc "$programs/uneven.c" ;;
esac

mpirun "${hosts[@]}" --profile -n 3 ./a.out 2>report
expect_match report '^mpirun: 3 ranks ran for'
expect_match report 'MPI_Send .*% +30 .* 2.25 MB '
expect_match report 'MPI_Wait .*% +30 .* - '
expect_match report 'MPI_Allgather .*% +3 .* 300 B '
expect_match report 'MPI_Scan .*% +3 .* 2.34 kB '
expect_match report 'MPI_Finalize .*% +3 '
expect_match report 'up to 16 B .*% +42 .* 336 B$'
expect_match report 'up to 256 kB .*% +18 .* 4.50 MB$'
grep -A 2 '^The slowest' report >slowest
expect_match slowest '^  2 on '

cp a.out '<b>&'
mpirun "${hosts[@]}" --profile=page.html -n 3 './<b>&'
expect_match page.html '<code>./&lt;b&gt;&amp;</code>'
for pair in '0 to 1' '1 to 2' '2 to 0'; do expect_match page.html "<title>$pair: 768 kB in "; done
if grep -E 'src=|href=|url\(|<script' page.html; then fail "the page is not self-contained"; fi
