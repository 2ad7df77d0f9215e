//! Handles, which are integers in Fortran.

use super::{Reference, numbers};
use crate::abi;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::slice;

pub use ferry_constants::HandleKind;

/// A C type that holds a handle.
pub trait Raw: Copy + PartialEq {
    /// Marks an output that C has not written. No handle has these bits.
    const UNWRITTEN: Self;

    fn from_fortran(kind: HandleKind, number: c_int) -> Self;
    fn to_fortran(self, kind: HandleKind) -> c_int;
}

impl Raw for c_int {
    const UNWRITTEN: Self = -1;

    #[inline(always)]
    fn from_fortran(_: HandleKind, number: c_int) -> Self {
        number
    }

    #[inline(always)]
    fn to_fortran(self, _: HandleKind) -> c_int {
        self
    }
}

impl Raw for usize {
    const UNWRITTEN: Self = usize::MAX;

    #[inline(always)]
    fn from_fortran(kind: HandleKind, number: c_int) -> Self {
        match abi::conversions(kind) {
            Some((to_c, _)) => to_c(number),
            None => number as u32 as usize,
        }
    }

    #[inline(always)]
    fn to_fortran(self, kind: HandleKind) -> c_int {
        match abi::conversions(kind) {
            Some((_, to_fortran)) => to_fortran(self),
            None => self as c_int,
        }
    }
}

/// A kind's `f2c` and `c2f`.
pub type Conversions = (extern "C" fn(c_int) -> usize, extern "C" fn(usize) -> c_int);

/// # Safety
/// The [reference contract](super#reference-contract) holds for `argument`.
#[inline(always)]
pub unsafe fn read<R: Raw>(kind: HandleKind, argument: Reference) -> R {
    // SAFETY: the caller's contract.
    R::from_fortran(kind, unsafe { numbers::read(argument) })
}

/// A handle that is passed to C by pointer.
pub struct HandleArgument<R> {
    kind: HandleKind,
    argument: Reference,
    original: R,
    current: R,
}

impl<R: Raw> HandleArgument<R> {
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `argument`.
    #[inline(always)]
    pub unsafe fn input(kind: HandleKind, argument: Reference) -> Self {
        // SAFETY: the caller's contract.
        let original = unsafe { read(kind, argument) };
        Self { kind, argument, original, current: original }
    }

    #[inline(always)]
    pub fn output(kind: HandleKind, argument: Reference) -> Self {
        Self { kind, argument, original: R::UNWRITTEN, current: R::UNWRITTEN }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> *mut R {
        &mut self.current
    }

    /// Writes only a change, since the argument may be a constant such as `MPI_REQUEST_NULL`.
    ///
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for the wrapped argument.
    #[inline(always)]
    pub unsafe fn store(self) {
        if self.current != self.original {
            // SAFETY: the caller's contract.
            unsafe { numbers::write(self.argument, self.current.to_fortran(self.kind)) }
        }
    }
}

/// Storage for an array of handles: on the stack up to [`MAX_STACK_HANDLE_COUNT`], else on the
/// heap.
pub struct HandleBuffer<R> {
    stack: MaybeUninit<[R; MAX_STACK_HANDLE_COUNT]>,
    heap: Vec<R>,
}

const MAX_STACK_HANDLE_COUNT: usize = 256;

impl<R> HandleBuffer<R> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { stack: MaybeUninit::uninit(), heap: Vec::new() }
    }

    #[inline(always)]
    fn reserve(&mut self, length: usize) -> *mut R {
        if length <= MAX_STACK_HANDLE_COUNT {
            return self.stack.as_mut_ptr().cast();
        }
        self.heap.reserve_exact(length);
        self.heap.as_mut_ptr()
    }
}

/// An array of handles. C works on Fortran's own array where its handles are integers too.
pub struct HandleArray<'a, R> {
    kind: HandleKind,
    array: *mut c_int,
    converted: &'a mut [R],
    is_output: bool,
}

impl<'a, R: Raw> HandleArray<'a, R> {
    const IN_PLACE: bool = size_of::<R>() == size_of::<c_int>();

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `array`.
    #[inline(always)]
    pub unsafe fn input(
        kind: HandleKind,
        array: Reference,
        length: usize,
        buffer: &'a mut HandleBuffer<R>,
    ) -> Self {
        let array = array.cast::<c_int>();
        // SAFETY: the caller's contract.
        let element = |index| R::from_fortran(kind, unsafe { *array.add(index) });
        Self {
            kind,
            array,
            converted: Self::fill_buffer(buffer, length, element),
            is_output: false,
        }
    }

    pub fn output(
        kind: HandleKind,
        array: Reference,
        length: usize,
        buffer: &'a mut HandleBuffer<R>,
    ) -> Self {
        let converted = Self::fill_buffer(buffer, length, |_| R::UNWRITTEN);
        Self { kind, array: array.cast(), converted, is_output: true }
    }

    #[inline(always)]
    fn fill_buffer(
        buffer: &'a mut HandleBuffer<R>,
        length: usize,
        element: impl Fn(usize) -> R,
    ) -> &'a mut [R] {
        let length = if Self::IN_PLACE { 0 } else { length };
        let start = buffer.reserve(length);
        // SAFETY: the buffer has `length` elements, and each element is written first.
        unsafe {
            (0..length).for_each(|index| start.add(index).write(element(index)));
            slice::from_raw_parts_mut(start, length)
        }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> *mut R {
        if Self::IN_PLACE { self.array.cast() } else { self.converted.as_mut_ptr() }
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for the wrapped argument.
    #[inline(always)]
    pub unsafe fn store(self) {
        for (index, &raw) in self.converted.iter().enumerate() {
            if !self.is_output || raw != R::UNWRITTEN {
                // SAFETY: the caller's contract.
                unsafe { self.array.add(index).write(raw.to_fortran(self.kind)) };
            }
        }
    }
}
