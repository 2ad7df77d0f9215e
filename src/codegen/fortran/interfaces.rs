//! The interface blocks and handle types of the `mpi` and `mpi_f08` modules.

use super::HANDLE_TYPES;
use super::procedures::{Access, Argument, BufferUse, Procedure, Role};
use crate::Library;
use crate::table::{Shape, Trait};

const PREFIXES: [&str; 2] = ["MPI", "PMPI"];

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// `use mpi`, with a `TYPE(C_PTR)` for allocated memory or without.
    Legacy { pointer: bool },
    /// `use mpi_f08`, with choice buffers passed by descriptor or by address.
    F08 { descriptors: bool },
}

pub fn generate_for_mpi(procedures: &[Procedure]) -> String {
    let mut text = declare_fortran_only_procedures(Style::Legacy { pointer: false });
    // Callers of the removed functions pass nonconforming types, so those get no interface.
    let declared =
        procedures.iter().filter(|p| !p.function.large && !p.function.has_trait(Trait::Vendor));
    for procedure in declared {
        for prefix in PREFIXES {
            let name = format!("{prefix}_{}", procedure.name());
            let address_form = declare_specific(procedure, &name, Style::Legacy { pointer: false });
            text += &if procedure.has_pointer_form() {
                let style = Style::Legacy { pointer: true };
                format_interface_block(
                    &name,
                    &(address_form + &declare_specific(procedure, &format!("{name}_cptr"), style)),
                )
            } else {
                format_interface_block("", &address_form)
            };
        }
    }
    text
}

pub fn generate_for_mpi_f08(procedures: &[Procedure], descriptors: bool) -> String {
    let style = Style::F08 { descriptors };
    let declared: Vec<_> = procedures.iter().filter(|procedure| !procedure.is_narrow()).collect();
    let mut text = declare_fortran_only_procedures(style);
    for forms in declared.chunk_by(|left, right| left.name() == right.name()) {
        for prefix in PREFIXES {
            let name = format!("{prefix}_{}", forms[0].name());
            let uses_descriptors = descriptors && forms[0].find(&Role::Choice).is_some();
            let suffix = if uses_descriptors { "f08ts" } else { "f08" };
            let mut bodies = declare_specific(forms[0], &format!("{name}_{suffix}"), style);
            if let [small, large] = forms {
                let body = declare_specific(large, &format!("{name}_c_{suffix}"), style);
                if small
                    .fortran_arguments()
                    .any(|argument| matches!(argument.role, Role::Callback(_)))
                {
                    text += &format_interface_block(&format!("{name}_c"), &body);
                } else if count_default_integers(small) != count_default_integers(large) {
                    bodies += &body;
                }
            }
            text += &format_interface_block(&name, &bodies);
        }
    }
    text
}

/// `MPI_F_sync_reg` and the status conversions.
fn declare_fortran_only_procedures(style: Style) -> String {
    let (suffix, optional) = match style {
        Style::Legacy { .. } => ("", ""),
        Style::F08 { .. } => ("_f08", ", optional"),
    };
    let statuses = format!(
        "integer :: f_status(MPI_STATUS_SIZE)\n    type(MPI_Status) :: f08_status\n    \
         integer{optional} :: ierror"
    );
    let all = [
        ("F_sync_reg", "buf", declare_assumed_type("buf", ", target")),
        ("Status_f2f08", "f_status, f08_status, ierror", statuses.clone()),
        ("Status_f082f", "f08_status, f_status, ierror", statuses),
    ];
    let both = |(name, dummies, lines): (&str, &str, String)| {
        PREFIXES.map(|prefix| {
            let name = format!("{prefix}_{name}");
            let head = format!("subroutine {name}{suffix}({dummies})");
            let body = format!("  {head}\n    import\n    {lines}\n  end subroutine\n");
            format_interface_block(if suffix.is_empty() { "" } else { &name }, &body)
        })
    };
    all.into_iter().flat_map(both).collect()
}

/// The other kinds are all 64 bits wide, so only these can disambiguate two specific procedures.
fn count_default_integers(procedure: &Procedure) -> usize {
    procedure.fortran_arguments().filter(|argument| argument.role == Role::Integer(None)).count()
}

fn format_interface_block(generic: &str, bodies: &str) -> String {
    format!("interface {generic}\n{bodies}end interface\n")
}

