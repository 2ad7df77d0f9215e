/* The program that bench/driver runs under each MPI. With no arguments it starts and ends MPI. */
#include "sampling.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct named_kernel kernels[] = {
    {"latency", latency},     {"stream", stream},         {"rate", rate},
    {"ssend", ssend_exchange}, {"exchange", exchange},    {"ring", ring},
    {"posted", match_posted}, {"unexpected", match_unexpected},
    {"column", column},       {"face", face},             {"structs", structs},
    {"barrier", barrier},     {"allreduce", allreduce},   {"iallreduce", iallreduce},
    {"bcast", bcast},         {"alltoall", alltoall},     {"split", split},
    {"file", strided_file},   {"threads", threaded_rate},
#ifdef WITH_FORTRAN
    {"fortran", fortran_latency},
#endif
    {"put", put_flush},       {"fetch", fetch_flush},
    {"reduce", reduce},       {"reduce_scatter", reduce_scatter},
    {"allgather", allgather}, {"alltoallv", alltoallv},
    {"halo", halo_exchange},  {"ssend_all", ssend_to_all}, {"manager", manage_workers},
    {"allocated-get", get_allocated},     {"created-get", get_created},
    {"allocated-put", put_allocated},     {"created-put", put_created},
    {"allocated-fetch", fetch_allocated}, {"created-fetch", fetch_created},
    {"threads-4x", four_thread_rate},     {"threads-8x", eight_thread_rate},
    {NULL, NULL},
};

static kernel *find_kernel(const char *name)
{
    return lookup_kernel(kernels, name);
}

/* The mean resident bytes of a rank that has sent to its neighbours and joined a reduction. */
static void sample_memory(const char *row, int bytes)
{
    long operations, pages = 0, total;
    time_rounds(ring, bytes, 1, &operations);
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || fscanf(statm, "%*d %ld", &pages) != 1)
        abort_job("cannot read /proc/self/statm");
    fclose(statm);
    MPI_Allreduce(&pages, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    report_sample(row, (double)total * sysconf(_SC_PAGESIZE) / ranks, 0, 0);
}

static kernel *(*find)(const char *name);

static void sample_row(const char *row, const char *name, int size, double seconds, int samples)
{
    if (!strcmp(name, "memory"))
        sample_memory(row, size);
    else
        sample_time(row, find(name), size, seconds, samples);
}

/* MPI has started. bench.py calls this with kernels of its own. */
void run_rows(int argc, char **argv, kernel *finder(const char *name))
{
    find = finder;
    for_each_row(argc, argv, sample_row);
    close_window();
    close_random_access_windows();
}

int main(int argc, char **argv)
{
    int provided, has_threads = argc > 5 && !strncmp(argv[5], "threads", 7);
    MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    run_rows(argc, argv, find_kernel);
    return MPI_Finalize();
}
