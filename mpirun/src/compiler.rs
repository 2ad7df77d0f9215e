//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with Ferry's headers and libraries added.

use crate::failure::Failure;
use crate::help_item::HelpItem;
use crate::install_prefix::InstallPrefix;
use ferry_config::{AbiChoice, Environment, Settings, Value};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

const COMPILER_VARIABLES: [&str; 3] = ["FERRY_CC", "FERRY_CXX", "FERRY_FC"];
const ABI_VARIABLE: &str = "FERRY_ABI";
const COMPILE_ONLY_FLAGS: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

pub const OPTIONS: &[HelpItem] = &[
    HelpItem {
        names: &["-show", "--showme", "-link_info"],
        value: "",
        help: "print the command instead of running it",
    },
    HelpItem {
        names: &["-compile_info"],
        value: "",
        help: "print the command without what linking needs",
    },
    HelpItem {
        names: &["--showme"],
        value: ":PART",
        help: "print compile, link, command, incdirs, libdirs, libs or version",
    },
    HelpItem {
        names: &["--abi"],
        value: "=NAME",
        help: "compile for the ABI of mpich or openmpi, to use libraries that were built with it",
    },
    HelpItem { names: &["-static-mpi"], value: "", help: "link Ferry's static library" },
    HelpItem { names: &["-cc", "-cxx", "-fc"], value: "=COMMAND", help: "use this compiler once" },
];

pub fn run(language: Language, arguments: &[OsString]) -> Result<(), Failure> {
    let prefix = InstallPrefix::find()?;
    let (settings, arguments) = read_settings(arguments)?;
    let vendor = match settings.abi {
        AbiChoice::Auto | AbiChoice::Standard => None,
        AbiChoice::Mpich => Some("mpich"),
        AbiChoice::OpenMpi => Some("openmpi"),
    };
    let files = AbiFiles::find(&prefix, language, vendor)?;
    let (mut compiler, flags) = get_default_compiler(language, &prefix, settings)?;
    let (mut query, mut link_statically, mut passthrough) = (None, false, Vec::new());
    for argument in &arguments {
        let text = argument.to_str().unwrap_or_default();
        let option = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or_default();
        match option.split_once(['=', ':']).unwrap_or((option, "")) {
            ("static-mpi" | "static_mpi", "") => link_statically = true,
            ("cc" | "cxx" | "fc" | "f77" | "f90", command) if !command.trim().is_empty() => {
                compiler = command.into()
            }
            ("show" | "showme" | "link_info" | "link-info", "") => query = Some("all"),
            ("compile_info" | "compile-info", "") => query = Some("all but link"),
            ("showme", part) => query = Some(part),
            _ => passthrough.push(argument.clone()),
        }
    }

    let compiler: Vec<OsString> = compiler.split_whitespace().map(Into::into).collect();
    let mut compile = vec![join_flag("-I", &files.include_directory)];
    let has_integer8 =
        language == Language::Fortran && selects_integer8(&[&compiler[..], &passthrough].concat());
    if has_integer8 {
        compile.insert(0, join_flag("-I", files.include_directory.join("ferry-integer8")));
    }
    compile.extend(flags.split_whitespace().map(Into::into));
    if let (Some(vendor), true) = (vendor, link_statically) {
        return Err(Failure::usage(format!(
            "there is no static library for the {vendor} ABI: omit -static-mpi, or use --abi=standard"
        )));
    }
    let link = build_link_flags(&files, link_statically);
    let is_linking =
        !passthrough.iter().any(|argument| COMPILE_ONLY_FLAGS.iter().any(|flag| argument == flag))
            && (query.is_some() || passthrough.iter().any(|argument| may_be_input(argument)));
    let command = |link: &[OsString]| [&compiler, &compile, &passthrough, link].concat();
    let mut full_command = command(if is_linking { &link } else { &[] });
    if is_linking && vendor.is_some() {
        // The application's own run path may have the vendor's libraries, under the same sonames.
        let index = compiler.len() + compile.len();
        full_command.splice(index..index, build_run_path_flags(&files.library_directory));
    }

    print_command(&match query {
        None if has_integer8 => return run_with_integer8_note(&full_command),
        None => return Err(execute(&full_command)),
        Some("all") => full_command,
        Some("all but link") => command(&[]),
        Some("command") => compiler,
        Some("compile") => compile,
        Some("link") => link,
        Some("incdirs") => vec![files.include_directory.into()],
        Some("libdirs") => vec![files.library_directory.into()],
        Some("libs") => files.libraries.iter().map(Into::into).collect(),
        Some("version") => return crate::print(format!("{}\n", crate::VERSION)),
        Some(other) => {
            return Err(Failure::usage(format!(
                "--showme has no part {other:?}: use command, compile, link, incdirs, libdirs, \
                 libs or version"
            )));
        }
    })
}

