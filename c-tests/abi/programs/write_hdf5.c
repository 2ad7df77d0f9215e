/* Each rank writes its rank into one HDF5 dataset, and reads all of them back. */
#include <hdf5.h>
#include <stdio.h>

int main(void)
{
    int rank, size, ranks[2] = {-1, -1};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hsize_t total = size, offset = rank, count = 1;
    hid_t file = H5Fcreate("ranks.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t file_space = H5Screate_simple(1, &total, NULL);
    hid_t dataset =
        H5Dcreate2(file, "ranks", H5T_NATIVE_INT, file_space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_hyperslab(file_space, H5S_SELECT_SET, &offset, NULL, &count, NULL);
    H5Dwrite(dataset, H5T_NATIVE_INT, H5Screate_simple(1, &count, NULL), file_space, transfer, &rank);
    H5Fflush(file, H5F_SCOPE_GLOBAL);
    if (size == 2)
        H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, ranks);
    printf("read %d %d\n", ranks[0], ranks[1]);
    H5Dclose(dataset);
    H5Fclose(file);
    H5Pclose(access);
    return MPI_Finalize();
}
