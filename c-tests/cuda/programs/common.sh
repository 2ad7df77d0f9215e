#!/usr/bin/env bash
# Builds the simulated driver. With FERRY_TEST_REAL_GPU=1, the programs link to it but run on the
# host's driver.

programs=$TEST_SOURCES/cuda/programs
mkdir driver
cc -O1 -Wall -Wextra -Werror -shared -fPIC -Wl,-soname,libcuda.so.1 -o driver/libcuda.so.1 \
  "$programs/simulated_driver.c" -ldl -pthread

use_simulated_driver() { export LD_LIBRARY_PATH=$PWD/driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; }
[[ ${FERRY_TEST_REAL_GPU:-} == 1 ]] || use_simulated_driver

# Arguments: a source file, and more compiler options.
build_program() {
  mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" -o "$(basename "$1" .c)" "$@" driver/libcuda.so.1
}

# Arguments: a fixed string, and the file that must contain it.
expect_text() { grep -qF -- "$1" "$2" || { echo "expected: $1" && cat "$2" && false; }; }
