//! Constants, layouts and signatures.

use crate::{ROOT, capture_stdout, find_mpich, find_reference_mpi};
use ferry_bindings::abi::{Abi, Mpich, OpenMpi, Standard, mpich as mpich_abi, open_mpi, standard};
use ferry_codegen::{Library, generate_prototypes, load_chapters};
use ferry_test_harness::TestResult;
use std::collections::BTreeSet;
use std::fs;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;

fn get_ferry_header() -> PathBuf {
    Path::new(ROOT).join("include/mpi.h")
}

/// Builds `declarations` and a `main` of `statements` against `header`, runs it, and returns its
/// stdout.
pub fn run_c(header: &Path, declarations: &str, statements: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let (source, executable) = (directory.path().join("test.c"), directory.path().join("test"));
    let includes = "#include <stddef.h>\n#include <stdio.h>";
    let main = format!("int main(void) {{\n{statements}\nreturn 0;\n}}");
    fs::write(&source, format!("{includes}\n{declarations}\n{main}\n")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-std=gnu11", "-I"]).arg(header.parent().unwrap()).arg("-include").arg(header);
    capture_stdout(cc.arg(source).arg("-o").arg(&executable));
    capture_stdout(&mut Command::new(executable))
}

pub fn assert_same_lines(actual: &str, expected: &str) {
    assert_eq!(actual.lines().count(), expected.lines().count());
    actual
        .lines()
        .zip(expected.lines())
        .for_each(|(actual, expected)| assert_eq!(actual, expected));
}

/// The names of a header's macros and enumerators.
fn list_constant_names(header: &Path) -> BTreeSet<String> {
    let text = capture_stdout(Command::new("cc").args(["-E", "-dD"]).arg(header));
    let name = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", name, _, ..] | [name, "=", ..] => Some(name.to_owned()),
        _ => None,
    };
    let is_constant = |name: &String| name.starts_with("MPI_") && *name == name.to_uppercase();
    text.lines().filter_map(name).filter(is_constant).collect()
}

/// A statement that prints `expression` and its value.
pub fn format_print_statement(expression: &str) -> String {
    format!("printf(\"%s %lld\\n\", \"{expression}\", (long long)({expression}));\n")
}

pub fn header_constants_and_their_types_match_mpi_abi_h() -> TestResult {
    let mpich = find_mpich()?;
    let reference_header = mpich.join("include/mpi_abi.h");
    let names = list_constant_names(&reference_header);
    assert!(names.len() > 350);
    assert_eq!(list_constant_names(&get_ferry_header()), names);
    let values: String = names.iter().map(|name| format_print_statement(name)).collect();
    assert_same_lines(
        &run_c(&get_ferry_header(), "", &values),
        &run_c(&reference_header, "", &values),
    );

    // MPICH's header is included, so the casts in Ferry's macros name its types.
    let header_text = fs::read_to_string(get_ferry_header()).unwrap();
    let macros =
        header_text.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let same_type = |(name, value)| {
        format!("_Static_assert(_Generic({name}, typeof({value}): 1, default: 0), \"{name}\");\n")
    };
    let checks = macros.filter(|(name, _)| names.contains(*name)).map(same_type);
    run_c(&reference_header, &checks.collect::<String>(), "");
    Ok(())
}

pub fn header_typedefs_match_mpi_abi_h() -> TestResult {
    let mpich = find_mpich()?;
    let header_text = fs::read_to_string(get_ferry_header()).unwrap();
    let typedefs: Vec<_> = header_text
        .lines()
        .filter(|line| line.starts_with("typedef") && line.ends_with(';'))
        .collect();
    assert!(typedefs.len() > 40);
    // C11 allows a typedef to be repeated only with the same type.
    run_c(&mpich.join("include/mpi_abi.h"), &typedefs.join("\n"), "");
    Ok(())
}

pub fn table_signatures_match_both_mpich_headers() -> TestResult {
    let mpich = find_mpich()?;
    for (library, header) in [(Library::Standard, "mpi_abi.h"), (Library::Mpich, "mpi.h")] {
        let chapters = load_chapters(library);
        let names = chapters.iter().flat_map(|chapter| &chapter.functions).map(|f| f.name());
        let no_macros: String =
            names.map(|name| format!("#undef {name}\n#undef P{name}\n")).collect();
        // A second declaration with other types does not compile.
        run_c(
            &mpich.join("include").join(header),
            &(no_macros + &generate_prototypes(&chapters)),
            "",
        );
    }
    Ok(())
}

