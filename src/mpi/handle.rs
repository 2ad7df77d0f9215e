//! Handles, by which the application refers to objects.

use crate::{Class, Error, Mpi, Result, abi_conflict};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;

/// An index into a table. Zero is the null handle, and the predefined objects come next.
pub struct Handle<T>(usize, PhantomData<fn() -> T>);

/// Marks bits that the ABI could not read as a handle of the expected kind.
const INVALID_BIT: usize = 1 << (usize::BITS - 1);

/// The maximum number of live objects of one kind: the range of the narrowest ABI's handles.
pub const MAX_HANDLE_COUNT: usize = 1 << 26;

impl<T> Handle<T> {
    pub const NULL: Self = Self::new(0);

    #[inline(always)]
    pub const fn new(index: usize) -> Self {
        Self(index, PhantomData)
    }

    /// An invalid handle that keeps the application's bits for the error message.
    #[inline(always)]
    pub const fn from_invalid_bits(bits: usize) -> Self {
        Self::new(bits | INVALID_BIT)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T: Kind> Handle<T> {
    /// The error for passing this handle, which names no object, as `argument`.
    #[cold]
    pub fn make_invalid_error(self, argument: &str) -> Error {
        let value = match self.0 {
            0 => T::NULL_NAME.to_owned(),
            bits if bits & INVALID_BIT != 0 => format!("{:#x}", bits & !INVALID_BIT),
            index => format!("{} number {index}, which was freed or never created", T::NOUN),
        };
        let rule = format_args!("a live {} is needed{}", T::NOUN, abi_conflict::format_hint());
        Error::argument(T::CLASS, argument, value, rule)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self::NULL
    }
}

/// The names and the error class of one kind of handle, for error messages.
pub trait Kind {
    const NOUN: &str;
    const NULL_NAME: &str;
    const CLASS: Class;
}

/// An object that lives in a [`Table`].
pub trait Object: Kind + Sized {
    /// Handles 1 to this number are predefined: they are never reused or released.
    const PREDEFINED: usize;

    /// The object's handle, or null while the application holds none. Only the table sets it.
    fn handle(&self) -> &Cell<Handle<Self>>;

    /// Called when `handle` starts to name `object`, or stops naming any.
    fn on_handle_change(_handle: Handle<Self>, _object: Option<&Self>) {}
}

/// A handle of any kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HandleKey {
    pub noun: &'static str,
    index: usize,
}

pub enum HandleEvent<'a> {
    Acquired,
    Released,
    /// The argument with this name is a handle of no object.
    Missing(&'a str),
}

/// Receives the events of a table's handles, apart from the predefined ones.
#[derive(Clone, Copy)]
pub struct HandleObserver {
    pub mpi: &'static Mpi,
    /// It must not use the table.
    pub on_event: fn(&Mpi, HandleKey, HandleEvent),
}

/// An observed table reuses a slot only after this many later ones were freed, so that a stale
/// handle names no other object.
const QUARANTINE_LENGTH: usize = 1 << 16;

/// The objects that the application holds handles to. Operations keep theirs alive through `Rc`.
pub struct Table<T>(RefCell<Slots<T>>);

struct Slots<T> {
    objects: Vec<Option<Rc<T>>>,
    /// How many times each handle was acquired and not yet released.
    reference_counts: Vec<usize>,
    free_slots: Vec<usize>,
    observer: Option<HandleObserver>,
    quarantined_slots: VecDeque<usize>,
}

impl<T: Object> Slots<T> {
    #[inline]
    fn notify_observer(&self, index: usize, event: HandleEvent) {
        if let Some(observer) = self.observer.filter(|_| index > T::PREDEFINED) {
            (observer.on_event)(observer.mpi, HandleKey { noun: T::NOUN, index }, event);
        }
    }

    fn free_slot(&mut self, index: usize) {
        if self.observer.is_none() {
            return self.free_slots.push(index);
        }
        self.quarantined_slots.push_back(index);
        if self.quarantined_slots.len() > QUARANTINE_LENGTH {
            self.free_slots.extend(self.quarantined_slots.pop_front());
        }
    }

