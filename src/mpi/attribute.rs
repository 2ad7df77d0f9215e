//! Values that an application caches on communicators, datatypes and windows.

use crate::error_code::Code;
use crate::error_code::ErrorCodes;
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, Result};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::Rc;

/// Receives the old object, the key and the value. Returns the copy's value, if it is to have one.
pub type CopyFn<T> = Box<
    dyn Fn(Handle<T>, Handle<Keyval>, usize) -> std::result::Result<Option<usize>, Code>
        + Send
        + Sync,
>;

pub type DeleteFn<T> = Box<dyn Fn(Handle<T>, Handle<Keyval>, usize) -> Code + Send + Sync>;

/// The standard's keys. Each one's number is its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predefined {
    TagUb = 1,
    Io,
    Host,
    WtimeIsGlobal,
    Appnum,
    LastUsedCode,
    UniverseSize,
    WinBase,
    WinDispUnit,
    WinSize,
    WinCreateFlavor,
    WinModel,
}

const PREDEFINED: [(Predefined, &str, Class); 12] = [
    (Predefined::TagUb, "MPI_TAG_UB", Class::Comm),
    (Predefined::Io, "MPI_IO", Class::Comm),
    (Predefined::Host, "MPI_HOST", Class::Comm),
    (Predefined::WtimeIsGlobal, "MPI_WTIME_IS_GLOBAL", Class::Comm),
    (Predefined::Appnum, "MPI_APPNUM", Class::Comm),
    (Predefined::LastUsedCode, "MPI_LASTUSEDCODE", Class::Comm),
    (Predefined::UniverseSize, "MPI_UNIVERSE_SIZE", Class::Comm),
    (Predefined::WinBase, "MPI_WIN_BASE", Class::Win),
    (Predefined::WinDispUnit, "MPI_WIN_DISP_UNIT", Class::Win),
    (Predefined::WinSize, "MPI_WIN_SIZE", Class::Win),
    (Predefined::WinCreateFlavor, "MPI_WIN_CREATE_FLAVOR", Class::Win),
    (Predefined::WinModel, "MPI_WIN_MODEL", Class::Win),
];

/// The value of an attribute. C reads all but a `Pointer` through a pointer to an `int`, which the
/// ABI keeps, one for each predefined key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Pointer(usize),
    Int(i32),
    Rank(i32),
    Code(Code),
    Flavor(Flavor),
    Model(Model),
}

/// The value of `MPI_WIN_CREATE_FLAVOR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

/// The value of `MPI_WIN_MODEL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Unified,
}

/// A key. The null handle is `MPI_KEYVAL_INVALID`.
///
/// Each attribute holds a reference to its key's handle, so a freed key stays valid until its last
/// use.
pub struct Keyval {
    handle: Cell<Handle<Self>>,
    /// The [`Kind::CLASS`] of the objects that it is for.
    owner: Class,
    role: Role,
}

