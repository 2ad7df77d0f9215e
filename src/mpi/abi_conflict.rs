//! Detects a process whose parts were linked against different MPI ABIs.

use ferry_sys::shared_object::{self, Dependency};

/// The name that `--abi` has for the ABI of `library`, if that defines `MPI_Init`.
fn classify_library(library: &str) -> Option<&'static str> {
    let (stem, version) = library.split_once(".so.")?;
    match (stem, version.split('.').next()?) {
        ("libmpi_abi", _) => Some("standard"),
        ("libmpi", "40") => Some("openmpi"),
        ("libmpi", "0" | "12") | ("libmpich", "12") => Some("mpich"),
        _ => None,
    }
}

/// A description of the first two ABIs in the process, with the fix, if it has more than one.
#[cold]
pub fn describe() -> Option<String> {
    let dependencies = shared_object::list_dependencies();
    let mut mpi_users =
        dependencies.iter().filter_map(|it| Some((it, classify_library(&it.needed)?)));
    let first = mpi_users.next()?;
    let second = mpi_users.find(|other| other.1 != first.1)?;
    let [first_text, second_text] = [first, second]
        .map(|(Dependency { object, needed }, abi)| format!("{object} needs {needed} ({abi})"));
    Some(format!(
        "this process has two MPI ABIs, which cannot share handles: {first_text}, and \
         {second_text}. Rebuild {} with --abi={} for mpicc, mpicxx or mpifort",
        first.0.object, second.1
    ))
}

/// [`describe`], as the end of an error message that two ABIs would explain.
#[cold]
pub fn format_hint() -> String {
    describe().map(|description| format!("; {description}")).unwrap_or_default()
}