/// Where one ABI's headers and libraries are.
struct AbiFiles {
    include_directory: PathBuf,
    library_directory: PathBuf,
    /// The names for `-l`.
    libraries: Vec<String>,
}

impl AbiFiles {
    fn find(
        prefix: &InstallPrefix,
        language: Language,
        vendor: Option<&str>,
    ) -> Result<Self, Failure> {
        let select =
            |libraries: [String; 2]| libraries[usize::from(language != Language::Fortran)..].into();
        let Some(vendor) = vendor else {
            return Ok(Self {
                include_directory: prefix.include_directory(),
                library_directory: prefix.library_directory(),
                libraries: select(["ferry_fortran".into(), "mpi_abi".into()]),
            });
        };
        let include_directory = prefix.include_directory().join(format!("ferry-{vendor}"));
        // Otherwise the compiler could silently find the system's header.
        if !include_directory.join("mpi.h").exists() {
            return Err(Failure::new(format!(
                "{include_directory:?} has no mpi.h: build all of Ferry with 'make', not 'make c-only'"
            )));
        }
        let libraries = select([format!("ferry_{vendor}_fortran"), format!("ferry_{vendor}")]);
        Ok(Self { include_directory, library_directory: prefix.compat_directory(), libraries })
    }
}

/// Returns the settings, in which `--abi` overrides `FERRY_ABI`, and the other arguments.
fn read_settings(arguments: &[OsString]) -> Result<(Settings, Vec<OsString>), Failure> {
    // An invalid unrelated setting must not stop a build.
    let names = COMPILER_VARIABLES.into_iter().chain([ABI_VARIABLE]);
    let mut environment: Environment =
        names.filter_map(|name| Some((name, std::env::var_os(name)?))).collect();
    let (mut arguments, mut others) = (arguments.iter(), Vec::new());
    while let Some(argument) = arguments.next() {
        let abi = match argument.as_bytes().strip_prefix(b"--abi") {
            Some([]) => arguments.next().map_or(&[][..], |value| value.as_bytes()),
            Some([b'=', value @ ..]) => value,
            _ => {
                others.push(argument.clone());
                continue;
            }
        };
        let abi = String::from_utf8_lossy(abi);
        if AbiChoice::parse(&abi).is_none() {
            return Err(Failure::usage(format!(
                "--abi is {abi:?}: use standard, mpich or openmpi"
            )));
        }
        environment.set(ABI_VARIABLE, &abi);
    }
    Ok((Settings::read(&environment).map_err(Failure::usage)?, others))
}

/// The command, and the flags that Ferry needs it to get.
fn get_default_compiler(
    language: Language,
    prefix: &InstallPrefix,
    settings: Settings,
) -> Result<(String, String), Failure> {
    Ok(match language {
        Language::C => (settings.c_compiler, String::new()),
        Language::Cxx => (settings.cxx_compiler, String::new()),
        Language::Fortran => get_fortran_compiler(prefix, settings.fortran_compiler)?,
    })
}