enum Role {
    Predefined(Predefined, &'static str),
    Created(Callbacks),
}

/// The object's kind is erased, so that one table holds all keys and can detect a kind mismatch.
struct Callbacks {
    copy: CopyFn<()>,
    delete: DeleteFn<()>,
    is_freed: Cell<bool>,
}

impl Kind for Keyval {
    const NOUN: &str = "attribute key";
    const NULL_NAME: &str = "MPI_KEYVAL_INVALID";
    const CLASS: Class = Class::Keyval;
}

define_table!(Keyval);

impl Object for Keyval {
    const PREDEFINED: usize = PREDEFINED.len();

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Keyval {
    fn index(&self) -> usize {
        self.handle.get().index()
    }

    fn check_owner<T: Kind>(&self) -> Result<()> {
        if self.owner == T::CLASS {
            return Ok(());
        }
        Err(self.make_argument_error(format_args!("this key is not for a {}", T::NOUN)))
    }

    /// The callbacks of a key that the application created for a `T`.
    fn get_callbacks<T: Kind>(&self) -> Result<&Callbacks> {
        self.check_owner::<T>()?;
        match &self.role {
            Role::Created(callbacks) => Ok(callbacks),
            Role::Predefined(..) => {
                Err(self.make_argument_error("a predefined key can only be read"))
            }
        }
    }

    fn make_argument_error(&self, rule: impl std::fmt::Display) -> Error {
        let value = match self.role {
            Role::Predefined(_, name) => name.to_owned(),
            Role::Created(_) => format!("attribute key number {}", self.index()),
        };
        Error::argument(Class::Keyval, "keyval", value, rule)
    }

    fn make_callback_error(&self, mpi: &Mpi, callback_name: &str, code: Code) -> Error {
        let (key, name) = (self.index(), code.name());
        let message =
            format!("the {callback_name} callback of attribute key number {key} returned {name}");
        // A number that is no error code would only fail again in `MPI_Error_class`.
        let is_known_code = ErrorCodes::get_global(mpi).get_class(code).is_ok();
        Error::new(Class::Other, message).with_code(is_known_code.then_some(code))
    }
}

/// The attributes of one object.
pub struct Attributes<T>(RefCell<Entries>, PhantomData<fn() -> T>);

#[derive(Default)]
struct Entries {
    by_key: FxHashMap<usize, Entry>,
    /// The key index of each entry by its sequence number, so oldest first.
    creation_order: BTreeMap<u64, usize>,
}

#[derive(Clone)]
struct Entry {
    keyval: Rc<Keyval>,
    value: usize,
    sequence_number: u64,
    /// Its delete callback is running, and may itself delete attributes.
    is_deleting: bool,
}

impl<T> Default for Attributes<T> {
    fn default() -> Self {
        Self(RefCell::default(), PhantomData)
    }
}

impl<T> Attributes<T> {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().by_key.is_empty()
    }

    fn insert(&self, mpi: &Mpi, keyval: &Rc<Keyval>, value: usize) -> Result<()> {
        let index = Keyval::table(mpi).acquire_handle(keyval)?.index();
        let Entries { by_key, creation_order } = &mut *self.0.borrow_mut();
        let sequence_number = match by_key.get(&index) {
            Some(entry) => entry.sequence_number,
            None => creation_order.last_key_value().map_or(0, |(newest, _)| newest + 1),
        };
        creation_order.insert(sequence_number, index);
        let entry = Entry { keyval: keyval.clone(), value, sequence_number, is_deleting: false };
        if by_key.insert(index, entry).is_some() {
            Keyval::table(mpi).release(keyval);
        }
        Ok(())
    }

    fn remove(&self, mpi: &Mpi, keyval: &Rc<Keyval>) {
        let Entries { by_key, creation_order } = &mut *self.0.borrow_mut();
        if let Some(entry) = by_key.remove(&keyval.index()) {
            creation_order.remove(&entry.sequence_number);
            Keyval::table(mpi).release(keyval);
        }
    }

    fn find_newest(&self) -> Option<Rc<Keyval>> {
        let Entries { by_key, creation_order } = &*self.0.borrow();
        let mut entries = creation_order.values().map(|key| &by_key[key]);
        entries.rfind(|entry| !entry.is_deleting).map(|entry| entry.keyval.clone())
    }
}

/// An object that can hold attributes.
pub trait Attributed: Object + 'static {
    fn attributes(&self) -> &Attributes<Self>;

    fn predefined_attribute(&self, _mpi: &Mpi, _key: Predefined) -> Option<Value> {
        None
    }
}

pub(super) fn predefine(mpi: &Mpi) {
    for (key, name, owner) in PREDEFINED {
        let keyval = Keyval { handle: Cell::default(), owner, role: Role::Predefined(key, name) };
        Keyval::table(mpi).predefine(Handle::new(key as usize), Some(Rc::new(keyval)));
    }
}

pub fn create_keyval<T: Attributed>(
    _: &Mpi,
    copy: CopyFn<T>,
    delete: DeleteFn<T>,
) -> Result<Rc<Keyval>> {
    let role = Role::Created(Callbacks {
        copy: Box::new(move |object, key, value| copy(Handle::new(object.index()), key, value)),
        delete: Box::new(move |object, key, value| delete(Handle::new(object.index()), key, value)),
        is_freed: Cell::new(false),
    });
    Ok(Rc::new(Keyval { handle: Cell::default(), owner: T::CLASS, role }))
}

