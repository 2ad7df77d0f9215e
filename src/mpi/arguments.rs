//! Arguments that reach the core unchecked, because only it knows on which ranks they are
//! significant.

use crate::datatype::Datatype;
use crate::error_code::Code;
use crate::status::Status;
use crate::{Class, Handle};

/// A buffer argument. `MPI_BOTTOM` is the null address.
///
/// Other crates can create a pointer only through [`Self::new`], whose contract lets this crate
/// turn it into a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Address {
    #[non_exhaustive]
    At(*mut u8),
    InPlace,
}

impl Address {
    /// # Safety
    /// The result is passed only to the function that implements an MPI call, with that call's
    /// other arguments. If those pass validation, `pointer` is valid for the accesses that the
    /// standard defines for this argument, until the operation completes.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut u8) -> Self {
        Self::At(pointer)
    }
}

/// The standard's names of the arguments in [`BufferArguments`] or [`VectorBufferArguments`].
pub struct ArgumentNames {
    pub buffer: &'static str,
    pub count: &'static str,
    pub displacements: &'static str,
    pub datatype: &'static str,
}

/// A buffer, a count and a datatype.
#[derive(Clone, Copy)]
pub struct BufferArguments {
    pub(crate) address: Address,
    pub(crate) count: i64,
    pub(crate) datatype: Handle<Datatype>,
    pub(crate) names: &'static ArgumentNames,
}

impl BufferArguments {
    /// Other crates cannot pair `address` with another count or datatype afterwards.
    ///
    /// # Safety
    /// The contract of [`Address::new`] holds for `address` with `count` elements of `datatype`.
    #[inline(always)]
    pub unsafe fn new(
        address: Address,
        count: i64,
        datatype: Handle<Datatype>,
        names: &'static ArgumentNames,
    ) -> Self {
        Self { address, count, datatype, names }
    }
}

/// A buffer with a block for each peer, as the `v` and `w` collectives take.
#[derive(Clone, Copy)]
pub struct VectorBufferArguments {
    pub(crate) address: Address,
    pub(crate) counts: Array<i64>,
    /// In extents of the one datatype, or in bytes where each block has its own.
    pub(crate) displacements: Array<i64>,
    pub(crate) datatypes: Datatypes,
    pub(crate) names: &'static ArgumentNames,
}

impl VectorBufferArguments {
    /// # Safety
    /// The contract of [`Address::new`] holds for `address` with each block of the arrays.
    #[inline(always)]
    pub unsafe fn new(
        address: Address,
        [counts, displacements]: [Array<i64>; 2],
        datatypes: Datatypes,
        names: &'static ArgumentNames,
    ) -> Self {
        Self { address, counts, displacements, datatypes, names }
    }
}

#[derive(Clone, Copy)]
pub enum Datatypes {
    One(Handle<Datatype>),
    Each(Array<Handle<Datatype>>),
}

/// A C array whose length follows from other arguments, converted as it is read.
#[derive(Clone, Copy)]
pub struct Array<T> {
    start: *const u8,
    read: unsafe fn(*const u8, usize) -> T,
    name: &'static str,
}

impl<T> Array<T> {
    /// # Safety
    /// `start` is null, or `read(start, i)` is valid during the call for each `i` below the length
    /// that the standard gives this argument.
    pub unsafe fn new(
        start: *const u8,
        read: unsafe fn(*const u8, usize) -> T,
        name: &'static str,
    ) -> Self {
        Self { start, read, name }
    }

    /// The elements. `len` is the length that the standard gives this argument.
    pub(crate) fn read_elements(
        self,
        len: usize,
    ) -> crate::Result<impl ExactSizeIterator<Item = T>> {
        if self.start.is_null() && len > 0 {
            let rule = format_args!("an array of {len} is needed");
            return Err(crate::Error::argument(Class::Arg, self.name, "NULL", rule));
        }
        // SAFETY: the caller of `new` guarantees that these indices are valid.
        Ok((0..len).map(move |index| unsafe { (self.read)(self.start, index) }))
    }
}

/// The application's array of handles, read and written in place.
pub trait HandleArray<T> {
    fn count(&self) -> usize;
    fn get(&self, index: usize) -> Handle<T>;
    fn set(&mut self, index: usize, handle: Handle<T>);
}

/// The application's status, or array of them. Writes to `MPI_STATUS_IGNORE` are dropped.
pub trait Statuses {
    /// Leaves `MPI_ERROR` as it is.
    fn set(&mut self, index: usize, status: Status);
    fn set_error(&mut self, index: usize, code: Code);
}
