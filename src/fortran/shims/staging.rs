//! Contiguous copies of array sections, and the requests that work on them.

use super::descriptor::Section;
use super::handles::{self, HandleKind};
use super::{Reference, c, device_sections, numbers};
use crate::abi::constants::{MPI_REQUEST_NULL, MPI_STATUS_IGNORE};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::hint::select_unpredictable;
use std::slice::from_raw_parts;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct StagingCopy {
    section: Section,
    /// The copy for MPI, aligned for any element. If `is_output`, a second half keeps what the
    /// first held when the operation started.
    packed: Vec<u128>,
    is_output: bool,
    /// Pointers, so that the library for Open MPI's applications, which stages nothing, does not
    /// link the large-count functions that its C library lacks.
    read_section: unsafe fn(&Section, *mut u8),
    write_changes: unsafe fn(&Section, &[u8], &[u8]),
}

// SAFETY: the section is the application's memory, which any of its threads may complete a request
// on.
unsafe impl Send for StagingCopy {}

impl StagingCopy {
    /// Copies even a section that is only written, since MPI may write just a part of it.
    ///
    /// # Safety
    /// The section's memory is live.
    pub unsafe fn new(section: Section, is_output: bool) -> Self {
        let copy_count = if is_output { 2 } else { 1 };
        let packed = vec![0; copy_count * section.bytes().div_ceil(size_of::<u128>())];
        let is_on_device = device_sections::is_on_device(&section);
        let read_section =
            if is_on_device { device_sections::read_section } else { read_host_section };
        let write_changes =
            if is_on_device { device_sections::write_changes } else { write_host_changes };
        let mut staged = Self { section, packed, is_output, read_section, write_changes };
        // SAFETY: the caller's contract.
        unsafe { staged.copy_in() };
        staged
    }

    pub fn pointer(&mut self) -> Reference {
        self.packed.as_mut_ptr().cast()
    }

    /// # Safety
    /// The section's memory is live.
    unsafe fn copy_in(&mut self) {
        // SAFETY: the caller's contract, and `packed` was made for the section.
        unsafe { (self.read_section)(&self.section, self.packed.as_mut_ptr().cast()) };
        if self.is_output {
            let half = self.packed.len() / 2;
            self.packed.copy_within(..half, half);
        }
    }

    /// Writes only what the operation changed. The application or another operation may have
    /// written any element that it did not receive, and one that it received unchanged is there
    /// already.
    ///
    /// # Safety
    /// The section's memory is live.
    pub unsafe fn copy_out(&mut self) {
        if !self.is_output {
            return;
        }
        let (packed, snapshot) = self.packed.split_at(self.packed.len() / 2);
        // SAFETY: the caller's contract, and both copies were made for the section.
        unsafe {
            let [new, old] = [packed, snapshot]
                .map(|copy| from_raw_parts(copy.as_ptr().cast(), self.section.bytes()));
            (self.write_changes)(&self.section, new, old)
        }
    }
}

/// # Safety
/// The section's memory is live, and `packed` is writable for its size.
unsafe fn read_host_section(section: &Section, packed: *mut u8) {
    // SAFETY: the caller's contract.
    section.for_each_run(|run, offset, length| unsafe {
        packed.add(offset).copy_from_nonoverlapping(run, length)
    });
}

/// Writes the bytes in which `new` differs from `old`.
///
/// # Safety
/// The section's memory is live, and both slices are contiguous copies of it.
unsafe fn write_host_changes(section: &Section, new: &[u8], old: &[u8]) {
    // SAFETY: the caller's contract.
    section.for_each_run(|run, offset, length| unsafe {
        let [new, old] = [new, old].map(|copy| copy.get_unchecked(offset..offset + length));
        if new != old {
            let mut discarded = 0;
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                *select_unpredictable(new == old, &raw mut discarded, run.add(index)) = *new;
            }
        }
    });
}

struct PendingCopies {
    copies: Vec<StagingCopy>,
    active: bool,
}

