//! The syntax of the function table.

use crate::error::{EntryError, SyntaxError};
use crate::kinds::{self, Kind};

#[derive(Clone)]
pub struct Entry {
    /// Without `MPI_`.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// What the function returns, if that is not an error code.
    pub returns: Option<&'static Kind>,
    pub traits: Vec<Trait>,
    pub binding: Binding,
    pub fast_path: Option<FastPath>,
    /// The fast path of the `I` form.
    pub nonblocking_fast_path: Option<FastPath>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trait {
    Anytime,
    Collective,
    Direct,
    Extension,
    Hot,
    LargeAlias,
    Send,
    Vendor,
}

/// One argument of the core function, which may be several in C.
#[derive(Clone)]
pub struct Parameter {
    pub names: Vec<String>,
    pub kind: &'static Kind,
    pub direction: Direction,
    pub shape: Shape,
    /// Only the `_c` variant has it.
    pub large_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
    InOut,
    /// Passed by pointer. The core takes the old value and returns the new one.
    Updated,
    /// An output that the core sets through a reference, because it is significant after an error
    /// too.
    OutAlways,
    /// Passed by pointer, and only read.
    InPointer,
    /// Passed by pointer, and set to the kind's null value on success.
    Freed,
}

#[derive(Clone, PartialEq)]
pub enum Shape {
    Scalar,
    /// An array, with the parameter that gives its length, if one does.
    Array(Option<String>),
}

#[derive(Clone)]
pub struct Binding {
    pub path: String,
    /// Parameters and constants; `..` expands to the default arguments.
    pub arguments: Vec<String>,
}

/// A call of the core that is tried before the general binding.
#[derive(Clone)]
pub struct FastPath {
    pub is_lock_free: bool,
    pub fragments: Vec<Fragment>,
}

/// A part of a fast path's expression.
#[derive(Clone)]
pub enum Fragment {
    Text(String),
    /// C arguments, and the kind whose fast conversion reads them.
    Argument {
        names: Vec<String>,
        kind: &'static Kind,
    },
}

/// The entries of one file. An indented line continues the one before it.
pub fn parse(text: &str) -> Result<Vec<Entry>, EntryError> {
    let joined = text.replace("\n    ", " ");
    let lines = joined.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|line| parse_entry(line).map_err(|cause| EntryError { entry: line.into(), cause }))
        .collect()
}

fn parse_entry(line: &str) -> Result<Entry, SyntaxError> {
    let (general, clauses) = split(line, ";");
    let (declaration, binding) = split(general, " = ");
    let (name, rest) = declaration.split_once('(').ok_or(SyntaxError::MissingParameterList)?;
    let (parameters, rest) = rest.split_once(')').ok_or(SyntaxError::UnterminatedParameterList)?;
    let (path, arguments) = split(binding.ok_or(SyntaxError::MissingBinding)?, "(");
    let arguments = arguments.map_or("..", |rest| rest.strip_suffix(')').unwrap_or(rest));
    let (traits, returns) = split(rest, "->");
    let mut entry = Entry {
        name: name.to_owned(),
        parameters: split_list(parameters).map(parse_parameter).collect::<Result<_, _>>()?,
        returns: returns.map(kinds::find_kind).transpose()?,
        traits: traits.split_whitespace().map(parse_trait).collect::<Result<_, _>>()?,
        binding: Binding {
            path: path.into(),
            arguments: split_list(arguments).map(String::from).collect(),
        },
        fast_path: None,
        nonblocking_fast_path: None,
    };
    for clause in clauses.into_iter().flat_map(|clauses| clauses.split(';')) {
        let (label, expression) = split(clause, " = ");
        let fragments =
            parse_expression(expression.ok_or(SyntaxError::MissingBinding)?, &entry.parameters)?;
        let fast_path = Some(FastPath { is_lock_free: label == "lock_free", fragments });
        match label {
            "fast_path" | "lock_free" => entry.fast_path = fast_path,
            "nonblocking_fast_path" => entry.nonblocking_fast_path = fast_path,
            _ => return Err(SyntaxError::UnknownBinding(label.into())),
        }
    }
    Ok(entry)
}

