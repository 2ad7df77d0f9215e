//! Detects with two loads, and without a hook, that the process has loaded another library.
//!
//! The dynamic loader appends each new object to its list of link maps. So the `l_next` field of
//! the last object, the *anchor*, stays null until then. The anchor must never be unloaded. If the
//! last object could be, a small library of Ferry's is loaded after it: a reference to the
//! application's own library would keep `dlclose` from unloading it.

use crate::shared_object;
use parking_lot::Mutex;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// It has no dependency and no constructor.
const ANCHOR_LIBRARY: &str = "ferry-auditor.so";
const RTLD_DL_LINKMAP: c_int = 2;

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic_section: *const c_void,
    next: AtomicUsize,
}

static NONZERO_WORD: AtomicUsize = AtomicUsize::new(1);
static WATCHED_WORD: AtomicPtr<AtomicUsize> = AtomicPtr::new((&raw const NONZERO_WORD).cast_mut());
/// The loader's count of loads at the last [`rearm`].
static SEEN_LOAD_COUNT: AtomicU64 = AtomicU64::new(0);
/// The address of the handle of [`ANCHOR_LIBRARY`], or 0.
static ANCHOR_HANDLE: Mutex<usize> = Mutex::new(0);

/// Zero if the watch is armed, and no library has been loaded since.
#[inline(always)]
pub fn get_signal() -> usize {
    // SAFETY: the word is a static, or in the anchor, which the contract of `rearm` keeps loaded.
    unsafe { &*WATCHED_WORD.load(Relaxed) }.load(Relaxed)
}

/// Returns whether [`rearm`] has a new library to examine. If so, [`get_signal`] stays nonzero.
pub fn disarm() -> bool {
    let has_new_library = get_load_count() != SEEN_LOAD_COUNT.load(Relaxed);
    if has_new_library {
        WATCHED_WORD.store((&raw const NONZERO_WORD).cast_mut(), Relaxed);
    }
    has_new_library
}

/// Arms the watch, unless `is_found` returns true or no anchor is available. `is_found` runs after
/// each load that the watch will not signal.
///
/// # Safety
/// No thread is inside a call of [`get_signal`] that began before the last [`disarm`].
pub unsafe fn rearm(is_found: impl FnOnce() -> bool) {
    // Waiting could deadlock with a library's constructor, which holds the loader's lock.
    let mut anchor_handle = ANCHOR_HANDLE.try_lock();
    let is_disarmed = ptr::eq(WATCHED_WORD.load(Relaxed), &NONZERO_WORD);
    let anchor = anchor_handle.as_deref_mut().filter(|_| is_disarmed).map(find_anchor);
    let load_count = get_load_count();
    if let (false, Some(anchor)) = (is_found(), anchor) {
        SEEN_LOAD_COUNT.store(load_count, Relaxed);
        if let Some(anchor) = anchor {
            // SAFETY: an anchor stays loaded while the lock on its handle is held.
            WATCHED_WORD.store(unsafe { &raw mut (*anchor).next }, Relaxed);
        }
    }
}

fn find_anchor(handle: &mut usize) -> Option<*mut LinkMap> {
    if *handle != 0 {
        // SAFETY: the handle is from `dlopen`, and the watch does not point into its link map.
        unsafe { libc::dlclose(std::mem::take(handle) as *mut c_void) };
    }
    let (last, last_name) = find_last_object()?;
    if shared_object::is_needed_by_program(&last_name) {
        return Some(last);
    }
    static WARNING: Once = Once::new();
    let warn = |error: &_| {
        WARNING.call_once(|| {
            _ = writeln!(
                std::io::stderr(),
                "ferry: short messages are slower without {ANCHOR_LIBRARY}: {error}"
            )
        })
    };
    let path = shared_object::find_installed(ANCHOR_LIBRARY);
    let library = shared_object::open(&path, 0).inspect_err(warn).ok()?;
    *handle = library as usize;
    let mut anchor: *mut LinkMap = ptr::null_mut();
    // SAFETY: the handle is valid, and this request stores one pointer.
    let status = unsafe { libc::dlinfo(library, libc::RTLD_DI_LINKMAP, (&raw mut anchor).cast()) };
    // It is not last if another copy of Ferry in this process keeps it loaded.
    (status == 0 && find_last_object()?.0 == anchor).then_some(anchor)
}

/// The link map and file name of the most recently loaded object.
fn find_last_object() -> Option<(*mut LinkMap, String)> {
    let mut map: *mut LinkMap = ptr::null_mut();
    // SAFETY: a zeroed `Dl_info` is valid, and this request stores one pointer.
    unsafe {
        let (address, mut info) = (find_last_object as *const c_void, std::mem::zeroed());
        libc::dladdr1(address, &mut info, (&raw mut map).cast(), RTLD_DL_LINKMAP);
    }
    if map.is_null() {
        return None;
    }
    // SAFETY: the loader does not change its list during `find_object`.
    shared_object::find_object(|_| unsafe {
        while let next @ 1.. = (*map).next.load(Relaxed) {
            map = ptr::with_exposed_provenance_mut(next);
        }
        Some((map, shared_object::get_file_name(CStr::from_ptr((*map).name))))
    })
}

fn get_load_count() -> u64 {
    shared_object::find_object(|info| Some(info.dlpi_adds)).unwrap_or_default()
}