fn declare_specific(procedure: &Procedure, name: &str, style: Style) -> String {
    let mut names: Vec<_> = procedure.fortran_arguments().map(dummy_name).collect();
    let mut lines: Vec<_> =
        procedure.fortran_arguments().map(|a| declare_argument(procedure, a, style)).collect();
    if procedure.has_ierror() {
        names.push("ierror");
        lines.push(match style {
            Style::Legacy { .. } => "integer :: ierror".into(),
            Style::F08 { .. } => "integer, optional, intent(out) :: ierror".into(),
        });
    }
    let unit = if procedure.is_function() { "function" } else { "subroutine" };
    match procedure.function.c_result() {
        "double" => lines.push(format!("real(c_double) :: {name}")),
        "MPI_Aint" => lines.push(format!("integer(MPI_ADDRESS_KIND) :: {name}")),
        _ => {}
    }
    let names: Vec<_> = names.chunks(4).map(|chunk| chunk.join(", ")).collect();
    let (names, lines) = (names.join(", &\n      "), lines.join("\n    "));
    format!("  {unit} {name}( &\n      {names})\n    import\n    {lines}\n  end {unit}\n")
}

/// Applications may pass arguments by keyword, and C's headers avoid the name of `index(3)`.
fn dummy_name(argument: &Argument) -> &str {
    if argument.name == "indx" { "index" } else { &argument.name }
}

fn declare_argument(procedure: &Procedure, argument: &Argument, style: Style) -> String {
    let name = dummy_name(argument);
    let is_f08 = matches!(style, Style::F08 { .. });
    let is_array = argument.shape != Shape::Scalar;
    let fortran = match &argument.role {
        Role::Choice => return declare_choice_buffer(procedure, argument, style),
        Role::DetachedBuffer if !is_f08 => {
            return declare_choice_buffer(procedure, argument, style);
        }
        Role::Callback(c_type) if is_f08 => return format!("procedure({c_type}) :: {name}"),
        Role::Callback(_) => return format!("external :: {name}"),
        _ => get_declared_type(procedure, argument, style),
    };
    let shape = match &argument.role {
        Role::Status if !is_f08 && is_array => "(MPI_STATUS_SIZE, *)",
        Role::Status if !is_f08 => "(MPI_STATUS_SIZE)",
        Role::Ranges => "(3, *)",
        Role::Argvs => "(count, *)",
        _ if is_array => "(*)",
        _ => "",
    };
    // A call may leave an output unchanged, and `intent(out)` lets the compiler discard its value.
    let is_input = argument.access == Access::In && argument.role != Role::ExtraState
        || matches!(procedure.name(), "Cancel");
    format!("{fortran}{} :: {name}{shape}", if is_input { ", intent(in)" } else { "" })
}

/// The type of an argument that is neither a choice buffer nor a callback.
pub fn get_declared_type(procedure: &Procedure, argument: &Argument, style: Style) -> String {
    let is_f08 = matches!(style, Style::F08 { .. });
    match &argument.role {
        Role::Integer(Some(kind)) => format!("integer({kind})"),
        Role::Logical => "logical".into(),
        Role::Handle(kind) if is_f08 => format!("type(MPI_{kind})"),
        Role::Status if is_f08 => "type(MPI_Status)".into(),
        Role::BasePointer if style == (Style::Legacy { pointer: false }) => {
            "integer(MPI_ADDRESS_KIND)".into()
        }
        Role::BasePointer | Role::DetachedBuffer => "type(c_ptr)".into(),
        Role::Text | Role::Commands | Role::Argv | Role::Argvs => "character(len=*)".into(),
        Role::AttributeValue | Role::ExtraState if !procedure.is_narrow() => {
            "integer(MPI_ADDRESS_KIND)".into()
        }
        _ => "integer".into(),
    }
}

fn declare_choice_buffer(procedure: &Procedure, argument: &Argument, style: Style) -> String {
    let name = &argument.name;
    let buffer_use = procedure.buffer_use();
    let read_only = argument.access == Access::In && buffer_use != BufferUse::Address;
    let intent = if read_only { ", intent(in)" } else { "" };
    // Without `target`, gfortran assumes that no later call, such as `MPI_Wait`, uses the buffer.
    let outlives_call = buffer_use != BufferUse::DuringCall;
    let target = if outlives_call { ", target" } else { "" };
    if style == (Style::F08 { descriptors: true }) {
        let asynchronous = if outlives_call { ", asynchronous" } else { "" };
        return format!("type(*){intent}{target}{asynchronous} :: {name}(..)");
    }
    declare_assumed_type(name, &format!("{intent}{target}"))
}

