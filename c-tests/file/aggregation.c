/* Small interleaved extents reach the file system as few long calls, in bounded memory.
 *
 * ranks: 4
 * portable: no
 */
#include "files.h"

#include <sys/resource.h>

enum { BYTES = 16 << 20, EXTENT_BYTES = 16 };

/* This process's calls to read and write so far. */
static long get_syscall_count(void)
{
    long reads, writes;
    FILE *counts = fopen("/proc/self/io", "r");
    if (!counts)
        skip_test("this kernel has no /proc/self/io");
    CHECK(fscanf(counts, "%*s %*d %*s %*d syscr: %ld syscw: %ld", &reads, &writes) == 2);
    fclose(counts);
    return reads + writes;
}

static long get_peak_kilobytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(void)
{
    start_test();
    char *data = allocate(BYTES);
    fill_pattern(data, BYTES, world_rank);
    long calls = get_syscall_count(), peak = get_peak_kilobytes();
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    set_cyclic_view(file, EXTENT_BYTES, world_size);
    OK(MPI_File_write_all(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    memset(data, 0, BYTES);
    OK(MPI_File_read_at_all(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, BYTES, world_rank);
    memset(data, 0, BYTES);
    OK(MPI_File_read_at(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, BYTES, world_rank);
    CHECK(get_syscall_count() - calls < BYTES / EXTENT_BYTES / 100);
    CHECK(get_peak_kilobytes() - peak < BYTES / 1024 * 3 / 4);
    OK(MPI_File_close(&file));
    return finish_test();
}
