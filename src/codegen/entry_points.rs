//! The Rust source of the entry points.

use crate::c_types::{VARIADIC, rust_type};
use crate::conversions::{
    generate_argument, generate_conversion, generate_store, is_changed_in_place, is_result,
};
use crate::fast_paths::generate_fast_path_body;
use crate::hooks::generate_argument_decoder;
use crate::table::{Binding, Direction, FastPath, Parameter, Shape, Trait};
use crate::{Chapter, Function};

/// A module for each chapter. The including crate names its ABI `A`.
pub fn generate_entry_points(chapters: &[Chapter]) -> String {
    let mut code = String::new();
    for chapter in chapters.iter().filter(|chapter| !chapter.functions.is_empty()) {
        code += &format!("mod {}_functions {{\nuse super::*;\n", chapter.file_stem);
        code.extend(chapter.functions.iter().map(generate_entry_point));
        code += "}\n";
    }
    code
}

fn generate_entry_point(function: &Function) -> String {
    let name = function.name();
    let binding = &function.entry.binding;
    let (shared_function, general) = generate_general_path(function);
    let body = if function.has_trait(Trait::Direct) {
        let argument_list = parameter_names(function);
        format!(
            "{}({})",
            binding.path,
            join(expand_arguments(binding, argument_list, str::to_owned))
        )
    } else if let Some(fast_path) = &function.entry.fast_path {
        generate_fast_path(function, fast_path, &general)
    } else {
        general
    };
    // An exception from the application's error handler passes through.
    let abi = if function.has_trait(Trait::Direct) { "C" } else { "C-unwind" };
    let is_variadic = function.c_parameters().iter().any(|(_, c_type)| c_type == VARIADIC);
    format!(
        "{shared_function}\n#[unsafe(no_mangle)]\nunsafe extern \"{abi}\" fn P{name}({}{}) -> {} {{\n    {body}\n}}\n{}",
        declare_parameters(function),
        if is_variadic { ", _: ..." } else { "" },
        rust_type(function.c_result()),
        generate_weak_alias(&name),
    )
}

/// The alias only resolves in the object file of its target, so it must be in the same module.
pub fn generate_weak_alias(name: &str) -> String {
    format!("std::arch::global_asm!(\".weak {name}\", \".set {name}, P{name}\");\n")
}

/// The items that the general path defines, and its expression.
///
/// Where it can, a function shares the closures of its `_c` variant, so that they are compiled once.
fn generate_general_path(function: &Function) -> (String, String) {
    if function.has_trait(Trait::Direct) {
        return Default::default();
    }
    let name = format!("{:?}", function.name());
    let Some(large) = function.find_equivalent_large_form() else {
        return (String::new(), generate_body(function, &name));
    };
    let shared_name = format!("{}_shared", large.name());
    let definition = match function.large {
        true => String::new(),
        false => format!(
            "\n#[inline(always)]\nunsafe fn {shared_name}(function_name: &'static str, {}) -> c_int {{\n    {}\n}}\n",
            declare_parameters(&large),
            generate_body(&large, "function_name"),
        ),
    };
    let widened = parameter_names(function).into_iter().map(|name| format!("{name} as _"));
    (definition, format!("{shared_name}({name}, {})", join(widened)))
}

fn generate_fast_path(function: &Function, fast_path: &FastPath, general: &str) -> String {
    let (name, argument_list) = (function.name(), join(parameter_names(function)));
    let (scope, body) = (get_error_scope(function), generate_fast_path_body(function, fast_path));
    let attempt = match fast_path.is_lock_free {
        true => format!("try_lock_free(#[inline(always)] || {body})"),
        false => {
            format!(
                "Call::<A>::try_fast_path(\"{name}\", {scope}, #[inline(always)] |call| {body})"
            )
        }
    };
    format!(
        "#[cold]\n    #[inline(never)]\n    \
         unsafe extern \"C-unwind\" fn {name}_general({}) -> c_int {{\n    {general}\n    }}\n    \
         {attempt}\n        .unwrap_or_else(|| {name}_general({argument_list}))",
        declare_parameters(function),
    )
}

