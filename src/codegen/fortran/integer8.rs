//! The `mpif.h` for compilers whose default `INTEGER` has 8 bytes. Its interfaces turn an argument
//! that the library would misread into a compile error.
//!
//! Dummy arguments have one letter, since no continuation syntax is valid in every source form. The
//! `PMPI` names get no interface, which would double the time that each include takes to compile.

use super::constants;
use super::interfaces::{Style, get_declared_type};
use super::procedures::{Access, Argument, Procedure, Role};
use crate::Library;
use crate::table::Shape;

pub fn generate_header(library: Library, procedures: &[Procedure]) -> String {
    let mut text = constants::declare_integer8_constants(library) + "      INTERFACE\n";
    for procedure in procedures.iter().filter(|it| it.has_ierror() && !it.function.large) {
        text += &declare_subroutine(procedure);
    }
    text += "      END INTERFACE\n";
    assert!(text.lines().all(|line| line.len() <= 72), "fixed form ends at column 72");
    text
}

fn declare_subroutine(procedure: &Procedure) -> String {
    let (mut dummies, mut declarations) = (String::new(), String::new());
    for (argument, dummy) in procedure.fortran_arguments().zip('a'..) {
        dummies += &format!("{dummy},");
        declarations += &declare_argument(procedure, argument, dummy);
    }
    let name = procedure.name();
    format!(
        "      SUBROUTINE MPI_{name}({dummies}z)\n{declarations}      INTEGER(4) z\n      \
         END SUBROUTINE\n"
    )
}

fn declare_argument(procedure: &Procedure, argument: &Argument, dummy: char) -> String {
    let is_scalar = argument.shape == Shape::Scalar
        && !matches!(
            argument.role,
            Role::Status | Role::Ranges | Role::Commands | Role::Argv | Role::Argvs
        );
    let fortran =
        match get_declared_type(procedure, argument, Style::Legacy { pointer: false }).as_str() {
            _ if matches!(argument.role, Role::Callback(_)) => {
                return format!("      EXTERNAL {dummy}\n");
            }
            "character(len=*)" => "CHARACTER(LEN=*)",
            "integer" => "INTEGER(4)",
            "logical" => "LOGICAL(4)",
            _ => "INTEGER(8)",
        };
    // A wider scalar input, such as the literal count 1, starts with the same value.
    let is_input = is_scalar && argument.access == Access::In && fortran.ends_with("(4)");
    if is_input || matches!(argument.role, Role::Choice | Role::DetachedBuffer | Role::BasePointer)
    {
        return format!(
            "      INTEGER(4) {dummy}(*)\n!GCC$ ATTRIBUTES NO_ARG_CHECK :: {dummy}\n!DIR$ IGNORE_TKR {dummy}\n"
        );
    }
    format!("      {fortran} {dummy}{}\n", if is_scalar { "" } else { "(*)" })
}
