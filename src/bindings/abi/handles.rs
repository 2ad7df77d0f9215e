//! The encoding of object handles in each ABI.

use super::values::Values;
use ferry_mpi::Handle;
use ferry_mpi::attribute::Keyval;
use ferry_mpi::comm::Comm;
use ferry_mpi::datatype::Datatype;
use ferry_mpi::errhandler::Errhandler;
use ferry_mpi::file::File;
use ferry_mpi::group::Group;
use ferry_mpi::handle::MAX_HANDLE_COUNT;
use ferry_mpi::info::Info;
use ferry_mpi::op::Op;
use ferry_mpi::request::{Message, Request};
use ferry_mpi::session::Session;
use ferry_mpi::window::Window as Win;
use std::ffi::c_int;

pub use ferry_constants::HandleKind;

/// A C type that holds a handle.
pub trait Bits: Copy + 'static {
    fn bits(self) -> usize;
    fn from_bits(bits: usize) -> Self;
}

impl Bits for usize {
    #[inline(always)]
    fn bits(self) -> usize {
        self
    }

    #[inline(always)]
    fn from_bits(bits: usize) -> Self {
        bits
    }
}

impl Bits for c_int {
    #[inline(always)]
    fn bits(self) -> usize {
        self as u32 as usize
    }

    #[inline(always)]
    fn from_bits(bits: usize) -> Self {
        bits as Self
    }
}

/// An object that C has handles to.
pub trait Encoded {
    const KIND: HandleKind;

    fn encoding(values: &Values) -> &Encoding;
}

macro_rules! impl_encoded {
    ($($field:ident: $object:ident,)*) => {$(
        impl Encoded for $object {
            const KIND: HandleKind = HandleKind::$object;

            #[inline(always)]
            fn encoding(values: &Values) -> &Encoding {
                &values.$field
            }
        }
    )*};
}

impl_encoded! {
    comms: Comm,
    datatypes: Datatype,
    errhandlers: Errhandler,
    files: File,
    groups: Group,
    infos: Info,
    keyvals: Keyval,
    messages: Message,
    ops: Op,
    requests: Request,
    windows: Win,
    sessions: Session,
}

/// The bits of one kind of handle: a constant if it is predefined, and else a base plus its index.
pub struct Encoding {
    first_dynamic: usize,
    /// By index, so the null handle comes first.
    predefined: &'static [usize],
    /// The index of the constant with each [`hash_slot`], where there are too many to compare with.
    slots: Option<[u8; 256]>,
}

/// A hash without collisions among the datatypes, and among the operations, of each ABI.
#[inline(always)]
const fn hash_slot(bits: usize) -> usize {
    bits.wrapping_add((bits >> 30) * 80) % 256
}

impl Encoding {
    pub const fn with_linear_search(first_dynamic: usize, predefined: &'static [usize]) -> Self {
        Self { first_dynamic, predefined, slots: None }
    }

    /// An entry equal to the null handle stands for an object that this ABI has no constant for.
    pub const fn with_hash_table(first_dynamic: usize, predefined: &'static [usize]) -> Self {
        let mut slots = [0; 256];
        let mut index = 1;
        while index < predefined.len() {
            let bits = predefined[index];
            if bits != predefined[0] {
                assert!(slots[hash_slot(bits)] == 0 && hash_slot(bits) != hash_slot(predefined[0]));
                slots[hash_slot(bits)] = index as u8;
            }
            index += 1;
        }
        Self { first_dynamic, predefined, slots: Some(slots) }
    }

    #[inline(always)]
    pub fn decode<T>(&self, bits: usize) -> Handle<T> {
        let predefined = match &self.slots {
            None => self.predefined.iter().position(|&constant| constant == bits),
            Some(slots) => {
                let index = usize::from(slots[hash_slot(bits)]);
                (self.predefined.get(index) == Some(&bits)).then_some(index)
            }
        };
        let dynamic = bits.wrapping_sub(self.first_dynamic);
        match predefined {
            Some(index) => Handle::new(index),
            None if (self.predefined.len()..MAX_HANDLE_COUNT).contains(&dynamic) => {
                Handle::new(dynamic)
            }
            None => {
                std::hint::cold_path();
                Handle::from_invalid_bits(bits)
            }
        }
    }

    /// An invalid handle encodes to its original bits.
    #[inline(always)]
    pub fn encode<T>(&self, handle: Handle<T>) -> usize {
        match self.predefined.get(handle.index()) {
            Some(&bits) => bits,
            None if handle.index() < MAX_HANDLE_COUNT => self.first_dynamic + handle.index(),
            None => handle.index() ^ Handle::<T>::from_invalid_bits(0).index(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{Abi, Mpich, Standard};

    fn encodings(values: &Values) -> [&Encoding; 8] {
        [
            &values.comms,
            &values.datatypes,
            &values.errhandlers,
            &values.groups,
            &values.infos,
            &values.keyvals,
            &values.ops,
            &values.requests,
        ]
    }

    #[test]
    fn handle_round_trips_and_is_invalid_as_other_kinds() {
        for kinds in [Standard::VALUES, Mpich::VALUES].map(encodings) {
            for (kind, encoding) in kinds.iter().enumerate() {
                for index in (0..300).chain([MAX_HANDLE_COUNT - 1]) {
                    let bits = encoding.encode(Handle::<()>::new(index));
                    if index > 0 && bits == encoding.predefined[0] {
                        continue;
                    }
                    assert!(u32::try_from(bits).is_ok(), "MPI_*_toint would lose bits");
                    for (other, decoder) in kinds.iter().enumerate() {
                        // The standard gives attribute keys the same numbers as some datatypes.
                        if other != kind && decoder.predefined.contains(&bits) {
                            assert!(index < encoding.predefined.len(), "{bits:#x} is a constant");
                            continue;
                        }
                        let expected = match other == kind {
                            true => Handle::<()>::new(index),
                            false => Handle::from_invalid_bits(bits),
                        };
                        assert!(decoder.decode(bits) == expected, "{bits:#x} as kind {other}");
                        assert_eq!(decoder.encode(expected), bits);
                    }
                }
            }
        }
    }
}
