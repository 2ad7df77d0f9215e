/* The code with which a generalized request's callback fails reaches the application unchanged.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"

static int query_request(void *code, MPI_Status *status)
{
    (void)status;
    return *(int *)code;
}

static int free_request(void *code)
{
    (void)code;
    return MPI_SUCCESS;
}

static int cancel_request(void *code, int is_complete)
{
    (void)is_complete;
    return free_request(code);
}

static MPI_Request create_completed_request(int *code)
{
    MPI_Request request;
    MPI_Grequest_start(query_request, free_request, cancel_request, code, &request);
    MPI_Grequest_complete(request);
    return request;
}

int main(void)
{
    int codes[3] = {MPI_SUCCESS, MPI_ERR_IO};
    MPI_Request requests[3];
    MPI_Status statuses[3];
    start_test();
    set_errors_return();
    MPI_Add_error_code(MPI_ERR_IO, &codes[2]);
    for (int i = 0; i < 3; i++) {
        requests[i] = create_completed_request(&codes[i]);
        CHECK_EQ(MPI_Wait(&requests[i], &statuses[i]), codes[i]);
        requests[i] = create_completed_request(&codes[i]);
    }
    CHECK_EQ(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(statuses[i].MPI_ERROR, codes[i]);
        CHECK(requests[i] == MPI_REQUEST_NULL);
    }
    return finish_test();
}
