//! Null-checked pointers to the application's variables and arrays.

use ferry_mpi::{Class, Error, Result};

/// A non-null pointer to an application variable.
#[derive(Clone, Copy)]
pub struct ArgumentPointer<T>(*mut T);

impl<T: Copy> ArgumentPointer<T> {
    /// # Safety
    /// `pointer` is null, or valid for reads and writes while the result is in use.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        if pointer.is_null() { Err(make_null_pointer_error(name)) } else { Ok(Self(pointer)) }
    }

    /// [`Self::new`] for a fast path: `None` if `pointer` is null.
    ///
    /// # Safety
    /// As for [`Self::new`].
    #[inline(always)]
    pub unsafe fn try_new(pointer: *mut T) -> Option<Self> {
        (!pointer.is_null()).then_some(Self(pointer))
    }

    #[inline(always)]
    pub fn get(self) -> T {
        // SAFETY: `new` received a valid pointer.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: `new` received a valid pointer.
        unsafe { self.0.write(value) }
    }

    #[inline(always)]
    pub fn pointer(self) -> *mut T {
        self.0
    }
}

#[cold]
pub fn make_null_pointer_error(name: &str) -> Error {
    Error::argument(Class::Arg, name, "NULL", "a valid pointer is required")
}

#[cold]
#[inline(never)]
fn format_element_name(array_name: &str, index: usize) -> String {
    format!("{array_name}[{index}]")
}

/// An application array. If `length` is `None`, it is assumed to fit all values written to it.
pub struct ArgumentArray<T> {
    start: *mut T,
    length: Option<usize>,
    name: &'static str,
}

impl<T> Default for ArgumentArray<T> {
    fn default() -> Self {
        Self { start: std::ptr::null_mut(), length: Some(0), name: "" }
    }
}

impl<T: Copy> ArgumentArray<T> {
    /// # Safety
    /// `start` is null, or valid while the result is in use for `length` elements or, if that is
    /// `None`, for all that are written.
    #[inline(always)]
    pub unsafe fn new(start: *mut T, length: Option<usize>, name: &'static str) -> Result<Self> {
        if start.is_null() && length.is_some_and(|length| length > 0) {
            return Err(make_null_pointer_error(name));
        }
        Ok(Self { start, length, name })
    }

    #[inline(always)]
    pub fn length(&self) -> usize {
        self.length.unwrap_or(0)
    }

    #[inline(always)]
    pub fn pointer_at(&self, index: usize) -> ArgumentPointer<T> {
        assert!(index < self.length());
        ArgumentPointer(self.start.wrapping_add(index))
    }

    /// `convert` receives each element, and the argument name for error messages.
    pub fn read<V>(&self, convert: impl Fn(T, &str) -> Result<V>) -> Result<Vec<V>> {
        let mut values = Vec::new();
        for index in 0..self.length() {
            let element = self.pointer_at(index).get();
            let retry_with_indexed_name =
                |_| convert(element, &format_element_name(self.name, index));
            values.push(convert(element, self.name).or_else(retry_with_indexed_name)?);
        }
        Ok(values)
    }

    /// Writes `values`, truncated to the array's length.
    pub fn write<V>(
        &self,
        values: impl IntoIterator<Item = V>,
        convert: impl Fn(V, &str) -> Result<T>,
    ) -> Result<()> {
        for (index, value) in values.into_iter().take(self.length.unwrap_or(usize::MAX)).enumerate()
        {
            if self.start.is_null() {
                return Err(make_null_pointer_error(self.name));
            }
            ArgumentPointer(self.start.wrapping_add(index)).set(convert(value, self.name)?);
        }
        Ok(())
    }
}
