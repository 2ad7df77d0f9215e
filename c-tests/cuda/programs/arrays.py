"""mpi4py transfers and reduces objects with __cuda_array_interface__, as CuPy and PyTorch have."""

import array
import ctypes
import importlib

MPI = importlib.import_module("mpi4py.MPI")
COUNT = 100_000

MPI.COMM_WORLD.Bcast(bytearray(8))
driver = ctypes.CDLL("libcuda.so.1")


class DeviceArray:
    def __init__(self, value: int) -> None:
        self.host = array.array("i", [value] * COUNT)
        self.host_address = ctypes.c_uint64(self.host.buffer_info()[0])
        self.address, self.size = ctypes.c_uint64(), ctypes.c_size_t(4 * COUNT)
        assert driver.cuMemAlloc_v2(ctypes.byref(self.address), self.size) == 0
        assert driver.cuMemcpy(self.address, self.host_address, self.size) == 0
        assert driver.cuCtxSynchronize() == 0
        data = (self.address.value, False)
        self.__cuda_array_interface__ = {"shape": (COUNT,), "typestr": "<i4", "data": data}

    def list_distinct_values(self) -> set[int]:
        assert driver.cuMemcpy(self.host_address, self.address, self.size) == 0
        return set(self.host)


context = ctypes.c_void_p()
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0

comm = MPI.COMM_WORLD
peer = 1 - comm.rank
own, received = DeviceArray(comm.rank + 1), DeviceArray(0)
comm.Sendrecv(own, peer, recvbuf=received, source=peer)
assert received.list_distinct_values() == {peer + 1}
comm.Allreduce(own, received)
assert received.list_distinct_values() == {3}
