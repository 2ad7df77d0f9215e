/* Groups created by random operations contain the same processes as plain lists do.
 *
 * ranks: 1 7
 */
#include "check.h"

enum { MAX_GROUP_SIZE = 16, POOL_SIZE = 12 };

typedef struct {
    MPI_Group group;
    int size, members[MAX_GROUP_SIZE];
} Model;

static MPI_Group world;
static uint64_t seed = 1;

static int find_rank(const Model *model, int process)
{
    for (int rank = 0; rank < model->size; rank++)
        if (model->members[rank] == process)
            return rank;
    return MPI_UNDEFINED;
}

static void add_filtered(Model *to, const Model *from, const Model *filter, int inside)
{
    for (int rank = 0; rank < from->size; rank++)
        if ((find_rank(filter, from->members[rank]) != MPI_UNDEFINED) == inside)
            to->members[to->size++] = from->members[rank];
}

static void check_model(const Model *model)
{
    int size, rank, all[MAX_GROUP_SIZE + 1], translated[MAX_GROUP_SIZE + 1];
    MPI_Group_size(model->group, &size);
    MPI_Group_rank(model->group, &rank);
    CHECK_EQ(size, model->size);
    CHECK_EQ(rank, find_rank(model, world_rank));
    for (int process = 0; process <= world_size; process++)
        all[process] = process < world_size ? process : MPI_PROC_NULL;
    MPI_Group_translate_ranks(world, world_size + 1, all, model->group, translated);
    for (int process = 0; process < world_size; process++)
        CHECK_EQ(translated[process], find_rank(model, process));
    CHECK_EQ(translated[world_size], MPI_PROC_NULL);
}

static void check_comparison(const Model *a, const Model *b)
{
    Model common = {.size = 0};
    int result;
    add_filtered(&common, a, b, 1);
    int same_set = a->size == b->size && common.size == a->size;
    int same_order = same_set && !memcmp(a->members, b->members, a->size * sizeof(int));
    MPI_Group_compare(a->group, b->group, &result);
    CHECK_EQ(result, same_order ? MPI_IDENT : same_set ? MPI_SIMILAR : MPI_UNEQUAL);
}

static Model create_subset(const Model *from, int by_range, int exclude)
{
    Model selected = {.size = 0}, created = {.size = 0};
    int ranks[MAX_GROUP_SIZE];
    if (by_range && from->size) {
        int first = random_below(&seed, from->size), last = random_below(&seed, from->size);
        int stride = (1 + random_below(&seed, 3)) * (last < first ? -1 : 1);
        int range[1][3] = {{first, last, stride}};
        for (int rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
            selected.members[selected.size++] = from->members[rank];
        (exclude ? MPI_Group_range_excl : MPI_Group_range_incl)(from->group, 1, range,
                                                                &created.group);
    } else {
        for (int draw = 0; draw < from->size; draw++) {
            ranks[selected.size] = random_below(&seed, from->size);
            int process = from->members[ranks[selected.size]];
            if (find_rank(&selected, process) == MPI_UNDEFINED)
                selected.members[selected.size++] = process;
        }
        (exclude ? MPI_Group_excl : MPI_Group_incl)(from->group, selected.size, ranks,
                                                    &created.group);
    }
    add_filtered(&created, exclude ? from : &selected, &selected, !exclude);
    return created;
}

static Model combine_groups(const Model *a, const Model *b, int operation)
{
    Model created = {.size = 0};
    if (operation == 0) {
        created = *a;
        add_filtered(&created, b, a, 0);
        MPI_Group_union(a->group, b->group, &created.group);
    } else {
        add_filtered(&created, a, b, operation == 1);
        (operation == 1 ? MPI_Group_intersection : MPI_Group_difference)(a->group, b->group,
                                                                         &created.group);
    }
    return created;
}

int main(void)
{
    Model pool[POOL_SIZE];
    start_test();
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int i = 0; i < POOL_SIZE; i++) {
        MPI_Comm_group(MPI_COMM_WORLD, &pool[i].group);
        for (pool[i].size = 0; pool[i].size < world_size; pool[i].size++)
            pool[i].members[pool[i].size] = pool[i].size;
    }
    for (int round = 0; round < 5000; round++) {
        Model *a = &pool[random_below(&seed, POOL_SIZE)],
              *b = &pool[random_below(&seed, POOL_SIZE)];
        int operation = random_below(&seed, 7);
        Model created = operation < 4 ? create_subset(a, operation & 1, operation >> 1)
                                   : combine_groups(a, b, operation - 4);
        check_model(&created);
        check_comparison(&created, a);
        /* The first few are never replaced, so that the pool always has nonempty groups. */
        Model *replaced = &pool[3 + random_below(&seed, POOL_SIZE - 3)];
        MPI_Group_free(&replaced->group);
        CHECK(replaced->group == MPI_GROUP_NULL);
        *replaced = created;
    }
    return finish_test();
}
