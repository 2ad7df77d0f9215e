#define _GNU_SOURCE 1
#include "job.h"

#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void join_job(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

double allreduce_max(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

/* Not a window, since a job that is made to use TCP may refuse a shared one. */
void *allocate_shared(size_t bytes)
{
    char path[64] = "";
    if (rank == 0) {
        int file = memfd_create("bench", 0);
        if (ftruncate(file, bytes))
            abort_job("cannot create shared memory");
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    }
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    if (memory == MAP_FAILED)
        abort_job("cannot map shared memory");
    return memory;
}

void abort_job(const char *reason)
{
    fprintf(stderr, "rank %d: %s\n", rank, reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}
