//! A function's signature, in C and in Rust syntax.

use crate::Function;
use crate::table::{Direction, Parameter, Shape, Trait};

pub const VARIADIC: &str = "...";

impl Function {
    /// Each C parameter's name and type. An array's type ends in brackets.
    pub(crate) fn c_parameters(&self) -> Vec<(&str, String)> {
        let typed = self.parameters().flat_map(|parameter| {
            let types = parameter.kind.c_types().map(|type_pair| self.c_type(parameter, type_pair));
            parameter.names.iter().map(String::as_str).zip(types)
        });
        typed.collect()
    }

    /// Each C parameter's name and Rust type.
    pub(crate) fn rust_parameters(&self) -> Vec<(&str, String)> {
        let receives_pointer =
            |name| self.parameters().any(|p| p.kind.c == "void" && p.names[0] == name);
        let named = self.c_parameters().into_iter().filter(|(_, c)| c != VARIADIC);
        let typed = named.map(|(name, c)| match receives_pointer(name) {
            true => (name, rust_type("void **")),
            false => (name, rust_type(&c)),
        });
        typed.collect()
    }

    pub(crate) fn c_result(&self) -> &'static str {
        self.entry.returns.map_or("int", |kind| kind.c)
    }

    fn c_type(&self, parameter: &Parameter, type_pair: &str) -> String {
        let (stem, suffix) =
            type_pair.split_at(type_pair.trim_end_matches([' ', '*', '[', ']']).len());
        let (prefix, stem) = stem.split_at(if stem.starts_with("const ") { 6 } else { 0 });
        let (small, large) = stem.split_once('|').unwrap_or((stem, stem));
        let element = format!("{prefix}{}{suffix}", if self.large { large } else { small });
        match (&parameter.shape, parameter.direction) {
            (Shape::Scalar, Direction::In) => element,
            (Shape::Scalar, _) => format!("{element} *"),
            // GCC would warn that a sentinel such as `MPI_UNWEIGHTED` is too small for an array.
            _ if element == "MPI_Status" || parameter.kind.name == "weight" => {
                format!("{element} *")
            }
            // The removed functions are older than `const` in MPI.
            (Shape::Array(_), Direction::In) if !self.has_trait(Trait::Vendor) => {
                format!("const {element}[]")
            }
            (Shape::Array(_), _) => format!("{element}[]"),
        }
    }
}

/// Names that are not Rust's own come from `ferry_bindings::prelude` and the library's crate.
pub fn rust_type(c: &str) -> String {
    let c = c.trim_start_matches("const ").trim_end();
    if let Some(target) = c.strip_suffix('*').or(c.strip_suffix("[]")) {
        return match target.contains("_function") {
            true => "*mut c_void".to_owned(),
            false => format!("*mut {}", rust_type(target)),
        };
    }
    match c {
        "int[][3]" => "*mut [c_int; 3]",
        "int" | "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order" => "c_int",
        "char" => "c_char",
        "void" => "c_void",
        "double" => "f64",
        "MPI_Aint" => "isize",
        "MPI_Count" | "MPI_Offset" => "i64",
        "MPI_Status" | "MPI_F08_status" => "RawStatus",
        "MPI_File" => "usize",
        tool if tool.starts_with("MPI_T_") => "*mut c_void",
        _ => "RawHandle",
    }
    .to_owned()
}
