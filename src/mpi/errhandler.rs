//! Error handlers.

use crate::error::ScopeKind;
use crate::error_code::Code;
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, Result, error_code, lifecycle};
use ferry_config::InitialErrhandler;
use std::cell::Cell;
use std::ffi::c_void;
use std::rc::Rc;

pub const ARE_FATAL: Handle<Errhandler> = Handle::new(1);
pub const ABORT: Handle<Errhandler> = Handle::new(2);
pub const RETURN: Handle<Errhandler> = Handle::new(3);

/// An application's handler function. It has no destructor, so an exception can unwind past it.
#[derive(Clone, Copy)]
pub struct Callback {
    function: *mut c_void,
    invoke: Invoke,
}

/// Calls the function for the object with a handle's index. Returns the failed call's result.
type Invoke = unsafe fn(*mut c_void, usize, Code) -> Code;

impl Callback {
    /// # Safety
    /// `invoke(function, ..)` is sound for the rest of the process.
    pub unsafe fn new(function: *mut c_void, invoke: Invoke) -> Self {
        Self { function, invoke }
    }

    pub(crate) fn invoke(self, handle_index: usize, code: Code) -> Code {
        // SAFETY: the caller of `Callback::new` guarantees that this call is sound.
        unsafe { (self.invoke)(self.function, handle_index, code) }
    }
}

pub struct Errhandler {
    handle: Cell<Handle<Self>>,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    /// `MPI_ERRORS_ABORT` too, since an abort always ends the whole job.
    AbortJob,
    Return,
    /// With the noun of the objects that it was created for.
    Call(&'static str, Callback),
}

impl Kind for Errhandler {
    const NOUN: &str = "error handler";
    const NULL_NAME: &str = "MPI_ERRHANDLER_NULL";
    const CLASS: Class = Class::Errhandler;
}

define_table!(Errhandler);

impl Object for Errhandler {
    const PREDEFINED: usize = 3;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Errhandler {
    fn new(action: Action) -> Rc<Self> {
        Rc::new(Self { handle: Cell::default(), action })
    }

    /// Checks that it can be set on an object of kind `noun`.
    pub fn check_object_kind(&self, noun: &str) -> Result<()> {
        let created_for = match self.action {
            Action::AbortJob | Action::Return => noun,
            Action::Call(created_for, _) => created_for,
        };
        if created_for == noun {
            return Ok(());
        }
        let (value, rule) =
            (format!("created for a {created_for}"), format!("it cannot be set on a {noun}"));
        Err(Error::argument(Class::Arg, "errhandler", value, rule))
    }
}

pub(super) fn predefine(mpi: &Mpi) {
    Errhandler::table(mpi).predefine(ARE_FATAL, Some(Errhandler::new(Action::AbortJob)));
    Errhandler::table(mpi).predefine(ABORT, Some(Errhandler::new(Action::AbortJob)));
    Errhandler::table(mpi).predefine(RETURN, Some(Errhandler::new(Action::Return)));
}

/// The handler of communicators for which the application has set none, and of errors outside MPI.
pub(crate) fn get_initial(mpi: &Mpi) -> Rc<Errhandler> {
    let handle =
        match lifecycle::get_current_settings(mpi).map(|settings| settings.initial_errhandler) {
            Ok(InitialErrhandler::Return) => RETURN,
            Ok(InitialErrhandler::Abort) => ABORT,
            Ok(InitialErrhandler::AreFatal) | Err(_) => ARE_FATAL,
        };
    Errhandler::table(mpi).find(handle).expect("it is predefined")
}

/// `T` is the kind of object that it handles errors for.
pub fn create<T: Kind>(_: &Mpi, callback: Callback) -> Result<Rc<Errhandler>> {
    Ok(Errhandler::new(Action::Call(T::NOUN, callback)))
}

/// `MPI_Comm_call_errhandler` and its equivalents. The entry point routes the error as it does any
/// other.
pub fn call(mpi: &Mpi, errorcode: Code) -> Result<()> {
    let description = match errorcode {
        Code::Class(class) => class.description().to_owned(),
        other => error_code::string(mpi, other).unwrap_or_default(),
    };
    let separator = if description.is_empty() { "" } else { ": " };
    Err(Error::from_application(
        errorcode,
        format_args!("the application raised an error{separator}{description}"),
    ))
}

/// The predefined ones may be freed too, since `MPI_Comm_get_errhandler` returns them.
pub fn free(mpi: &Mpi, errhandler: &Rc<Errhandler>) -> Result<()> {
    Errhandler::table(mpi).release(errhandler);
    Ok(())
}

impl Error {
    pub fn with_handler(self, handler: Option<Rc<Errhandler>>) -> Self {
        let Some(handler) = handler else { return self };
        self.with_scope(ScopeKind::Handler, Some(handler))
    }
}
