#!/usr/bin/env bash
# A C++ exception from an error handler reaches the caller, and reports demangle C++ names.
#
# exit: failure
# output: caught 8 exceptions
# output: mesh::exchange(int)
set -euo pipefail

command -v c++ >/dev/null || { echo "SKIPPED: there is no C++ compiler"; exit 0; }
mpicxx -Wall -Wextra -Werror "$TEST_SOURCES/errors/programs/exceptions.cc" -o exceptions
mpirun -n 2 ./exceptions
