//! `MPI_Status`.

use super::Abi;
use ferry_mpi::ANY_TAG;
use ferry_mpi::status::Status;
use std::ffi::c_int;

/// The public fields. They hold the ABI's own constants.
#[derive(Clone, Copy)]
pub enum Field {
    Source,
    Tag,
    Error,
}

pub trait RawStatus: Copy + Default + 'static {
    fn field(&mut self, field: Field) -> &mut c_int;
    fn bytes(&self) -> usize;
    fn cancelled(&self) -> bool;
    fn set_private_fields(&mut self, bytes: usize, cancelled: bool);
}

/// [`RawStatus::field`], which is identical for each ABI's struct.
macro_rules! public_fields {
    () => {
        #[inline(always)]
        fn field(&mut self, field: Field) -> &mut c_int {
            match field {
                Field::Source => &mut self.MPI_SOURCE,
                Field::Tag => &mut self.MPI_TAG,
                Field::Error => &mut self.MPI_ERROR,
            }
        }
    };
}

pub(super) use public_fields;

#[inline(always)]
pub fn read<A: Abi>(mut raw: A::Status) -> Status {
    let tag = *raw.field(Field::Tag);
    Status {
        source: A::VALUES.decode_rank(*raw.field(Field::Source)),
        tag: if tag == A::VALUES.any_tag { ANY_TAG } else { tag },
        bytes: raw.bytes(),
        cancelled: raw.cancelled(),
    }
}

/// Leaves `MPI_ERROR` as it is.
#[inline(always)]
pub fn write<A: Abi>(raw: &mut A::Status, status: Status) {
    *raw.field(Field::Source) = A::VALUES.encode_rank(status.source);
    *raw.field(Field::Tag) = if status.tag == ANY_TAG { A::VALUES.any_tag } else { status.tag };
    raw.set_private_fields(status.bytes, status.cancelled);
}
