//! A PMIx client library, loaded when it is needed. The layouts are those of its ABI.

use crate::shared_object::LoadError;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

/// The rank for job-level keys.
pub const RANK_WILDCARD: u32 = u32::MAX - 1;

#[derive(Debug, thiserror::Error)]
pub enum PmixError {
    #[error(transparent)]
    Load(LoadError),
    #[error("the library lacks {0:?}")]
    MissingFunction(CString),
    #[error("{call} failed with {status_name}")]
    Call { call: String, status_name: String },
    #[error("PMIx returned the unexpected type {kind} for {key}")]
    UnexpectedType { kind: u16, key: String },
}

const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;

/// Which ranks can get a value.
#[derive(Clone, Copy)]
pub enum Scope {
    Node = 1,
    Job = 3,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [c_char; 256],
    rank: u32,
}

/// `data` is a union, whose largest member has three words.
#[repr(C)]
struct RawValue {
    kind: u16,
    data: [usize; 3],
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: RawValue,
}

pub enum Value {
    Number(u32),
    Bytes(Vec<u8>),
}

/// The library is thread-safe, and is never unloaded.
pub struct Client {
    process: Process,
    put: unsafe extern "C" fn(u8, *const c_char, *const RawValue) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(
        *const Process,
        *const c_char,
        *const Info,
        usize,
        *mut *mut RawValue,
    ) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// # Safety
/// `Function` is the pointer type of the function called `name` in `library`.
unsafe fn load_function<Function>(
    library: *mut c_void,
    name: &CStr,
) -> Result<Function, PmixError> {
    // SAFETY: the name is a C string, and the caller guarantees the type.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() {
            return Err(PmixError::MissingFunction(name.into()));
        }
        Ok(std::mem::transmute_copy(&address))
    }
}

impl Client {
    pub fn open(library_path: &Path) -> Result<Self, PmixError> {
        let path =
            CString::new(library_path.as_os_str().as_bytes()).expect("a path contains no NUL");
        // SAFETY: each function has the type that pmix.h declares, and `init` fills in `process`.
        unsafe {
            // Global, since its plugins look for its symbols there.
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
            if library.is_null() {
                return Err(PmixError::Load(LoadError::from_dlerror()));
            }
            let init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int =
                load_function(library, c"PMIx_Init")?;
            let mut client = Self {
                process: Process { namespace: [0; 256], rank: 0 },
                put: load_function(library, c"PMIx_Put")?,
                commit: load_function(library, c"PMIx_Commit")?,
                fence: load_function(library, c"PMIx_Fence")?,
                get: load_function(library, c"PMIx_Get")?,
                finalize: load_function(library, c"PMIx_Finalize")?,
                abort: load_function(library, c"PMIx_Abort")?,
                error_string: load_function(library, c"PMIx_Error_string")?,
            };
            let status = init(&mut client.process, null(), 0);
            client.check_status("PMIx_Init", status).map(|()| client)
        }
    }

    fn check_status(&self, call: &str, status: c_int) -> Result<(), PmixError> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a static C string.
        let name = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(PmixError::Call { call: call.into(), status_name: name.to_string_lossy().into_owned() })
    }

    pub fn rank(&self) -> u32 {
        self.process.rank
    }

    pub fn put(&self, scope: Scope, key: &str, bytes: &[u8]) -> Result<(), PmixError> {
        let value = RawValue { kind: BYTE_OBJECT, data: [bytes.as_ptr() as usize, bytes.len(), 0] };
        // SAFETY: the library copies the key and the bytes before it returns.
        self.check_status("PMIx_Put", unsafe {
            (self.put)(scope as u8, to_c_string(key).as_ptr(), &value)
        })
    }

    /// Collects the data of all ranks on every node, so that a later `get` is local.
    pub fn commit_and_fence(&self) -> Result<(), PmixError> {
        let true_value = usize::from_ne_bytes([1; size_of::<usize>()]);
        let mut collect = Info {
            key: [0; 512],
            flags: 0,
            value: RawValue { kind: BOOL, data: [true_value, 0, 0] },
        };
        let key = b"pmix.collect";
        collect.key[..key.len()].copy_from_slice(key);
        // SAFETY: it takes no argument.
        self.check_status("PMIx_Commit", unsafe { (self.commit)() })?;
        // SAFETY: an empty process list means the whole job, and `collect` is one `Info`.
        self.check_status("PMIx_Fence", unsafe { (self.fence)(null(), 0, &collect, 1) })
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Value, PmixError> {
        let (process, mut raw) = (Process { rank, ..self.process }, null_mut());
        // SAFETY: on success the caller owns `raw` and the bytes that it points to.
        unsafe {
            let status = (self.get)(&process, to_c_string(key).as_ptr(), null(), 0, &mut raw);
            self.check_status(&format!("PMIx_Get of {key}"), status)?;
            let value = match (*raw).kind {
                UINT32 => Ok(Value::Number((&raw const (*raw).data).cast::<u32>().read())),
                STRING if (*raw).data[0] != 0 => {
                    let text = (*raw).data[0] as *mut c_char;
                    let bytes = CStr::from_ptr(text).to_bytes().to_vec();
                    libc::free(text.cast());
                    Ok(Value::Bytes(bytes))
                }
                BYTE_OBJECT if (*raw).data[1] == 0 => Ok(Value::Bytes(Vec::new())),
                BYTE_OBJECT => {
                    let (start, length) = ((*raw).data[0] as *mut u8, (*raw).data[1]);
                    let bytes = std::slice::from_raw_parts(start, length).to_vec();
                    libc::free(start.cast());
                    Ok(Value::Bytes(bytes))
                }
                kind => Err(PmixError::UnexpectedType { kind, key: key.into() }),
            };
            libc::free(raw.cast());
            value
        }
    }

    pub fn finalize(&self) {
        // SAFETY: the list of directives is empty.
        unsafe { (self.finalize)(null(), 0) };
    }

    pub fn abort(&self, code: i32) {
        // SAFETY: the message is a C string, and an empty process list means the whole job.
        unsafe { (self.abort)(code, c"MPI_Abort".as_ptr(), null(), 0) };
    }
}

fn to_c_string(key: &str) -> CString {
    CString::new(key).expect("a key contains no NUL")
}
