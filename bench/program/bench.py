"""Kernels that go through mpi4py. The first argument is the benchmark as a shared library."""

import ctypes
import sys
from collections.abc import Callable

import numpy
from mpi4py import MPI

BATCH = 50
WORLD = MPI.COMM_WORLD
RANK = WORLD.rank


def expect(is_correct: bool) -> None:
    if not is_correct:
        print("wrong data received", file=sys.stderr)
        WORLD.Abort(1)


def latency(size: int, seed: int) -> int:
    words = numpy.empty(size // 8, numpy.int64)
    for iteration in range(BATCH):
        if RANK == iteration % 2:
            words.fill(seed + iteration)
            WORLD.Send(words, 1 - RANK)
        else:
            WORLD.Recv(words, 1 - RANK)
            expect(words[-1] == seed + iteration)
    return BATCH


def objects(size: int, seed: int) -> int:
    for iteration in range(BATCH):
        if RANK == iteration % 2:
            WORLD.send((seed + iteration, bytes(size)), 1 - RANK)
        else:
            expect(WORLD.recv(source=1 - RANK)[0] == seed + iteration)
    return BATCH


def allreduce(size: int, seed: int) -> int:
    terms, sums = numpy.empty(size // 8), numpy.empty(size // 8)
    for iteration in range(BATCH):
        terms.fill(seed + iteration)
        WORLD.Allreduce(terms, sums)
        expect(sums[-1] == 2 * (seed + iteration))
    return BATCH


def main() -> None:
    kernels: list[Callable[[int, int], int]] = [latency, objects, allreduce]
    kernel_type = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_uint64)
    callbacks = {kernel.__name__.encode(): kernel_type(kernel) for kernel in kernels}

    def find_kernel(name: bytes) -> int | None:
        return ctypes.cast(callbacks[name], ctypes.c_void_p).value

    argv = (ctypes.c_char_p * len(sys.argv[1:]))(*(arg.encode() for arg in sys.argv[1:]))
    finder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(find_kernel)
    ctypes.CDLL(sys.argv[1]).run_rows(len(argv), argv, finder)


if __name__ == "__main__":
    main()