/// The call's first input handle of type `c_type`.
fn find_input_handle<'a>(function: &'a Function, c_type: &str) -> Option<&'a Parameter> {
    function.parameters().find(|p| p.kind.c == c_type && p.direction != Direction::Out)
}

/// The call's first input communicator.
fn find_comm(function: &Function) -> Option<&Parameter> {
    find_input_handle(function, "MPI_Comm")
}

/// The raw handle whose error handler receives the call's errors.
fn get_error_scope(function: &Function) -> String {
    format_raw_handle(find_comm(function))
}

/// The opening of each wrapper that routes the body's errors to another handler, the innermost
/// first.
fn list_errhandler_wrappers(function: &Function) -> impl Iterator<Item = String> {
    let is_io =
        ["MPI_File_", "MPI_Register_datarep"].iter().any(|io| function.name().starts_with(io));
    let raw =
        |c_type| find_input_handle(function, c_type).map(|handle| format_raw_handle(Some(handle)));
    let scopes = [
        is_io.then(|| {
            format!(
                "with_file_errhandler({},",
                format_raw_handle(find_input_handle(function, "MPI_File"))
            )
        }),
        raw("MPI_Win").map(|window| format!("with_window_errhandler({window}, #[inline(always)]")),
        raw("MPI_Session").map(|session| format!("with_session_errhandler({session},")),
        get_created_type(function)
            .map(|created_type| format!("with_errhandler::<{created_type}>(errhandler,")),
    ];
    scopes.into_iter().flatten()
}

/// The type that a constructor creates, if it takes an error handler instead of a parent object.
fn get_created_type(function: &Function) -> Option<&str> {
    function.parameters().find(|p| p.kind.c == "MPI_Errhandler" && p.direction == Direction::In)?;
    function.parameters().find(|p| p.direction == Direction::Out)?.kind.c.strip_prefix("MPI_")
}

fn format_raw_handle(parameter: Option<&Parameter>) -> String {
    match parameter {
        Some(handle) if handle.direction == Direction::In => format!("Some({})", handle.names[0]),
        Some(handle) => format!("{}.as_ref().copied()", handle.names[0]),
        None => "None".to_owned(),
    }
}

/// `name_expression` evaluates to the name that errors and hooks receive.
fn generate_body(function: &Function, name_expression: &str) -> String {
    let binding = &function.entry.binding;
    // Ranks are checked against the communicator, so it comes first.
    let comm_parameter = find_comm(function);
    let others =
        function.parameters().filter(|&p| !comm_parameter.is_some_and(|s| std::ptr::eq(s, p)));
    let comm = comm_parameter.map_or("", |comm| &comm.names[0]);
    let mut lines: Vec<_> =
        comm_parameter.into_iter().chain(others).map(generate_conversion).collect();
    lines.push(format!("let core_result = {};", generate_core_call(function, binding)));
    // A failed call may have completed its request too.
    let changed = function.parameters().filter(|p| is_changed_in_place(p));
    lines.extend(changed.filter(|p| !p.kind.write.is_empty()).map(generate_store));
    lines.extend(generate_result_stores(function));
    for scope in list_errhandler_wrappers(function) {
        lines.insert(0, format!("call.{scope} || {{"));
        lines.push("Ok(()) })?;".to_owned());
    }
    let when = if function.has_trait(Trait::Anytime) { "Anytime" } else { "WhileRunning" };
    let (name, scope) = (function.name(), get_error_scope(function));
    let lines = lines
        .join("\n        ")
        .replace("$comm", comm)
        .replace("$large", &function.large.to_string());
    let common = format!("{name_expression}, CallPhase::{when}, {scope}");
    let body = format!("|call| {{\n        {lines}\n        Ok(())\n    }}");
    let decoder = generate_argument_decoder(function);
    if !function.has_trait(Trait::Hot) {
        // The decoder captures arguments, which costs instructions, so it is in the cold branch.
        return format!(
            "{{ let body: &dyn Fn(Call<A>) -> Result<()> = &{body};\n    \
             if hooks::is_any_active() {{ Call::<A>::run_with_arguments({common}, &{decoder}, body) }} \
             else {{ Call::<A>::run_shared({common}, body) }} }}"
        );
    }
    // Both branches are tail calls, so the hooks cost the other branch no register.
    let (declared, argument_list) = (declare_parameters(function), join(parameter_names(function)));
    format!(
        "#[inline(never)]\n    unsafe extern \"C-unwind\" fn {name}_without_hooks({declared}) -> c_int {{\n    \
         Call::<A>::run_inline({common}, #[inline(always)] {body})\n    }}\n    \
         #[cold]\n    #[inline(never)]\n    \
         unsafe extern \"C-unwind\" fn {name}_with_hooks({declared}) -> c_int {{\n    \
         Call::<A>::run_with_hooks(\"{name}\", &{decoder}, &|| {name}_without_hooks({argument_list}))\n    }}\n    \
         if hooks::is_any_active() {{ {name}_with_hooks({argument_list}) }} else {{ {name}_without_hooks({argument_list}) }}"
    )
}