/// Module files are specific to the compiler that created them, so `make` records that one.
fn get_fortran_compiler(
    prefix: &InstallPrefix,
    configured: String,
) -> Result<(String, String), Failure> {
    let record = std::fs::read_to_string(prefix.compat_directory().join("fortran-compiler"))
        .map_err(|_| {
            Failure::new(
            "this Ferry was built without a Fortran compiler: install gfortran, or name another \
             with 'make FC=...', and build it again"
                .to_owned(),
        )
        })?;
    let (built_with, flags) = record.split_once('\n').unwrap_or((&record, ""));
    Ok((if configured == "auto" { built_with.to_owned() } else { configured }, flags.to_owned()))
}

/// Whether the last option that sets the default `INTEGER`'s size makes it 8 bytes.
fn selects_integer8(argv: &[OsString]) -> bool {
    let parse_option = |(index, argument): (usize, &OsString)| match argument.to_str()? {
        "-fdefault-integer-8" | "-i8" => Some(true),
        "-fno-default-integer-8" | "-i4" => Some(false),
        "-integer-size" => Some(argv.get(index + 1)? == "64"),
        _ => None,
    };
    argv.iter().enumerate().rev().find_map(parse_option).unwrap_or(false)
}

/// The compiler's errors about an argument's kind do not name the option that causes them.
fn run_with_integer8_note(argv: &[OsString]) -> Result<(), Failure> {
    let status = build_command(argv).status().map_err(|error| make_start_error(argv, error))?;
    if status.success() {
        return Ok(());
    }
    eprintln!(
        "mpifort: note: the default INTEGER has 8 bytes here, but MPI's INTEGER and LOGICAL \
         arguments have 4. If an error above is in an MPI call, declare its arguments with \
         KIND=MPI_INTEGER_KIND, or compile without -fdefault-integer-8 or -i8."
    );
    std::process::exit(status.code().unwrap_or(1))
}

/// Without any input, as in `mpicc -v`, our library would make the compiler try to link.
fn may_be_input(argument: &OsStr) -> bool {
    let argument = argument.as_bytes();
    argument == b"-"
        || !argument.starts_with(b"-")
        || argument.starts_with(b"-l")
        || argument.starts_with(b"-Wl,")
}

fn build_link_flags(files: &AbiFiles, statically: bool) -> Vec<OsString> {
    let AbiFiles { library_directory: lib, libraries, .. } = files;
    let mut flags = vec![join_flag("-L", lib)];
    if statically {
        // Named with -l, since a path would be read as source after `-x c`.
        flags.extend(libraries.iter().map(|name| format!("-l:lib{name}.a").into()));
        flags.extend(["-lpthread", "-ldl", "-lm"].map(Into::into));
        return flags;
    }
    flags.extend(build_run_path_flags(lib));
    flags.push("-Wl,--enable-new-dtags".into());
    flags.extend(libraries.iter().map(|name| join_flag("-l", name)));
    flags
}

fn build_run_path_flags(directory: &Path) -> Vec<OsString> {
    match directory.as_os_str().as_bytes().contains(&b',') {
        true => vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), directory.into()],
        false => vec![join_flag("-Wl,-rpath,", directory)],
    }
}

fn join_flag(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([flag.as_ref(), value.as_ref()])
}

fn execute(argv: &[OsString]) -> Failure {
    make_start_error(argv, build_command(argv).exec())
}

fn build_command(argv: &[OsString]) -> Command {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    // Otherwise FERRY_CC=mpicc would recurse forever.
    for name in COMPILER_VARIABLES {
        command.env_remove(name);
    }
    command
}

fn make_start_error(argv: &[OsString], error: std::io::Error) -> Failure {
    let mut failure = Failure::cannot_run(&argv[0], error);
    failure.append_clause("FERRY_CC, FERRY_CXX and FERRY_FC choose the compilers");
    failure
}

/// Prints `argv` with shell quoting. Build systems often split the line at spaces instead, so
/// arguments are quoted only where required.
fn print_command(argv: &[OsString]) -> Result<(), Failure> {
    let is_shell_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(byte);
    let quoted = argv.iter().map(|argument| match argument.as_bytes() {
        safe if !safe.is_empty() && safe.iter().all(is_shell_safe) => safe.into(),
        other => shlex::bytes::try_quote(other).expect("an argument contains no NUL"),
    });
    let mut line = quoted.collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    crate::print(line)
}
