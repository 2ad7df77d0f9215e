//! The constants and sentinels of `mpif.h` and the modules.
//!
//! Every line is valid in both fixed and free form: it starts in column 7 and ends by column 72.

use super::sentinels::declare_sentinels;
use crate::Library;
use crate::constants::{Constant, list_constants};

const HEADER_COMMENT: &str = "! Ferry's mpif.h, for fixed and free form. Generated.\n";

const KINDS: [(&str, i64); 4] = [
    ("MPI_INTEGER_KIND", 4),
    ("MPI_ADDRESS_KIND", size_of::<isize>() as i64),
    ("MPI_OFFSET_KIND", 8),
    ("MPI_COUNT_KIND", 8),
];

/// In MPICH's ABI, a predefined attribute key is greater by 1 in Fortran. It has these high bits.
const MPICH_KEY_PREFIXES: [i64; 2] = [0x644, 0x660];

fn declare_parameter(fortran: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("      {fortran} {name}\n      PARAMETER ({name}={value})\n")
}

/// `handle` declares a handle, given its C type, its name and its value.
fn declare_constants(library: Library, handle: impl Fn(&str, &str, i32) -> String) -> String {
    let mut text: String =
        KINDS.map(|(name, kind)| declare_parameter("INTEGER", name, kind)).concat();
    for constant in list_constants(library) {
        let Constant { name, c_type, value } = constant;
        if name.starts_with("MPI_T_") || constant.is_pointer() {
            continue;
        }
        text += &match (c_type, name.strip_prefix("MPI_F_")) {
            (_, Some("STATUS_SIZE")) => declare_parameter("INTEGER", "MPI_STATUS_SIZE", value),
            (_, Some(field)) => declare_parameter("INTEGER", &format!("MPI_{field}"), value + 1),
            // C counts the terminator.
            ("int", _) if name.starts_with("MPI_MAX_") => {
                declare_parameter("INTEGER", name, value - 1)
            }
            ("int", _) if MPICH_KEY_PREFIXES.contains(&(value >> 20)) => {
                declare_parameter("INTEGER", name, value + 1)
            }
            ("int", _) => declare_parameter("INTEGER", name, value),
            ("MPI_Offset", _) => declare_parameter("INTEGER(KIND=MPI_OFFSET_KIND)", name, value),
            _ => handle(c_type, name, value as i32),
        };
    }
    text
}

pub fn generate_for_mpi(library: Library) -> String {
    let mut text =
        declare_constants(library, |_, name, value| declare_parameter("INTEGER", name, value));
    text += &declare_sentinels(library, false);
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        text += &declare_parameter("LOGICAL", name, ".FALSE.");
    }
    for owner in ["", "COMM_", "TYPE_", "WIN_"] {
        for operation in ["DUP", "NULL_COPY", "NULL_DELETE"] {
            text += &format!("      EXTERNAL MPI_{owner}{operation}_FN\n");
        }
    }
    text + "      EXTERNAL MPI_CONVERSION_FN_NULL\n"
}

pub fn generate_for_mpi_f08(library: Library) -> String {
    let constants = declare_constants(library, |c_type, name, value| {
        declare_parameter(&format!("TYPE({c_type})"), name, format_args!("{c_type}({value})"))
    });
    constants + &declare_sentinels(library, true)
}

/// The `mpif.h` for a 4-byte default `INTEGER`. Under any other its first declaration has an
/// invalid kind, and the error for the second one prints the first one's name.
pub fn generate_mpif_h(library: Library) -> String {
    let name = "MPI_8_BYTE_INTS_NEED_MPIFORT";
    format!(
        "{HEADER_COMMENT}! With an 8-byte default INTEGER, compile with mpifort, or put\n\
         ! include/ferry-integer8 first in the include path.\n      \
         INTEGER(8-KIND(0)), PARAMETER :: {name}=4\n{}{}",
        declare_parameter("INTEGER", "MPI_INTEGER_SIZE_CHECK", name),
        declare_header_names(library)
    )
}

/// The `mpif.h` for an 8-byte default `INTEGER`, up to its interfaces.
pub fn declare_integer8_constants(library: Library) -> String {
    let declarations = declare_header_names(library)
        .replace("      INTEGER MPI_", "      INTEGER(KIND=4) MPI_")
        .replace("      LOGICAL MPI_", "      LOGICAL(KIND=4) MPI_");
    format!("{HEADER_COMMENT}{declarations}")
}

fn declare_header_names(library: Library) -> String {
    let mut text = generate_for_mpi(library);
    let address = "INTEGER(KIND=MPI_ADDRESS_KIND)";
    // Not DOUBLE PRECISION, which -fdefault-real-8 would widen.
    let seconds = "REAL(KIND=8)";
    for (result, name) in
        [(seconds, "WTIME"), (seconds, "WTICK"), (address, "AINT_ADD"), (address, "AINT_DIFF")]
    {
        let names = format!("MPI_{name}, PMPI_{name}");
        text += &format!("      {result} {names}\n      EXTERNAL {names}\n");
    }
    text
}
