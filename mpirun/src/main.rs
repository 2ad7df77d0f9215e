//! One binary with several names: `mpirun`, `mpiexec`, `mpicc`, `mpicxx`, `mpifort` and `ferry`.
//!
//! `mpirun` turns its [`command_line`] into a [`plan`]. The [`job`] then decides what each event
//! means for the whole job, while an [`agent`] process manages the ranks of a node. The two
//! share nothing but the plan and the messages of their [`link`]. Where the [`hosts`] include
//! [`remote`] ones, a tree of [`remote::child_daemons`] carries those messages.

mod agent;
mod check;
mod command_line;
mod compiler;
mod container;
mod cpus;
mod debugger;
mod doctor;
mod env;
mod failure;
mod help_item;
mod hosts;
mod info;
mod install_prefix;
mod job;
mod link;
mod manual;
mod node_plan;
mod pbs;
mod placement;
mod plan;
mod profile;
mod remote;
mod report_file;
mod signals;
mod spawned;
mod status;
mod streams;
mod sys;
mod text_file;

use command_line::Action;
use compiler::Language;
use failure::Failure;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

const VERSION: &str = concat!("Ferry ", env!("CARGO_PKG_VERSION"));

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let (path, arguments) = arguments.split_first().expect("Linux gives every program a name");
    let uses_callback = arguments == [remote::RELAY_OPTION, remote::CALLBACK_OPTION];
    if uses_callback || arguments == [remote::RELAY_OPTION] {
        return remote::relay::run(uses_callback)
            .map_or_else(|f| f.report("ferry"), |()| ExitCode::SUCCESS);
    }
    if arguments == [ferry_bootstrap::spawn::SPAWN_OPTION] {
        return spawned::run().map_or_else(|f| f.report("spawned job"), |()| ExitCode::SUCCESS);
    }
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    // Packagers install such names as `mpirun.ferry`.
    let name = name.split('.').next().unwrap_or_default();
    let (name, result) = match run_tool(name, arguments) {
        Some(result) => (name.into(), result),
        None => {
            let (command, rest) = arguments.split_first().unzip();
            let command = command.map(|argument| argument.to_string_lossy()).unwrap_or_default();
            match run_tool(&command, rest.unwrap_or_default()) {
                Some(result) => (command, result),
                None => ("ferry".into(), run_ferry(arguments)),
            }
        }
    };
    result.map_or_else(|failure| failure.report(&name), |()| ExitCode::SUCCESS)
}

fn run_tool(name: &str, arguments: &[OsString]) -> Option<Result<(), Failure>> {
    Some(match name {
        "mpirun" | "mpiexec" => run_mpirun(arguments),
        "mpicc" => compiler::run(Language::C, arguments),
        "mpicxx" | "mpic++" | "mpiCC" => compiler::run(Language::Cxx, arguments),
        "mpifort" | "mpif90" | "mpif77" => compiler::run(Language::Fortran, arguments),
        _ => return None,
    })
}

fn run_mpirun(arguments: &[OsString]) -> Result<(), Failure> {
    match command_line::parse(arguments).map_err(Failure::usage)? {
        Action::Help => print(manual::describe_mpirun().help()),
        Action::Version => print(format!("mpirun ({VERSION})\n")),
        Action::Run(command_line) => {
            let plan = plan::build_plan(*command_line)?;
            match plan.placement.is_dry_run() {
                true => print(job::format_dry_run(&plan)?),
                false => job::run(plan, None),
            }
        }
    }
}

fn run_ferry(arguments: &[OsString]) -> Result<(), Failure> {
    let argv: Vec<&str> =
        arguments.iter().map(|argument| argument.to_str().unwrap_or("?")).collect();
    match argv[..] {
        ["status", ref rest @ ..] => print(status::run(rest)?),
        [] | ["--help" | "-h" | "help"] | ["info" | "env" | "doctor", "--help" | "-h"] => {
            print(manual::describe_ferry().help())
        }
        ["doctor", ..] => doctor::run(&arguments[1..]),
        [doctor::probe::PROBE_OPTION, _] => doctor::probe::run(arguments[1].as_ref(), false),
        [doctor::probe::BENCHMARK_OPTION, _] => doctor::probe::run(arguments[1].as_ref(), true),
        [placement::PROBE_OPTION] => print(placement::format_probe_reply()?),
        ["completion", shell] => print(manual::completion::generate_script(shell)?),
        ["manual", tool] => print(manual::pages::render_man_page(tool)?),
        ["info"] => print(info::format_current_settings()?),
        ["info", "--markdown"] => print(info::format_reference()),
        ["env"] => print(env::format_exports(None)?),
        ["env", "--abi", abi] => print(env::format_exports(Some(abi))?),
        ["--version" | "-V" | "version"] => print(format!("{VERSION}\n")),
        _ => Err(Failure::usage(format!("no command {:?}; see ferry --help", argv.join(" ")))),
    }
}

/// Unlike `print!`, treats EPIPE as success.
fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}
