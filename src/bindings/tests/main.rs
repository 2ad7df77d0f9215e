//! Ferry's header, constants and libraries against MPICH's and Open MPI's, which
//! `tools/peer` installs.

mod headers;
mod open_mpi;
mod symbols;

use ferry_test_harness::{Skip, TestResult};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn main() -> ExitCode {
    ferry_test_harness::run_tests![
        headers::header_constants_and_their_types_match_mpi_abi_h,
        headers::header_typedefs_match_mpi_abi_h,
        headers::table_signatures_match_both_mpich_headers,
        headers::mpich_constants_match_its_mpi_h,
        headers::sizes_and_layouts_match_ferry_header,
        headers::sizes_and_layouts_match_open_mpi_header,
        headers::sizes_and_layouts_match_mpich_headers,
        headers::header_compiles_as_strict_c89_c99_and_c17,
        open_mpi::constants_match_mpi_h,
        open_mpi::handle_numbers_match_mpif_h,
        open_mpi::table_signatures_match_mpi_h,
        open_mpi::library_exports_all_header_symbols_with_matching_sizes,
        symbols::standard_library_exports_exactly_mpi_abi_h_functions,
        symbols::mpich_libraries_export_every_mpich_mpi_symbol,
        symbols::each_function_is_a_weak_alias_of_its_pmpi_symbol,
        symbols::each_library_has_its_soname_and_depends_only_on_glibc,
    ]
}

fn find_mpich() -> TestResult<PathBuf> {
    find_reference_mpi("mpich")
}

fn find_reference_mpi(name: &str) -> TestResult<PathBuf> {
    let found = Command::new(format!("{ROOT}/tools/peer")).args(["prefix", name]).output().unwrap();
    match found.status.success() {
        true => Ok(String::from_utf8(found.stdout).unwrap().trim_end().into()),
        false => Err(Skip(String::from_utf8_lossy(&found.stderr).trim().to_owned())),
    }
}

fn find_build_tree() -> TestResult<PathBuf> {
    let tree =
        Path::new(ROOT).join(std::env::var_os("FERRY_TEST_TREE").unwrap_or("build/dev".into()));
    if tree.exists() { Ok(tree) } else { Err(Skip("no built tree: run 'make PROFILE=dev'".into())) }
}

fn capture_stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
