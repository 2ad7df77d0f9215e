//! File size operations and `MPI_File_sync`.

use super::agreement::{agree_on_result, require_same, run_collective_step, run_on_root};
use super::{Direction, File, position};
use crate::{Mpi, Result};
use std::rc::Rc;

pub fn get_size(mpi: &Mpi, file: &Rc<File>) -> Result<i64> {
    Ok(file.storage.size(mpi)? as i64)
}

pub fn set_size(mpi: &Mpi, file: &Rc<File>, size: i64) -> Result<()> {
    change_size(mpi, file, size, |size| file.storage.resize(mpi, size))
}

pub fn preallocate(mpi: &Mpi, file: &Rc<File>, size: i64) -> Result<()> {
    change_size(mpi, file, size, |size| file.storage.preallocate(mpi, size))
}

/// `operation` is ordered after every rank's earlier accesses and before its later ones.
fn change_size(
    mpi: &Mpi,
    file: &File,
    size: i64,
    operation: impl FnOnce(usize) -> Result<()>,
) -> Result<()> {
    let access_check = file.require_access(Direction::Write).and_then(|()| file.require_seekable());
    let validated = access_check.and_then(|()| Ok([position::require_nonnegative("size", size)?]));
    run_collective_step(mpi, &file.comm, async |context| {
        require_same(context, "size", validated).await?;
        run_on_root(context, || operation(size as usize).map(|()| 0)).await.map(drop)
    })
}

pub fn sync(mpi: &Mpi, file: &Rc<File>) -> Result<()> {
    run_collective_step(mpi, &file.comm, async |context| {
        agree_on_result(context, file.storage.sync(mpi)).await
    })
}
