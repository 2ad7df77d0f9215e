/* libmpi_cxx.so.40. Open MPI 4's mpi.h makes every C++ program import these names, though only
 * the C++ bindings, which MPI 3.0 removed, call them. */
#include <stdio.h>
#include <stdlib.h>

#define UNSUPPORTED(symbol, name)                                                                     \
    void symbol(void)                                                                             \
    {                                                                                             \
        fputs("Ferry: " name " is part of MPI's removed C++ bindings: use the C API\n", stderr);  \
        exit(EXIT_FAILURE);                                                                       \
    }

UNSUPPORTED(_ZN3MPI3Win4FreeEv, "MPI::Win::Free")
UNSUPPORTED(_ZN3MPI4CommC2Ev, "MPI::Comm")
UNSUPPORTED(_ZN3MPI8Datatype4FreeEv, "MPI::Datatype::Free")
UNSUPPORTED(ompi_mpi_cxx_op_intercept, "MPI::Op")
UNSUPPORTED(ompi_op_set_cxx_callback, "MPI::Op::Init")
