//! The info hints of a communicator.

use super::Comm;
use crate::info::{Info, get_memory_kinds_entry};
use crate::{Mpi, Result};
use std::cell::Cell;
use std::rc::Rc;

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// The assertions that the application has set. New communicators do not inherit them.
#[derive(Default)]
pub struct Hints([Cell<bool>; ASSERTIONS.len()]);

impl Hints {
    pub fn update(&self, info: Option<&Rc<Info>>) {
        for (key, asserted) in ASSERTIONS.iter().zip(&self.0) {
            asserted.set(info.and_then(|info| info.parse_value(key)).unwrap_or(asserted.get()));
        }
    }
}

pub fn set_info(_: &Mpi, comm: &Rc<Comm>, info: Option<&Rc<Info>>) -> Result<()> {
    comm.hints.update(info);
    Ok(())
}

pub fn get_info(_: &Mpi, comm: &Rc<Comm>) -> Result<Rc<Info>> {
    let info = Info::from_entries(ASSERTIONS.iter().zip(comm.hints.0.iter().map(Cell::get)));
    let (key, memory_kinds) = get_memory_kinds_entry();
    info.insert(key, memory_kinds);
    Ok(info)
}

impl Comm {
    pub(crate) fn update_hints(&self, info: Option<&Rc<Info>>) {
        self.hints.update(info);
    }
}
