/* Loads each argument with RTLD_LOCAL, and calls its check_sentinels. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        if (argc > 1) MPI_Abort(parent, 1);
        MPI_Comm_disconnect(&parent);
    }
    for (int index = 1; index < argc; index++) {
        void *library = dlopen(argv[index], RTLD_NOW | RTLD_LOCAL);
        if (!library) {
            fprintf(stderr, "CHECK FAILED: %s\n", dlerror());
            return 1;
        }
        fprintf(stderr, "%s\n", argv[index]);
        ((void (*)(void))dlsym(library, "check_sentinels"))();
    }
    return MPI_Finalize();
}
