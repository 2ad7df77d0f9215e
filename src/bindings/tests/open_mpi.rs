//! The Open MPI ABI against conda-forge's Open MPI, and against Debian's where that is installed.

use crate::headers::{assert_same_lines, format_print_statement, parse_declared_constants, run_c};
use crate::{capture_stdout, find_build_tree, find_reference_mpi};
use ferry_codegen::{Library, generate_prototypes, load_chapters};
use ferry_test_harness::TestResult;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Open MPI 5 added these.
const ADDED_IN_OPEN_MPI_5: [&str; 7] =
    ["SESSION", "ABORT", "TOO_LARGE", "GUIDED", "STRINGTAG", "PSET", "MPI_F_"];

fn list_installations() -> TestResult<Vec<PathBuf>> {
    let debian = format!("/usr/lib/{}-linux-gnu/openmpi", std::env::consts::ARCH);
    let debian = Some(PathBuf::from(debian)).filter(|path| path.join("include/mpi.h").exists());
    match (find_reference_mpi("openmpi"), debian) {
        (Err(skip), None) => Err(skip),
        (reference, debian) => Ok(reference.into_iter().chain(debian).collect()),
    }
}

/// Each exported name, with the size of those that are data.
fn list_exports(library: &Path) -> BTreeMap<String, Option<String>> {
    let listing = capture_stdout(Command::new("nm").args(["-DP", "--defined-only"]).arg(library));
    let symbol = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, "B" | "D", _, size] => (name.to_owned(), Some(size.to_owned())),
        ref words => (words[0].to_owned(), None),
    };
    listing.lines().map(symbol).collect()
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

pub fn constants_match_mpi_h() -> TestResult {
    for vendor in list_installations()? {
        let header = vendor.join("include/mpi.h");
        let text = fs::read_to_string(&header).unwrap();
        let (mut statements, mut actual) = (String::new(), String::new());
        for (name, rust_type, value) in parse_declared_constants("open_mpi") {
            let is_too_new = ADDED_IN_OPEN_MPI_5.iter().any(|part| name.contains(part))
                && split_words(&text).all(|word| word != name);
            if rust_type != "usize" && !is_too_new {
                statements += &format_print_statement(&name);
                actual += &format!("{name} {value}\n");
            }
        }
        assert!(actual.lines().count() > 200);
        assert_same_lines(&actual, &run_c(&header, "", &statements));
    }
    Ok(())
}

pub fn handle_numbers_match_mpif_h() -> TestResult {
    let vendor = find_reference_mpi("openmpi")?;
    let expected = fs::read_to_string(vendor.join("include/mpif-handles.h")).unwrap();
    let mut handles = parse_declared_constants("open_mpi");
    // `MPI_FILE_NULL` is in another header.
    handles.retain(|(name, rust_type, _)| rust_type == "usize" && name != "MPI_FILE_NULL");
    assert!(handles.len() > 100);
    for (name, _, value) in handles {
        assert!(expected.contains(&format!("({name}={value})")), "{name}");
    }
    Ok(())
}

pub fn table_signatures_match_mpi_h() -> TestResult {
    let vendor = find_reference_mpi("openmpi")?;
    let header = vendor.join("include/mpi.h");
    let text = capture_stdout(Command::new("cc").arg("-E").arg(&header));
    let mut chapters = load_chapters(Library::OpenMpi);
    // The tool interface's events are not in the header, and nor is the rest of MPI 4.1.
    for chapter in &mut chapters {
        chapter.functions.retain(|function| text.contains(&format!(" {}(", function.name())));
    }
    // Open MPI omits this `const`.
    let declarations =
        generate_prototypes(&chapters).replace("const int array_of_partitions", "int list");
    assert!(declarations.matches("PMPI_").count() > 400);
    run_c(&header, &declarations, "");
    Ok(())
}

pub fn library_exports_all_header_symbols_with_matching_sizes() -> TestResult {
    let tree = find_build_tree()?;
    let actual = list_exports(&tree.join("lib/ferry/libmpi.so.40"));
    for vendor in list_installations()? {
        let header = fs::read_to_string(vendor.join("include/mpi.h")).unwrap();
        let mut expected = list_exports(&vendor.join("lib/libmpi.so"));
        let named: Vec<_> = split_words(&header).collect();
        expected.retain(|name, _| {
            named.contains(&name.as_str())
                || name.starts_with("mpi_fortran_")
                || name.contains("MPIX_")
        });
        // The library's upper-case names are Fortran's, where C's header has macros.
        expected.retain(|name, size| {
            size.is_some() || !name.starts_with("MPI_") || *name != name.to_uppercase()
        });
        // No standard has this function.
        expected.retain(|name, _| !name.ends_with("MPI_Session_set_info"));
        assert!(expected.len() > 900);
        for (name, size) in &expected {
            let actual_size = actual.get(name).unwrap_or_else(|| panic!("{name} is missing"));
            // Common blocks are padded, and the executable has its own.
            assert!(actual_size == size || name.starts_with("mpi_fortran_"), "{name}");
        }
    }
    Ok(())
}