/// Splits a fast path's expression at its arguments, which are in braces.
fn parse_expression(text: &str, parameters: &[Parameter]) -> Result<Vec<Fragment>, SyntaxError> {
    let mut parts = text.split('{');
    let mut fragments = vec![Fragment::Text(parts.next().unwrap_or_default().into())];
    for part in parts {
        let (argument, rest) = part.split_once('}').ok_or(SyntaxError::UnterminatedArgument)?;
        fragments.extend([parse_argument(argument, parameters)?, Fragment::Text(rest.into())]);
    }
    Ok(fragments)
}

/// Parses `names[: kind]`. A parameter's first name stands for all of its C arguments.
fn parse_argument(text: &str, parameters: &[Parameter]) -> Result<Fragment, SyntaxError> {
    let (words, kind) = split(text, ":");
    let (mut names, mut kind) = (Vec::new(), kind.map(kinds::find_kind).transpose()?);
    for word in words.split_whitespace().map(String::from) {
        let Some(parameter) = parameters.iter().find(|p| p.names.contains(&word)) else {
            return Err(SyntaxError::UnknownParameter(word));
        };
        kind.get_or_insert(parameter.kind);
        names.extend(if word == parameter.names[0] { parameter.names.clone() } else { vec![word] });
    }
    let kind = kind.ok_or(SyntaxError::UnnamedParameter)?;
    kind.check_argument_count(names.len())?;
    if kind.fast_read.is_empty() {
        return Err(SyntaxError::MissingFastConversion { kind: kind.name });
    }
    Ok(Fragment::Argument { names, kind })
}

pub fn parse_parameter(text: &str) -> Result<Parameter, SyntaxError> {
    let (text, length) = split(text, "[");
    let shape = match length {
        None => Shape::Scalar,
        Some("]") => Shape::Array(None),
        Some(length) => Shape::Array(Some(length.trim_end_matches(']').to_owned())),
    };
    let (words, kind) = split(text, ":");
    let mut words = words.split_whitespace().peekable();
    let large_only = words.next_if_eq(&"large").is_some();
    let direction = match words.peek() {
        Some(&"out") => Direction::Out,
        Some(&"inout") => Direction::InOut,
        Some(&"updated") => Direction::Updated,
        Some(&"out_always") => Direction::OutAlways,
        Some(&"in_pointer") => Direction::InPointer,
        Some(&"freed") => Direction::Freed,
        _ => Direction::In,
    };
    words.next_if(|_| direction != Direction::In);
    let names: Vec<String> = words.map(String::from).collect();
    let kind =
        kinds::find_kind(kind.unwrap_or(names.first().ok_or(SyntaxError::UnnamedParameter)?))?;
    kind.check_argument_count(names.len())?;
    Ok(Parameter { names, kind, direction, shape, large_only })
}

fn parse_trait(word: &str) -> Result<Trait, SyntaxError> {
    Ok(match word {
        "anytime" => Trait::Anytime,
        "collective" => Trait::Collective,
        "direct" => Trait::Direct,
        "extension" => Trait::Extension,
        "hot" => Trait::Hot,
        "large_alias" => Trait::LargeAlias,
        "send" => Trait::Send,
        "vendor" => Trait::Vendor,
        _ => return Err(SyntaxError::UnknownTrait(word.into())),
    })
}

fn split<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before.trim(), Some(after.trim())),
        None => (text.trim(), None),
    }
}

fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_entry_reports_its_cause() {
        use SyntaxError::*;
        let cases = [
            ("F = f", MissingParameterList),
            ("F(comm = f", UnterminatedParameterList),
            ("F(comm)", MissingBinding),
            ("F(x) = f", UnknownKind("x".into())),
            ("F(comm) x = f", UnknownTrait("x".into())),
            ("F(a b: comm) = f", ArgumentCountMismatch { kind: "comm", c_types: "MPI_Comm" }),
            ("F(comm) = f; x = g()", UnknownBinding("x".into())),
            ("F(comm) = f; fast_path = g({comm)", UnterminatedArgument),
            ("F(comm) = f; fast_path = g({x})", UnknownParameter("x".into())),
            ("F(group) = f; fast_path = g({group})", MissingFastConversion { kind: "group" }),
        ];
        for (entry, expected) in cases {
            assert_eq!(parse(entry).err().map(|error| error.cause), Some(expected), "{entry}");
        }
    }
}
