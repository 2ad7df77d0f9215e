#!/usr/bin/env bash
# The wrappers compile for a vendor's ABI, and a process with two ABIs is told so.
#
# variant: -- constants mpich
# variant: -- constants openmpi
# variant: -- programs mpich
# variant: -- programs openmpi
# variant: -- hdf5 openmpi
# variant: -- cray mpich
# variant: -- options mpich
# variant: -- conflict openmpi
#   exit: failure
#   output: warning: this process has two MPI ABIs
#   output: a live communicator is needed; this process has two MPI ABIs
#   output: the program needs libmpi_abi.so.1 (standard), and libsolver.so needs libmpi.so.40 (openmpi)
#   output: --abi=openmpi
set -euo pipefail

abi=$2
programs=$TEST_SOURCES/abi/programs
strict=(-pedantic -Wall -Wextra -Werror)

skip() { echo "SKIPPED: $1"; exit; }

expect_usage_error() {
  local text=$1 status=0 output
  shift
  output=$("$@" 2>&1) || status=$?
  [[ $status == 2 && $output == *"$text"* ]] || { echo "CHECK FAILED: $*: $output"; exit 1; }
}

case $1 in
  # Each constant, number or address, compiles to the same assembly with the vendor's header.
  constants)
    vendor=$("$TEST_PEER_TOOL" prefix "$abi") || skip "$abi is not installed"
    printf '#include <%s.h>\n' stddef mpi >constants.c
    # The vendors' headers lack these unless they are configured with them.
    optional='COMBINER.*INTEGER|MPI_([LU]B|REAL2|COMPLEX4|INTEGER16) '
    sed -nE 's/^#define (MPI_[A-Z0-9_]+) .*/long value_\1 = (long)\1;/p' \
      "$(mpicc --abi="$abi" --showme:incdirs)/mpi.h" | grep -Ev "$optional" >>constants.c
    [[ $(wc -l <constants.c) -gt 340 ]]
    diff <(mpicc --abi="$abi" -S -o - constants.c) <(cc -I "$vendor/include" -S -o - constants.c) ;;
  programs)
    mpicc --abi "$abi" -std=c89 "${strict[@]}" -Wno-long-long -fsyntax-only -x c - \
      <<<'#include <mpi.h>'
    mpicc --abi="$abi" -Wall -Wextra -Werror -Wno-stringop-overflow -D_GNU_SOURCE \
      -I "$TEST_SOURCES" "$programs/removed_functions.c" -o removed
    mpirun -n 2 ./removed
    command -v c++ >/dev/null || skip "there is no C++ compiler"
    FERRY_ABI=$abi mpicxx -std=c++11 "${strict[@]}" "$programs/count_ranks.cc"
    [[ $(readelf -d a.out) == *libmpi.so.[14][02]* ]]
    [[ $(mpirun -n 2 ./a.out) == $'counted 2 ranks\ncounted 2 ranks' ]] ;;
  hdf5)
    pkg-config --exists "hdf5-$abi" || skip "there is no libhdf5-$abi-dev"
    read -ra flags < <(pkg-config --cflags --libs "hdf5-$abi")
    mpicc --abi="$abi" "$programs/write_hdf5.c" "${flags[@]}"
    [[ $(mpirun -n 2 ./a.out) == $'read 0 1\nread 0 1' ]] ;;
  cray)
    echo 'int MPI_Init(void *, void *), MPI_Finalize(void);
          int main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }' >main.c
    echo 'int MPI_Init(void) { return 1; } int MPI_Finalize(void) { return 1; }' >vendor.c
    for soname in libmpi_gnu_123.so.12 libmpi_gnu_999.so.12; do
      cc -shared -fPIC vendor.c -o "$soname" -Wl,-soname,"$soname"
      cc main.c "$soname" -Wl,-rpath,"$PWD" -o "needs-$soname"
    done
    mpirun -n 2 ./needs-libmpi_gnu_123.so.12
    [[ $(mpirun -n 2 ./needs-libmpi_gnu_999.so.12 2>&1) == *'name its ABI with --abi'* ]]
    mpirun --abi mpich -n 2 ./needs-libmpi_gnu_999.so.12 ;;
  options)
    [[ $(FERRY_ABI=openmpi mpicc --abi=MPICH --showme:libs) == ferry_mpich ]]
    [[ $(FERRY_ABI=openmpi mpicc --abi=standard --showme:libs) == mpi_abi ]]
    [[ $(mpicc --abi=mpich -show main.c -Wl,-rpath,/vendor) == *-rpath,*/lib/ferry*/vendor* ]]
    expect_usage_error 'use standard, mpich or openmpi' mpicc --abi=intel main.c
    expect_usage_error 'use standard, mpich or openmpi' mpicc main.c --abi
    expect_usage_error 'omit -static-mpi' mpicc --abi=mpich -static-mpi main.c ;;
  conflict)
    mpicc --abi="$abi" -shared -fPIC -o libsolver.so -x c - <<<'#include <mpi.h>
      int solve(void) { return MPI_Barrier(MPI_COMM_WORLD); }'
    mpicc -x c - -L. -lsolver -Wl,-rpath,"$PWD" <<<'#include <mpi.h>
      int solve(void);
      int main(void) { MPI_Init(0, 0); solve(); return MPI_Finalize(); }'
    mpirun -n 1 ./a.out ;;
esac
