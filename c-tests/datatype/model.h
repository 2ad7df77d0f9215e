/* Random datatypes, each with its type map written out. */
#ifndef MODEL_H
#define MODEL_H

#include "check.h"

/* Binaries built on MPICH expect its bounds: only structs are padded, and markers do not
 * propagate. */
#ifdef TEST_ABI_MPICH
enum { STANDARD_BOUNDS = 0 };
#else
enum { STANDARD_BOUNDS = 1 };
#endif

typedef struct {
    MPI_Aint offset;
    int size;
} Entry;

typedef struct {
    MPI_Datatype type;
    int is_derived, is_struct, count, has_markers, has_bounds;
    Entry *entries;
    MPI_Aint lb_marker, ub_marker, parts_lb, parts_ub;
    /* Set by compute_bounds. */
    MPI_Aint size, lb, extent, true_lb, true_ub;
} Model;

static inline void compute_bounds(Model *model)
{
    int alignment = 1;
    for (int i = 0; i < model->count; i++) {
        Entry entry = model->entries[i];
        if (i == 0 || entry.offset < model->true_lb)
            model->true_lb = entry.offset;
        if (i == 0 || entry.offset + entry.size > model->true_ub)
            model->true_ub = entry.offset + entry.size;
        if (entry.size > alignment)
            alignment = entry.size;
        model->size += entry.size;
    }
    MPI_Aint extent = model->parts_ub - model->parts_lb;
    while ((STANDARD_BOUNDS || model->is_struct) && extent % alignment)
        extent++;
    model->lb = model->has_markers ? model->lb_marker : model->parts_lb;
    model->extent = model->has_markers ? model->ub_marker - model->lb : extent;
    model->has_bounds |= model->has_markers;
    model->has_markers &= STANDARD_BOUNDS;
}

/* Adds `length` consecutive elements of `old`, starting at byte `offset`. */
static inline void add_block(Model *model, const Model *old, MPI_Aint offset, int length)
{
    size_t max_count = (size_t)(model->count + length * old->count + 1);
    CHECK(model->entries = realloc(model->entries, max_count * sizeof(Entry)));
    for (int copy = 0; copy < length; copy++, offset += old->extent) {
        for (int i = 0; i < old->count; i++)
            model->entries[model->count++] =
                (Entry){offset + old->entries[i].offset, old->entries[i].size};
        if (!old->has_bounds)
            continue;
        if (!model->has_bounds || offset + old->lb < model->parts_lb)
            model->parts_lb = offset + old->lb;
        if (!model->has_bounds || offset + old->lb + old->extent > model->parts_ub)
            model->parts_ub = offset + old->lb + old->extent;
        model->has_bounds = 1;
        if (!old->has_markers)
            continue;
        if (!model->has_markers || offset + old->lb_marker < model->lb_marker)
            model->lb_marker = offset + old->lb_marker;
        if (!model->has_markers || offset + old->ub_marker > model->ub_marker)
            model->ub_marker = offset + old->ub_marker;
        model->has_markers = 1;
    }
}

static inline void set_markers(Model *model, MPI_Aint lb, MPI_Aint extent)
{
    model->has_markers = 1;
    model->lb_marker = lb;
    model->ub_marker = lb + extent;
}

static inline void free_model(Model *model)
{
    if (model->is_derived)
        MPI_Type_free(&model->type);
    free(model->entries);
}

/* A subarray or a distributed array, computed by a membership test of each element. */
static inline void create_random_array(uint64_t *seed, Model *model, const Model *old,
                                       int is_distributed)
{
    enum { MAX_COUNT = 3 };
    int sizes[MAX_COUNT], subsizes[MAX_COUNT], starts[MAX_COUNT], kinds[MAX_COUNT],
        dargs[MAX_COUNT], grid[MAX_COUNT];
    int blocks[MAX_COUNT], coordinates[MAX_COUNT];
    int dimensions = 1 + random_below(seed, MAX_COUNT), is_c = random_below(seed, 2);
    int elements = 1, ranks = 1, rank = 0;
    for (int d = 0; d < dimensions; d++) {
        elements *= sizes[d] = 1 + random_below(seed, 7);
        subsizes[d] = 1 + random_below(seed, sizes[d]);
        starts[d] = random_below(seed, sizes[d] - subsizes[d] + 1);
        int kind = random_below(seed, 3), is_default = random_below(seed, 2);
        kinds[d] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[kind];
        ranks *= grid[d] = kind ? 1 + random_below(seed, 3) : 1;
        coordinates[d] = random_below(seed, grid[d]);
        rank = rank * grid[d] + coordinates[d];
        blocks[d] = kind == 2 ? 1 : (sizes[d] + grid[d] - 1) / grid[d];
        dargs[d] = is_default ? MPI_DISTRIBUTE_DFLT_DARG : (blocks[d] += random_below(seed, 3));
    }
    for (int element = 0; element < elements; element++) {
        int is_selected = 1;
        for (int step = 0, rest = element; step < dimensions; step++) {
            int d = is_c ? dimensions - 1 - step : step, index = rest % sizes[d];
            rest /= sizes[d];
            is_selected &= is_distributed ? index / blocks[d] % grid[d] == coordinates[d]
                                          : index >= starts[d] && index < starts[d] + subsizes[d];
        }
        add_block(model, old, element * old->extent, is_selected);
    }
    set_markers(model, 0, elements * old->extent);
    int order = is_c ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    if (is_distributed)
        MPI_Type_create_darray(ranks, rank, dimensions, sizes, kinds, dargs, grid, order, old->type,
                               &model->type);
    else
        MPI_Type_create_subarray(dimensions, sizes, subsizes, starts, order, old->type,
                                 &model->type);
}