fn declare_parameters(function: &Function) -> String {
    join(function.rust_parameters().iter().map(|(name, rust)| format!("{name}: {rust}")))
}

fn parameter_names(function: &Function) -> Vec<String> {
    function.rust_parameters().iter().map(|(name, _)| name.to_string()).collect()
}

fn generate_core_call(function: &Function, binding: &Binding) -> String {
    let is_length = |name: &String| {
        function.parameters().any(|p| matches!(&p.shape, Shape::Array(Some(n)) if n == name))
    };
    let default_arguments = function
        .parameters()
        .filter(|p| !is_result(p) && !is_length(&p.names[0]) && !p.kind.name.contains("unused"));
    let width = if function.large { "Width::Large" } else { "Width::Int" };
    let pass =
        |argument: &str| match function.entry.parameters.iter().find(|p| p.names[0] == argument) {
            Some(parameter) if parameter.large_only && !function.large => {
                "Default::default()".to_owned()
            }
            Some(parameter) => generate_argument(parameter),
            None if argument == "$width" => width.to_owned(),
            None if argument == "$caller" => format!("call.make_caller({width})"),
            None => argument.to_owned(),
        };
    let first = if binding.path.starts_with("adapters::") { "call" } else { "call.mpi" };
    let rest =
        expand_arguments(binding, default_arguments.map(|p| p.names[0].clone()).collect(), pass);
    let call = format!("{}({})", binding.path, join([first.to_owned()].into_iter().chain(rest)));
    match function.continuation {
        Some(continuation) => format!("{continuation}(call.mpi, {call}?)"),
        None => call,
    }
}

fn expand_arguments(
    binding: &Binding,
    default_arguments: Vec<String>,
    pass: impl Fn(&str) -> String,
) -> Vec<String> {
    let expand = |argument: &String| {
        if argument == ".." { default_arguments.clone() } else { vec![argument.clone()] }
    };
    binding.arguments.iter().flat_map(expand).map(|argument| pass(&argument)).collect()
}

/// Unpacks the core's result and writes it to the application's variables.
fn generate_result_stores(function: &Function) -> Vec<String> {
    let is_passed = |p: &Parameter| function.entry.binding.arguments.contains(&p.names[0]);
    let outputs = function.entry.parameters.iter();
    let outputs =
        outputs.filter(|p| is_result(p) && !is_passed(p) || p.direction == Direction::Updated);
    let (found, values): (Vec<_>, Vec<_>) = outputs.partition(|p| p.kind.name == "found");
    let pattern = format!("({})", join(values.iter().map(|p| p.names[0].clone())));
    let present = values.into_iter().filter(|p| function.large || !p.large_only);
    let stores: Vec<_> = present.map(generate_store).collect();
    let mut lines = match found.first() {
        None => [vec![format!("let {pattern} = core_result?;")], stores].concat(),
        Some(flag) => vec![
            format!(
                "let core_result = core_result?; {}_pointer.set(core_result.is_some().into());",
                flag.names[0]
            ),
            format!("if let Some({pattern}) = core_result {{ {} }}", stores.join(" ")),
        ],
    };
    let freed = function.parameters().filter(|p| p.direction == Direction::Freed);
    lines
        .extend(freed.map(|p| format!("{0}_pointer.set(call.get_null_handle(&{0}));", p.names[0])));
    lines
}

fn join(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
