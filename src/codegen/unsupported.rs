//! The vendors' `MPIX_` functions that Ferry exports only so that binaries load. A call raises
//! `MPI_ERR_UNSUPPORTED_OPERATION`, and no header declares them.

use crate::Library;

/// Names with the same number of C arguments, which in Fortran is the index of `ierror`.
const MPICH_FUNCTIONS: [(usize, &str); 9] = [
    (
        1,
        "Async_get_state Stream_free Stream_progress Start_progress_thread Stop_progress_thread \
         Threadcomm_free Threadcomm_start Threadcomm_finish Win_free_notify",
    ),
    (2, "Stream_create Wait_enqueue Win_create_notify"),
    (
        3,
        "Async_start Comm_get_stream Grequest_class_allocate Stream_comm_create Threadcomm_init \
         Waitall_enqueue Win_get_notify Win_set_notify",
    ),
    (
        4,
        "Async_spawn Comm_create_errhandler_x File_create_errhandler_x Session_create_errhandler_x \
         Win_create_errhandler_x Info_set_hex Stream_comm_create_multiplex Type_iov_len \
         Win_get_notify_request",
    ),
    (5, "Op_create_x Type_iov"),
    (6, "Allreduce_enqueue Allreduce_enqueue_c Grequest_class_create Send_enqueue Send_enqueue_c"),
    (
        7,
        "Grequest_start Irecv_enqueue Irecv_enqueue_c Isend_enqueue Isend_enqueue_c Recv_enqueue \
         Recv_enqueue_c",
    ),
    (8, "Stream_send Stream_send_c"),
    (
        9,
        "Get_notify Get_notify_c Put_notify Put_notify_c Stream_irecv Stream_irecv_c Stream_isend \
         Stream_isend_c Stream_recv Stream_recv_c",
    ),
];

const OPEN_MPI_FUNCTIONS: [(usize, &str); 1] = [(3, "Comm_ishrink")];

/// Each name, without `MPIX_`, and its number of arguments.
pub fn list_functions(library: Library) -> impl Iterator<Item = (&'static str, usize)> {
    let groups: &[(usize, &str)] = match library {
        Library::Standard => &[],
        Library::Mpich => &MPICH_FUNCTIONS,
        Library::OpenMpi => &OPEN_MPI_FUNCTIONS,
    };
    groups.iter().flat_map(|&(count, names)| names.split(' ').map(move |name| (name, count)))
}

/// The entry points. They read no argument, so they declare none.
pub fn generate_entry_points(library: Library) -> String {
    let generate = |(name, _)| {
        format!(
            "#[unsafe(no_mangle)]\nextern \"C-unwind\" fn PMPIX_{name}() -> c_int {{\n    \
             direct::raise_unsupported::<A>(\"MPIX_{name}\")\n}}\n{}",
            crate::entry_points::generate_weak_alias(&format!("MPIX_{name}"))
        )
    };
    list_functions(library).map(generate).collect()
}
