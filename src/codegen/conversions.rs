//! Generates the Rust that converts one parameter between C and the core.

use crate::table::{Direction, Parameter, Shape};

/// The variable that holds one element of an array.
const ELEMENT: &str = "element";

/// Checks a parameter and, if the core reads it, rebinds its name to the core's form.
pub fn generate_conversion(parameter: &Parameter) -> String {
    let name = &parameter.names[0];
    let read = |value: &str| expand_for_parameter(parameter.kind.read, parameter, value);
    let check_pointer =
        |name: &String| format!("let {name}_pointer = ArgumentPointer::new({name}, {name:?})?;");
    match (&parameter.shape, parameter.direction) {
        (Shape::Scalar, Direction::In) => {
            format!("let mut {name} = {};", read(&parameter.names.join(", ")))
        }
        // Applications test these against the null handle to see whether the call failed.
        (Shape::Scalar, Direction::Out)
            if ["comm", "file", "win"].contains(&parameter.kind.name) =>
        {
            format!(
                "{} {name}_pointer.set({});",
                check_pointer(name),
                expand_for_parameter(parameter.kind.write, parameter, "None")
            )
        }
        (Shape::Scalar, Direction::Out) => parameter.names.iter().map(check_pointer).collect(),
        (Shape::Scalar, Direction::OutAlways) => {
            format!("{} let mut {name} = Default::default();", check_pointer(name))
        }
        (Shape::Scalar, _) => {
            format!(
                "{} let mut {name} = {};",
                check_pointer(name),
                read(&format!("{name}_pointer.get()"))
            )
        }
        _ if is_whole_array(parameter) => format!("let mut {name} = {};", read(name)),
        (Shape::Array(None), Direction::In) => {
            format!("let {name} = call.decode_array({name}, {name:?});")
        }
        (Shape::Array(length), direction) => {
            let length = length.as_ref().map_or("None".into(), |length| format!("Some({length})"));
            let constructor = if parameter.kind.name == "weight" {
                "call.decode_weight_output"
            } else {
                "ArgumentArray::new"
            };
            let pointers =
                format!("let {name}_pointer = {constructor}({name}, {length}, {name:?})?;");
            match direction {
                Direction::Out => pointers,
                _ => format!(
                    "{pointers} let mut {name} = {name}_pointer.read(|{ELEMENT}, name| Ok({}))?;",
                    read(ELEMENT)
                ),
            }
        }
    }
}

/// The expression that passes the converted parameter to the core.
pub fn generate_argument(parameter: &Parameter) -> String {
    let (name, read) = (&parameter.names[0], parameter.kind.read);
    match &parameter.shape {
        _ if is_result(parameter) => format!("{name}_pointer"),
        _ if is_changed_in_place(parameter) => format!("&mut {name}"),
        Shape::Array(None) => name.clone(),
        Shape::Array(_) if !is_whole_array(parameter) => format!("&{name}"),
        _ if read.starts_with("ref ") => format!("{name}.as_ref()"),
        _ => format!("{}{name}", split_passing_mode(read).0),
    }
}

/// Writes the core's result for a parameter to the application's variable.
pub fn generate_store(parameter: &Parameter) -> String {
    generate_store_with(parameter.kind.write, parameter)
}

pub fn generate_store_with(template: &str, parameter: &Parameter) -> String {
    let name = &parameter.names[0];
    let write = |value: &str| expand_for_parameter(template, parameter, value);
    if parameter.names.len() > 1 {
        let pointers = parameter.names.join("_pointer, ") + "_pointer";
        format!("{};", write(&format!("{name}, {pointers}")))
    } else if parameter.shape == Shape::Scalar {
        format!("{name}_pointer.set({});", write(name))
    } else {
        format!("{name}_pointer.write({name}, |{ELEMENT}, name| Ok({}))?;", write(ELEMENT))
    }
}

/// [`expand_template`], with the length of an array parameter.
fn expand_for_parameter(template: &str, parameter: &Parameter, value: &str) -> String {
    let (kind, names) = (parameter.kind.name, &parameter.names);
    assert!(!template.is_empty(), "the kind {kind} lacks a conversion that {names:?} needs");
    let length = match &parameter.shape {
        Shape::Array(Some(length)) => length,
        _ => "",
    };
    expand_template(template, names, value).replace("$length", length)
}

/// Expands the placeholders in a kind's template, for the C arguments `names`.
pub fn expand_template(template: &str, names: &[String], value: &str) -> String {
    let quoted =
        if value == ELEMENT { "name".into() } else { format!("\"{}\"", names.join("\", \"")) };
    let text = split_passing_mode(template).1.replace("$value", value);
    text.replace("$names", &quoted).replace("$name", &quoted)
}

/// Splits a template into the prefix that says how its value is passed, and the conversion.
pub fn split_passing_mode(template: &str) -> (&str, &str) {
    let prefix = ["&mut ", "ref ", "&"].into_iter().find(|prefix| template.starts_with(prefix));
    template.split_at(prefix.map_or(0, str::len))
}

/// Whether the kind's template converts a whole array, and not each element.
fn is_whole_array(parameter: &Parameter) -> bool {
    parameter.kind.read.contains("$length")
}

/// Whether the core returns it. A whole array is passed by mutable reference instead.
pub fn is_result(parameter: &Parameter) -> bool {
    parameter.direction == Direction::Out && !is_whole_array(parameter)
}

pub fn is_changed_in_place(parameter: &Parameter) -> bool {
    matches!(parameter.direction, Direction::InOut | Direction::OutAlways)
}
