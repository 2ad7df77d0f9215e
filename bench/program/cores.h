/* Where the ranks run, and how far apart their cores are at the moment. */
#ifndef CORES_H
#define CORES_H

#include <sched.h>

/* Whether the job has a CPU for each of its threads, and not just two CPUs. */
extern int is_full_node;

/* `cpu_list` is comma-separated. Two ranks get one CPU each, the same under every launcher, and
 * more ranks share the two. On a full node each rank gets one CPU. */
void bind_to_cpus(char *cpu_list);

/* The listed CPU at `index`, modulo their count. */
cpu_set_t get_cpu_as_set(int index);

void set_affinity(const cpu_set_t *affinity);

/* Seconds for a bare cache line to go one way between two ranks, with no MPI; 0 in other jobs. */
double measure_cache_line_latency(void);

#endif
