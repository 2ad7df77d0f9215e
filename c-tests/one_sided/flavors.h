/* A window of longs of each flavor, behind one interface. */
#ifndef FLAVORS_H
#define FLAVORS_H

#include "check.h"

enum flavor { ON_HEAP, ON_ALLOC_MEM, ALLOCATED, SHARED, DYNAMIC, FLAVOR_COUNT };

struct window {
    MPI_Win win;
    enum flavor flavor;
    long *local;
    /* For a dynamic window: where each rank's longs start. */
    MPI_Aint *starts;
};

static inline void *allocate_shared_block(MPI_Aint bytes)
{
    MPI_Info info;
    char *block;
    MPI_Info_create(&info);
    MPI_Info_set(info, "ferry_alloc_shared", "true");
    MPI_Alloc_mem(bytes, info, &block);
    MPI_Info_free(&info);
    return block;
}

/* Filled with zeros, which all ranks can see once this returns. */
static inline struct window open_window(enum flavor flavor, MPI_Aint element_count)
{
    struct window w = {MPI_WIN_NULL, flavor, NULL, NULL};
    MPI_Aint bytes = element_count * (MPI_Aint)sizeof(long), start;
    if (flavor == ON_ALLOC_MEM) {
        /* The window starts inside its block, and off a page boundary. */
        w.local = allocate_shared_block(bytes + 8192);
        w.local += 515;
    } else if (flavor == ON_HEAP || flavor == DYNAMIC) {
        w.local = allocate(bytes);
    }
    if (flavor == ALLOCATED) {
        MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &w.local, &w.win);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared(bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &w.local,
                                &w.win);
    } else if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        MPI_Win_attach(w.win, w.local, bytes);
        MPI_Get_address(w.local, &start);
        w.starts = allocate(world_size * sizeof(MPI_Aint));
        MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    } else {
        MPI_Win_create(w.local, bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    }
    memset(w.local, 0, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    return w;
}

/* The target displacement of a rank's long. */
static inline MPI_Aint get_target_disp(const struct window *w, int rank, MPI_Aint index)
{
    return w->starts ? w->starts[rank] + index * (MPI_Aint)sizeof(long) : index;
}

/* Reads this rank's own long, once every rank has finished with it. */
static inline long read_final_value(const struct window *w, MPI_Aint index)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, w->win);
    long value = w->local[index];
    MPI_Win_unlock(world_rank, w->win);
    return value;
}

static inline void close_window(struct window *w)
{
    CHECK_EQ(MPI_Win_free(&w->win), MPI_SUCCESS);
    CHECK(w->win == MPI_WIN_NULL);
    if (w->flavor == ON_ALLOC_MEM)
        MPI_Free_mem(w->local - 515);
    else if (w->flavor == ON_HEAP || w->flavor == DYNAMIC)
        free(w->local);
    free(w->starts);
}

#endif
