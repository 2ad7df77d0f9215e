/* Ping-pongs of data that is not contiguous, between two ranks. Each kernel creates its datatype
 * in its first round, so it takes one size in a run. */
#include "kernel.h"
#include "visitors.h"

#include <mpi.h>

static inline int ping_pong(MPI_Datatype type, int count, visitor *visit, int size, uint64_t seed)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            visit(send_buffer, size, seed, 0);
            MPI_Send(send_buffer, count, type, !rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(receive_buffer, count, type, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect(!visit(receive_buffer, size, seed, 1));
        }
    }
    return 2;
}

/* A column of a square matrix of doubles. */
int column(int side, uint64_t seed)
{
    static MPI_Datatype type = MPI_DATATYPE_NULL;
    if (type == MPI_DATATYPE_NULL) {
        MPI_Type_vector(side, 1, side, MPI_DOUBLE, &type);
        MPI_Type_commit(&type);
    }
    return ping_pong(type, 1, visit_column, side, seed);
}

/* The most scattered face of a cube of doubles that has a halo of one. */
int face(int side, uint64_t seed)
{
    static MPI_Datatype type = MPI_DATATYPE_NULL;
    if (type == MPI_DATATYPE_NULL) {
        int whole[] = {side + 2, side + 2, side + 2}, part[] = {side, side, 1}, start[] = {1, 1, 1};
        MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &type);
        MPI_Type_commit(&type);
    }
    return ping_pong(type, 1, visit_face, side, seed);
}

struct particle {
    double position[3];
    double force_not_sent[3];
    int id;
    char kind;
};

static inline int visit_particles(char *buffer, int count, uint64_t seed, int is_reading)
{
    struct particle *particles = (struct particle *)buffer;
    int mismatch = 0;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < 3; axis++)
            VISIT(particles[i].position[axis], (double)seed + i + axis);
        VISIT(particles[i].id, (int)(seed + i));
        VISIT(particles[i].kind, (char)(seed + i));
    }
    return mismatch;
}

/* Three of the fields of each struct in an array. */
int structs(int count, uint64_t seed)
{
    static MPI_Datatype type = MPI_DATATYPE_NULL;
    if (type == MPI_DATATYPE_NULL) {
        int lengths[] = {3, 1, 1};
        MPI_Aint offsets[] = {offsetof(struct particle, position), offsetof(struct particle, id),
                              offsetof(struct particle, kind)};
        MPI_Datatype types[] = {MPI_DOUBLE, MPI_INT, MPI_CHAR}, fields;
        MPI_Type_create_struct(3, lengths, offsets, types, &fields);
        MPI_Type_create_resized(fields, 0, sizeof(struct particle), &type);
        MPI_Type_commit(&type);
        MPI_Type_free(&fields);
    }
    return ping_pong(type, count, visit_particles, count, seed);
}
