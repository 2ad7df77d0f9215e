//! Generates the Rust that forwards a Fortran call to the C function.
//!
//! Each function has one body, which takes the C function as a parameter. `MPI_SEND` passes
//! `MPI_Send` and `PMPI_SEND` passes `PMPI_Send`, so that a profiling library sees a call once
//! whether it wraps the C names, the Fortran names or both.

use super::procedures::{Access, Argument, BufferUse, Procedure, Role};
use super::symbols;
use crate::Library;
use crate::c_types::rust_type;
use crate::table::{Shape, Trait};

/// Declares the C library's functions.
pub fn declare_c_functions(procedures: &[Procedure], library: Library) -> String {
    let mut code = "unsafe extern \"C\" {\n".to_owned();
    for function in procedures.iter().map(|procedure| &procedure.function) {
        if library != Library::Standard || !function.has_trait(Trait::Vendor) {
            let (name, signature) = (function.name(), c_signature(function));
            code += &format!("pub fn {name}{signature};\npub fn P{name}{signature};\n");
        }
    }
    code + if library == Library::Standard { "}\npub use crate::abi::removed::*;\n" } else { "}\n" }
}

fn c_signature(function: &crate::Function) -> String {
    let parameters = function.rust_parameters();
    let declared: Vec<_> =
        parameters.iter().map(|(name, rust)| format!("{name}: {rust}")).collect();
    format!("({}) -> {}", declared.join(", "), rust_type(function.c_result()))
}

pub fn generate_shims(procedures: &[Procedure], library: Library) -> String {
    procedures.iter().map(|procedure| generate_shim(procedure, library)).collect()
}

fn generate_shim(procedure: &Procedure, library: Library) -> String {
    let function = &procedure.function;
    let c_name = function.name();
    let names = parameter_names(procedure);
    let declare = |name: &String| match name.ends_with("_length") {
        true => format!("{name}: usize, "),
        false => format!("{name}: Reference, "),
    };
    let parameters: String = names.iter().map(declare).collect();
    let passed: String = names.iter().map(|name| format!("{name}, ")).collect();
    let result = if procedure.is_function() { rust_type(function.c_result()) } else { "()".into() };
    let inline = if function.has_trait(Trait::Hot) { "always" } else { "never" };
    let define = |name: &str, body: String| {
        format!(
            "#[inline({inline})]\nunsafe fn {name}({parameters}callee: unsafe extern \"C\" fn{}) \
             -> {result} {{\n    {body}\n}}\n",
            c_signature(function)
        )
    };
    let export = |body: &str, names: &dyn Fn(&str) -> Vec<String>| {
        let export_with_prefix = |prefix: &str| {
            let mut all_names = names(&format!("{prefix}{}", function.prefix()));
            // Open MPI 4 has the persistent collectives as an extension.
            if library == Library::OpenMpi
                && function.has_trait(Trait::Collective)
                && c_name.ends_with("_init")
            {
                all_names.extend(names(&format!("{prefix}MPIX")));
            }
            let call = format!("{body}({passed}c::{prefix}{c_name})");
            symbols::generate_export(&all_names, &parameters, &result, &call)
        };
        export_with_prefix("") + &export_with_prefix("P")
    };
    let legacy = |prefix: &str| symbols::list_legacy_symbols(library, prefix, procedure);
    let f08_names = |prefix: &str, suffix| match procedure.is_narrow() {
        true => Vec::new(),
        false => symbols::list_f08_names(library, prefix, procedure.name(), function.large, suffix),
    };

    let mut code = define(&c_name, generate_body(procedure));
    let has_choice = procedure.find(&Role::Choice).is_some();
    if procedure.find(&Role::DetachedBuffer).is_some() {
        // Only `mpi_f08` has a variable for the address. The others pass the buffer itself.
        let body = format!("let buffer_addr = null_mut(); {c_name}({passed}callee)");
        code += &define(&format!("{c_name}_legacy"), body);
        code += &export(&format!("{c_name}_legacy"), &legacy);
        code += &export(&c_name, &|prefix| f08_names(prefix, "f08"));
    } else {
        code += &export(&c_name, &|prefix| [legacy(prefix), f08_names(prefix, "f08")].concat());
    }
    if has_choice && library != Library::OpenMpi && !procedure.is_narrow() {
        code += &define(&format!("{c_name}_sections"), generate_sections_body(procedure, &passed));
        code += &export(&format!("{c_name}_sections"), &|prefix| f08_names(prefix, "f08ts"));
    }
    code
}

