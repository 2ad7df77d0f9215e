#include "cores.h"
#include "kernel.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 7, ROUND_TRIPS = 100 };

int is_full_node;
static int cpus[CPU_SETSIZE], cpu_count;

cpu_set_t get_cpu_as_set(int index)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[index % cpu_count], &set);
    return set;
}

void set_affinity(const cpu_set_t *affinity)
{
    if (sched_setaffinity(0, sizeof *affinity, affinity))
        abort_job("cannot move to the chosen CPUs");
}

/* Ranks take turns to claim a CPU. Each prefers those that its launcher gave it, since its MPI
 * has already derived its topology from them. */
static cpu_set_t claim_cpu(const cpu_set_t *inherited)
{
    int *costs = allocate_shared(cpu_count * sizeof *costs), best = 0;
    for (int turn = 0; turn < ranks; turn++) {
        for (int i = 0, best_cost = 2 * ranks; turn == rank && i < cpu_count; i++) {
            int cost = costs[i] + !CPU_ISSET(cpus[i], inherited);
            if (cost < best_cost)
                best = i, best_cost = cost;
        }
        if (turn == rank)
            costs[best] += 2;
        allreduce_max(0);
    }
    return get_cpu_as_set(best);
}

void bind_to_cpus(char *cpu_list)
{
    for (char *item; cpu_count < CPU_SETSIZE && (item = strsep(&cpu_list, ","));)
        cpus[cpu_count++] = atoi(item);
    cpu_set_t requested = get_cpu_as_set(rank), other = get_cpu_as_set(rank + 1), inherited;
    sched_getaffinity(0, sizeof inherited, &inherited);
    if (is_full_node)
        requested = claim_cpu(&inherited);
    else if (ranks > 2)
        CPU_OR(&requested, &requested, &other);
    /* A launcher's own choice among the two is part of what is measured. */
    CPU_AND(&inherited, &inherited, &requested);
    set_affinity(CPU_COUNT(&inherited) ? &inherited : &requested);
}

static int compare_doubles(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

double measure_cache_line_latency(void)
{
    static atomic_long *line;
    static long trips;
    if (ranks != 2 || is_full_node)
        return 0;
    if (!line)
        line = allocate_shared(sizeof *line);
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = get_time();
        for (int i = 0; i < ROUND_TRIPS; i++, trips += 2) {
            while (atomic_load_explicit(line, memory_order_acquire) != trips + rank)
                continue;
            atomic_store_explicit(line, trips + rank + 1, memory_order_release);
        }
        times[batch] = (get_time() - start) / (2 * ROUND_TRIPS);
    }
    qsort(times, BATCHES, sizeof *times, compare_doubles);
    return times[BATCHES / 2];
}
