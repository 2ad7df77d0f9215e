/* The C half of mixed.f90. */
#include <mpi.h>

static int sends, barriers;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buffer, count, type, dest, tag, comm);
}

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int c_get_send_count_(void) { return sends; }
int c_get_barrier_count_(void) { return barriers; }
int c_is_status_ignore_(MPI_Fint *status) { return status == MPI_F_STATUS_IGNORE; }

void c_post_receive_(MPI_Fint *parent, MPI_Fint *type, MPI_Fint *comm, MPI_Fint *request)
{
    static int received;
    MPI_Comm copy;
    MPI_Request posted;
    MPI_Comm_dup(MPI_Comm_f2c(*parent), &copy);
    MPI_Irecv(&received, 1, MPI_Type_f2c(*type), 0, MPI_ANY_TAG, copy, &posted);
    *comm = MPI_Comm_c2f(copy);
    *request = MPI_Request_c2f(posted);
}

void c_increment_tag_(MPI_Fint *fortran)
{
    MPI_Status status;
    MPI_Status_f2c(fortran, &status);
    status.MPI_TAG++;
    MPI_Status_c2f(&status, fortran);
}

static void *get_attribute(MPI_Fint *comm, MPI_Fint *key)
{
    void *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(*comm), *key, &value, &found);
    return found ? value : 0;
}

MPI_Aint c_read_address_(MPI_Fint *comm, MPI_Fint *key)
{
    return *(MPI_Aint *)get_attribute(comm, key);
}
int c_read_integer_(MPI_Fint *comm, MPI_Fint *key) { return *(int *)get_attribute(comm, key); }

void c_set_attribute_(MPI_Fint *comm, MPI_Fint *key, void *value)
{
    MPI_Comm_set_attr(MPI_Comm_f2c(*comm), *key, value);
}
