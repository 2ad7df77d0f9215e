//! The shared libraries' exports and dependencies.

use crate::{capture_stdout, find_build_tree, find_mpich};
use ferry_test_harness::TestResult;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

const MPICH_SONAMES: [&str; 3] = ["libmpi.so.12", "libmpich.so.12", "libmpi.so.0"];

/// Each exported name, with its `nm` letter and its address.
fn list_exports(library: &Path) -> BTreeMap<String, (String, String)> {
    let listing = capture_stdout(Command::new("nm").args(["-DP", "--defined-only"]).arg(library));
    let symbol = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        (words[0].to_owned(), (words[1].to_owned(), words[2].to_owned()))
    };
    listing.lines().map(symbol).collect()
}

fn list_mpi_symbols(library: &Path) -> BTreeSet<String> {
    let is_mpi =
        |name: &String| ["MPI_", "PMPI_", "MPIX_", "PMPIX_"].iter().any(|it| name.starts_with(it));
    list_exports(library).into_keys().filter(is_mpi).collect()
}

pub fn standard_library_exports_exactly_mpi_abi_h_functions() -> TestResult {
    let (tree, mpich) = (find_build_tree()?, find_mpich()?);
    let header = std::fs::read_to_string(mpich.join("include/mpi_abi.h")).unwrap();
    let prototypes = header.lines().filter(|line| !line.starts_with(['#', ' ', 't', '/']));
    let names = prototypes.filter_map(|line| line.split_once('(')?.0.split(' ').nth(1));
    // The MPI Forum's header declares these too, and MPICH's copy does not.
    let names = names.chain([
        "MPI_Psend_init_c",
        "MPI_Precv_init_c",
        "PMPI_Psend_init_c",
        "PMPI_Precv_init_c",
    ]);
    let expected: BTreeSet<_> =
        names.filter(|name| !name.contains("MPIX_")).map(String::from).collect();
    let actual: BTreeSet<_> = list_exports(&tree.join("lib/libmpi_abi.so.1")).into_keys().collect();
    assert!(actual.len() > 1300);
    assert_eq!(Vec::from_iter(actual.symmetric_difference(&expected)), [""; 0]);
    Ok(())
}

pub fn mpich_libraries_export_every_mpich_mpi_symbol() -> TestResult {
    let (tree, mpich) = (find_build_tree()?, find_mpich()?);
    let mut required = list_mpi_symbols(&mpich.join("lib/libmpi.so.12"));
    required.extend(["MPIR_Dup_fn", "MPI_Type_struct", "MPI_Errhandler_set"].map(String::from));
    for soname in MPICH_SONAMES {
        let actual = list_exports(&tree.join("lib/ferry").join(soname));
        let missing = required.iter().filter(|name| !actual.contains_key(*name));
        assert_eq!(Vec::from_iter(missing), [""; 0], "{soname}");
    }
    Ok(())
}

pub fn each_function_is_a_weak_alias_of_its_pmpi_symbol() -> TestResult {
    let tree = find_build_tree()?;
    for library in ["lib/libmpi_abi.so.1", "lib/ferry/libmpi.so.12", "lib/ferry/libmpi.so.40"] {
        let symbols = list_exports(&tree.join(library));
        for (name, (symbol_type, address)) in
            symbols.iter().filter(|(name, _)| name.starts_with("PMPI_"))
        {
            assert_eq!(symbol_type, "T", "{name}");
            assert_eq!(symbols[&name[1..]], ("W".to_owned(), address.clone()), "{name}");
        }
    }
    Ok(())
}

pub fn each_library_has_its_soname_and_depends_only_on_glibc() -> TestResult {
    let tree = find_build_tree()?;
    let vendors = MPICH_SONAMES.into_iter().chain([
        "libmpicxx.so.12",
        "libmpichcxx.so.12",
        "libmpi.so.40",
        "libmpi_cxx.so.40",
    ]);
    for (directory, soname) in
        vendors.map(|name| ("lib/ferry", name)).chain([("lib", "libmpi_abi.so.1")])
    {
        let dynamic = capture_stdout(
            Command::new("readelf").arg("-d").arg(tree.join(directory).join(soname)),
        );
        let entries = |tag| dynamic.lines().filter(move |line| line.contains(tag));
        assert!(
            entries("(SONAME)").any(|line| line.ends_with(&format!("[{soname}]"))),
            "{dynamic}"
        );
        let glibc = ["[libc.", "[libm.", "[libdl.", "[libpthread.", "[ld-"];
        assert!(
            entries("(NEEDED)").all(|line| glibc.iter().any(|part| line.contains(part))),
            "{dynamic}"
        );
    }
    Ok(())
}
