//! Errors in the function table.

use std::fmt;

/// Why an entry is malformed.
#[derive(Debug, PartialEq)]
pub enum SyntaxError {
    MissingParameterList,
    UnterminatedParameterList,
    MissingBinding,
    UnnamedParameter,
    UnterminatedArgument,
    UnknownKind(String),
    UnknownTrait(String),
    UnknownBinding(String),
    UnknownParameter(String),
    ArgumentCountMismatch { kind: &'static str, c_types: &'static str },
    MissingFastConversion { kind: &'static str },
}

/// A [`SyntaxError`] and the entry that has it.
#[derive(Debug)]
pub struct EntryError {
    pub entry: String,
    pub cause: SyntaxError,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MissingParameterList => write!(formatter, "no parameter list"),
            Self::UnterminatedParameterList => write!(formatter, "unterminated parameter list"),
            Self::MissingBinding => write!(formatter, "no binding"),
            Self::UnnamedParameter => write!(formatter, "a parameter has no name"),
            Self::UnterminatedArgument => write!(formatter, "an argument has no closing brace"),
            Self::UnknownKind(name) => write!(formatter, "unknown kind {name}"),
            Self::UnknownTrait(name) => write!(formatter, "unknown trait {name}"),
            Self::UnknownBinding(name) => write!(formatter, "unknown binding {name}"),
            Self::UnknownParameter(name) => write!(formatter, "unknown parameter {name}"),
            Self::ArgumentCountMismatch { kind, c_types } => {
                write!(formatter, "the kind {kind} needs a name for each of: {c_types}")
            }
            Self::MissingFastConversion { kind } => {
                write!(formatter, "the kind {kind} has no fast conversion")
            }
        }
    }
}

impl fmt::Display for EntryError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}, in: {}", self.cause, self.entry)
    }
}

impl std::error::Error for SyntaxError {}
impl std::error::Error for EntryError {}
