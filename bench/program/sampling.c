#include "sampling.h"
#include "cores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* On a full node, SIGALRM ends a job that hangs, and the driver starts another for later rows. */
enum { ROW_TIMEOUT_SECONDS = 10, MAX_FULL_NODE_BYTES = 32 << 20 };
static const double MAX_OVERRUN_SECONDS = 0.1;

kernel *lookup_kernel(const struct named_kernel *table, const char *name)
{
    for (; table->name; table++)
        if (!strcmp(table->name, name))
            return table->run;
    abort_job("no such kernel");
}

void report_sample(const char *row, double value, double line_before, double line_after)
{
    if (rank == 0) {
        printf("sample %s %g %g %g\n", row, value, line_before, line_after);
        fflush(stdout);
    }
}

void sample_time(const char *row, kernel *run, int size, double target_seconds, int samples)
{
    long rounds = 1, operations;
    /* Untimed: it faults the buffers in and makes connections, from each root if time allows. */
    double warm_up_seconds = 0;
    for (int root = 0; root < ranks && warm_up_seconds < MAX_OVERRUN_SECONDS; root++)
        warm_up_seconds += time_rounds(run, size, 1, &operations);
    /* Where one round is longer than a sample should be, fewer samples bound the time. */
    for (double overrun_seconds = 0; samples > 0 && overrun_seconds < MAX_OVERRUN_SECONDS;) {
        double before = measure_cache_line_latency();
        double seconds = time_rounds(run, size, rounds, &operations);
        double after = measure_cache_line_latency();
        if (seconds < target_seconds / 2) {
            rounds = scale_rounds(rounds, seconds, target_seconds);
            continue;
        }
        report_sample(row, seconds / operations, before, after);
        overrun_seconds += seconds - target_seconds;
        samples--;
    }
}

void for_each_row(int argc, char **argv, sampler *sample)
{
    start_job();
    if (argc > 2) {
        is_full_node = !strcmp(argv[1], "node");
        bind_to_cpus(argv[2]);
    }
    if (is_full_node) {
        memset(send_buffer, 0, MAX_FULL_NODE_BYTES);
        memset(receive_buffer, 0, MAX_FULL_NODE_BYTES);
    }
    for (int i = 5; i < argc; i++) {
        char name[32];
        int size;
        if (sscanf(argv[i], "%31[^:]:%d", name, &size) != 2)
            abort_job("expected KERNEL:SIZE");
        if (rank == 0) {
            printf("row %s\n", argv[i]);
            fflush(stdout);
        }
        if (is_full_node)
            alarm(ROW_TIMEOUT_SECONDS);
        sample(argv[i], name, size, atof(argv[3]), atoi(argv[4]));
    }
}