pub fn free_keyval<T: Attributed>(mpi: &Mpi, keyval: &Rc<Keyval>) -> Result<()> {
    if !keyval.get_callbacks::<T>()?.is_freed.replace(true) {
        Keyval::table(mpi).release(keyval);
    }
    Ok(())
}

pub fn get<T: Attributed>(mpi: &Mpi, object: &Rc<T>, keyval: &Rc<Keyval>) -> Result<Option<Value>> {
    keyval.check_owner::<T>()?;
    if let Role::Predefined(key, _) = keyval.role {
        return Ok(object.predefined_attribute(mpi, key));
    }
    let entries = object.attributes().0.borrow();
    Ok(entries.by_key.get(&keyval.index()).map(|entry| Value::Pointer(entry.value)))
}

pub fn set<T: Attributed>(
    mpi: &Mpi,
    object: &Rc<T>,
    keyval: &Rc<Keyval>,
    value: usize,
) -> Result<()> {
    run_delete_callback(mpi, object, keyval)?;
    object.attributes().insert(mpi, keyval, value)
}

/// The attribute stays if its callback fails.
pub fn delete<T: Attributed>(mpi: &Mpi, object: &Rc<T>, keyval: &Rc<Keyval>) -> Result<()> {
    run_delete_callback(mpi, object, keyval)?;
    object.attributes().remove(mpi, keyval);
    Ok(())
}

fn run_delete_callback<T: Attributed>(mpi: &Mpi, object: &Rc<T>, keyval: &Keyval) -> Result<()> {
    let callbacks = keyval.get_callbacks::<T>()?;
    let key = keyval.handle.get();
    let set_deleting = |is_deleting| {
        let mut entries = object.attributes().0.borrow_mut();
        let entry = entries
            .by_key
            .get_mut(&key.index())
            .filter(|entry| entry.is_deleting != is_deleting)?;
        entry.is_deleting = is_deleting;
        Some(entry.value)
    };
    let Some(value) = set_deleting(true) else { return Ok(()) };
    let handle = Handle::new(object.handle().get().index());
    let delete = &callbacks.delete;
    let code = mpi.with_lock_released(|| delete(handle, key, value));
    set_deleting(false);
    match code {
        Code::Success => Ok(()),
        code => Err(keyval.make_callback_error(mpi, "delete", code)),
    }
}

/// Deletes the attributes, newest first, and stops at a failure. Call it while `object` still has
/// its handle, which the callbacks receive.
pub fn delete_all<T: Attributed>(mpi: &Mpi, object: &Rc<T>) -> Result<()> {
    while let Some(keyval) = object.attributes().find_newest() {
        delete(mpi, object, &keyval)?;
    }
    Ok(())
}

/// Sets the attributes of `copy`, a new duplicate of `original`, from the copy callbacks. After a
/// failure it has no attributes, and is to be dropped.
pub fn copy_all<T: Attributed>(
    mpi: &Mpi,
    table: &crate::handle::Table<T>,
    original: &Rc<T>,
    copy: &Rc<T>,
) -> Result<()> {
    let Err(error) = copy_each(mpi, original, copy) else { return Ok(()) };
    table.acquire_handle(copy)?;
    while let Some(keyval) = copy.attributes().find_newest() {
        // The first failure is the one to report.
        run_delete_callback(mpi, copy, &keyval).ok();
        copy.attributes().remove(mpi, &keyval);
    }
    table.release(copy);
    Err(error)
}

fn copy_each<T: Attributed>(mpi: &Mpi, original: &Rc<T>, copy: &Rc<T>) -> Result<()> {
    let entries = &original.attributes().0;
    let handle = Handle::new(original.handle().get().index());
    let keys: Vec<usize> = entries.borrow().creation_order.values().copied().collect();
    for key in keys {
        // An earlier callback may have deleted it.
        let Some(Entry { keyval, value, .. }) = entries.borrow().by_key.get(&key).cloned() else {
            continue;
        };
        let copy_fn = &keyval.get_callbacks::<T>()?.copy;
        match mpi.with_lock_released(|| copy_fn(handle, Handle::new(key), value)) {
            Ok(Some(value)) => copy.attributes().insert(mpi, &keyval, value)?,
            Ok(None) => {}
            Err(code) => return Err(keyval.make_callback_error(mpi, "copy", code)),
        }
    }
    Ok(())
}
