/* Ferry's mpi.h for the ABI of Open MPI 4 and 5. Generated; do not edit. */
#ifndef OMPI_MPI_H
#define OMPI_MPI_H

#include <stddef.h>

/* PETSc's headers require the version that PETSc was built with, and all have this ABI. */
#ifndef OMPI_MAJOR_VERSION
#if defined(PETSC_PKG_OPENMPI_VERSION_MAJOR)
#define OMPI_MAJOR_VERSION PETSC_PKG_OPENMPI_VERSION_MAJOR
#define OMPI_MINOR_VERSION PETSC_PKG_OPENMPI_VERSION_MINOR
#define OMPI_RELEASE_VERSION PETSC_PKG_OPENMPI_VERSION_SUBMINOR
#elif defined(PETSC_HAVE_OMPI_MAJOR_VERSION)
#define OMPI_MAJOR_VERSION PETSC_HAVE_OMPI_MAJOR_VERSION
#define OMPI_MINOR_VERSION PETSC_HAVE_OMPI_MINOR_VERSION
#define OMPI_RELEASE_VERSION PETSC_HAVE_OMPI_RELEASE_VERSION
#else /* Newer than every 5.0 release. */
#define OMPI_MAJOR_VERSION 5
#define OMPI_MINOR_VERSION 0
#define OMPI_RELEASE_VERSION 99
#endif
#endif
#define OPEN_MPI 1

#ifdef __cplusplus
#define FERRY_HANDLE(type, global) (static_cast<type>(static_cast<void *>(&global)))
extern "C" {
#else
#define FERRY_HANDLE(type, global) ((type)(void *)&global)
#endif

/* These types and tags are part of the mangled names of C++ libraries. */
typedef ptrdiff_t MPI_Aint;
typedef long long MPI_Offset;
typedef long long MPI_Count;
typedef int MPI_Fint;
typedef struct ompi_communicator_t *MPI_Comm;
typedef struct ompi_datatype_t *MPI_Datatype;
typedef struct ompi_errhandler_t *MPI_Errhandler;
typedef struct ompi_file_t *MPI_File;
typedef struct ompi_group_t *MPI_Group;
typedef struct ompi_info_t *MPI_Info;
typedef struct ompi_message_t *MPI_Message;
typedef struct ompi_op_t *MPI_Op;
typedef struct ompi_request_t *MPI_Request;
typedef struct ompi_instance_t *MPI_Session;
typedef struct ompi_win_t *MPI_Win;
typedef struct ompi_status_public_t {
  int MPI_SOURCE, MPI_TAG, MPI_ERROR, _cancelled;
  size_t _ucount;
} MPI_Status;
typedef struct ompi_f08_status_public_t {
  MPI_Fint MPI_SOURCE, MPI_TAG, MPI_ERROR, internal[3];
} MPI_F08_status;
typedef struct mca_base_var_enum_t *MPI_T_enum;
typedef struct ompi_mpit_cvar_handle_t *MPI_T_cvar_handle;
typedef struct mca_base_pvar_handle_t *MPI_T_pvar_handle;
typedef struct mca_base_pvar_session_t *MPI_T_pvar_session;
typedef struct mca_base_event_registration_t *MPI_T_event_registration;
typedef struct mca_base_raised_event_t *MPI_T_event_instance;

@SHARED@
#define MPI_T_PVAR_ALL_HANDLES ((MPI_T_pvar_handle)-1)

#define MPI_DUP_FN OMPI_C_MPI_DUP_FN
#define MPI_COMM_DUP_FN OMPI_C_MPI_COMM_DUP_FN
#define MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_DUP_FN
#define MPI_WIN_DUP_FN OMPI_C_MPI_WIN_DUP_FN
#define MPI_NULL_COPY_FN OMPI_C_MPI_NULL_COPY_FN
#define MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_COPY_FN
#define MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_COPY_FN
#define MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_COPY_FN
#define MPI_NULL_DELETE_FN OMPI_C_MPI_NULL_DELETE_FN
#define MPI_COMM_NULL_DELETE_FN OMPI_C_MPI_COMM_NULL_DELETE_FN
#define MPI_TYPE_NULL_DELETE_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN
#define MPI_WIN_NULL_DELETE_FN OMPI_C_MPI_WIN_NULL_DELETE_FN
MPI_Comm_copy_attr_function MPI_DUP_FN, MPI_NULL_COPY_FN, MPI_COMM_DUP_FN, MPI_COMM_NULL_COPY_FN;
MPI_Comm_delete_attr_function MPI_NULL_DELETE_FN, MPI_COMM_NULL_DELETE_FN;
MPI_Type_copy_attr_function MPI_TYPE_DUP_FN, MPI_TYPE_NULL_COPY_FN;
MPI_Type_delete_attr_function MPI_TYPE_NULL_DELETE_FN;
MPI_Win_copy_attr_function MPI_WIN_DUP_FN, MPI_WIN_NULL_COPY_FN;
MPI_Win_delete_attr_function MPI_WIN_NULL_DELETE_FN;

#define MPI_ERR_PROC_FAILED 75
#define MPI_ERR_PROC_FAILED_PENDING 76
#define MPI_ERR_REVOKED 77
@PROTOTYPES@
#ifdef __cplusplus
}
#endif

#endif
