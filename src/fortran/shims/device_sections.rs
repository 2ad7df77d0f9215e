//! Copies of array sections in GPU memory, which the CPU cannot access.
//!
//! The C library does them as `MPI_Pack_external` and `MPI_Unpack_external` of bytes, which need no
//! communicator. It exports only the standard's functions, so this asks the driver about an address.

use super::c;
use super::descriptor::Section;
use super::handles::{HandleKind, Raw};
use super::section_types::SectionTypes;
use super::type_map::Block;
use crate::abi::RawHandle;
use crate::abi::constants::{MPI_BYTE, MPI_SUCCESS};
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LIBRARY_PREFIX: &[u8] = b"libcuda.so";
const ATTRIBUTE_MEMORY_TYPE: c_uint = 2;
const ATTRIBUTE_IS_MANAGED: c_uint = 8;
const MEMORYTYPE_DEVICE: c_uint = 2;
const DATAREP: *mut c_char = c"external32".as_ptr().cast_mut();

/// `cuPointerGetAttributes`.
type GetAttributes =
    unsafe extern "C" fn(c_uint, *const c_uint, *const *mut c_uint, *const u8) -> c_uint;

static GET_ATTRIBUTES: OnceLock<GetAttributes> = OnceLock::new();
/// The loader's count of loaded objects, as of the last search that did not find the driver.
static SEARCHED_LOAD_COUNT: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
struct DriverSearch {
    load_count: u64,
    path: Option<CString>,
}

/// # Safety
/// `info` is from the loader, and `search` is a `DriverSearch`.
unsafe extern "C" fn visit_object(
    info: *mut libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: the caller's contract, and an object's name is a C string.
    let (info, path, search) =
        unsafe { (&*info, CStr::from_ptr((*info).dlpi_name), &mut *search.cast::<DriverSearch>()) };
    let file_name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    search.load_count = info.dlpi_adds;
    search.path = file_name.starts_with(LIBRARY_PREFIX).then(|| path.to_owned());
    (search.path.is_some() || search.load_count == SEARCHED_LOAD_COUNT.load(Relaxed)).into()
}

/// `None` unless the application has loaded the driver.
fn find_driver_function() -> Option<GetAttributes> {
    if let Some(&function) = GET_ATTRIBUTES.get() {
        return Some(function);
    }
    let mut search = DriverSearch::default();
    // SAFETY: `search` is live, and the symbol has that type. The handle is never closed.
    let function = unsafe {
        libc::dl_iterate_phdr(Some(visit_object), (&raw mut search).cast());
        let Some(path) = search.path else {
            SEARCHED_LOAD_COUNT.store(search.load_count, Relaxed);
            return None;
        };
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let symbol = libc::dlsym(library, c"cuPointerGetAttributes".as_ptr());
        std::mem::transmute::<*mut c_void, Option<GetAttributes>>(symbol)?
    };
    Some(*GET_ATTRIBUTES.get_or_init(|| function))
}

pub fn is_on_device(section: &Section) -> bool {
    find_driver_function().is_some_and(|get_attributes| {
        let (mut memory_type, mut is_managed) = (0, 0);
        let names = [ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED];
        let values = [&raw mut memory_type, &raw mut is_managed];
        // SAFETY: both attributes fit an `unsigned int`.
        let status = unsafe { get_attributes(2, names.as_ptr(), values.as_ptr(), section.base) };
        status == 0 && (memory_type == MEMORYTYPE_DEVICE || is_managed != 0)
    })
}

/// Calls `copy` with a datatype for the bytes of `section` that are at `ranges` of a contiguous
/// copy. It ends the process after an error, since no call is left to return it from.
fn copy_ranges(section: &Section, ranges: &[Range<usize>], copy: impl FnOnce(RawHandle) -> c_int) {
    let datatype = RawHandle::from_fortran(HandleKind::Datatype, MPI_BYTE as c_int);
    let to_block = |range: &Range<usize>| Block {
        datatype,
        element_extent: 1,
        offset: range.start as isize,
        length: range.len() as isize,
    };
    let (blocks, mut datatypes) =
        (Vec::from_iter(ranges.iter().map(to_block)), SectionTypes::default());
    let mut selection = datatypes.map_blocks(section, &blocks).expect("a byte spans no gap");
    // SAFETY: the handle is live.
    unsafe { c::PMPI_Type_commit(&mut selection) };
    let code = copy(selection);
    if code != MPI_SUCCESS {
        eprintln!(
            "ferry: cannot copy a strided array section in GPU memory: MPI error code {code}"
        );
        std::process::abort();
    }
}

/// # Safety
/// The section's memory is live, and `packed` is writable for its size.
pub unsafe fn read_section(section: &Section, packed: *mut u8) {
    let (base, len) = (section.base.cast(), section.bytes());
    // SAFETY: the caller's contract.
    copy_ranges(section, std::slice::from_ref(&(0..len)), |datatype| unsafe {
        c::PMPI_Pack_external_c(DATAREP, base, 1, datatype, packed.cast(), len as i64, &mut 0)
    });
}

/// Writes the scalars in which `new` differs from `old`. Single bytes would be as exact as on the
/// host, but each would take a copy by the driver.
///
/// # Safety
/// The section's memory is live, and both slices are contiguous copies of it.
pub unsafe fn write_changes(section: &Section, new: &[u8], old: &[u8]) {
    let (mut ranges, mut changed) = (Vec::<Range<usize>>::new(), Vec::<u8>::new());
    let size = section.scalar_bytes;
    let scalars = new.chunks(size).zip(old.chunks(size)).enumerate();
    for (index, (scalar, _)) in scalars.filter(|(_, (new, old))| new != old) {
        changed.extend(scalar);
        match ranges.last_mut() {
            Some(last) if last.end == index * size => last.end += size,
            _ => ranges.push(index * size..(index + 1) * size),
        }
    }
    if !changed.is_empty() {
        let (base, packed, len) = (section.base.cast(), changed.as_mut_ptr(), changed.len() as i64);
        // SAFETY: the caller's contract, and `changed` has the bytes that `ranges` select.
        copy_ranges(section, &ranges, |datatype| unsafe {
            c::PMPI_Unpack_external_c(DATAREP, packed.cast(), len, &mut 0, base, 1, datatype)
        });
    }
}
