//! Conversion of handle arguments.

use super::call::Call;
use super::pointers::ArgumentArray;
use crate::abi::Abi;
use crate::abi::handles::{Bits, Encoded};
use ferry_mpi::arguments::HandleArray;
use ferry_mpi::attribute::Keyval;
use ferry_mpi::comm::Comm;
use ferry_mpi::datatype::Datatype;
use ferry_mpi::errhandler::Errhandler;
use ferry_mpi::file::File;
use ferry_mpi::group::Group;
use ferry_mpi::handle::{Object, Table};
use ferry_mpi::info::Info;
use ferry_mpi::op::Op;
use ferry_mpi::session::Session;
use ferry_mpi::window::Window;
use ferry_mpi::{Handle, Mpi, Result};
use std::rc::Rc;

/// An object that entry points look up for the core.
pub trait TableObject: Object + Encoded {
    fn table(mpi: &Mpi) -> &Table<Self>;
}

macro_rules! impl_table_object {
    ($($object:ty,)*) => {$(
        impl TableObject for $object {
            #[inline(always)]
            fn table(mpi: &Mpi) -> &Table<Self> {
                <$object>::table(mpi)
            }
        }
    )*};
}

impl_table_object! {
    Comm,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Keyval,
    Op,
    Window,
    Session,
}

impl<A: Abi> Call<A> {
    #[inline(always)]
    pub fn get_object<T: TableObject>(self, raw: impl Bits, name: &str) -> Result<Rc<T>> {
        T::table(self.mpi).get(A::decode(raw), name)
    }

    #[inline(never)]
    pub fn get_optional_object<T: TableObject>(
        self,
        raw: impl Bits,
        name: &str,
    ) -> Result<Option<Rc<T>>> {
        if A::decode::<T>(raw).is_null() { Ok(None) } else { self.get_object(raw, name).map(Some) }
    }

    /// Returns a new application reference to `object`, or the null handle for `None`.
    pub fn export_handle<T: TableObject, Raw: Bits>(
        self,
        object: impl Into<Option<Rc<T>>>,
    ) -> Result<Raw> {
        let handle =
            object.into().map(|object| T::table(self.mpi).acquire_handle(&object)).transpose()?;
        Ok(A::encode(handle.unwrap_or(Handle::NULL)))
    }

    /// The value of a handle variable after its object is freed.
    pub fn get_null_handle<T: Encoded, Raw: Bits>(self, _freed: &Rc<T>) -> Raw {
        A::encode(Handle::<T>::NULL)
    }

    /// # Safety
    /// `start` is null, or valid for `length` handles while the result is in use.
    #[inline(always)]
    pub unsafe fn decode_handle_array(
        self,
        start: *mut A::Handle,
        length: usize,
        name: &'static str,
    ) -> Result<HandleArguments<A>> {
        // SAFETY: the caller's contract.
        unsafe { ArgumentArray::new(start, Some(length), name).map(HandleArguments) }
    }
}

pub struct HandleArguments<A: Abi>(ArgumentArray<A::Handle>);

impl<A: Abi, T: Encoded> HandleArray<T> for HandleArguments<A> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.0.length()
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Handle<T> {
        A::decode(self.0.pointer_at(index).get())
    }

    #[inline(always)]
    fn set(&mut self, index: usize, handle: Handle<T>) {
        self.0.pointer_at(index).set(A::encode(handle));
    }
}