    fn grow_to_include(&mut self, index: usize) {
        if index >= self.objects.len() {
            self.objects.resize(index + 1, None);
            self.reference_counts.resize(index + 1, 0);
        }
    }
}

/// Defines `table`, which returns the process's [`Table`] of an [`Object`].
macro_rules! define_table {
    ($object:ty) => {
        impl $object {
            #[inline(always)]
            pub fn table(mpi: &$crate::Mpi) -> &$crate::handle::Table<Self> {
                use $crate::{handle::Table, process::Locked};
                static TABLE: Locked<Table<$object>> = Locked::new(Table::new());
                TABLE.get(mpi)
            }
        }
    };
}
pub(crate) use define_table;

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(Slots {
            objects: Vec::new(),
            reference_counts: Vec::new(),
            free_slots: Vec::new(),
            observer: None,
            quarantined_slots: VecDeque::new(),
        }))
    }

    pub(crate) fn observe(&self, observer: HandleObserver) {
        self.0.borrow_mut().observer = Some(observer);
    }

    pub(crate) fn has_observer(&self) -> bool {
        self.0.borrow().observer.is_some()
    }

    /// Installs the predefined object for `handle`, or removes it if `object` is `None`.
    pub fn predefine(&self, handle: Handle<T>, object: Option<Rc<T>>) {
        if let Some(object) = &object {
            object.handle().set(handle);
        }
        T::on_handle_change(handle, object.as_deref());
        let slots = &mut *self.0.borrow_mut();
        slots.grow_to_include(T::PREDEFINED);
        slots.objects[handle.0] = object;
    }

    #[inline(always)]
    pub fn find(&self, handle: Handle<T>) -> Option<Rc<T>> {
        self.0.borrow().objects.get(handle.0)?.clone()
    }

    /// Reads from an object without cloning its `Rc`.
    #[inline(always)]
    pub fn peek<R>(&self, handle: Handle<T>, read: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        read(self.0.borrow().objects.get(handle.0)?.as_deref()?)
    }

    /// The first object that satisfies `predicate`, by linear search.
    pub fn find_by(&self, predicate: impl Fn(&T) -> bool) -> Option<Rc<T>> {
        self.0.borrow().objects.iter().flatten().find(|object| predicate(object)).cloned()
    }

    pub fn map<V, C: FromIterator<V>>(&self, convert: impl Fn(&T) -> V) -> C {
        self.0.borrow().objects.iter().flatten().map(|object| convert(object)).collect()
    }

    /// The object that the application passed as `argument`.
    #[inline(always)]
    pub fn get(&self, handle: Handle<T>, argument: &str) -> Result<Rc<T>> {
        self.find(handle).ok_or_else(|| self.make_missing_error(handle, argument))
    }

    #[cold]
    #[inline(never)]
    fn make_missing_error(&self, handle: Handle<T>, argument: &str) -> Error {
        self.0.borrow().notify_observer(handle.0, HandleEvent::Missing(argument));
        handle.make_invalid_error(argument)
    }

    /// Returns a handle to `object` and counts the reference. An existing handle is reused.
    #[inline(never)]
    pub fn acquire_handle(&self, object: &Rc<T>) -> Result<Handle<T>> {
        let slots = &mut *self.0.borrow_mut();
        if object.handle().get().is_null() {
            let index =
                slots.free_slots.pop().unwrap_or(slots.objects.len().max(T::PREDEFINED + 1));
            if index == MAX_HANDLE_COUNT {
                return Err(make_exhausted_error::<T>());
            }
            slots.grow_to_include(index);
            slots.objects[index] = Some(object.clone());
            object.handle().set(Handle::new(index));
            T::on_handle_change(Handle::new(index), Some(object));
        }
        let handle = object.handle().get();
        slots.reference_counts[handle.0] += 1;
        slots.notify_observer(handle.0, HandleEvent::Acquired);
        Ok(handle)
    }

    /// Whether one more [`Self::release`] would leave the application without a handle to `object`.
    pub fn is_last_reference(&self, object: &T) -> bool {
        let index = object.handle().get().0;
        index > T::PREDEFINED && self.0.borrow().reference_counts[index] == 1
    }

    /// Releases one reference to the handle of `object`.
    #[inline(never)]
    pub fn release(&self, object: &Rc<T>) {
        let slots = &mut *self.0.borrow_mut();
        let index = object.handle().get().0;
        if index <= T::PREDEFINED {
            return;
        }
        slots.reference_counts[index] -= 1;
        slots.notify_observer(index, HandleEvent::Released);
        if slots.reference_counts[index] == 0 {
            slots.objects[index] = None;
            slots.free_slot(index);
            object.handle().set(Handle::NULL);
            T::on_handle_change(Handle::new(index), None);
        }
    }
}

#[cold]
pub fn make_exhausted_error<T: Kind>() -> Error {
    let noun = T::NOUN;
    Error::new(Class::NoMem, format_args!("{MAX_HANDLE_COUNT} {noun} handles are alive: free some"))
}
