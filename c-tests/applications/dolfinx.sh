#!/usr/bin/env bash
# Debian's FEniCSx partitions meshes. Its rounds of consensus rely on constructors that synchronize.
#
# slow: yes
# timeout: 300
# output: ferry: rank 1: shm eager sent
# variant: -- 3
# variant: -- 4
set -euo pipefail
# shellcheck source=c-tests/applications/shared/common.sh
source "$TEST_SOURCES/applications/shared/common.sh"

XDG_CACHE_HOME=$PWD mpirun -n "$1" /usr/bin/python3 -c "
from dolfinx import mesh
from mpi4py import MPI
for n in range(4, 14):
    cube = mesh.create_unit_cube(MPI.COMM_WORLD, n, n, n)
    cube.topology.create_entities(1)
    assert cube.topology.index_map(3).size_global == 6 * n**3
    assert cube.topology.index_map(0).size_global == (n + 1)**3"
