/* Prints the error of a send from device memory, if the call returns. */
#include "gpu.h"

int main(void)
{
    char text[MPI_MAX_ERROR_STRING];
    start_test();
    create_context();
    set_errors_return();
    void *buffer = create_buffer(DEVICE, &(int){0}, sizeof(int));
    int code = MPI_Send(buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    CHECK_CLASS(code, MPI_ERR_OTHER);
    MPI_Error_string(code, text, &(int){0});
    printf("returned %s\n", text);
    return finish_test();
}
