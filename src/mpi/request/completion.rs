//! The wait, test and get-status families.
//!
//! Their results are written through references, since they are valid even when a request failed.

use super::{
    Request, Target, get_handle_after_completion, get_total_completion_count, resolve_target,
    try_finish_fast,
};
use crate::arguments::{HandleArray, Statuses};
use crate::error_code::Code;
use crate::request::Requests;
use crate::{Class, Error, Handle, Mpi, Result, progress};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Wait,
    Test,
    /// As `Test`, but the requests stay as they are: `MPI_Request_get_status`.
    Inspect,
}

const ARRAY: &str = "array_of_requests";

/// Arrays longer than this are searched from where the last search ended, so that completing all of
/// their requests one by one is not quadratic.
const MAX_FULL_SEARCH_LENGTH: usize = 64;

impl Mode {
    /// Returns whether `target` is done.
    #[inline(always)]
    fn progress_target(self, mpi: &Mpi, target: Target) -> bool {
        if target.is_done(mpi) {
            return true;
        }
        match (self, target) {
            (Self::Wait, Target::Transfer(transfer)) => progress::wait_for(mpi, transfer),
            (Self::Wait, _) => {
                progress::wait_on(mpi, &|| Vec::from_iter(target.awaited(mpi)), || {
                    target.is_done(mpi)
                })
            }
            _ => {
                let awaited = move || Vec::from_iter(target.awaited(mpi));
                return progress::poll(mpi, awaited, || target.is_done(mpi));
            }
        }
        true
    }

