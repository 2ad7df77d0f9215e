//! Unmap events from the kernel, where it allows `userfaultfd`.

use ferry_sys::userfault::Userfault;
use ferry_test_harness::{Skip, TestResult};
use rustix::mm::{self, MapFlags, ProtFlags};
use std::process::ExitCode;

fn main() -> ExitCode {
    ferry_test_harness::run_tests![unmap_is_pending_until_its_event_is_read,]
}

fn unmap_is_pending_until_its_event_is_read() -> TestResult {
    let userfault = Userfault::open().map_err(|error| Skip(format!("userfaultfd: {error}")))?;
    let (page, no_hint) = (rustix::param::page_size(), std::ptr::null_mut());
    // No other mapping can only be written, so this one merges with none.
    // SAFETY: the mapping is new.
    let start = unsafe { mm::mmap_anonymous(no_hint, page, ProtFlags::WRITE, MapFlags::PRIVATE) };
    let start = start.unwrap() as usize;
    assert!(userfault.register_range(&(start..start + page)) && !userfault.has_pending_event());
    // SAFETY: nothing refers to the mapping.
    let unmap = std::thread::spawn(move || unsafe { mm::munmap(start as _, page) }.unwrap());
    while !userfault.has_pending_event() {
        std::thread::yield_now();
    }
    let change = std::iter::repeat_with(|| userfault.read_event()).flatten().next();
    unmap.join().unwrap();
    assert!(change == Some(start..start + page) && !userfault.has_pending_event());
    Ok(())
}
