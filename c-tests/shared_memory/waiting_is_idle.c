/* A rank that waits uses under 5% of a core, whatever call it waits in.
 *
 * portable: no
 * ranks: 2 5
 */
#include "message.h"
#include "out_of_band.h"

enum call { RECV, LARGE_SEND, PROBE, WAITANY, BARRIER, ALLREDUCE, IBCAST, FINALIZE };
enum { LATE_MS = 300, LARGE = 70000 };

static double read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Rank 0 arrives late, and the others wait for it. */
static void run_call(enum call call)
{
    static char data[LARGE];
    int value = 0, index;
    MPI_Request request;
    if (call == FINALIZE) {
        MPI_Finalize();
    } else if (call == BARRIER) {
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (call == ALLREDUCE) {
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    } else if (call == IBCAST) {
        MPI_Ibcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (world_rank == 0) {
        for (int peer = 1; peer < world_size; peer++)
            if (call == LARGE_SEND)
                MPI_Recv(data, LARGE, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            else
                send_pattern(0, CONTIGUOUS, peer, 0);
    } else if (call == LARGE_SEND) {
        MPI_Ssend(data, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } else if (call == WAITANY) {
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
    } else {
        if (call == PROBE)
            MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        receive_pattern(0, CONTIGUOUS, 0, 0);
    }
}

int main(void)
{
    start_test();
    /* On an emulated CPU the call's own work takes longer, so the wait must too. */
    int late_ms = LATE_MS * get_slowdown();
    for (enum call call = RECV; call <= FINALIZE; call++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        if (world_rank == 0)
            sleep_ms(late_ms);
        run_call(call);
        double used_ms = (read_clock(CLOCK_PROCESS_CPUTIME_ID) - start) * 1e3;
        CHECK_THAT(used_ms < 0.05 * late_ms, "call %d used %.1f ms in %d ms", call, used_ms, late_ms);
    }
    return 0;
}
