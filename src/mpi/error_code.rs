//! Error codes: the standard's, those that the application adds, and their strings.

use crate::process::define_global;
use crate::{Class, Error, Mpi, Result};
use ferry_sys::c_string::count_bytes;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::cell::RefCell;
use std::collections::BTreeSet;

pub use crate::error::Code;

/// `MPI_MAX_ERROR_STRING`, less the terminator.
const MAX_STRING_BYTES: usize = 511;

#[derive(Default)]
pub struct ErrorCodes {
    added: RefCell<Slab<Added>>,
    added_classes: RefCell<BTreeSet<u32>>,
    /// The text of the latest error of each class.
    latest: RefCell<FxHashMap<Class, String>>,
}

define_global!(ErrorCodes);

struct Added {
    /// A class is its own class.
    class: Code,
    /// How many codes belong to this class.
    code_count: usize,
    string: Option<String>,
}

impl ErrorCodes {
    /// Makes `text` part of the string of `class`, until its next error.
    pub fn record_latest(&self, class: Class, text: String) {
        self.latest.borrow_mut().insert(class, text);
    }

    pub fn get_class(&self, code: Code) -> Result<Code> {
        match code {
            Code::Added(_) | Code::Unknown(_) => self.with_added(code, |added| added.class),
            standard => Ok(standard),
        }
    }

    /// `MPI_LASTUSEDCODE`: the largest error class.
    pub fn last_used(&self) -> Code {
        self.added_classes.borrow().last().map_or(Code::Last, |&index| Code::Added(index))
    }

    fn with_added<R>(&self, code: Code, visit: impl FnOnce(&mut Added) -> R) -> Result<R> {
        let found = match code {
            Code::Added(index) => self.added.borrow_mut().get_mut(index as usize).map(visit),
            Code::Unknown(_) => None,
            _ => {
                return Err(
                    code.make_argument_error("errorcode", "a predefined code cannot be changed")
                );
            }
        };
        found.ok_or_else(|| code.make_argument_error("errorcode", "no such error code exists"))
    }

    fn add(&self, class: Option<Code>) -> u32 {
        let mut added = self.added.borrow_mut();
        let index = added.vacant_key() as u32;
        added.insert(Added {
            class: class.unwrap_or(Code::Added(index)),
            code_count: 0,
            string: None,
        });
        index
    }

    /// Removes an added class or code that nothing depends on, and returns its class.
    fn remove(&self, code: Code, argument: &str, is_class: bool) -> Result<Code> {
        let state = |added: &mut Added| (added.class, added.code_count, added.string.is_some());
        let (class, codes, has_string) = self.with_added(code, state)?;
        let rule = match code {
            _ if is_class && class != code => "it is a code: use MPI_Remove_error_code",
            _ if !is_class && class == code => "it is a class: use MPI_Remove_error_class",
            _ if codes > 0 => "remove its codes first, with MPI_Remove_error_code",
            Code::Added(index) if !has_string => {
                self.added.borrow_mut().remove(index as usize);
                self.added_classes.borrow_mut().remove(&index);
                return Ok(class);
            }
            _ => "remove its string first, with MPI_Remove_error_string",
        };
        Err(code.make_argument_error(argument, rule))
    }
}

pub fn class(mpi: &Mpi, errorcode: Code) -> Result<Code> {
    ErrorCodes::get_global(mpi).get_class(errorcode)
}

/// The ABI truncates the string to its own `MPI_MAX_ERROR_STRING`.
pub fn string(mpi: &Mpi, errorcode: Code) -> Result<String> {
    let codes = ErrorCodes::get_global(mpi);
    Ok(match errorcode {
        Code::Success => "MPI_SUCCESS: no error".to_owned(),
        Code::Tool(_, name) => format!("{name}: a call of the tool interface failed"),
        Code::Extension(_) => "an error of an extension that Ferry does not have".to_owned(),
        Code::Last => "MPI_ERR_LASTCODE: the last predefined error code".to_owned(),
        Code::Class(class) => {
            let general = format!("{}: {}", class.name(), class.description());
            match codes.latest.borrow().get(&class) {
                Some(latest) => format!("{general} (latest: {latest})"),
                None => general,
            }
        }
        added => codes.with_added(added, |added| added.string.clone())?.unwrap_or_default(),
    })
}

pub fn add_class(mpi: &Mpi) -> Result<Code> {
    let index = ErrorCodes::get_global(mpi).add(None);
    ErrorCodes::get_global(mpi).added_classes.borrow_mut().insert(index);
    Ok(Code::Added(index))
}

pub fn add_code(mpi: &Mpi, errorclass: Code) -> Result<Code> {
    let codes = ErrorCodes::get_global(mpi);
    if errorclass == Code::Success || codes.get_class(errorclass).ok() != Some(errorclass) {
        return Err(errorclass.make_argument_error("errorclass", "no such error class exists"));
    }
    if let Code::Added(_) = errorclass {
        codes.with_added(errorclass, |class| class.code_count += 1)?;
    }
    Ok(Code::Added(codes.add(Some(errorclass))))
}

pub fn add_string(mpi: &Mpi, errorcode: Code, string: &str) -> Result<()> {
    if count_bytes(string) > MAX_STRING_BYTES {
        let value = format_args!("{} bytes long", count_bytes(string));
        let rule = format_args!("an error string has at most {MAX_STRING_BYTES}");
        return Err(Error::argument(Class::Arg, "string", value, rule));
    }
    ErrorCodes::get_global(mpi)
        .with_added(errorcode, |added| added.string = Some(string.to_owned()))
}

pub fn remove_class(mpi: &Mpi, errorclass: Code) -> Result<()> {
    ErrorCodes::get_global(mpi).remove(errorclass, "errorclass", true).map(drop)
}

pub fn remove_code(mpi: &Mpi, errorcode: Code) -> Result<()> {
    match ErrorCodes::get_global(mpi).remove(errorcode, "errorcode", false)? {
        class @ Code::Added(_) => {
            ErrorCodes::get_global(mpi).with_added(class, |class| class.code_count -= 1)
        }
        _ => Ok(()),
    }
}

pub fn remove_string(mpi: &Mpi, errorcode: Code) -> Result<()> {
    let removed = ErrorCodes::get_global(mpi).with_added(errorcode, |added| added.string.take())?;
    removed
        .map(drop)
        .ok_or_else(|| errorcode.make_argument_error("errorcode", "it has no string to remove"))
}