/// Declares an argument of any type and rank, of which the address is passed.
fn declare_assumed_type(name: &str, attributes: &str) -> String {
    format!(
        "type(*){attributes} :: {name}(*)\n\
         #if defined(__GFORTRAN__)\n!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n\
         #elif defined(__INTEL_COMPILER)\n!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n\
         #else\n!DIR$ IGNORE_TKR {name}\n#endif"
    )
}

const RELATIONS: [(&str, &str); 2] = [("==", "equal"), ("/=", "unequal")];

pub fn declare_status_fields(library: Library) -> String {
    let public = "integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n";
    let declare_private = |fields| format!("integer(c_int), private :: {fields}\n");
    match library {
        Library::Standard => public.to_owned() + &declare_private("MPI_internal(5)"),
        Library::Mpich => declare_private("count_lo, count_hi_and_cancelled") + public,
        Library::OpenMpi => public.to_owned() + &declare_private("internal(3)"),
    }
}

pub fn declare_handle_types() -> String {
    let mut text = String::new();
    for kind in HANDLE_TYPES {
        text += &format!("type, bind(C) :: MPI_{kind}\n  integer(c_int) :: MPI_VAL\nend type\n");
        for (operator, suffix) in RELATIONS {
            let body = format!("  module procedure {kind}_{suffix}\n");
            text += &format_interface_block(&format!("operator({operator})"), &body);
            text += &format!("private :: {kind}_{suffix}\n");
        }
    }
    text
}

pub fn define_handle_comparisons() -> String {
    let function = |kind: &str, (operator, suffix): (&str, &str)| {
        format!(
            "elemental logical function {kind}_{suffix}(left, right)\n  \
             type(MPI_{kind}), intent(in) :: left, right\n  \
             {kind}_{suffix} = left%MPI_VAL {operator} right%MPI_VAL\nend function\n"
        )
    };
    HANDLE_TYPES.map(|kind| RELATIONS.map(|relation| function(kind, relation)).concat()).concat()
}

/// The types that `MPI_Sizeof` takes: each with its bytes, and the macro of compilers that have it.
pub const SIZED_TYPES: [(&str, usize, &str); 18] = [
    ("character(len=*)", 1, ""),
    ("logical(1)", 1, ""),
    ("logical(2)", 2, ""),
    ("logical(4)", 4, ""),
    ("logical(8)", 8, ""),
    ("integer(1)", 1, ""),
    ("integer(2)", 2, ""),
    ("integer(4)", 4, ""),
    ("integer(8)", 8, ""),
    ("integer(16)", 16, "__GFC_INT_16__"),
    ("real(4)", 4, ""),
    ("real(8)", 8, ""),
    ("real(10)", 16, "__GFC_REAL_10__"),
    ("real(16)", 16, "__GFC_REAL_16__"),
    ("complex(4)", 8, ""),
    ("complex(8)", 16, ""),
    ("complex(10)", 32, "__GFC_REAL_10__"),
    ("complex(16)", 32, "__GFC_REAL_16__"),
];

/// The procedures are in the library, since not every compiler can compile one of assumed rank.
pub fn declare_sizeof() -> String {
    let generic = |prefix: &str| {
        let declare = |(number, (fortran, _, condition)): (usize, &(&str, usize, &str))| {
            let text = format!(
                "  subroutine {prefix}_Sizeof_{number}(x, size, ierror)\n    \
                 {fortran}, intent(in) :: x(..)\n    integer, intent(out) :: size\n    \
                 integer, optional, intent(out) :: ierror\n  end subroutine\n"
            );
            if condition.is_empty() { text } else { format!("#ifdef {condition}\n{text}#endif\n") }
        };
        let specifics: String = SIZED_TYPES.iter().enumerate().map(declare).collect();
        format_interface_block(&format!("{prefix}_Sizeof"), &specifics)
    };
    PREFIXES.map(generic).concat()
}
