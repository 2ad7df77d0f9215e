//! The probe's use of the tool interface, to find which transports carried its messages.

use ferry_constants::standard::{MPI_SUCCESS, MPI_THREAD_SINGLE};
use ferry_sys::shared_object::{self, LoadError};
use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

/// A transport's name precedes each of these in the name of a performance variable.
const COUNTER_SUFFIXES: [&str; 2] = ["_eager_sent_messages", "_rendezvous_sent_messages"];

type Pointer = *mut c_void;
#[rustfmt::skip]
type GetInfo = unsafe extern "C" fn(
    c_int, *mut u8, *mut c_int, Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, Pointer,
    Pointer, Pointer, Pointer,
) -> c_int;

pub struct ToolInterface {
    init: unsafe extern "C" fn(c_int, *mut c_int) -> c_int,
    create_session: unsafe extern "C" fn(*mut Pointer) -> c_int,
    get_info: GetInfo,
    allocate: unsafe extern "C" fn(Pointer, c_int, Pointer, *mut Pointer, *mut c_int) -> c_int,
    start: unsafe extern "C" fn(Pointer, Pointer) -> c_int,
    read: unsafe extern "C" fn(Pointer, Pointer, *mut u64) -> c_int,
}

/// # Safety
/// `F` is the function pointer type of the symbol `name`.
pub(super) unsafe fn load_function<F>(path: &Path, name: &CStr) -> Result<F, LoadError> {
    // SAFETY: the caller guarantees that `F` is the function's type.
    shared_object::load_symbol(path, name).map(|ptr| unsafe { std::mem::transmute_copy(&ptr) })
}

impl ToolInterface {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: the fields have the types that the standard ABI gives these functions.
        unsafe {
            Ok(Self {
                init: load_function(path, c"MPI_T_init_thread")?,
                create_session: load_function(path, c"MPI_T_pvar_session_create")?,
                get_info: load_function(path, c"MPI_T_pvar_get_info")?,
                allocate: load_function(path, c"MPI_T_pvar_handle_alloc")?,
                start: load_function(path, c"MPI_T_pvar_start")?,
                read: load_function(path, c"MPI_T_pvar_read")?,
            })
        }
    }

    /// Runs `send_messages`, and returns its result with the transports that it used.
    pub fn record_transports<T>(&self, send_messages: impl FnOnce() -> T) -> (T, Vec<String>) {
        let (mut session, mut counters) = (null_mut(), Vec::new());
        // SAFETY: each pointer is to a variable of the argument's type.
        unsafe {
            (self.init)(MPI_THREAD_SINGLE, &mut 0);
            (self.create_session)(&mut session);
        }
        for (index, name) in (0..).map_while(|index| Some((index, self.get_name(index)?))) {
            let transport = COUNTER_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix));
            let (Some(transport), mut handle) = (transport, null_mut()) else { continue };
            // SAFETY: as above, and a counter is bound to no object.
            unsafe {
                (self.allocate)(session, index, null_mut(), &mut handle, &mut 0);
                (self.start)(session, handle);
            }
            counters.push((transport.to_owned(), handle));
        }
        let result = send_messages();
        counters.retain(|&(_, handle)| {
            let mut message_count = 0;
            // SAFETY: a counter is one `MPI_UNSIGNED_LONG_LONG`.
            unsafe { (self.read)(session, handle, &mut message_count) };
            message_count > 0
        });
        (result, counters.into_iter().map(|counter| counter.0).collect())
    }

    /// `None` if `index` is past the last performance variable.
    fn get_name(&self, index: c_int) -> Option<String> {
        let (mut name, n) = ([0; 128], null_mut());
        let (start, mut length) = (name.as_mut_ptr(), name.len() as c_int);
        // SAFETY: `name` has `length` bytes, and the other outputs are optional.
        let code =
            unsafe { (self.get_info)(index, start, &mut length, n, n, n, n, n, n, n, n, n, n) };
        let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| code == MPI_SUCCESS)?;
        Some(name.to_string_lossy().into_owned())
    }
}
