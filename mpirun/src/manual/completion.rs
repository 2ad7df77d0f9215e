//! Completion of `mpirun`'s options and `ferry`'s commands. The shell's own completes the rest.

use super::{HelpItem, ToolDescription};
use crate::failure::Failure;

pub fn generate_script(shell: &str) -> Result<String, Failure> {
    let (template, list): (_, fn(&ToolDescription) -> String) = match shell {
        "bash" => {
            (include_str!("completion.bash"), |tool| format_array(tool, |name, _| name.into()))
        }
        "zsh" => (include_str!("completion.zsh"), |tool| {
            format_array(tool, |name, item| format!("{name}:{}", item.help))
        }),
        _ => return Err(Failure::usage(format!("no completion for {shell:?}: use bash or zsh"))),
    };
    Ok(template
        .replace("@OPTIONS@", &list(&super::describe_mpirun()))
        .replace("@COMMANDS@", &list(&super::describe_ferry())))
}

/// The elements of a shell's array.
fn format_array(tool: &ToolDescription, element: fn(&str, &HelpItem) -> String) -> String {
    let item_elements =
        |item: &HelpItem| item.names.iter().map(|name| element(name, item)).collect::<Vec<_>>();
    let elements: Vec<_> = tool.items.iter().flat_map(item_elements).collect();
    shlex::try_join(elements.iter().map(String::as_str)).expect("no text here contains a NUL")
}
