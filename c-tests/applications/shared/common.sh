#!/usr/bin/env bash
# Shared by the tests of prebuilt applications. Sets "applications" to their directory, or skips.
if ! applications=$("$TEST_PEER_TOOL" applications 2>&1); then
  echo "SKIPPED: $applications"
  exit
fi
# Ferry's report at MPI_Finalize proves that Ferry was the MPI library.
export FERRY_STATS=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
