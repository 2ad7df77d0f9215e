/* Takes the samples that bench/driver asks for.
 *
 *   PROGRAM pair|node CPU,CPU... SECONDS SAMPLES KERNEL:SIZE...
 *
 * For each it prints "row KERNEL:SIZE", and then lines "sample KERNEL:SIZE VALUE BEFORE AFTER":
 * the seconds an operation took, and those a bare cache line took before and after. */
#ifndef SAMPLING_H
#define SAMPLING_H

#include "kernel.h"

struct named_kernel {
    const char *name;
    kernel *run;
};

/* The table ends with a null name. */
kernel *lookup_kernel(const struct named_kernel *table, const char *name);

/* Takes the samples of one row. */
typedef void sampler(const char *row, const char *name, int size, double seconds, int samples);

void for_each_row(int argc, char **argv, sampler *sample);
void sample_time(const char *row, kernel *run, int size, double target_seconds, int samples);
void report_sample(const char *row, double value, double line_before, double line_after);

#endif
