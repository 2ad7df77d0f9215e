//! Each ABI's constants, read from the Rust source that declares them.

use crate::Library;

const STANDARD: &str = include_str!("../constants/standard.rs");
const MPICH: &str = include_str!("../constants/mpich.rs");
const OPEN_MPI: &str = include_str!("../constants/open_mpi.rs");
/// It has `MPI_LB` and `MPI_UB`, which the standard ABI has only in Fortran.
const STANDARD_BINDINGS: &str = include_str!("../bindings/abi/standard.rs");
const OPEN_MPI_GLOBALS: &str = include_str!("../bindings/abi/open_mpi/globals.rs");

pub struct Constant {
    pub name: &'static str,
    /// In C.
    pub c_type: &'static str,
    /// A handle's is its number in Fortran.
    pub value: i64,
}

impl Constant {
    pub fn is_handle(&self) -> bool {
        self.c_type.starts_with("MPI_") && self.c_type != "MPI_Offset" && !self.is_pointer()
    }

    pub fn is_pointer(&self) -> bool {
        self.c_type.ends_with('*')
    }
}

/// The name, the Rust type and the value of each `pub const`.
fn parse_source(source: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    source.lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("pub const ")?.split_once(": ")?;
        let (rust_type, value) = rest.split_once(" = ")?;
        Some((name, rust_type, value.split([' ', ';']).next()?.trim_end_matches("isize")))
    })
}

fn parse_number(text: &str) -> i64 {
    let parsed = text.strip_prefix("0x").map_or(text.parse(), |hex| i64::from_str_radix(hex, 16));
    parsed.unwrap_or_else(|_| panic!("the constant {text} must be a plain number"))
}

fn get_c_type(name: &str, rust_type: &'static str) -> &'static str {
    match rust_type {
        "c_int" => "int",
        "*mut c_int" => "int *",
        "*mut c_void" => "void *",
        "*mut MPI_Status" => "MPI_Status *",
        // The handles that the standard ABI lacks are all datatypes.
        "usize" => parse_source(STANDARD)
            .find(|standard| standard.0 == name)
            .map_or("MPI_Datatype", |standard| standard.1),
        mpi_type => mpi_type,
    }
}

pub fn list_constants(library: Library) -> Vec<Constant> {
    let sources: &[&str] = match library {
        Library::Standard => &[STANDARD, STANDARD_BINDINGS],
        Library::Mpich => &[MPICH],
        Library::OpenMpi => &[OPEN_MPI],
    };
    let convert = |(name, rust_type, value)| Constant {
        name,
        c_type: get_c_type(name, rust_type),
        value: parse_number(value),
    };
    let mut constants: Vec<_> =
        sources.iter().copied().flat_map(parse_source).map(convert).collect();
    // Removed in MPI 3.0. Old code compares with them, and no call returns them.
    let removed = [
        "MPI_COMBINER_HVECTOR_INTEGER",
        "MPI_COMBINER_HINDEXED_INTEGER",
        "MPI_COMBINER_STRUCT_INTEGER",
    ];
    let values = match library {
        Library::Standard => [128, 129, 130],
        Library::Mpich => [5, 8, 11],
        Library::OpenMpi => [4, 7, 10],
    };
    let convert = |(name, value)| Constant { name, c_type: "int", value };
    constants.extend(removed.into_iter().zip(values).map(convert));
    constants
}

/// The global whose address is `handle` in Open MPI's ABI.
pub fn find_open_mpi_global(handle: &Constant) -> &'static str {
    let table = OPEN_MPI_GLOBALS.split_once("\nglobals! {").expect("globals.rs has the table").1;
    let label = format!("{},", &handle.c_type["MPI_".len()..]);
    let row = table.split(';').find_map(|row| row.trim_start().strip_prefix(&label));
    // The first word is the size.
    let global = row.and_then(|row| row.split_whitespace().nth(1 + handle.value as usize));
    global.unwrap_or_else(|| panic!("globals.rs lacks {}", handle.name))
}
