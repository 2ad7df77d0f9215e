//! Access modes, and what each allows.

use super::Direction;
use crate::{Class, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    ReadOnly,
    WriteOnly,
    ReadWrite,
    Create,
    Exclusive,
    DeleteOnClose,
    UniqueOpen,
    Sequential,
    Append,
    /// Represents bits that match no constant of the ABI.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Modes(pub(super) usize);

impl FromIterator<Mode> for Modes {
    fn from_iter<I: IntoIterator<Item = Mode>>(modes: I) -> Self {
        Self(modes.into_iter().fold(0, |bits, mode| bits | 1 << mode as usize))
    }
}

impl Modes {
    pub(super) fn without(self, mode: Mode) -> Self {
        Self(self.0 & !(1 << mode as usize))
    }

    pub fn contains(self, mode: Mode) -> bool {
        self.0 & 1 << mode as usize != 0
    }

    pub(super) fn validate(self) -> Result<()> {
        use Mode::*;
        let directions =
            [ReadOnly, WriteOnly, ReadWrite].into_iter().filter(|&it| self.contains(it));
        let rule = if self.contains(Unknown) {
            "it contains bits that match no MPI_MODE_ constant for files"
        } else if directions.count() != 1 {
            "it needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if self.contains(ReadOnly) && (self.contains(Create) || self.contains(Exclusive)) {
            "MPI_MODE_RDONLY is incompatible with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.contains(ReadWrite) && self.contains(Sequential) {
            "MPI_MODE_RDWR is incompatible with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(());
        };
        Err(Error::argument(Class::Amode, "amode", "not valid", rule))
    }
}

impl super::File {
    pub(super) fn require_access(&self, direction: Direction) -> Result<()> {
        let (class, mode) = match direction {
            Direction::Read if self.modes.contains(Mode::WriteOnly) => (Class::Access, "WRONLY"),
            Direction::Write if self.modes.contains(Mode::ReadOnly) => (Class::ReadOnly, "RDONLY"),
            _ => return Ok(()),
        };
        let name = self.storage.name();
        Err(Error::new(
            class,
            format_args!("{name:?} is open with MPI_MODE_{mode}: use MPI_MODE_RDWR"),
        ))
    }

    pub(super) fn require_seekable(&self) -> Result<()> {
        if !self.modes.contains(Mode::Sequential) {
            return Ok(());
        }
        let message = format_args!(
            "{:?} is open with MPI_MODE_SEQUENTIAL, which allows only shared and ordered access",
            self.storage.name()
        );
        Err(Error::new(Class::UnsupportedOperation, message))
    }
}
