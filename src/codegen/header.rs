//! The callback types and prototypes of `mpi.h`.

use crate::c_types::VARIADIC;
use crate::{Chapter, Function};

pub const CALLBACK_TYPES: &str = include_str!("headers/callbacks.h");

/// Declares every function, and then its `PMPI_` form.
pub fn generate_prototypes(chapters: &[Chapter]) -> String {
    let mut text = String::new();
    for (prefix, note) in [("", ""), ("P", ": profiling interface")] {
        for chapter in chapters.iter().filter(|chapter| !chapter.functions.is_empty()) {
            text += &format!("\n/* {}{note} */\n", chapter.title);
            text.extend(
                chapter.functions.iter().map(|function| format_prototype(prefix, function)),
            );
        }
    }
    text
}

fn format_prototype(prefix: &str, function: &Function) -> String {
    let declare = |(name, c): &(&str, String)| match c.split_at(c.find('[').unwrap_or(c.len())) {
        (VARIADIC, _) => VARIADIC.to_owned(),
        (pointer, brackets) if pointer.ends_with('*') => format!("{pointer}{name}{brackets}"),
        (element, brackets) => format!("{element} {name}{brackets}"),
    };
    let parameters: Vec<_> = function.c_parameters().iter().map(declare).collect();
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    format!("{} {prefix}{}({parameters});\n", function.c_result(), function.name())
}
