//! Buffer and array arguments. The core validates them, since only it knows where they are
//! significant.

use super::call::Call;
use super::pointers::ArgumentArray;
use crate::abi::Abi;
use ferry_mpi::arguments::{
    Address, ArgumentNames, Array, BufferArguments, Datatypes, VectorBufferArguments,
};
use ferry_mpi::datatype::Datatype;
use ferry_mpi::{Handle, Result};
use std::ffi::{c_int, c_void};

/// A C type that the core reads as a `T`.
pub trait Element<T>: Copy {
    fn convert(self) -> T;
}

macro_rules! impl_element {
    ($($raw:ty => $core:ty: |$value:ident| $conversion:expr,)*) => {$(
        impl Element<$core> for $raw {
            #[inline(always)]
            fn convert(self) -> $core {
                let $value = self;
                $conversion
            }
        }
    )*};
}

impl_element! {
    c_int => i32: |value| value,
    c_int => i64: |value| value.into(),
    isize => i64: |value| value as i64,
    i64 => i64: |value| value,
}

impl<A: Abi> Call<A> {
    /// # Safety
    /// As for [`Address::new`].
    #[inline(always)]
    pub unsafe fn decode_address(self, buffer: *mut c_void) -> Address {
        if buffer == A::VALUES.in_place {
            return Address::InPlace;
        }
        // SAFETY: the caller's contract.
        unsafe { Address::new(buffer.cast()) }
    }

    /// # Safety
    /// As for [`Address::new`].
    #[inline(always)]
    pub unsafe fn decode_buffer(
        self,
        buffer: *mut c_void,
        count: impl Into<i64>,
        datatype: A::Handle,
        names: &'static ArgumentNames,
    ) -> BufferArguments {
        // SAFETY: the caller's contract.
        unsafe {
            BufferArguments::new(
                self.decode_address(buffer),
                count.into(),
                A::decode(datatype),
                names,
            )
        }
    }

    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `start`.
    pub unsafe fn decode_array<R: Element<T>, T>(
        self,
        start: *mut R,
        name: &'static str,
    ) -> Array<T> {
        /// # Safety
        /// `start` is an array of the C type with more than `index` elements.
        unsafe fn read<R: Element<T>, T>(start: *const u8, index: usize) -> T {
            // SAFETY: `Array` only reads the elements that the standard requires to exist.
            unsafe { start.cast::<R>().add(index).read() }.convert()
        }
        // SAFETY: the caller's contract.
        unsafe { Array::new(start.cast(), read::<R, T>, name) }
    }

    /// `None` is `MPI_UNWEIGHTED`.
    ///
    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `start`.
    pub unsafe fn decode_weights(
        self,
        start: *mut c_int,
        name: &'static str,
    ) -> Option<Array<i32>> {
        let array_start =
            if start == A::VALUES.weights_empty { std::ptr::null_mut() } else { start };
        // SAFETY: the caller's contract.
        (start != A::VALUES.unweighted).then(|| unsafe { self.decode_array(array_start, name) })
    }

    /// The output array for weights, which is empty if `start` is a sentinel or null.
    ///
    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for `start`.
    pub unsafe fn decode_weight_output(
        self,
        start: *mut c_int,
        length: Option<usize>,
        name: &'static str,
    ) -> Result<ArgumentArray<c_int>> {
        let sentinels = [A::VALUES.unweighted, A::VALUES.weights_empty, std::ptr::null_mut()];
        // SAFETY: the caller's contract.
        unsafe {
            ArgumentArray::new(
                start,
                if sentinels.contains(&start) { Some(0) } else { length },
                name,
            )
        }
    }

    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for each pointer.
    pub unsafe fn decode_vector_buffer(
        self,
        buffer: *mut c_void,
        counts: *mut impl Element<i64>,
        displacements: *mut impl Element<i64>,
        datatype: A::Handle,
        names: &'static ArgumentNames,
    ) -> VectorBufferArguments {
        let datatypes = Datatypes::One(A::decode(datatype));
        // SAFETY: the caller's contract.
        unsafe { self.decode_blocks(buffer, counts, displacements, datatypes, names) }
    }

    /// Vector arguments with one datatype per block.
    ///
    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for each pointer.
    pub unsafe fn decode_typed_vector_buffer(
        self,
        buffer: *mut c_void,
        counts: *mut impl Element<i64>,
        displacements: *mut impl Element<i64>,
        datatypes: *mut A::Handle,
        names: &'static ArgumentNames,
    ) -> VectorBufferArguments {
        /// # Safety
        /// `start` is an array of the C type with more than `index` elements.
        unsafe fn read<A: Abi>(start: *const u8, index: usize) -> Handle<Datatype> {
            // SAFETY: `Array` only reads the elements that the standard requires to exist.
            A::decode(unsafe { start.cast::<A::Handle>().add(index).read() })
        }
        // SAFETY: the caller's contract.
        unsafe {
            let datatypes =
                Datatypes::Each(Array::new(datatypes.cast(), read::<A>, names.datatype));
            self.decode_blocks(buffer, counts, displacements, datatypes, names)
        }
    }

    /// # Safety
    /// The [pointer contract](crate#pointer-contract) holds for each pointer.
    unsafe fn decode_blocks(
        self,
        buffer: *mut c_void,
        counts: *mut impl Element<i64>,
        displacements: *mut impl Element<i64>,
        datatypes: Datatypes,
        names: &'static ArgumentNames,
    ) -> VectorBufferArguments {
        // SAFETY: the caller's contract.
        unsafe {
            let arrays = [
                self.decode_array(counts, names.count),
                self.decode_array(displacements, names.displacements),
            ];
            VectorBufferArguments::new(self.decode_address(buffer), arrays, datatypes, names)
        }
    }
}

/// The names of the C arguments of [`BufferArguments`] (three) or
/// [`VectorBufferArguments`] (four).
pub const fn make_argument_names(names: &[&'static str]) -> ArgumentNames {
    let displacements = if names.len() == 4 { names[2] } else { "" };
    ArgumentNames {
        buffer: names[0],
        count: names[1],
        displacements,
        datatype: names[names.len() - 1],
    }
}
