// Throws from each kind of error handler, then deadlocks in a function with a mangled name.
#include <cstdio>
#include <mpi.h>

template <typename Handle> static void throw_code(Handle *, int *code, ...) { throw *code; }

template <typename Call> static int count_exception(Call call)
{
    try {
        call();
    } catch (int) {
        return 1;
    }
    return 0;
}

namespace mesh {
void exchange(int peer) { MPI_Recv(&peer, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
}

int main()
{
    MPI_Errhandler handler;
    MPI_Win window;
    MPI_File file;
    MPI_Request request;
    int rank, values[2] = {0, 0}, count = 0;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_create_errhandler(throw_code<MPI_Comm>, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Win_create(values, sizeof values, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_create_errhandler(throw_code<MPI_Win>, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_File_create_errhandler(throw_code<MPI_File>, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);

    count += count_exception([&] { MPI_Send(values, 1, MPI_INT, 9, 0, MPI_COMM_WORLD); });
    count += count_exception([&] { MPI_Bcast(values, -1, MPI_INT, 0, MPI_COMM_WORLD); });
    count += count_exception([&] { MPI_Comm_rank(MPI_COMM_WORLD, nullptr); });
    count += count_exception([&] { MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER); });
    count += count_exception([&] { MPI_Win_unlock(0, window); });
    count += count_exception([&] { MPI_File_open(MPI_COMM_SELF, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file); });
    MPI_Send(values, 2, MPI_INT, !rank, 0, MPI_COMM_WORLD);
    MPI_Send(values, 2, MPI_INT, !rank, 0, MPI_COMM_WORLD);
    count += count_exception([&] { MPI_Recv(values, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); });
    MPI_Irecv(values, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, &request);
    count += count_exception([&] { MPI_Wait(&request, MPI_STATUS_IGNORE); });
    std::printf("caught %d exceptions\n", count);
    mesh::exchange(!rank);
}
