//! Setting and querying the file pointers.

use super::File;
use super::agreement::{require_same, run_collective_step, run_on_root};
use crate::{Class, Error, Mpi, Result};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

pub(super) fn require_nonnegative(argument: &str, value: i64) -> Result<usize> {
    usize::try_from(value)
        .map_err(|_| Error::argument(Class::Arg, argument, value, "it cannot be negative"))
}

pub(super) fn advance_position(position: usize, etype_count: usize) -> Result<usize> {
    let sum = position.checked_add(etype_count).filter(|&sum| isize::try_from(sum).is_ok());
    sum.ok_or_else(|| Error::new(Class::Arg, "the file pointer would exceed 2^63"))
}

fn compute_seek_target(
    mpi: &Mpi,
    file: &File,
    current: usize,
    offset: i64,
    whence: Whence,
) -> Result<usize> {
    let origin = match whence {
        Whence::Start => 0,
        Whence::Current => current,
        Whence::End => file.view().count_etypes_before(file.storage.size(mpi)?),
    };
    let target = (origin as i64).checked_add(offset).and_then(|sum| usize::try_from(sum).ok());
    target.ok_or_else(|| {
        let rule = format_args!("relative to position {origin}, it is outside the view");
        Error::argument(Class::Arg, "offset", offset, rule)
    })
}

pub fn seek(mpi: &Mpi, file: &Rc<File>, offset: i64, whence: Whence) -> Result<()> {
    file.require_seekable()?;
    file.position.set(compute_seek_target(mpi, file, file.position.get(), offset, whence)?);
    Ok(())
}

pub fn seek_shared(mpi: &Mpi, file: &Rc<File>, offset: i64, whence: Whence) -> Result<()> {
    run_collective_step(mpi, &file.comm, async |context| {
        let arguments = file.require_seekable().map(|()| [offset as usize, whence as usize]);
        require_same(context, "offset or whence", arguments).await?;
        let target = |current| compute_seek_target(mpi, file, current, offset, whence);
        run_on_root(context, || file.shared_pointer.update(target)).await.map(drop)
    })
}

pub fn get_position(_: &Mpi, file: &Rc<File>) -> Result<i64> {
    file.require_seekable().map(|()| file.position.get() as i64)
}

pub fn get_position_shared(mpi: &Mpi, file: &Rc<File>) -> Result<i64> {
    file.require_seekable()?;
    Ok(file.shared_pointer.advance(mpi, 0)? as i64)
}

pub fn get_byte_offset(_: &Mpi, file: &Rc<File>, offset: i64) -> Result<i64> {
    Ok(file.view().get_byte_offset(require_nonnegative("offset", offset)?)? as i64)
}