/// What Fortran passes: the arguments, `ierror`, and then the length of each string.
fn parameter_names(procedure: &Procedure) -> Vec<String> {
    let is_text =
        |a: &&Argument| matches!(a.role, Role::Text | Role::Commands | Role::Argv | Role::Argvs);
    let lengths =
        procedure.fortran_arguments().filter(is_text).map(|a| format!("{}_length", a.name));
    let names = procedure.fortran_arguments().map(|argument| argument.name.clone());
    names.chain(procedure.has_ierror().then(|| "ierror".to_owned())).chain(lengths).collect()
}

fn generate_body(procedure: &Procedure) -> String {
    let mut arguments = procedure.arguments.iter().collect::<Vec<_>>();
    arguments.retain(|argument| procedure.name() != "Pcontrol" || argument.role != Role::Absent);
    let steps: Vec<_> =
        arguments.iter().map(|argument| generate_conversion_steps(procedure, argument)).collect();
    let part = |index: usize| steps.iter().map(move |step| step[index].as_str());
    let [acquire, release] = generate_staging(procedure);
    let mut lines: Vec<String> = part(0).map(String::from).collect();
    lines.push(acquire);
    lines.push(format!("let c_result = callee({});", part(1).collect::<Vec<_>>().join(", ")));
    lines.extend(part(2).map(String::from));
    lines.push(release);
    if procedure.has_ierror() {
        lines.push("numbers::write_ierror(c_result, ierror);".into());
    } else if procedure.is_function() {
        lines.push("c_result".into());
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n    ")
}

/// The statements that synchronize the staging copies of strided sections with the requests that
/// use them.
fn generate_staging(procedure: &Procedure) -> [String; 2] {
    let name = procedure.name();
    let event = match name {
        "Start" | "Startall" => "Start",
        "Request_free" => "Free",
        _ if ["Wait", "Test", "Request_get"].iter().any(|s| name.starts_with(s)) => "Complete",
        _ => return Default::default(),
    };
    let Some(requests) = procedure.find(&Role::Handle("Request")) else {
        return Default::default();
    };
    let (array, length) = (&requests.name, generate_length(procedure, requests));
    [
        format!(
            "let staged_requests = staging::acquire_copies({array}, {length}, staging::Event::{event});"
        ),
        "staging::release_copies(staged_requests);".into(),
    ]
}

/// The number of elements that the call reads or writes.
fn generate_length(procedure: &Procedure, argument: &Argument) -> String {
    let name = argument.name.as_str();
    match &argument.shape {
        Shape::Scalar => "1".into(),
        _ if procedure.name() == "Comm_spawn_multiple" => {
            "lengths::read_count_at_root(count, root, comm)".into()
        }
        Shape::Array(Some(length)) => {
            let counter = procedure.fortran_arguments().find(|other| other.name == *length);
            let wide = counter.is_some_and(|other| matches!(other.role, Role::Integer(Some(_))));
            format!("lengths::read_count::<{}>({length})", if wide { "i64" } else { "c_int" })
        }
        _ if procedure.name().to_lowercase().contains("neighbor") => {
            format!("lengths::get_neighbor_counts(comm).{}", usize::from(name == "sendtypes"))
        }
        _ if name == "sendtypes" => "lengths::get_send_peer_count(comm, sendbuf)".into(),
        _ if name == "remain_dims" => "lengths::get_dimension_count(comm)".into(),
        _ if name == "recvtypes" => "lengths::get_peer_count(comm)".into(),
        _ => panic!("{}: Fortran needs the length of {name}", procedure.name()),
    }
}

/// The statement before the call, the C argument, and the statement after the call.
fn generate_conversion_steps(procedure: &Procedure, argument: &Argument) -> [String; 3] {
    let Argument { name, role, access, shape, .. } = argument;
    let direct = |passed: String| [String::new(), passed, String::new()];
    let via_temporary = |constructor: String, store: &str| {
        let after = if store.is_empty() { String::new() } else { format!("{name}_c.{store};") };
        [format!("let mut {name}_c = {constructor};"), format!("{name}_c.pointer().cast()"), after]
    };
    let store = if *access == Access::In { "" } else { "store()" };
    let c_parameters = procedure.function.c_parameters();
    let by_value = c_parameters.iter().any(|(n, c)| n == name && !c.contains(['*', '[']));
    let narrow = procedure.is_narrow();
    let key = || &procedure.find(&Role::Key).expect("an attribute has a key").name;
    match role {
        Role::Absent if by_value => direct("0".into()),
        Role::Absent => direct("null_mut()".into()),
        Role::Integer(_) if by_value => direct(format!("numbers::read({name})")),
        Role::Logical if by_value => direct(format!("logicals::read_logical({name})")),
        Role::Logical if *access == Access::In && *shape != Shape::Scalar => {
            let length = generate_length(procedure, argument);
            let before = format!("let mut {name}_c = logicals::read_array({name}, {length});");
            [before, format!("{name}_c.as_mut_ptr()"), String::new()]
        }
        Role::Integer(_) | Role::Logical | Role::Ranges | Role::BasePointer => {
            direct(format!("{name}.cast()"))
        }
        Role::NarrowAddress if by_value => direct(format!("numbers::read_address({name}, true)")),
        Role::NarrowAddress if *access == Access::Out => {
            via_temporary(format!("numbers::NarrowedAddress::new({name})"), store)
        }
        Role::NarrowAddress => via_temporary(
            format!(
                "numbers::WidenedAddresses::new({name}, {})",
                generate_length(procedure, argument)
            ),
            "",
        ),
        Role::Index => {
            // A call that fails early leaves the indices unchanged.
            let (number, count) = match shape {
                Shape::Scalar => (name.as_str(), "1"),
                _ => ("outcount", "lengths::read_count::<c_int>(outcount)"),
            };
            let after = format!("numbers::convert_to_one_based({name}, {count});");
            [format!("numbers::set_undefined({number});"), format!("{name}.cast()"), after]
        }
        Role::Weights => direct(format!("sentinels::convert_weights({name})")),
        Role::ErrorCodes => direct(format!("sentinels::convert_error_codes({name})")),
        Role::Status => direct(format!("sentinels::convert_status({name}).cast()")),
        Role::Choice if procedure.name().contains("attach") => {
            direct(format!("sentinels::convert_attached_buffer({name})"))
        }
        Role::Choice => direct(format!("sentinels::convert_choice_buffer({name})")),
        Role::DetachedBuffer => {
            via_temporary(format!("sentinels::DetachedAddress::new({name})"), store)
        }
        Role::Handle(kind) if by_value => {
            direct(format!("handles::read(HandleKind::{kind}, {name})"))
        }
        Role::Handle(kind) => {
            let constructor = if *access == Access::Out { "output" } else { "input" };
            let raw = rust_type(&format!("MPI_{kind}"));
            let start = format!("<{raw}>::{constructor}(HandleKind::{kind}, {name}");
            if *shape == Shape::Scalar {
                return via_temporary(format!("handles::HandleArgument::{start})"), store);
            }
            let length = generate_length(procedure, argument);
            let mut steps = via_temporary(
                format!("handles::HandleArray::{start}, {length}, &mut handle_buffer)"),
                store,
            );
            steps[0].insert_str(0, "let mut handle_buffer = handles::HandleBuffer::new(); ");
            steps
        }
        Role::Text if *access == Access::In => {
            let keeps_leading_blanks =
                ["comm_name", "type_name", "win_name", "string"].contains(&&**name);
            via_temporary(
                format!("strings::Input::new({name}, {name}_length, {keeps_leading_blanks})"),
                "",
            )
        }
        Role::Text => via_temporary(format!("strings::Output::new({name}, {name}_length)"), store),
        Role::StringCapacity => via_temporary(format!("strings::Capacity::new({name})"), store),
        Role::Commands => {
            let count = generate_length(procedure, argument);
            via_temporary(
                format!("strings::List::from_commands({name}, {name}_length, {count})"),
                "",
            )
        }
        Role::Argv => {
            let is_root = "lengths::is_root(root, comm)";
            via_temporary(format!("strings::List::from_argv({name}, {name}_length, {is_root})"), "")
        }
        Role::Argvs => {
            let count = generate_length(procedure, argument);
            via_temporary(format!("strings::Lists::new({name}, {name}_length, {count})"), "")
        }
        Role::Key => direct(format!("attributes::read_key({name})")),
        Role::AttributeValue if *access == Access::In => via_temporary(
            format!("attributes::InputValue::new({}, {name}, {narrow})", key()),
            "finish(c_result)",
        ),
        Role::AttributeValue => via_temporary(
            "attributes::OutputValue::default()".into(),
            &format!("store(c_result, flag, {}, {name}, {narrow})", key()),
        ),
        Role::ExtraState => generate_extra_state(procedure, via_temporary),
        Role::Callback(c_type) => direct(generate_callback(name, c_type)),
    }
}

/// The kind of object that a callback's type is for, as in `MPI_Win_errhandler_function`.
fn get_callback_object_kind(c_type: &str) -> &str {
    match c_type.split('_').nth(1).unwrap_or_default() {
        "Type" | "User" | "Datarep" => "Datatype",
        "Grequest" => "Request",
        "Copy" | "Delete" => "Comm",
        kind => kind,
    }
}

fn generate_callback(name: &str, c_type: &str) -> String {
    let (kind, lower) = (get_callback_object_kind(c_type), c_type.to_lowercase());
    let has = |word: &&str| lower.contains(word);
    if has(&"errhandler") {
        format!("thunks::wrap_error_handler(HandleKind::{kind}, {name})")
    } else if has(&"user") {
        format!("thunks::wrap_reduction({name})")
    } else if has(&"conversion") {
        let (writes, large) = (name.starts_with("write"), c_type.ends_with("_c"));
        let count = if large { "i64" } else { "c_int" };
        format!("callbacks::wrap_conversion::<{count}, {}>({name})", usize::from(writes))
    } else {
        let operations = ["copy", "delete", "query", "free", "cancel", "extent"];
        format!(
            "callbacks::{} as *mut c_void",
            operations.into_iter().find(has).expect("a known callback")
        )
    }
}

/// C's `extra_state` carries the Fortran procedures, and Fortran's `extra_state`.
fn generate_extra_state(
    procedure: &Procedure,
    via_temporary: impl Fn(String, &str) -> [String; 3],
) -> [String; 3] {
    let callbacks = procedure.fortran_arguments().filter_map(|argument| match &argument.role {
        Role::Callback(c_type) => Some((argument.name.as_str(), get_callback_object_kind(c_type))),
        _ => None,
    });
    let (names, kinds): (Vec<_>, Vec<_>) = callbacks.unzip();
    let (names, kind, narrow) = (names.join(", "), kinds[0], procedure.is_narrow());
    let constructor =
        format!("callbacks::State::new(HandleKind::{kind}, &[{names}], extra_state, {narrow})");
    match procedure.fortran_arguments().find(|argument| argument.name.ends_with("keyval")) {
        Some(key) => {
            via_temporary(constructor, &format!("register_with_key(c_result, {})", key.name))
        }
        None => via_temporary(constructor, "leak_on_success(c_result)"),
    }
}

/// Converts the descriptors of choice buffers to addresses, and calls the address-based body.
fn generate_sections_body(procedure: &Procedure, passed: &str) -> String {
    let call = format!("{}({passed}callee)", procedure.function.name());
    let buffers: Vec<_> =
        procedure.fortran_arguments().filter(|a| a.role == Role::Choice).collect();
    let each = |text: &dyn Fn(&Argument) -> String| buffers.iter().map(|b| text(b)).collect();
    let bases: String = each(&|b| format!("let {0} = descriptor::get_base_address({0}); ", b.name));
    let buffer_use = procedure.buffer_use();
    if buffer_use == BufferUse::Address {
        return format!("{bases}{call}");
    }
    let request = procedure.new_request().map_or("null_mut()", |request| &request.name);
    let prepare = |buffer: &Argument| {
        let (name, written) = (&buffer.name, buffer.access != Access::In);
        // A collective's count and datatype may describe a part of the buffer, or two buffers.
        let described = buffer.described_by.as_ref().filter(|_| {
            buffer_use == BufferUse::AfterCall && !procedure.function.has_trait(Trait::Collective)
        });
        match described {
            _ if buffer_use == BufferUse::Retained => {
                format!("let {name} = sections.require_contiguous({name}); ")
            }
            Some([count, datatype]) => {
                let integer = if procedure.function.large { "i64" } else { "c_int" };
                let all = format!("{name}, {count}, {datatype}");
                format!(
                    "let ({all}) = sections.describe_with_datatype::<{integer}>({all}, {written}); "
                )
            }
            None => format!("let {name} = sections.stage_copy({name}, {written}); "),
        }
    };
    let owner = procedure.fortran_arguments().find_map(|argument| match argument.role {
        Role::Handle(kind @ ("Comm" | "Win" | "File")) if argument.access == Access::In => {
            Some(format!("Some((HandleKind::{kind}, {}))", argument.name))
        }
        _ => None,
    });
    let contiguous: String = each(&|b| format!("descriptor::is_dense({}) && ", b.name));
    let prepared: String = each(&prepare);
    format!(
        "if {contiguous}true {{ {bases}return {call}; }}\n    \
         sections::call({}, {request}, {}, ierror, &move |sections, ierror| {{\n        \
         {prepared}if sections.are_usable() {{ {call} }}\n    }})",
        owner.as_deref().unwrap_or("None"),
        procedure.name().ends_with("_init"),
    )
}
