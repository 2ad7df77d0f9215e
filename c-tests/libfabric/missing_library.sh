#!/usr/bin/env bash
# A job that requires libfabric says why the library does not load.
#
# exit: failure
# output: cannot start the transport libfabric on
# output: libfabric.so.1: file too short
set -eu
mpicc -D_GNU_SOURCE -I "$TEST_SOURCES" "$TEST_SOURCES/libfabric/selection.c" -o selection -ldl -lm
echo >libfabric.so.1
FERRY_TRANSPORTS=libfabric LD_LIBRARY_PATH=$PWD mpirun -n 2 ./selection loaded
