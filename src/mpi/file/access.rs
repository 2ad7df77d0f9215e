//! Reading and writing, in the blocking and nonblocking, independent and collective forms.

use super::File;
use super::agreement::{allgather_or_fail, run_collective_step, run_on_root};
use super::datarep::{ConvertedBuffer, Datarep};
use super::independent::Transfer;
use super::position::{advance_position, require_nonnegative};
use super::two_phase::{self, RoleContexts};
use crate::arguments::{BufferArguments, Statuses};
use crate::collective::{CollectiveContext, CollectiveMatchKey, ContextClass};
use crate::request;
use crate::request::{Request, RequestResult};
use crate::status::Status;
use crate::{Handle, Mpi, Result};
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// The start position of an access in the view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    At(i64),
    Individual,
    Shared,
    /// At the shared pointer, after the data of all lower ranks.
    Ordered,
}

struct Access {
    transfer: Transfer,
    converted: ConvertedBuffer,
}

impl Access {
    /// Validates the arguments and advances the file pointer past the data.
    fn new(
        mpi: &Mpi,
        file: &Rc<File>,
        direction: Direction,
        start: Start,
        data: BufferArguments,
    ) -> Result<Self> {
        let view = file.view();
        let validate = || {
            let typed = data.to_typed_buffer(mpi)?;
            file.require_access(direction)?;
            let converted = view.datarep.prepare_buffer(mpi, direction, typed)?;
            let len =
                if direction == Direction::Read && view.is_empty() { 0 } else { converted.len() };
            Ok((view.count_etypes(len)?, len, converted))
        };
        let mut validated: Result<_> = validate();
        let mut ordered_offset = 0;
        if start == Start::Ordered {
            let mut saved = None;
            ordered_offset =
                reserve_ordered_offset(mpi, file, validated.map(|it| saved.insert(it).0))?;
            validated = Ok(saved.expect("every rank's arguments are valid"));
        }
        let (etype_count, len, converted) = validated?;
        let offset = match start {
            Start::At(offset) => {
                file.require_seekable().and(require_nonnegative("offset", offset))?
            }
            Start::Individual => file.require_seekable().map(|()| file.position.get())?,
            Start::Shared => file.shared_pointer.advance(mpi, etype_count)?,
            Start::Ordered => ordered_offset,
        };
        let (data, memory) = (view.get_data_range(offset, len)?, converted.bytes());
        if start == Start::Individual {
            file.position.set(offset + etype_count);
        }
        Ok(Self {
            transfer: Transfer { file: file.clone(), view, direction, data, memory },
            converted,
        })
    }

    /// `transferred_bytes` is measured in the file's representation.
    fn finish(&self, mpi: &Mpi, transferred_bytes: Result<usize>) -> Result<Status> {
        let Transfer { view, direction, .. } = &self.transfer;
        let bytes =
            view.datarep.finish_conversion(mpi, *direction, &self.converted, transferred_bytes?)?;
        Ok(Status { bytes, ..Status::EMPTY })
    }

    fn run_independent(&self, mpi: &Mpi) -> Result<Status> {
        self.finish(mpi, self.transfer.run_independent(mpi))
    }
}

/// Advances the shared pointer by the sum of all ranks' `etype_count`. Returns this rank's offset.
fn reserve_ordered_offset(mpi: &Mpi, file: &File, etype_count: Result<usize>) -> Result<usize> {
    run_collective_step(mpi, &file.comm, async |context| {
        let etype_counts = allgather_or_fail(context, etype_count.map(|etype_count| [etype_count]))
            .await?
            .into_flattened();
        let offset_after = |start, rank_count| {
            etype_counts[..rank_count].iter().copied().try_fold(start, advance_position)
        };
        let advance =
            || file.shared_pointer.update(|position| offset_after(position, context.size));
        offset_after(run_on_root(context, advance).await?, context.rank)
    })
}

async fn run_two_phase(
    mpi: &Mpi,
    file: &File,
    match_key: CollectiveMatchKey,
    access: Result<Access>,
) -> Result<Status> {
    let make_context = || CollectiveContext::from_comm(mpi, &file.comm, match_key, false);
    let roles = RoleContexts { client: make_context(), aggregator: make_context() };
    match access {
        Ok(access) => {
            access.finish(mpi, two_phase::run_transfer(&roles, Ok(&access.transfer)).await)
        }
        Err(error) => two_phase::run_transfer(&roles, Err(error)).await.map(|_| Status::EMPTY),
    }
}

fn make_request_result(file: &Rc<File>, result: Result<Status>) -> RequestResult {
    match result {
        Ok(status) => (status, Ok(())),
        Err(error) => (Status::EMPTY, Err(error.on_file(Some(file.clone())))),
    }
}

/// The status of a failed access has a count of zero.
fn report_status(
    file: &Rc<File>,
    result: Result<Status>,
    statuses: &mut impl Statuses,
) -> Result<()> {
    let (status, result) = make_request_result(file, result);
    statuses.set(0, status);
    result
}

pub fn access(
    mpi: &Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    data: BufferArguments,
    status: &mut impl Statuses,
) -> Result<()> {
    report_status(
        file,
        Access::new(mpi, file, direction, start, data)?.run_independent(mpi),
        status,
    )
}

/// Transfers the data synchronously and stores the result in the request.
pub fn start_access(
    mpi: &Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    data: BufferArguments,
) -> Result<Handle<Request>> {
    let result = Access::new(mpi, file, direction, start, data)?.run_independent(mpi);
    request::spawn(mpi, std::future::ready(make_request_result(file, result)))
}

pub(super) fn run_collective(
    mpi: &Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    data: BufferArguments,
) -> Result<Status> {
    let access = Access::new(mpi, file, direction, start, data);
    let match_key = CollectiveMatchKey::next(&file.comm, ContextClass::Blocking);
    request::block_on(mpi, run_two_phase(mpi, file, match_key, access))
}

pub fn access_all(
    mpi: &Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    data: BufferArguments,
    status: &mut impl Statuses,
) -> Result<()> {
    report_status(file, run_collective(mpi, file, direction, start, data), status)
}

pub fn start_access_all(
    mpi: &'static Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    data: BufferArguments,
) -> Result<Handle<Request>> {
    let access = Access::new(mpi, file, direction, start, data);
    let argument_error = access.as_ref().err().cloned();
    let has_user_callbacks = matches!(file.view().datarep, Datarep::Custom(_));
    let (file, match_key) =
        (file.clone(), CollectiveMatchKey::next(&file.comm, ContextClass::Nonblocking));
    let future = async move {
        make_request_result(&file, run_two_phase(mpi, &file, match_key, access).await)
    };
    let mut request = request::spawn(mpi, future)?;
    if has_user_callbacks {
        request::bind_to_current_thread(mpi, request);
    }
    match argument_error {
        // The detached request propagates the error to the other ranks.
        Some(error) => request::free(mpi, &mut request).and(Err(error)),
        None => Ok(request),
    }
}
