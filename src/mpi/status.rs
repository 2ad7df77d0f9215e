//! The status of a completed operation.

use crate::datatype::Datatype;
use crate::{ANY_SOURCE, ANY_TAG, Class, Error, Mpi, PROC_NULL, Result};
use ferry_protocol::Envelope;
use std::rc::Rc;

/// An `MPI_Status` without `MPI_ERROR`, which only calls that complete several requests write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Self = Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: false };
    pub const FROM_PROC_NULL: Self = Self { source: PROC_NULL, ..Self::EMPTY };

    #[inline(always)]
    pub(crate) fn from_message(envelope: Envelope, bytes: usize) -> Self {
        Self { source: envelope.source, tag: envelope.tag, bytes, cancelled: false }
    }
}

/// `None` is `MPI_UNDEFINED`: the bytes are not a whole number of elements.
pub fn get_count(_: &Mpi, status: Status, datatype: &Rc<Datatype>) -> Result<Option<usize>> {
    let is_multiple = status.bytes.is_multiple_of(datatype.size());
    Ok(is_multiple.then(|| status.bytes.checked_div(datatype.size()).unwrap_or(0)))
}

/// `None` is `MPI_UNDEFINED`: the bytes end inside a basic element.
pub fn get_elements(_: &Mpi, status: Status, datatype: &Rc<Datatype>) -> Result<Option<usize>> {
    Ok(datatype.count_elements(status.bytes))
}

/// `count` is in basic elements.
pub fn set_elements(
    _: &Mpi,
    status: Status,
    datatype: &Rc<Datatype>,
    count: usize,
) -> Result<Status> {
    match datatype.get_packed_size(count).filter(|&bytes| isize::try_from(bytes).is_ok()) {
        Some(bytes) => Ok(Status { bytes, ..status }),
        None => {
            let rule = format_args!("no message holds so many basic elements of {datatype}");
            Err(Error::argument(Class::Count, "count", count, rule))
        }
    }
}

pub fn test_cancelled(_: &Mpi, status: Status) -> Result<bool> {
    Ok(status.cancelled)
}

pub fn set_cancelled(_: &Mpi, status: Status, cancelled: bool) -> Result<Status> {
    Ok(Status { cancelled, ..status })
}
