/* A buffer of blocks for a collective, with its expected contents afterwards. */
#ifndef BLOCKS_H
#define BLOCKS_H

#include "forms.h"

/* Data comes in pairs of ints, which each layout describes with a different datatype. */
enum layout { INTS, PAIRS, SPACED_PAIRS, LAYOUT_COUNT };

static MPI_Datatype layout_types[LAYOUT_COUNT];

static inline void create_layouts(void)
{
    MPI_Datatype vector;
    layout_types[INTS] = MPI_INT;
    MPI_Type_contiguous(2, MPI_INT, &layout_types[PAIRS]);
    MPI_Type_vector(2, 1, 2, MPI_INT, &vector);
    MPI_Type_create_resized(vector, 0, 4 * sizeof(int), &layout_types[SPACED_PAIRS]);
    MPI_Type_commit(&layout_types[PAIRS]);
    MPI_Type_commit(&layout_types[SPACED_PAIRS]);
    MPI_Type_free(&vector);
}

/* Evenly packed; in reverse with gaps, for the v calls; also each with its own layout, for w. */
enum placement { EVEN, SCATTERED, MIXED };

struct blocks {
    int *data, *expected, length;
    int pairs[MAX_RANK_COUNT], start[MAX_RANK_COUNT], step[MAX_RANK_COUNT];
    int counts[MAX_RANK_COUNT], displacements[MAX_RANK_COUNT], byte_offsets[MAX_RANK_COUNT];
    MPI_Aint wide_offsets[MAX_RANK_COUNT];
    MPI_Datatype types[MAX_RANK_COUNT];
};

/* The caller has set `pairs`. Block 0 is described even if there are no blocks. */
static inline void lay_out_blocks(struct blocks *blocks, int block_count, enum placement placement,
                                  enum layout first_layout)
{
    int end = 0;
    blocks->types[0] = MPI_INT;
    for (int n = 0; n < block_count; n++) {
        int i = placement == EVEN ? n : block_count - 1 - n;
        enum layout layout = (first_layout + (placement == MIXED ? i : 0)) % LAYOUT_COUNT;
        end += placement == EVEN ? 0 : 4;
        blocks->start[i] = end;
        blocks->step[i] = layout == SPACED_PAIRS ? 2 : 1;
        blocks->counts[i] = blocks->pairs[i] * (layout == INTS ? 2 : 1);
        blocks->displacements[i] = end >> layout;
        blocks->wide_offsets[i] = blocks->byte_offsets[i] = end * sizeof(int);
        blocks->types[i] = layout_types[layout];
        end += 2 * blocks->pairs[i] * blocks->step[i];
    }
    blocks->length = end + 16;
    blocks->data = allocate(blocks->length * sizeof(int));
    blocks->expected = allocate(blocks->length * sizeof(int));
}

/* `ints` is `blocks->data` or `blocks->expected`. */
static inline void write_block(const struct blocks *blocks, int *ints, int block, uint64_t seed)
{
    unsigned first = (unsigned)random_next(&seed);
    for (int i = 0; i < 2 * blocks->pairs[block]; i++)
        ints[blocks->start[block] + i * blocks->step[block]] = (int)(first + i);
}

/* `fill_byte` differs between ranks, so that a copied gap is detected. */
static inline void clear_blocks(struct blocks *blocks, int fill_byte)
{
    memset(blocks->data, fill_byte, blocks->length * sizeof(int));
    memset(blocks->expected, fill_byte, blocks->length * sizeof(int));
}

/* The index of the first int that is not as expected, or -1. */
static inline int find_first_mismatch(const struct blocks *blocks)
{
    for (int i = 0; i < blocks->length; i++)
        if (blocks->data[i] != blocks->expected[i])
            return i;
    return -1;
}

static inline void free_blocks(struct blocks *blocks)
{
    free(blocks->data);
    free(blocks->expected);
}

/* A collective's arguments for one side, in its plain, v and w forms. */
#define ONE(blocks) (blocks).counts[0], (blocks).types[0]
#define EACH(blocks) (blocks).counts, (blocks).displacements, (blocks).types[0]
#define TYPED(blocks, offsets) (blocks).counts, (blocks).offsets, (blocks).types

#endif
