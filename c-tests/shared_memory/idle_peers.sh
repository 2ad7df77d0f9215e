#!/usr/bin/env bash
# A rank's memory does not grow with peers that it never communicates with.
set -euo pipefail

mpicc -Wall -Wextra -Werror -I "$TEST_SOURCES" "$TEST_SOURCES/shared_memory/programs/pair_memory.c"
few=$(mpirun -n 2 ./a.out)
many=$(mpirun -n 130 ./a.out)
echo "$few kB among 2 ranks, $many kB among 130"
# Under one kilobyte for each idle peer.
((few > 0 && many - few < 128))
