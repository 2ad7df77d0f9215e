//! The error of a failed call.

pub use crate::error_class::Class;
use std::any::Any;
use std::fmt::Display;
use std::rc::Rc;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that a `Result` stays in registers.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
pub struct Details {
    pub class: Class,
    pub message: String,
    /// Whose handler to call, unless it is that of the call's own communicator.
    pub(crate) scope: Option<Scope>,
    /// The code to return instead of the class: the one with which a callback failed.
    code: Option<Code>,
    /// From `MPI_Comm_call_errhandler` or an equivalent, which succeeds once the handler returns.
    pub is_raised_by_application: bool,
}

/// The return code of a call. The code of one of Ferry's own errors is its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Success,
    Class(Class),
    /// Added by the application. Its number is `MPI_ERR_LASTCODE + 1` plus this.
    Added(u32),
    /// `MPI_ERR_LASTCODE` itself.
    Last,
    /// A code of the tool interface, with its name. Each is a class too.
    Tool(i32, &'static str),
    /// A class of a vendor's extension.
    Extension(i32),
    /// Any other number.
    Unknown(i32),
}

impl Code {
    pub fn name(self) -> String {
        match self {
            Self::Success => "MPI_SUCCESS".to_owned(),
            Self::Class(class) => class.name().to_owned(),
            Self::Added(index) => format!("MPI_ERR_LASTCODE + {}", u64::from(index) + 1),
            Self::Last => "MPI_ERR_LASTCODE".to_owned(),
            Self::Tool(_, name) => name.to_owned(),
            Self::Extension(number) | Self::Unknown(number) => number.to_string(),
        }
    }

    pub(crate) fn make_argument_error(self, argument: &str, rule: &str) -> Error {
        Error::argument(Class::Arg, argument, self.name(), rule)
    }
}

/// The kinds of object that select an error's handler, in ascending precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ScopeKind {
    Comm,
    /// The handler that a constructor was given as an argument.
    Handler,
    Session,
    Window,
    File,
}

#[derive(Clone)]
pub(crate) struct Scope {
    pub kind: ScopeKind,
    /// Of the type that `kind` names. `None` is `MPI_FILE_NULL`.
    object: Option<Rc<dyn Any>>,
}

impl Scope {
    pub fn get_object<T: 'static>(&self) -> Option<Rc<T>> {
        self.object.clone()?.downcast().ok()
    }
}

impl Error {
    #[cold]
    pub fn new(class: Class, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details {
            class,
            message,
            scope: None,
            code: None,
            is_raised_by_application: false,
        }))
    }

    pub fn from_application(code: Code, message: impl Display) -> Self {
        let mut error = Self::new(Class::Other, message).with_code(Some(code));
        error.0.is_raised_by_application = true;
        error
    }

    /// Reads "argument `name` is `value`: `rule`".
    #[cold]
    pub fn argument(class: Class, name: &str, value: impl Display, rule: impl Display) -> Self {
        Self::new(class, format_args!("argument {name} is {value}: {rule}"))
    }

    /// The return code of the call.
    pub fn code(&self) -> Code {
        self.0.code.unwrap_or(Code::Class(self.class))
    }

    /// Routes this error to the handler of `object`, unless its scope has a higher precedence.
    pub(crate) fn with_scope(mut self, kind: ScopeKind, object: Option<Rc<dyn Any>>) -> Self {
        if self.scope.as_ref().is_none_or(|scope| scope.kind <= kind) {
            self.0.scope = Some(Scope { kind, object });
        }
        self
    }

    /// Routes this error to the same handler as `other`.
    pub(crate) fn with_handler_of(mut self, other: &Self) -> Self {
        self.0.scope = other.scope.clone();
        self
    }

    pub fn with_code(mut self, code: Option<Code>) -> Self {
        self.0.code = code;
        self
    }
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.class, self.message)
    }
}
