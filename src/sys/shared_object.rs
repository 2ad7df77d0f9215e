//! The dynamic loader: loading the optional parts of Ferry, and listing what is loaded.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const PROGRAM_NAME: &str = "the program";

/// The dynamic loader cannot load a library or find a symbol. Only `dlerror` describes the cause.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl LoadError {
    /// # Safety
    /// This thread's last call to the dynamic loader has failed.
    pub(crate) unsafe fn from_dlerror() -> Self {
        // SAFETY: after a failure, `dlerror` returns a C string.
        Self(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned())
    }
}

/// The address of `symbol` in a file of the install prefix's `lib/ferry`, which stays loaded.
pub fn load_from_install_prefix(file: &str, symbol: &CStr) -> Result<*mut c_void, LoadError> {
    load_symbol(&find_installed(file), symbol)
}

pub(crate) fn find_installed(file: &str) -> PathBuf {
    // A program that was linked statically has only the library path that `mpirun` gave it.
    get_library_path()
        .and_then(|library| {
            let directory = library.parent()?;
            [directory.join(file), directory.join("ferry").join(file)]
                .into_iter()
                .find(|candidate| candidate.exists())
        })
        .unwrap_or_else(|| file.into())
}

/// The address of `symbol` in a library, which stays loaded.
pub fn load_symbol(path: &Path, symbol: &CStr) -> Result<*mut c_void, LoadError> {
    // SAFETY: the handle is valid, and the address stays a pointer.
    unsafe { find_function(open(path, 0)?, &symbol.to_string_lossy()) }
}

/// `dlopen` with `RTLD_NOW`, `RTLD_LOCAL` and `flags`.
pub fn open(path: &Path, flags: c_int) -> Result<*mut c_void, LoadError> {
    let path = CString::new(path.as_os_str().as_bytes()).expect("a path contains no NUL");
    // SAFETY: the path is a C string, and the loader describes a failure.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL | flags);
        if library.is_null() { Err(LoadError::from_dlerror()) } else { Ok(library) }
    }
}

/// A handle of the first loaded library whose file name starts with `prefix`.
pub fn open_if_loaded(prefix: &str) -> Option<*mut c_void> {
    let path = find_object(|info| {
        // SAFETY: an object's name is a C string.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) };
        get_file_name(path).starts_with(prefix).then(|| path.to_owned())
    })?;
    open(Path::new(OsStr::from_bytes(path.to_bytes())), libc::RTLD_NOLOAD).ok()
}

/// # Safety
/// `library` is an open handle, and `F` is a pointer type that is valid for `symbol`.
pub unsafe fn find_function<F>(library: *mut c_void, symbol: &str) -> Result<F, LoadError> {
    let symbol = CString::new(symbol).expect("a symbol contains no NUL");
    // SAFETY: guaranteed by the caller, and the loader describes a failure.
    unsafe {
        let address = libc::dlsym(library, symbol.as_ptr());
        match address.is_null() {
            true => Err(LoadError::from_dlerror()),
            false => Ok(std::mem::transmute_copy(&address)),
        }
    }
}

/// Calls `visit` for each loaded object until it returns `Some`. Meanwhile the loader adds and
/// removes none.
pub(crate) fn find_object<T>(mut visit: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    /// # Safety
    /// `info` is from the loader, and `visitor` is a `Visitor`.
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the caller's contract.
        unsafe { (*visitor.cast::<Visitor>())(&*info) }.into()
    }
    let mut result = None;
    let mut visitor: Visitor = &mut |info| {
        result = visit(info);
        result.is_some()
    };
    // SAFETY: the argument has the type that `call` requires.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast()) };
    result
}

pub(crate) fn get_file_name(path: &CStr) -> String {
    path.to_string_lossy().rsplit('/').next().unwrap_or_default().to_owned()
}

pub fn get_library_path() -> Option<PathBuf> {
    // SAFETY: a zeroed `Dl_info` is valid, and on success the name is a C string.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(get_library_path as *const c_void, &mut info) != 0;
        is_found.then(|| CStr::from_ptr(info.dli_fname))?
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}

/// A `DT_NEEDED` entry of a loaded object. Both fields are file names, without a directory.
pub struct Dependency {
    pub object: String,
    pub needed: String,
}

/// The dependencies of the executable, and then of each library in load order.
pub fn list_dependencies() -> Vec<Dependency> {
    let mut dependencies = Vec::new();
    find_object(|info| {
        // SAFETY: the object stays loaded during `find_object`.
        unsafe { append_dependencies(info, &mut dependencies) };
        None::<()>
    });
    dependencies
}

/// Whether the executable depends on the library `file_name`, which is then never unloaded.
pub(crate) fn is_needed_by_program(file_name: &str) -> bool {
    let mut needed_names = BTreeSet::from([PROGRAM_NAME.to_owned()]);
    for Dependency { object, needed } in list_dependencies() {
        if needed_names.contains(&object) {
            needed_names.insert(needed);
        }
    }
    needed_names.contains(file_name)
}

/// # Safety
/// `info` describes an object that stays loaded during the call.
unsafe fn append_dependencies(info: &libc::dl_phdr_info, dependencies: &mut Vec<Dependency>) {
    const DT_NEEDED: usize = 1;
    const DT_STRTAB: usize = 5;
    let base = info.dlpi_addr as usize;
    // SAFETY: the loader has mapped the program headers, the dynamic section, which ends with the
    // tag 0, and the terminated strings that it refers to.
    unsafe {
        let get_file_name = |path: *const c_char| get_file_name(CStr::from_ptr(path));
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let Some(dynamic) = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC) else { return };
        let start = base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
        let entries = (0..).map(|index| *start.add(index)).take_while(|entry| entry[0] != 0);
        let Some([_, strings]) = entries.clone().find(|entry| entry[0] == DT_STRTAB) else {
            return;
        };
        // glibc relocates this entry only if the section is writable.
        let strings = if strings < base { base.wrapping_add(strings) } else { strings };
        let object = Some(get_file_name(info.dlpi_name)).filter(|name| !name.is_empty());
        let object = object.unwrap_or_else(|| PROGRAM_NAME.into());
        for [_, offset] in entries.filter(|entry| entry[0] == DT_NEEDED) {
            let needed = get_file_name((strings + offset) as *const c_char);
            dependencies.push(Dependency { object: object.clone(), needed });
        }
    }
}
