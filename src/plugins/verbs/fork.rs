//! Fork protection: the parent must keep the pages that the adapter uses.

use crate::{check_status, to_ffi_result};
use ferry_verbs_interface::{FfiResult, ForkProtection};
use std::ffi::{c_int, c_void};

const IBV_FORK_UNNEEDED: c_int = 2;

/// See [`crate::device::EnableForkProtection`].
#[unsafe(no_mangle)]
pub extern "C" fn ferry_verbs_enable_fork_protection_1() -> FfiResult<ForkProtection> {
    if query_fork_status() == Some(IBV_FORK_UNNEEDED) {
        return FfiResult::Ok(ForkProtection::Kernel);
    }
    // SAFETY: it takes no arguments, and may be called repeatedly.
    to_ffi_result(
        check_status(unsafe { rdma_sys::ibv_fork_init() }).map(|()| ForkProtection::DontFork),
    )
}

/// `None` with a libibverbs that predates the query.
fn query_fork_status() -> Option<c_int> {
    // SAFETY: the name is a C string, and a function with that name has this signature.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"ibv_is_fork_initialized".as_ptr());
        let query = std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(symbol);
        query.map(|query| query())
    }
}
