#!/usr/bin/env bash
# `make install` stages a tree that all can read, can install over itself, and works once moved.
set -euo pipefail
# shellcheck source=c-tests/install/programs/common.sh
source "$TEST_SOURCES/install/programs/common.sh"

for _ in first again; do
  (umask 077 && make_from_tree install DESTDIR="$PWD/staged here" PREFIX=/opt/ferry)
done
expect_output '' find 'staged here' ! -perm -o=r

tree="$PWD/moved here"
mv 'staged here/opt/ferry' "$tree"
for file in bin/{mpirun,mpiexec,mpicc,mpicxx,ferry} include/mpi.h lib/libmpi_abi.{so,so.1,a} \
  lib/ferry/{libmpi.so,libmpi.so.0,libmpi.so.12,libmpich.so.12,libmpicxx.so.12,libmpichcxx.so.12} \
  lib/ferry/{libmpi.so.40,libmpi_cxx.so.40,ferry-auditor.so} share/doc/ferry/LICENSE-MIT; do
  [[ -f $tree/$file ]] || fail "$file is missing"
done

PATH=$tree/bin:$PATH
mpicc "$programs/hello.c"
[[ $(ldd a.out) == *"$tree/"* ]]
check_hello ./a.out
