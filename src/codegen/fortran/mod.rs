//! The Fortran bindings: the shims that `src/fortran` compiles, `mpif.h` and the modules' parts.
//!
//! `procedures` maps each C argument to Fortran. `shims` generates the Rust that converts it and
//! `interfaces` the Fortran that declares it.

mod constants;
mod extras;
mod integer8;
mod interfaces;
mod procedures;
mod sentinels;
mod shims;
mod symbols;

use crate::Library;
use crate::functions::TABLE_DIRECTORY;
use crate::table::Trait;

/// The handle types, as `mpi_f08` names them after `MPI_`.
const HANDLE_TYPES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

/// The build script of a Fortran library's crate: writes `c.rs` and `shims.rs` into `OUT_DIR`.
pub fn build(library: Library) {
    println!("cargo::rerun-if-changed={TABLE_DIRECTORY}");
    let output_directory = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let mut procedures = procedures::load_procedures();
    procedures
        .retain(|it| library != Library::Standard || !it.function.has_trait(Trait::Extension));
    let c_functions = shims::declare_c_functions(&procedures, library);
    procedures.retain(|procedure| library != Library::OpenMpi || !procedure.function.large);
    let shims = shims::generate_shims(&procedures, library) + &extras::generate_extras(library);
    for (name, code) in [("c", c_functions), ("shims", shims)] {
        std::fs::write(format!("{output_directory}/{name}.rs"), code).expect("OUT_DIR is writable");
    }
}

/// `mpif.h`, and the files that the modules in `src/fortran/modules` include, by name.
pub fn generate_sources(library: Library) -> [(&'static str, String); 11] {
    let mut procedures = procedures::load_procedures();
    procedures.retain(|procedure| !procedure.function.has_trait(Trait::Extension));
    procedures.retain(|procedure| library != Library::OpenMpi || !procedure.function.large);
    [
        ("mpif.h", constants::generate_mpif_h(library)),
        ("mpif_integer8.h", integer8::generate_header(library, &procedures)),
        ("mpi_constants.inc", constants::generate_for_mpi(library)),
        ("mpi_f08_constants.inc", constants::generate_for_mpi_f08(library)),
        ("status_fields.inc", interfaces::declare_status_fields(library)),
        ("handle_types.inc", interfaces::declare_handle_types()),
        ("handle_comparisons.inc", interfaces::define_handle_comparisons()),
        ("sizeof.inc", interfaces::declare_sizeof()),
        ("mpi_interfaces.inc", interfaces::generate_for_mpi(&procedures)),
        ("mpi_f08_interfaces.inc", interfaces::generate_for_mpi_f08(&procedures, false)),
        ("mpi_f08ts_interfaces.inc", interfaces::generate_for_mpi_f08(&procedures, true)),
    ]
}
