//! Split collectives. The `_begin` call performs the whole access, as the standard allows.

use super::access::run_collective;
use super::{Direction, File, Start};
use crate::arguments::{BufferArguments, Statuses};
use crate::status::Status;
use crate::{Class, Error, Mpi, Result};
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct ActiveSplit {
    kind: (Direction, Discriminant<Start>),
    status: Status,
}

pub fn begin(
    mpi: &Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    data: BufferArguments,
) -> Result<()> {
    if file.split.get().is_some() {
        let name = file.storage.name();
        let message = format_args!("a split collective is active on {name:?}: end that one first");
        return Err(Error::new(Class::Io, message));
    }
    let status = run_collective(mpi, file, direction, start, data)?;
    file.split.set(Some(ActiveSplit { kind: (direction, discriminant(&start)), status }));
    Ok(())
}

/// Only the variant of `start` is compared.
pub fn end(
    _: &Mpi,
    file: &Rc<File>,
    direction: Direction,
    start: Start,
    status: &mut impl Statuses,
) -> Result<()> {
    let kind = (direction, discriminant(&start));
    let Some(active) = file.split.get().filter(|active| active.kind == kind) else {
        let name = file.storage.name();
        let message = format_args!("no matching _begin call on {name:?} has succeeded");
        return Err(Error::new(Class::Io, message));
    };
    file.split.set(None);
    status.set(0, active.status);
    Ok(())
}
