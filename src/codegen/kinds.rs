//! The kinds of parameter: each one's C types, and the helpers that convert it.

use crate::error::SyntaxError;
use std::sync::LazyLock;

pub struct Kind {
    pub name: &'static str,
    /// The C types, with commas between. `a|b` is `b` in the `_c` variant.
    pub c: &'static str,
    /// Rust that converts it for the core, and from the core. Empty where nothing needs it.
    pub read: &'static str,
    pub write: &'static str,
    /// As `read` and `write`, for a fast path: an invalid value gives `None`, never an error.
    pub fast_read: &'static str,
    pub fast_write: &'static str,
    /// Rust that converts it to a `hooks::Argument`. Empty if hooks do not receive this kind.
    pub hook_read: &'static str,
}

impl Kind {
    pub fn c_types(&self) -> impl Iterator<Item = &'static str> {
        self.c.split(", ")
    }

    pub fn has_large_form(&self) -> bool {
        self.c.contains('|')
    }

    pub fn check_argument_count(&self, argument_count: usize) -> Result<(), SyntaxError> {
        let error = SyntaxError::ArgumentCountMismatch { kind: self.name, c_types: self.c };
        (argument_count == self.c_types().count()).ok_or(error)
    }
}

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let lines = include_str!("table/kinds.list").lines();
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let parse_next_kind = || {
        let [name, c, read, write] = split_columns(lines.next()?);
        let mut take_line = |label| {
            lines
                .next_if(|line| line.starts_with(label))
                .map_or("", |line| &line[str::len(label)..])
        };
        let [fast_read, fast_write] = split_columns(take_line("    fast:"));
        let hook_read = take_line("    hook:").trim();
        Some(Kind { name, c, read, write, fast_read, fast_write, hook_read })
    };
    std::iter::from_fn(parse_next_kind).collect()
});

fn split_columns<const COUNT: usize>(line: &str) -> [&str; COUNT] {
    let mut columns = line.split(';').map(str::trim);
    std::array::from_fn(|_| columns.next().unwrap_or_default())
}

pub fn find_kind(name: &str) -> Result<&'static Kind, SyntaxError> {
    KINDS.iter().find(|kind| kind.name == name).ok_or_else(|| SyntaxError::UnknownKind(name.into()))
}