/* Its entries may overlap. */
static inline Model create_random_model(uint64_t *seed, int depth)
{
    Model model = {.is_derived = depth > 0};
    if (depth == 0) {
        int choice = random_below(seed, 4);
        model.type = (MPI_Datatype[]){MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE}[choice];
        model.entries = allocate(sizeof(Entry));
        model.parts_ub = model.entries[model.count++].size = 1 << choice;
        model.has_bounds = 1;
        compute_bounds(&model);
        return model;
    }
    enum { MAX_COUNT = 24 };
    Model old = create_random_model(seed, depth - 1);
    int count = random_below(seed, old.count < 8 ? MAX_COUNT : 5), length = random_below(seed, 4);
    int stride = (length + random_below(seed, 3)) * (random_below(seed, 4) ? 1 : -1);
    MPI_Aint byte_stride = stride * old.extent + random_below(seed, 9), bytes[MAX_COUNT];
    int lengths[MAX_COUNT], displacements[MAX_COUNT];
    MPI_Datatype types[MAX_COUNT];
    for (int i = 0, offset = -3; i < count; i++) {
        lengths[i] = random_below(seed, 4);
        displacements[i] = offset += 3 + !random_below(seed, 3);
        bytes[i] = offset * (old.extent + 1);
    }
    int kind = random_below(seed, 12);
    switch (kind) {
    case 0:
        MPI_Type_contiguous(count, old.type, &model.type);
        add_block(&model, &old, 0, count);
        break;
    case 1:
        MPI_Type_vector(count, length, stride, old.type, &model.type);
        for (int i = 0; i < count; i++)
            add_block(&model, &old, i * stride * old.extent, length);
        break;
    case 2:
        MPI_Type_create_hvector(count, length, byte_stride, old.type, &model.type);
        for (int i = 0; i < count; i++)
            add_block(&model, &old, i * byte_stride, length);
        break;
    case 3:
        MPI_Type_indexed(count, lengths, displacements, old.type, &model.type);
        for (int i = 0; i < count; i++)
            add_block(&model, &old, displacements[i] * old.extent, lengths[i]);
        break;
    case 4:
        MPI_Type_create_hindexed(count, lengths, bytes, old.type, &model.type);
        for (int i = 0; i < count; i++)
            add_block(&model, &old, bytes[i], lengths[i]);
        break;
    case 5:
        MPI_Type_create_indexed_block(count, length, displacements, old.type, &model.type);
        for (int i = 0; i < count; i++)
            add_block(&model, &old, displacements[i] * old.extent, length);
        break;
    case 6:
        MPI_Type_create_hindexed_block(count, length, bytes, old.type, &model.type);
        for (int i = 0; i < count; i++)
            add_block(&model, &old, bytes[i], length);
        break;
    case 7: {
        Model other = create_random_model(seed, random_below(seed, depth));
        for (int i = 0, offset = 0; i < count; i++) {
            const Model *member = random_below(seed, 2) ? &old : &other;
            types[i] = member->type;
            add_block(&model, member, bytes[i] = offset, lengths[i]);
            offset += lengths[i] * (int)member->extent + random_below(seed, 3);
        }
        MPI_Type_create_struct(count, lengths, bytes, types, &model.type);
        model.is_struct = 1;
        free_model(&other);
        break;
    }
    case 8:
        MPI_Type_create_resized(old.type, length - 2, byte_stride, &model.type);
        add_block(&model, &old, 0, 1);
        set_markers(&model, length - 2, byte_stride);
        break;
    case 9:
        MPI_Type_dup(old.type, &model.type);
        add_block(&model, &old, 0, 1);
        break;
    default:
        create_random_array(seed, &model, &old, kind == 10);
    }
    free_model(&old);
    compute_bounds(&model);
    return model;
}

#endif
