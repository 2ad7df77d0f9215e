//! Makes the dynamic loader resolve an application's MPI library to Ferry's, whichever MPI it was
//! built with.
//!
//! `LD_LIBRARY_PATH` is used alone if the binary's dynamic section shows that it suffices.
//! Otherwise the auditor (`loader/auditor.c`) is added, which intercepts every library lookup.

use super::elf_dependencies::{self, ElfDependencies};
use crate::failure::Failure;
use crate::install_prefix::InstallPrefix;
use crate::node_plan::Variables;
use crate::sys::{self, is_executable};
use ferry_config::{AbiChoice, Settings};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Older loaders send every call between libraries through a slow path when there is an auditor.
const MIN_CHEAP_AUDITING_GLIBC: [u32; 2] = [2, 35];

/// With an auditor, glibc sizes static thread-local storage before it loads a program's libraries.
/// Its own reserve is too small for some, such as jemalloc.
const TLS_RESERVE: &str = "glibc.rtld.optional_static_tls=8192";

/// Returns the value that an environment variable would otherwise have in the application.
pub trait VariableLookup: Fn(&str) -> Option<OsString> {}
impl<F: Fn(&str) -> Option<OsString>> VariableLookup for F {}

pub fn build_program_variables(
    prefix: &InstallPrefix,
    program: &Path,
    arguments: impl Iterator<Item = PathBuf>,
    get_variable: impl VariableLookup,
) -> Result<Variables, Failure> {
    let abi = read_forced_abi(&get_variable)?;
    let is_forced = abi.is_some();
    let program_dependencies = ElfDependencies::read(program);
    let is_provided = |name: &&String| {
        is_forced && elf_dependencies::is_core_library(name)
            || get_library_directories(prefix).iter().any(|dir| dir.join(name).exists())
    };
    if let Some(name) = program_dependencies
        .iter()
        .flat_map(|dependencies| &dependencies.mpi_libraries)
        .find(|n| !is_provided(n))
    {
        return Err(make_missing_library_error(program, name, prefix));
    }
    // A program without MPI may be a wrapper, such as `env` or `perf`, around one with it.
    let is_wrapper = program_dependencies.is_none();
    let dependencies = program_dependencies.or_else(|| {
        arguments.filter(|path| is_executable(path)).find_map(|path| ElfDependencies::read(&path))
    });
    let is_valgrind = program.ends_with("valgrind");
    let uses_auditor = match &dependencies {
        _ if is_forced => true,
        Some(dependencies) if dependencies.bypasses_library_path => true,
        // A wrapper may prepend a vendor's directory, but not for a standard-ABI binary.
        Some(dependencies) if !is_wrapper || dependencies.is_standard_abi() => false,
        // With any auditor, Valgrind reports bad frees in glibc's own clean-up.
        Some(_) if is_valgrind => false,
        _ => is_auditing_cheap(),
    };
    match validate_prefix_path(prefix) {
        Err(_) if dependencies.is_none() && !is_forced => Ok(Variables::new()),
        checked => checked.map(|()| {
            let mut variables = build_loader_variables(prefix, uses_auditor, abi, &get_variable);
            variables.extend(build_valgrind_options(prefix, &get_variable).filter(|_| is_valgrind));
            variables
        }),
    }
}

/// Valgrind splits its options at spaces, and stops if the file is missing.
fn build_valgrind_options(
    prefix: &InstallPrefix,
    get_variable: &impl VariableLookup,
) -> Option<(OsString, OsString)> {
    const NAME: &str = "VALGRIND_OPTS";
    let file = prefix.compat_directory().join("valgrind.supp");
    let file = file.to_str().filter(|path| !path.contains(char::is_whitespace) && file.exists())?;
    let mut options = OsString::from(format!("--suppressions={file} "));
    options.extend(get_variable(NAME));
    Some((NAME.into(), options))
}

/// The loader variables for an executable that cannot be inspected.
pub fn build_generic_variables(
    prefix: &InstallPrefix,
    get_variable: impl VariableLookup,
) -> Result<Variables, Failure> {
    validate_prefix_path(prefix)?;
    let abi = read_forced_abi(&get_variable)?;
    Ok(build_loader_variables(prefix, abi.is_some() || is_auditing_cheap(), abi, &get_variable))
}

fn get_library_directories(prefix: &InstallPrefix) -> [PathBuf; 2] {
    [prefix.compat_directory(), prefix.library_directory()]
}

fn build_loader_variables(
    prefix: &InstallPrefix,
    uses_auditor: bool,
    abi: Option<String>,
    get_variable: &impl VariableLookup,
) -> Variables {
    let prepend = |name: &str, ferry_items: &[PathBuf]| {
        let ferry_items = ferry_items.iter().map(|item| item.as_os_str().as_bytes());
        let old = get_variable(name).filter(|old| !old.is_empty());
        let old = old.iter().flat_map(|old| old.as_bytes().split(|&byte| byte == b':'));
        let others = old.filter(|item| ferry_items.clone().all(|ferry_item| ferry_item != *item));
        let items: Vec<_> = ferry_items.clone().chain(others).map(OsStr::from_bytes).collect();
        (name.into(), items.join(OsStr::new(":")))
    };
    let mut variables = vec![prepend("LD_LIBRARY_PATH", &get_library_directories(prefix))];
    let auditor = prefix.compat_directory().join("ferry-auditor.so");
    if uses_auditor && auditor.exists() {
        variables.push(prepend("LD_AUDIT", &[auditor]));
        // The last value of a tunable takes precedence, and that is the user's.
        variables.push(prepend("GLIBC_TUNABLES", &[TLS_RESERVE.into()]));
    }
    variables.extend(abi.map(|abi| ("FERRY_ABI".into(), abi.into())));
    variables
}

/// Returns `FERRY_ABI` in the spelling that the auditor parses.
fn read_forced_abi(get_variable: &impl VariableLookup) -> Result<Option<String>, Failure> {
    let variable = get_variable("FERRY_ABI").map(|value| ("FERRY_ABI", value));
    let settings = Settings::read(&variable.into_iter().collect()).map_err(Failure::usage)?;
    Ok((settings.abi != AbiChoice::Auto).then(|| format!("{:?}", settings.abi).to_lowercase()))
}

fn is_auditing_cheap() -> bool {
    sys::is_glibc_at_least(MIN_CHEAP_AUDITING_GLIBC)
}

fn validate_prefix_path(prefix: &InstallPrefix) -> Result<(), Failure> {
    match prefix.root.as_os_str().as_bytes().iter().find(|byte| b":;".contains(byte)) {
        Some(&byte) => Err(Failure::new(format!(
            "the loader cannot be pointed at {:?}, since that path contains {:?}; move Ferry",
            prefix.root, byte as char
        ))),
        None => Ok(()),
    }
}

fn make_missing_library_error(program: &Path, library: &str, prefix: &InstallPrefix) -> Failure {
    let hint = if elf_dependencies::is_core_library(library) {
        ", or name its ABI with --abi"
    } else {
        ""
    };
    let message = format!(
        "{program:?} needs a library that Ferry does not have in {:?} ({library}). Rebuild it \
         with Ferry's mpicc or mpifort{hint}",
        prefix.library_directory()
    );
    Failure::with_status(126, message)
}
