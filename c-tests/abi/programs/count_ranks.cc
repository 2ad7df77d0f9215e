// A C++ program that uses the C API.
#include <iostream>
#include <mpi.h>

int main(int argc, char **argv)
{
    int one = 1, size = 0;
    MPI_Init(&argc, &argv);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    std::cout << "counted " << size << " ranks" << std::endl;
    return MPI_Finalize();
}
