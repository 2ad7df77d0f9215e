#!/usr/bin/env bash
# Debian's h5py writes one HDF5 file from four ranks, and each reads back all of it.
#
# slow: yes
# timeout: 300
# output: ferry: rank 1: shm eager sent
set -euo pipefail
# shellcheck source=c-tests/applications/shared/common.sh
source "$TEST_SOURCES/applications/shared/common.sh"

mpirun -n 4 /usr/bin/python3 -c "
import h5py, numpy
from mpi4py import MPI
world = MPI.COMM_WORLD
whole = numpy.arange(400 * 300).reshape(400, 300)
mine = numpy.s_[:, world.rank::world.size]
with h5py.File('data.h5', 'w', driver='mpio', comm=world) as file:
    rows = numpy.s_[world.rank * 100:world.rank * 100 + 100]
    file.create_dataset('independent', whole.shape, 'i8')[rows] = whole[rows]
    strided = file.create_dataset('collective', whole.shape, 'i8')
    with strided.collective:
        strided[mine] = whole[mine]
for options in {'driver': 'mpio', 'comm': world}, {}:
    with h5py.File('data.h5', 'r', **options) as file:
        assert all((file[name][:] == whole).all() for name in ('independent', 'collective'))"
