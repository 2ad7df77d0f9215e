/* What the harness needs of a job. job.c does it with MPI, and bare/job.c without. */
#ifndef JOB_H
#define JOB_H

#include <stddef.h>

extern int rank, ranks;

void join_job(void);

/* Waits for all ranks, and returns the maximum of their values. */
double allreduce_max(double value);

/* Zeroed memory that all ranks share. All must call it. */
void *allocate_shared(size_t bytes);

__attribute__((noreturn)) void abort_job(const char *reason);

#endif
