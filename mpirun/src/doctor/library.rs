//! The installed MPI library, loaded dynamically. An error in MPI ends the job, with the library's
//! own explanation.

use super::counters::{ToolInterface, load_function};
use crate::install_prefix::InstallPrefix;
use ferry_constants::standard::{MPI_BYTE, MPI_COMM_WORLD, MPI_MAX_LIBRARY_VERSION_STRING};
use ferry_sys::shared_object::LoadError;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

type Handle = usize;
type SendrecvReplace = unsafe extern "C" fn(
    *mut u8,
    c_int,
    Handle,
    c_int,
    c_int,
    c_int,
    c_int,
    Handle,
    *mut c_void,
) -> c_int;

pub struct Library {
    get_version: unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int,
    init: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
    send: unsafe extern "C" fn(*const u8, c_int, Handle, c_int, c_int, Handle) -> c_int,
    receive:
        unsafe extern "C" fn(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut c_void) -> c_int,
    sendrecv_replace: SendrecvReplace,
    finalize: unsafe extern "C" fn() -> c_int,
    pub tool_interface: ToolInterface,
}

impl Library {
    pub fn load(prefix: &InstallPrefix) -> Result<Self, LoadError> {
        let path = &prefix.library_directory().join("libmpi_abi.so.1");
        // SAFETY: the fields have the types that the standard ABI gives these functions.
        unsafe {
            Ok(Self {
                get_version: load_function(path, c"MPI_Get_library_version")?,
                init: load_function(path, c"MPI_Init")?,
                send: load_function(path, c"MPI_Send")?,
                receive: load_function(path, c"MPI_Recv")?,
                sendrecv_replace: load_function(path, c"MPI_Sendrecv_replace")?,
                finalize: load_function(path, c"MPI_Finalize")?,
                tool_interface: ToolInterface::load(path)?,
            })
        }
    }

    /// Returns the library's name and version number.
    pub fn get_version(&self) -> String {
        let (mut text, mut length) = ([0; MPI_MAX_LIBRARY_VERSION_STRING as usize], 0);
        // SAFETY: the buffer has the length that the ABI asks for.
        unsafe { (self.get_version)(text.as_mut_ptr(), &mut length) };
        let text = String::from_utf8_lossy(&text[..length as usize]);
        text.split([' ', ',', '\n']).take(2).collect::<Vec<_>>().join(" ")
    }

    pub fn init(&self) {
        // SAFETY: both arguments may be null.
        unsafe { (self.init)(null_mut(), null_mut()) };
    }

    pub fn finalize(&self) {
        // SAFETY: it takes no argument.
        unsafe { (self.finalize)() };
    }

    pub fn send(&self, destination: usize, data: &[u8]) {
        let [count, destination] = [data.len(), destination].map(|number| number as c_int);
        // SAFETY: `data` holds `count` bytes.
        unsafe { (self.send)(data.as_ptr(), count, MPI_BYTE, destination, 0, MPI_COMM_WORLD) };
    }

    pub fn receive(&self, source: usize, buffer: &mut [u8]) {
        let (start, [count, source]) =
            (buffer.as_mut_ptr(), [buffer.len(), source].map(|it| it as c_int));
        // SAFETY: the buffer holds `count` bytes, and a null status is `MPI_STATUS_IGNORE`.
        unsafe { (self.receive)(start, count, MPI_BYTE, source, 0, MPI_COMM_WORLD, null_mut()) };
    }

    /// Sends `buffer` to `destination`, and replaces it with the message from `source`.
    pub fn exchange_message(&self, destination: usize, source: usize, buffer: &mut [u8]) {
        let [count, destination, source] =
            [buffer.len(), destination, source].map(|it| it as c_int);
        let (start, comm) = (buffer.as_mut_ptr(), MPI_COMM_WORLD);
        // SAFETY: the buffer holds `count` bytes, and a null status is `MPI_STATUS_IGNORE`.
        unsafe {
            (self.sendrecv_replace)(
                start,
                count,
                MPI_BYTE,
                destination,
                0,
                source,
                0,
                comm,
                null_mut(),
            )
        };
    }
}
