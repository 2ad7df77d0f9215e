/* The wait and test families, over null, inactive, pending and complete requests.
 *
 * ranks: 1
 */
#include "message.h"

/* The array holds a null request, an inactive one, and three receives whose tag is their index. */
enum { NULLED, INACTIVE, FIRST, PERSISTENT, LAST, REQUEST_COUNT };

static MPI_Request requests[REQUEST_COUNT];
static MPI_Status statuses[REQUEST_COUNT], status;
static int values[REQUEST_COUNT], indices[REQUEST_COUNT], flag, found;

#define CHECK_EMPTY(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)

static void post_receives(void)
{
    memset(values, 0, sizeof values);
    memset(statuses, 0x55, sizeof statuses);
    MPI_Irecv(&values[FIRST], 1, MPI_INT, 0, FIRST, MPI_COMM_WORLD, &requests[FIRST]);
    MPI_Startall(1, &requests[PERSISTENT]);
    MPI_Irecv(&values[LAST], 1, MPI_INT, 0, LAST, MPI_COMM_WORLD, &requests[LAST]);
}

static void deliver_message(int tag)
{
    MPI_Ssend(&tag, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
    while (!is_complete(requests[tag]))
        continue;
}

static void check_completed(int tag, MPI_Status done)
{
    CHECK_STATUS(done, 0, tag, sizeof(int));
    CHECK_EQ(values[tag], tag);
    CHECK_EQ(requests[tag] == MPI_REQUEST_NULL, tag != PERSISTENT);
}

static void test_single(void)
{
    post_receives();
    for (int i = NULLED; i <= INACTIVE; i++) {
        MPI_Wait(&requests[i], &statuses[i]);
        CHECK_EMPTY(statuses[i]);
        MPI_Test(&requests[i], &flag, &statuses[FIRST + i]);
        CHECK(flag);
        CHECK_EMPTY(statuses[FIRST + i]);
    }
    for (int tag = FIRST; tag <= LAST; tag++) {
        MPI_Test(&requests[tag], &flag, &status);
        CHECK(!flag && !is_complete(requests[tag]));
        deliver_message(tag);
        MPI_Request_get_status(requests[tag], &flag, &statuses[tag]);
        CHECK_STATUS(statuses[tag], 0, tag, sizeof(int));
        if (tag == FIRST)
            MPI_Wait(&requests[tag], &status);
        else
            MPI_Test(&requests[tag], &flag, &status);
        CHECK(flag);
        check_completed(tag, status);
    }
}

static void test_any(int waits)
{
    post_receives();
    for (int tag = LAST; tag >= FIRST; tag--) {
        MPI_Testany(REQUEST_COUNT, requests, &found, &flag, &status);
        CHECK(!flag && found == MPI_UNDEFINED);
        deliver_message(tag);
        MPI_Request_get_status_any(REQUEST_COUNT, requests, &found, &flag, MPI_STATUS_IGNORE);
        CHECK(flag && found == tag);
        if (waits)
            MPI_Waitany(REQUEST_COUNT, requests, &found, &status);
        else
            MPI_Testany(REQUEST_COUNT, requests, &found, &flag, &status);
        CHECK(flag && found == tag);
        check_completed(tag, status);
    }
    if (waits)
        MPI_Waitany(REQUEST_COUNT, requests, &found, &status);
    else
        MPI_Testany(REQUEST_COUNT, requests, &found, &flag, &status);
    CHECK(flag && found == MPI_UNDEFINED);
    CHECK_EMPTY(status);
}

static void test_some(__typeof__(MPI_Waitsome) *complete)
{
    post_receives();
    MPI_Testsome(REQUEST_COUNT, requests, &found, indices, statuses);
    CHECK_EQ(found, 0);
    deliver_message(LAST);
    deliver_message(PERSISTENT);
    MPI_Request_get_status_some(REQUEST_COUNT, requests, &found, indices, MPI_STATUSES_IGNORE);
    CHECK_EQ(found, 2);
    complete(REQUEST_COUNT, requests, &found, indices, statuses);
    CHECK_EQ(found, 2);
    CHECK_EQ(indices[0] + indices[1], LAST + PERSISTENT);
    check_completed(indices[0], statuses[0]);
    check_completed(indices[1], statuses[1]);
    deliver_message(FIRST);
    complete(REQUEST_COUNT, requests, &found, indices, MPI_STATUSES_IGNORE);
    CHECK(found == 1 && indices[0] == FIRST);
    complete(REQUEST_COUNT, requests, &found, indices, statuses);
    CHECK_EQ(found, MPI_UNDEFINED);
}

static void test_all(int waits)
{
    post_receives();
    for (int tag = FIRST; tag <= LAST; tag++) {
        MPI_Testall(REQUEST_COUNT, requests, &flag, statuses);
        CHECK(!flag && requests[FIRST] != MPI_REQUEST_NULL);
        deliver_message(tag);
        MPI_Request_get_status_all(REQUEST_COUNT, requests, &flag, MPI_STATUSES_IGNORE);
        CHECK_EQ(flag, tag == LAST);
    }
    if (waits)
        MPI_Waitall(REQUEST_COUNT, requests, statuses);
    else
        MPI_Testall(REQUEST_COUNT, requests, &flag, statuses);
    CHECK(flag);
    CHECK_EMPTY(statuses[NULLED]);
    CHECK_EMPTY(statuses[INACTIVE]);
    for (int tag = FIRST; tag <= LAST; tag++) {
        check_completed(tag, statuses[tag]);
        /* The standard does not promise this, but MPICH, Intel MPI and Open MPI all do it. */
        CHECK(!waits || statuses[tag].MPI_ERROR == MPI_SUCCESS);
    }
}

static void test_empty_array(void)
{
    MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE);
    MPI_Testall(0, NULL, &flag, MPI_STATUSES_IGNORE);
    CHECK(flag);
    MPI_Waitany(0, NULL, &found, MPI_STATUS_IGNORE);
    CHECK_EQ(found, MPI_UNDEFINED);
    MPI_Waitsome(0, NULL, &found, NULL, MPI_STATUSES_IGNORE);
    CHECK_EQ(found, MPI_UNDEFINED);
}

int main(void)
{
    start_test();
    requests[NULLED] = MPI_REQUEST_NULL;
    MPI_Send_init(values, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[INACTIVE]);
    MPI_Recv_init(&values[PERSISTENT], 1, MPI_INT, 0, PERSISTENT, MPI_COMM_WORLD,
                  &requests[PERSISTENT]);
    test_single();
    for (int waits = 0; waits < 2; waits++) {
        test_any(waits);
        test_some(waits ? MPI_Waitsome : MPI_Testsome);
        test_all(waits);
    }
    test_empty_array();
    MPI_Request_free(&requests[INACTIVE]);
    MPI_Request_free(&requests[PERSISTENT]);
    CHECK(requests[INACTIVE] == MPI_REQUEST_NULL);
    return finish_test();
}
