/* Runs the same test code as a blocking, a nonblocking and a persistent collective, on
 * several kinds of communicator. */
#ifndef FORMS_H
#define FORMS_H

#include "check.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };
enum { MAX_RANK_COUNT = 72, MAX_SHORT_SPLIT_RANK_COUNT = 8 };

static enum form form;
static MPI_Request form_request = MPI_REQUEST_NULL;

/* With the argument `short`, a test uses only short data, and fewer cases. */
static int is_short_run;

static inline void parse_arguments(int argc, char **argv)
{
    is_short_run = argc > 1 && !strcmp(argv[1], "short");
}

/* A short run has each case in only one form. */
static inline int is_form_selected(int case_index)
{
    return !is_short_run || case_index % FORM_COUNT == (int)form;
}

/* Runs the call in the current form. A persistent request is created once and then restarted. */
#define COLLECTIVE(blocking, nonblocking, ...)                                                     \
    do {                                                                                           \
        if (form == BLOCKING)                                                                      \
            blocking(__VA_ARGS__);                                                                 \
        else if (form == NONBLOCKING)                                                              \
            nonblocking(__VA_ARGS__, &form_request);                                               \
        else if (form_request == MPI_REQUEST_NULL)                                                 \
            blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &form_request);                            \
        if (form == PERSISTENT)                                                                    \
            MPI_Start(&form_request);                                                              \
        MPI_Wait(&form_request, MPI_STATUS_IGNORE);                                                \
    } while (0)

/* for (int round = 0; has_next_round(round); round++): twice if persistent, to restart with new
 * data. */
static inline int has_next_round(int round)
{
    if (round < (form == PERSISTENT ? 2 : 1))
        return 1;
    if (form == PERSISTENT)
        MPI_Request_free(&form_request);
    return 0;
}

struct test_comm {
    MPI_Comm comm;
    int rank, size, is_inter;
    /* The world ranks of the peers that this rank can address: the remote group, if there is
     * one. */
    int peers, peer[MAX_RANK_COUNT];
};

static inline struct test_comm describe_comm(MPI_Comm comm)
{
    struct test_comm test_comm = {.comm = comm};
    MPI_Group group, world;
    MPI_Comm_rank(comm, &test_comm.rank);
    MPI_Comm_size(comm, &test_comm.size);
    MPI_Comm_test_inter(comm, &test_comm.is_inter);
    (test_comm.is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &test_comm.peers);
    for (int i = 0; i < test_comm.peers; i++)
        MPI_Group_translate_ranks(group, 1, &i, world, &test_comm.peer[i]);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return test_comm;
}

/* Calls `test` on the world, on two unequal subcommunicators in reverse order, and on their
 * intercommunicator. */
static inline void for_each_test_comm(void (*test)(const struct test_comm *))
{
    struct test_comm test_comm = describe_comm(MPI_COMM_WORLD);
    test(&test_comm);
    if (world_size == 1 || (is_short_run && world_size > MAX_SHORT_SPLIT_RANK_COUNT))
        return;
    MPI_Comm subcomm, intercomm;
    int color = world_rank % 3 == 1, remote_leader = world_size - 1;
    while ((remote_leader % 3 == 1) == color)
        remote_leader--;
    MPI_Comm_split(MPI_COMM_WORLD, color, -world_rank, &subcomm);
    MPI_Intercomm_create(subcomm, 0, MPI_COMM_WORLD, remote_leader, 0, &intercomm);
    test_comm = describe_comm(subcomm);
    test(&test_comm);
    test_comm = describe_comm(intercomm);
    test(&test_comm);
    MPI_Comm_free(&intercomm);
    MPI_Comm_free(&subcomm);
}

struct root {
    int argument, world_rank, is_local;
    /* Whether this rank sends to the root or receives from it. */
    int is_peer;
};

/* All ranks of the communicator pass the same random number. */
static inline struct root choose_root(const struct test_comm *test_comm, uint64_t random)
{
    int chosen = test_comm->is_inter ? (int)(random % world_size)
                                     : test_comm->peer[random % test_comm->peers];
    struct root root = {MPI_PROC_NULL, chosen, chosen == world_rank, 0};
    if (root.is_local)
        root.argument = MPI_ROOT;
    for (int i = 0; i < test_comm->peers; i++)
        if (test_comm->peer[i] == chosen) {
            root.argument = i;
            root.is_peer = 1;
        }
    return root;
}

#endif