/// The name, Rust type and value of each constant in the ABI's `constants.rs`.
pub fn parse_declared_constants(abi: &str) -> Vec<(String, String, i64)> {
    let source = fs::read_to_string(format!("{ROOT}/src/constants/{abi}.rs")).unwrap();
    let parse = |constant: &str| {
        let (name, rest) = constant.split_once(": ").unwrap();
        let (rust_type, value) = rest.split_once(" = ").unwrap();
        let value = value.split([' ', ';']).next().unwrap().trim_end_matches("isize");
        let value = match value.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16).unwrap(),
            None => value.parse().unwrap(),
        };
        (name.to_owned(), rust_type.to_owned(), value)
    };
    source.lines().filter_map(|line| line.strip_prefix("pub const ")).map(parse).collect()
}

pub fn mpich_constants_match_its_mpi_h() -> TestResult {
    let mpich = find_mpich()?;
    let (mut statements, mut actual) = (String::new(), String::new());
    for (name, rust_type, value) in parse_declared_constants("mpich") {
        let expression = if rust_type == "usize" { format!("(unsigned){name}") } else { name };
        statements += &format_print_statement(&expression);
        actual += &format!("{expression} {value}\n");
    }
    assert!(actual.lines().count() > 300);
    assert_same_lines(&actual, &run_c(&mpich.join("include/mpi.h"), "", &statements));
    Ok(())
}

fn check_layout<A: Abi>(header: &Path, public_fields: [usize; 3]) {
    let handles = "Comm Datatype Errhandler Group Info Message Op Request Session Win";
    let sizes = handles.split(' ').map(|handle| (handle, size_of::<A::Handle>()));
    let pointer = size_of::<usize>();
    let others = [("Aint", pointer), ("File", pointer), ("Count", 8), ("Offset", 8)];
    let sizes = sizes.chain(others).chain([("Status", size_of::<A::Status>())]);
    let fields = ["SOURCE", "TAG", "ERROR"].map(|name| format!("offsetof(MPI_Status, MPI_{name})"));
    let checks = sizes
        .map(|(name, size)| (format!("sizeof(MPI_{name})"), size))
        .chain(fields.into_iter().zip(public_fields))
        .chain([(format!("_Alignof(MPI_Status) % {}", align_of::<A::Status>()), 0)]);
    let (statements, actual): (String, String) = checks
        .map(|(expression, value)| {
            (format_print_statement(&expression), format!("{expression} {value}\n"))
        })
        .unzip();
    assert_same_lines(&actual, &run_c(header, "", &statements));
}

macro_rules! public_fields {
    ($status:ty) => {
        [
            offset_of!($status, MPI_SOURCE),
            offset_of!($status, MPI_TAG),
            offset_of!($status, MPI_ERROR),
        ]
    };
}

pub fn sizes_and_layouts_match_ferry_header() -> TestResult {
    let standard_fields = public_fields!(standard::constants::MPI_Status);
    check_layout::<Standard>(&get_ferry_header(), standard_fields);
    Ok(())
}

pub fn sizes_and_layouts_match_open_mpi_header() -> TestResult {
    let fields = public_fields!(open_mpi::constants::MPI_Status);
    check_layout::<OpenMpi>(&find_reference_mpi("openmpi")?.join("include/mpi.h"), fields);
    Ok(())
}

pub fn sizes_and_layouts_match_mpich_headers() -> TestResult {
    let mpich = find_mpich()?;
    let standard_fields = public_fields!(standard::constants::MPI_Status);
    check_layout::<Standard>(&mpich.join("include/mpi_abi.h"), standard_fields);
    check_layout::<Mpich>(
        &mpich.join("include/mpi.h"),
        public_fields!(mpich_abi::constants::MPI_Status),
    );
    Ok(())
}

pub fn header_compiles_as_strict_c89_c99_and_c17() -> TestResult {
    for standard in ["-std=c89", "-std=c99", "-std=c17"] {
        let strict = ["-pedantic", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"];
        let mut cc = Command::new("cc");
        capture_stdout(
            cc.args([standard, "-fsyntax-only", "-x", "c"]).args(strict).arg(get_ferry_header()),
        );
    }
    Ok(())
}
