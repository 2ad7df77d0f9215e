//! The list of predefined operations.

use super::Op;
use crate::Handle;

/// The predefined operations. Each one's discriminant is the index of its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum Predefined {
    Max = 1,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    Minloc,
    Maxloc,
    Replace,
    NoOp,
}

use Predefined::*;

impl Predefined {
    /// In the order of their handles.
    pub const ALL: &[Self] =
        &[Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Minloc, Maxloc, Replace, NoOp];

    #[inline(always)]
    pub fn from_handle(handle: Handle<Op>) -> Option<Self> {
        Self::ALL.get(handle.index().wrapping_sub(1)).copied()
    }

    pub const fn handle(self) -> Handle<Op> {
        Handle::new(self as usize)
    }

    /// The name of the constant in C.
    pub const fn name(self) -> &'static str {
        match self {
            Max => "MPI_MAX",
            Min => "MPI_MIN",
            Sum => "MPI_SUM",
            Prod => "MPI_PROD",
            Land => "MPI_LAND",
            Band => "MPI_BAND",
            Lor => "MPI_LOR",
            Bor => "MPI_BOR",
            Lxor => "MPI_LXOR",
            Bxor => "MPI_BXOR",
            Minloc => "MPI_MINLOC",
            Maxloc => "MPI_MAXLOC",
            Replace => "MPI_REPLACE",
            NoOp => "MPI_NO_OP",
        }
    }
}
