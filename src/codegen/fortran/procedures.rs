//! Maps each function of the table, and each of its C arguments, to Fortran.
//!
//! The C type and the standard's name of an argument determine its role, so a new kind needs
//! nothing here.

use super::HANDLE_TYPES;
use crate::c_types::VARIADIC;
use crate::table::{Direction, Parameter, Shape, Trait};
use crate::{Function, Library, load_chapters};

const CONVERSION_SUFFIXES: [&str; 8] =
    ["_toint", "_fromint", "_c2f", "_f2c", "_c2f08", "_f082c", "_f2f08", "_f082f"];

/// Functions from before address-sized integers, which use a default `INTEGER` instead.
const NARROW_FUNCTIONS: [&str; 15] = [
    "Address",
    "Attr_delete",
    "Attr_get",
    "Attr_put",
    "Errhandler_create",
    "Errhandler_get",
    "Errhandler_set",
    "Keyval_create",
    "Keyval_free",
    "Type_extent",
    "Type_hindexed",
    "Type_hvector",
    "Type_lb",
    "Type_struct",
    "Type_ub",
];

pub struct Procedure {
    pub function: Function,
    /// In C's order, with those that Fortran lacks.
    pub arguments: Vec<Argument>,
}

pub struct Argument {
    pub name: String,
    pub role: Role,
    pub access: Access,
    pub shape: Shape,
    /// The count and the datatype that the table groups with a buffer.
    pub described_by: Option<[String; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    In,
    Out,
    InOut,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    /// Exists only in C.
    Absent,
    /// With its `KIND`, or none for the default.
    Integer(Option<&'static str>),
    /// An `MPI_Aint` that is a default `INTEGER` in Fortran.
    NarrowAddress,
    Logical,
    /// An index into an array of requests, which is 1-based in Fortran.
    Index,
    Ranges,
    Weights,
    ErrorCodes,
    Handle(&'static str),
    Status,
    Choice,
    /// The address of memory that MPI allocated.
    BasePointer,
    /// The address of a detached buffer.
    DetachedBuffer,
    Text,
    /// A string's capacity, which in C includes the terminator.
    StringCapacity,
    Commands,
    Argv,
    Argvs,
    Key,
    AttributeValue,
    ExtraState,
    /// With its C type.
    Callback(String),
}

/// How long a call uses its choice buffers, which decides what a strided section needs.
#[derive(Clone, Copy, PartialEq)]
pub enum BufferUse {
    /// Only the address matters, or the first element.
    Address,
    /// MPI retains it as untyped memory.
    Retained,
    DuringCall,
    AfterCall,
}

pub fn load_procedures() -> Vec<Procedure> {
    let functions = load_chapters(Library::Mpich).into_iter().flat_map(|chapter| chapter.functions);
    let in_fortran = |function: &Function| {
        let name = function.entry.name.as_str();
        !name.starts_with("T_")
            && !(function.large && function.has_trait(Trait::LargeAlias))
            && !CONVERSION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            && (!function.has_trait(Trait::Vendor) || NARROW_FUNCTIONS.contains(&name))
    };
    functions.filter(in_fortran).map(Procedure::new).collect()
}

impl Procedure {
    fn new(function: Function) -> Self {
        let parameters = function.parameters().flat_map(|p| p.names.iter().map(move |_| p));
        let argument = |(parameter, (name, c)): (&Parameter, (&str, String))| {
            let role = classify_role(&function, parameter, name, &c);
            let shape = match &parameter.shape {
                Shape::Scalar if c.contains('[') || role == Role::Weights => Shape::Array(None),
                shape => shape.clone(),
            };
            let described_by = match &parameter.names[..] {
                [buffer, count, datatype] if buffer == name => {
                    Some([count.clone(), datatype.clone()])
                }
                _ => None,
            };
            let access = classify_access(parameter, &role, &c);
            Argument { name: name.to_owned(), role, access, shape, described_by }
        };
        let arguments = parameters.zip(function.c_parameters()).map(argument).collect();
        Self { function, arguments }
    }

    /// Without `MPI_` and `_c`.
    pub fn name(&self) -> &str {
        &self.function.entry.name
    }

    pub fn is_narrow(&self) -> bool {
        NARROW_FUNCTIONS.contains(&self.name())
    }

    /// The arguments that Fortran has, apart from `ierror`.
    pub fn fortran_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.role != Role::Absent)
    }

    pub fn find(&self, role: &Role) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.role == *role)
    }

    pub fn has_ierror(&self) -> bool {
        !self.is_function() && self.name() != "Pcontrol"
    }

    pub fn is_function(&self) -> bool {
        self.function.entry.returns.is_some()
    }

    /// Whether it returns a base pointer, as `MPI_ALLOC_MEM` does, which `use mpi` overloads for
    /// `TYPE(C_PTR)`.
    pub fn has_pointer_form(&self) -> bool {
        self.find(&Role::BasePointer).is_some() && !self.function.large
    }

    pub fn new_request(&self) -> Option<&Argument> {
        self.find(&Role::Handle("Request")).filter(|request| request.access == Access::Out)
    }

    pub fn buffer_use(&self) -> BufferUse {
        let name = self.name();
        let address_only =
            ["Get_address", "Free_mem", "Win_detach", "Fetch_and_op", "Compare_and_swap"];
        if address_only.contains(&name) || name.ends_with("_end") {
            BufferUse::Address
        } else if name.contains("attach")
            || ["Win_create", "Psend_init", "Precv_init"].contains(&name)
        {
            BufferUse::Retained
        } else if self.new_request().is_some()
            || self.find(&Role::Handle("Win")).is_some()
            || name.ends_with("_begin")
        {
            BufferUse::AfterCall
        } else {
            BufferUse::DuringCall
        }
    }
}