/// By the request's number in Fortran.
static PENDING: Mutex<BTreeMap<c_int, PendingCopies>> = Mutex::new(BTreeMap::new());
/// Whether `PENDING` holds anything, so that other calls need not lock it.
static ANY_PENDING: AtomicBool = AtomicBool::new(false);

fn insert(request: c_int, pending: PendingCopies) {
    let mut table = PENDING.lock();
    table.insert(request, pending);
    ANY_PENDING.store(true, Relaxed);
}

/// Requests that complete immediately may share a handle, so their copies never enter the table.
///
/// # Safety
/// `request` points to a request handle, and the sections of `copies` live as long as it does.
pub unsafe fn attach(request: Reference, mut copies: Vec<StagingCopy>, active: bool) {
    // SAFETY: the caller's contract.
    unsafe {
        if active && is_complete(request) {
            return copies.iter_mut().for_each(|copy| copy.copy_out());
        }
        insert(numbers::read(request), PendingCopies { copies, active });
    }
}

/// The operation that a call performs on its requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Start,
    Complete,
    Free,
}

/// The copies of a call's requests. They are removed from the table during the call, since another
/// thread may get the same number for a new request as soon as C has freed this one.
pub struct AcquiredCopies {
    event: Event,
    requests: Vec<(Reference, PendingCopies)>,
}

/// # Safety
/// `requests` points to `count` request handles.
#[inline(always)]
pub unsafe fn acquire_copies(
    requests: Reference,
    count: usize,
    event: Event,
) -> Option<Box<AcquiredCopies>> {
    // SAFETY: the caller's contract.
    ANY_PENDING.load(Relaxed).then(|| unsafe { remove_pending(requests, count, event) })
}

/// # Safety
/// `array` points to `count` request handles.
#[cold]
#[inline(never)]
unsafe fn remove_pending(array: Reference, count: usize, event: Event) -> Box<AcquiredCopies> {
    let mut table = PENDING.lock();
    let variables = (0..count).map(|index| array.cast::<c_int>().wrapping_add(index));
    // SAFETY: the caller's contract.
    let found = variables
        .filter_map(|variable| Some((variable.cast(), table.remove(unsafe { &*variable })?)));
    let mut requests: Vec<(Reference, PendingCopies)> = found.collect();
    ANY_PENDING.store(!table.is_empty(), Relaxed);
    drop(table);
    for (_, pending) in requests.iter_mut().filter(|(_, p)| event == Event::Start && !p.active) {
        // SAFETY: a persistent request's buffers live as long as it does.
        pending.copies.iter_mut().for_each(|copy| unsafe { copy.copy_in() });
        pending.active = true;
    }
    Box::new(AcquiredCopies { event, requests })
}

/// # Safety
/// The request variables that were passed to [`acquire_copies`] are live.
#[inline(always)]
pub unsafe fn release_copies(acquired: Option<Box<AcquiredCopies>>) {
    if let Some(acquired) = acquired {
        // SAFETY: the caller's contract.
        unsafe { update_pending(*acquired) }
    }
}

/// # Safety
/// As for [`release_copies`].
#[cold]
#[inline(never)]
unsafe fn update_pending(AcquiredCopies { event, requests }: AcquiredCopies) {
    for (variable, mut pending) in requests {
        // SAFETY: the variable is the call's argument, and an active request's buffers are live.
        unsafe {
            let request = numbers::read::<c_int>(variable);
            let is_freed = request == MPI_REQUEST_NULL as c_int;
            if pending.active && event == Event::Complete && (is_freed || is_complete(variable)) {
                pending.copies.iter_mut().for_each(|copy| copy.copy_out());
                pending.active = false;
            }
            if !is_freed {
                insert(request, pending);
            } else if pending.active {
                // The operation continues, and its completion can no longer be observed.
                std::mem::forget(pending);
            }
        }
    }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `request`.
unsafe fn is_complete(request: Reference) -> bool {
    let mut flag = 0;
    // SAFETY: the caller's contract.
    unsafe {
        let request = handles::read(HandleKind::Request, request);
        c::PMPI_Request_get_status(request, &mut flag, MPI_STATUS_IGNORE);
    }
    flag != 0
}
