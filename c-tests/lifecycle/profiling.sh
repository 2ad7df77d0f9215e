#!/usr/bin/env bash
# A PMPI wrapper sees each of the application's calls once, however it is linked.
#
# output: 1 sends, 1 receives, 1 barriers
# variant: -- together
# variant: -- shared
# variant: -- preloaded
# variant: -- static
set -euo pipefail

flags=(-Wall -Wextra -Werror -I "$TEST_SOURCES")
program=$TEST_SOURCES/lifecycle/programs/counted.c
wrapper=$TEST_SOURCES/lifecycle/programs/counter.c
options=()

case $1 in
  together) mpicc "${flags[@]}" "$program" "$wrapper" ;;
  shared)
    mpicc "${flags[@]}" -shared -fPIC "$wrapper" -o libcounter.so
    mpicc "${flags[@]}" "$program" "$PWD/libcounter.so" ;;
  preloaded)
    mpicc "${flags[@]}" -shared -fPIC "$wrapper" -o libcounter.so
    mpicc "${flags[@]}" "$program"
    options=(-x "LD_PRELOAD=$PWD/libcounter.so") ;;
  static)
    cc "${flags[@]}" -I "$TEST_TREE/include" "$program" "$wrapper" "$TEST_TREE/lib/libmpi_abi.a" \
      -pthread -ldl -lm ;;
esac
mpirun -n 2 "${options[@]}" ./a.out
