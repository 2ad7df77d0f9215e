/* Ferry's mpi.h for the ABI of MPICH, Intel MPI, MVAPICH and Cray MPICH. Generated; do not edit. */
#ifndef MPI_INCLUDED
#define MPI_INCLUDED

#include <stdint.h>

/* PETSc's headers require the version that PETSc was built with, and all have this ABI. */
#ifndef MPICH_NUMVERSION
#if defined(PETSC_PKG_MPICH_NUMVERSION)
#define MPICH_NUMVERSION PETSC_PKG_MPICH_NUMVERSION
#elif defined(PETSC_HAVE_MPICH_NUMVERSION)
#define MPICH_NUMVERSION PETSC_HAVE_MPICH_NUMVERSION
#else /* Newer than every 5.0 release. */
#define MPICH_NUMVERSION 50099300
#endif
#endif
#define MPICH 1
#define MPICH_NAME 5
#define MPICH_VERSION "5.0.99"

#ifdef __cplusplus
extern "C" {
#endif

/* These types and tags are part of the mangled names of C++ libraries. */
typedef long MPI_Aint;
typedef long long MPI_Offset;
typedef long long MPI_Count;
typedef int MPI_Fint;
typedef int MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op,
    MPI_Request, MPI_Session, MPI_Win;
typedef struct ADIOI_FileD *MPI_File;
typedef struct MPI_Status {
  int count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
typedef struct {
  MPI_Fint count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_F08_status;
typedef struct MPIR_T_enum_s *MPI_T_enum;
typedef struct MPIR_T_cvar_handle_s *MPI_T_cvar_handle;
typedef struct MPIR_T_pvar_handle_s *MPI_T_pvar_handle;
typedef struct MPIR_T_pvar_session_s *MPI_T_pvar_session;
typedef struct MPIR_T_event_registration_s *MPI_T_event_registration;
typedef struct MPIR_T_event_instance_s *MPI_T_event_instance;

@SHARED@
extern int *const MPI_UNWEIGHTED, *const MPI_WEIGHTS_EMPTY;
extern MPI_T_pvar_handle const MPI_T_PVAR_ALL_HANDLES;

int MPIR_Dup_fn(MPI_Comm, int, void *, void *, void *, int *);
#define MPI_DUP_FN MPIR_Dup_fn
#define MPI_COMM_DUP_FN MPIR_Dup_fn
#define MPI_TYPE_DUP_FN MPIR_Dup_fn
#define MPI_WIN_DUP_FN MPIR_Dup_fn
#define MPI_NULL_COPY_FN ((MPI_Copy_function *)0)
#define MPI_COMM_NULL_COPY_FN MPI_NULL_COPY_FN
#define MPI_TYPE_NULL_COPY_FN MPI_NULL_COPY_FN
#define MPI_WIN_NULL_COPY_FN MPI_NULL_COPY_FN
#define MPI_NULL_DELETE_FN ((MPI_Delete_function *)0)
#define MPI_COMM_NULL_DELETE_FN MPI_NULL_DELETE_FN
#define MPI_TYPE_NULL_DELETE_FN MPI_NULL_DELETE_FN
#define MPI_WIN_NULL_DELETE_FN MPI_NULL_DELETE_FN
#define MPI_CONVERSION_FN_NULL_C ((MPI_Datarep_conversion_function_c *)0)

#define MPIX_ERR_PROC_FAILED 101
#define MPIX_ERR_PROC_FAILED_PENDING 102
#define MPIX_ERR_REVOKED 103
#define MPIX_GPU_SUPPORT_CUDA 0
#define MPIX_GPU_SUPPORT_ZE 1
#define MPIX_GPU_SUPPORT_HIP 2
@PROTOTYPES@@EXTENSIONS@
#ifdef __cplusplus
}
#endif

#endif
