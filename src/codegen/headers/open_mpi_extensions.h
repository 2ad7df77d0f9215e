/* Ferry's mpi-ext.h for the ABI of Open MPI. Generated; do not edit. */
#ifndef OMPI_MPI_EXT_H
#define OMPI_MPI_EXT_H 1

#include "mpi.h"

#define OMPI_HAVE_MPI_EXT 1
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0
#define MPIX_ERR_PROC_FAILED MPI_ERR_PROC_FAILED
#define MPIX_ERR_PROC_FAILED_PENDING MPI_ERR_PROC_FAILED_PENDING
#define MPIX_ERR_REVOKED MPI_ERR_REVOKED

#ifdef __cplusplus
extern "C" {
#endif

extern struct ferry_global ompi_mpi_short_float;
#define MPIX_SHORT_FLOAT FERRY_HANDLE(MPI_Datatype, ompi_mpi_short_float)
#define MPIX_C_FLOAT16 MPIX_SHORT_FLOAT
@EXTENSIONS@
#ifdef __cplusplus
}
#endif

#endif
