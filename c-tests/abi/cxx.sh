#!/usr/bin/env bash
# A C++ program builds against Ferry's header, and one that needs a vendor's C++ library loads.
#
# variant: -- ferry
# variant: -- mpich
# variant: -- openmpi
set -euo pipefail

program=$TEST_SOURCES/abi/programs/count_ranks.cc
command -v c++ >/dev/null || { echo "SKIPPED: there is no C++ compiler"; exit; }

case $1 in
  ferry) mpicxx -std=c++98 -pedantic -Wall -Wextra -Werror "$program" ;;
  mpich)
    mpich=$("$TEST_PEER_TOOL" prefix mpich) || { echo "SKIPPED: MPICH is not installed"; exit; }
    c++ -I "$mpich/include" "$program" -L "$mpich/lib" -Wl,-rpath-link,"$mpich/lib" \
      -Wl,--no-as-needed -lmpicxx -lmpi ;;
  # Only Open MPI 4 has a C++ library.
  openmpi)
    command -v mpicxx.openmpi >/dev/null || { echo "SKIPPED: there is no libopenmpi-dev"; exit; }
    mpicxx.openmpi "$program" ;;
esac
[[ $(mpirun -n 2 ./a.out) == $'counted 2 ranks\ncounted 2 ranks' ]]