/// A C type without `const`, stars and brackets.
fn get_element_type(c: &str) -> &str {
    c.trim_start_matches("const ").split([' ', '*', '[']).next().unwrap_or_default()
}

fn classify_role(function: &Function, parameter: &Parameter, name: &str, c: &str) -> Role {
    let function_name = function.entry.name.as_str();
    let handle =
        HANDLE_TYPES.iter().find(|&&kind| get_element_type(c).strip_prefix("MPI_") == Some(kind));
    if let Some(kind) = handle {
        return Role::Handle(kind);
    }
    match (get_element_type(c), name) {
        (VARIADIC, _) | (_, "argc") => Role::Absent,
        (_, "argv") if function_name == "Comm_spawn" => Role::Argv,
        (_, "argv") => Role::Absent,
        (_, "array_of_commands") => Role::Commands,
        (_, "array_of_argv") => Role::Argvs,
        ("char", _) => Role::Text,
        ("void", "extra_state") => Role::ExtraState,
        ("void", "attribute_val") => Role::AttributeValue,
        ("void", "baseptr") => Role::BasePointer,
        ("void", "buffer_addr") => Role::DetachedBuffer,
        ("void", "logical_true" | "logical_false") => Role::Logical,
        ("void", _) => Role::Choice,
        ("int", _) if ["flag", "found"].contains(&parameter.kind.name) => Role::Logical,
        ("int", "flag" | "periods" | "remain_dims") => Role::Logical,
        ("int", "array_of_indices") => Role::Index,
        ("int", "indx") if function_name.ends_with("any") => Role::Index,
        ("int", "ranges") => Role::Ranges,
        ("int", "array_of_errcodes") => Role::ErrorCodes,
        ("int", "buflen" | "pset_len") => Role::StringCapacity,
        ("int", _) if name.ends_with("weights") => Role::Weights,
        ("int", _) if name.ends_with("keyval") && c == "int" => Role::Key,
        ("int", _) => Role::Integer(None),
        ("MPI_Aint", _) if NARROW_FUNCTIONS.contains(&function_name) => Role::NarrowAddress,
        ("MPI_Aint", _) => Role::Integer(Some("MPI_ADDRESS_KIND")),
        ("MPI_Count", _) => Role::Integer(Some("MPI_COUNT_KIND")),
        ("MPI_Offset", _) => Role::Integer(Some("MPI_OFFSET_KIND")),
        ("MPI_Status", _) => Role::Status,
        (callback, _) if callback.contains("_function") => Role::Callback(callback.to_owned()),
        _ => panic!("{}: the C type {c} of {name} has no Fortran form", function.name()),
    }
}

fn classify_access(parameter: &Parameter, role: &Role, c: &str) -> Access {
    let points_to_memory = matches!(role, Role::Choice | Role::Status | Role::Text | Role::Logical)
        && c.ends_with('*')
        && !c.starts_with("const ");
    match parameter.direction {
        Direction::In if points_to_memory && *role == Role::Text => Access::Out,
        Direction::In if points_to_memory => Access::InOut,
        Direction::In | Direction::InPointer => Access::In,
        Direction::Out | Direction::OutAlways => Access::Out,
        Direction::InOut | Direction::Updated | Direction::Freed => Access::InOut,
    }
}