    /// Repeats `search` each time that requests have completed, until it finds something.
    fn search<T>(
        self,
        mpi: &Mpi,
        requests: &impl HandleArray<Request>,
        mut search: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            if let Some(found) = search()? {
                return Ok(Some(found));
            }
            let previous_count = get_total_completion_count(mpi);
            let changed = || get_total_completion_count(mpi) != previous_count;
            let awaited = || {
                (0..requests.count())
                    .filter_map(|index| resolve_target(mpi, requests.get(index), ARRAY).ok())
                    .filter_map(|target| target.awaited(mpi))
                    .collect()
            };
            if self != Self::Wait {
                if !progress::poll(mpi, awaited, changed) {
                    return Ok(None);
                }
                progress::drain_progress(mpi);
                return search();
            }
            progress::wait_on(mpi, &awaited, changed);
            progress::drain_progress(mpi);
        }
    }

    /// Reports a request that is done in `statuses[slot]`.
    #[inline(always)]
    fn report_result(
        self,
        mpi: &Mpi,
        request: &mut Handle<Request>,
        target: Target,
        statuses: &mut impl Statuses,
        slot: usize,
    ) -> Result<()> {
        let (status, result) = target.get_result(mpi, self == Self::Inspect);
        statuses.set(slot, status);
        if target.is_inactive() {
            statuses.set_error(slot, Code::Success);
        } else if self != Self::Inspect {
            *request = get_handle_after_completion(mpi, *request);
        }
        result
    }

    #[inline(always)]
    fn report_at_index(
        self,
        mpi: &Mpi,
        requests: &mut impl HandleArray<Request>,
        index: usize,
        statuses: &mut impl Statuses,
        slot: usize,
    ) -> Result<()> {
        if self != Self::Inspect
            && let Some(status) = try_finish_fast(mpi, requests.get(index), self == Self::Wait)
        {
            statuses.set(slot, status);
            requests.set(index, Handle::NULL);
            return Ok(());
        }
        self.report_at_index_slow(mpi, requests, index, statuses, slot)
    }

    #[inline(never)]
    fn report_at_index_slow(
        self,
        mpi: &Mpi,
        requests: &mut impl HandleArray<Request>,
        index: usize,
        statuses: &mut impl Statuses,
        slot: usize,
    ) -> Result<()> {
        let mut request = requests.get(index);
        let target = resolve_target(mpi, request, ARRAY)?;
        self.progress_target(mpi, target);
        let result = self.report_result(mpi, &mut request, target, statuses, slot);
        if self != Self::Inspect {
            requests.set(index, request);
        }
        result
    }

    /// Reports several requests. `MPI_ERROR` is written even if none failed, since applications
    /// rely on reading it after other MPIs' `MPI_Waitall`.
    #[inline(always)]
    fn report_each(
        self,
        mpi: &Mpi,
        requests: &mut impl HandleArray<Request>,
        indices: impl Iterator<Item = usize>,
        statuses: &mut impl Statuses,
    ) -> Result<()> {
        let mut failure = None;
        for (slot, index) in indices.enumerate() {
            match self.report_at_index(mpi, requests, index, statuses, slot) {
                Ok(()) => statuses.set_error(slot, Code::Success),
                Err(error) if error.class == Class::Request => return Err(error),
                Err(error) => {
                    statuses.set_error(slot, error.code());
                    failure.get_or_insert_with(|| make_in_status_error(index, error));
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

#[cold]
fn make_in_status_error(index: usize, cause: Error) -> Error {
    let error =
        Error::new(Class::InStatus, format_args!("request {index} failed: {}", cause.message));
    error.with_handler_of(&cause)
}

/// `MPI_Wait`, `MPI_Test` and `MPI_Request_get_status`.
#[inline(always)]
pub fn complete_one(
    mpi: &Mpi,
    mode: Mode,
    request: &mut Handle<Request>,
    flag: &mut bool,
    status: &mut impl Statuses,
) -> Result<()> {
    if mode != Mode::Inspect
        && let Some(completed_status) = try_finish_fast(mpi, *request, mode == Mode::Wait)
    {
        status.set(0, completed_status);
        (*request, *flag) = (Handle::NULL, true);
        return Ok(());
    }
    let target = resolve_target(mpi, *request, "request")?;
    *flag = mode.progress_target(mpi, target);
    if *flag { mode.report_result(mpi, request, target, status, 0) } else { Ok(()) }
}

#[inline(always)]
pub fn complete_all(
    mpi: &Mpi,
    mode: Mode,
    requests: &mut impl HandleArray<Request>,
    flag: &mut bool,
    statuses: &mut impl Statuses,
) -> Result<()> {
    *flag = false;
    if mode != Mode::Wait {
        for index in 0..requests.count() {
            if !mode.progress_target(mpi, resolve_target(mpi, requests.get(index), ARRAY)?) {
                return Ok(());
            }
        }
    }
    *flag = true;
    let indices = 0..requests.count();
    mode.report_each(mpi, requests, indices, statuses)
}

/// Whether each active request is done, with its index.
fn iter_active(
    mpi: &Mpi,
    requests: &impl HandleArray<Request>,
    start_index: usize,
) -> impl Iterator<Item = Result<(usize, bool)>> {
    (start_index..requests.count()).chain(0..start_index).filter_map(move |index| {
        match resolve_target(mpi, requests.get(index), ARRAY) {
            Ok(Target::Inactive) => None,
            found => Some(found.map(|target| (index, target.is_done(mpi)))),
        }
    })
}

/// `index` is `None` where the standard says `MPI_UNDEFINED`.
pub fn complete_any(
    mpi: &Mpi,
    mode: Mode,
    requests: &mut impl HandleArray<Request>,
    index: &mut Option<usize>,
    flag: &mut bool,
    status: &mut impl Statuses,
) -> Result<()> {
    let (count, last_found) = (requests.count(), &Requests::get_global(mpi).last_found_index);
    let start_index = if count > MAX_FULL_SEARCH_LENGTH { last_found.get() % count } else { 0 };
    let found = mode.search(mpi, requests, || {
        let mut none_active = true;
        for request in iter_active(mpi, requests, start_index) {
            if let (index, true) = request? {
                return Ok(Some(Some(index)));
            }
            none_active = false;
        }
        Ok(none_active.then_some(None))
    })?;
    (*index, *flag) = (found.flatten(), found.is_some());
    match found {
        None => Ok(()),
        Some(None) => mode.report_result(mpi, &mut Handle::default(), Target::Inactive, status, 0),
        Some(Some(index)) => {
            last_found.set(index);
            mode.report_at_index(mpi, requests, index, status, 0)
        }
    }
}

/// `indices` is `None` where the standard gives a count of `MPI_UNDEFINED`.
pub fn complete_some(
    mpi: &Mpi,
    mode: Mode,
    requests: &mut impl HandleArray<Request>,
    indices: &mut Option<Vec<usize>>,
    statuses: &mut impl Statuses,
) -> Result<()> {
    let found = mode.search(mpi, requests, || {
        let (mut done, mut none_active) = (Vec::new(), true);
        for request in iter_active(mpi, requests, 0) {
            let (index, is_done) = request?;
            done.extend(is_done.then_some(index));
            none_active = false;
        }
        Ok(if none_active { Some(None) } else { (!done.is_empty()).then_some(Some(done)) })
    })?;
    *indices = found.unwrap_or(Some(Vec::new()));
    mode.report_each(mpi, requests, indices.iter().flatten().copied(), statuses)
}
