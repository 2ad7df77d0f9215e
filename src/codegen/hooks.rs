//! Generates the Rust that converts a call's arguments for the hooks.

use crate::Function;
use crate::conversions::expand_template;
use crate::table::{Direction, Parameter, Shape};

/// A closure that converts an argument, given its index among those that the hooks receive.
pub fn generate_argument_decoder(function: &Function) -> String {
    let is_output = |p: &Parameter| matches!(p.direction, Direction::Out | Direction::OutAlways);
    let generate_arms = |are_outputs: bool| {
        let parameters = function.parameters().filter(move |p| is_output(p) == are_outputs);
        let values = parameters.filter_map(|p| Some((&p.names[0], generate_value(p)?)));
        values.enumerate().map(move |(index, (name, value))| {
            let base = if are_outputs { "hooks::FIRST_OUTPUT_INDEX + " } else { "" };
            format!("_ if argument_index == {base}{index} => Some(({name:?}, {value})), ")
        })
    };
    match generate_arms(false).chain(generate_arms(true)).collect::<String>() {
        arms if arms.is_empty() => "Call::<A>::decode_no_argument".into(),
        arms => format!("|call, argument_index| match () {{ {arms}_ => None }}"),
    }
}

/// An expression of the type `Option<hooks::Argument>`, if the hooks receive `parameter`.
fn generate_value(parameter: &Parameter) -> Option<String> {
    let (names, template) = (&parameter.names, parameter.kind.hook_read);
    let name = &names[0];
    let convert =
        |value: &str| format!("hooks::Argument::{}", expand_template(template, names, value));
    let requests = |count: &str| {
        format!("Some(hooks::Argument::Requests(call.decode_hook_requests({name}, {count})))")
    };
    Some(match (&parameter.shape, parameter.direction, parameter.kind.name) {
        (Shape::Array(Some(count)), _, "requests") => requests(count),
        (Shape::Array(None), Direction::In, "count") => {
            format!("Some(hooks::Argument::Counts(call.decode_array({name}, {name:?})))")
        }
        _ if template.is_empty() => return None,
        (Shape::Array(_), ..) => return None,
        (_, Direction::In, _) => format!("Some({})", convert(&names.join(", "))),
        (_, _, "request") => requests("1"),
        _ => format!("{name}.as_ref().map(|&value| {})", convert("value")),
    })
}
