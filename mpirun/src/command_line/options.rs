//! The table of options, from which `--help`, the manual page and completion also come.

use super::{Action, Parser, UsageError, launch_options, placement_options, stream_options};
use crate::help_item::HelpItem;
use crate::hosts;
use ferry_config::INITIAL_ERRHANDLER_VARIABLE;
use std::ffi::OsString;

type OptionHandler = fn(&mut Parser) -> Result<(), UsageError>;

pub struct OptionSpec {
    /// Each works with one dash or two. `--help` shows the first two.
    pub names: &'static [&'static str],
    pub value: &'static str,
    /// Empty for an option that is only there for other launchers' scripts.
    pub help: &'static str,
    pub apply: OptionHandler,
}

const OPTIONS: &[OptionSpec] = &[
    OptionSpec {
        names: &["-n", "-np", "-c"],
        value: "N",
        help: "start N ranks (default: one a slot)",
        apply: |parser| parser.read_count().map(|count| parser.program.rank_count = Some(count)),
    },
    OptionSpec {
        names: &["-x"],
        value: "NAME[=VALUE]",
        help: "set a variable; ranks inherit all others too",
        apply: |parser| {
            if let (name, Some(value)) = parser.read_variable()? {
                parser.set_variable(name, value);
            }
            Ok(())
        },
    },
    OptionSpec {
        names: &["-env"],
        value: "NAME VALUE",
        help: "set a variable for this program",
        apply: |parser| parser.read_assignment().map(|pair| parser.program.variables.push(pair)),
    },
    OptionSpec {
        names: &["-genv"],
        value: "NAME VALUE",
        help: "set a variable for every program",
        apply: |parser| {
            parser.read_assignment().map(|pair| parser.command_line.variables.push(pair))
        },
    },
    OptionSpec {
        names: &["--mca", "--gmca", "--omca", "--prtemca", "--pmixmca"],
        value: "NAME VALUE",
        help: "give a setting under its Open MPI name",
        apply: |parser| {
            let (name, value) = parser.read_assignment()?;
            parser
                .command_line
                .variables
                .push((OsString::from_iter(["OMPI_MCA_".into(), name]), value));
            Ok(())
        },
    },
    OptionSpec {
        names: &["--abi"],
        value: "NAME",
        help: "mpich, openmpi or standard (default: what each binary asks for)",
        apply: |parser| parser.read_value().map(|abi| parser.set_variable("FERRY_ABI".into(), abi)),
    },
    OptionSpec {
        names: &["-initial-errhandler", "-mpi_initial_errhandler"],
        value: "NAME",
        help: "mpi_errors_are_fatal (the default), mpi_errors_abort or mpi_errors_return",
        apply: |parser| {
            parser
                .read_value()
                .map(|name| parser.set_variable(INITIAL_ERRHANDLER_VARIABLE.into(), name))
        },
    },
    OptionSpec {
        names: &["-wdir", "-wd"],
        value: "DIR",
        help: "run this program in DIR",
        apply: |parser| {
            parser.read_value().map(|path| parser.program.directory = Some(path.into()))
        },
    },
    OptionSpec {
        names: &["-gwdir"],
        value: "DIR",
        help: "run every program in DIR",
        apply: |parser| {
            parser.read_value().map(|path| parser.command_line.directory = Some(path.into()))
        },
    },
    OptionSpec {
        names: &["-path"],
        value: "DIRS",
        help: "look for this program in DIRS before PATH",
        apply: |parser| parser.read_value().map(|path| parser.program.search_path = Some(path)),
    },
    OptionSpec {
        names: &["--host", "-H", "--hosts"],
        value: "HOST[:N],...",
        help: "run on these hosts, with N slots each (default: 1)",
        apply: |parser| {
            parser.read_hosts().map(|new| parser.program.hosts.get_or_insert_default().extend(new))
        },
    },
    OptionSpec {
        names: &["--hostfile", "-f", "--machinefile", "-machine", "--default-hostfile"],
        value: "FILE",
        help: "run on its hosts, each a line: HOST, HOST:N or HOST slots=N",
        apply: |parser| {
            let hosts = hosts::file::read(parser.read_value()?.as_ref())?;
            match parser.command_line.programs.is_empty() {
                true => parser.command_line.host_file = Some(hosts),
                false => parser.program.hosts = Some(hosts),
            }
            Ok(())
        },
    },
    OptionSpec {
        names: &["--timeout"],
        value: "SECONDS",
        help: "end the job after this long, with status 124",
        apply: |parser| parser.read_seconds().map(|timeout| parser.command_line.timeout = timeout),
    },
    OptionSpec {
        names: &["--profile"],
        value: "[=FILE.html]",
        help: "print a time profile at exit, or write it as HTML",
        apply: |parser| {
            parser.command_line.profile = Some(parser.read_destination("--profile", ".html")?);
            parser.command_line.variables.push(("FERRY_PROFILE".into(), "1".into()));
            Ok(())
        },
    },
    OptionSpec {
        names: &["--check"],
        value: "[=FILE.json]",
        help: "report errors in the use of MPI, also as JSON",
        apply: |parser| {
            parser.command_line.check = Some(parser.read_destination("--check", ".json")?);
            parser.command_line.variables.push(("FERRY_CHECK".into(), "1".into()));
            Ok(())
        },
    },
    OptionSpec {
        names: &["--oversubscribe"],
        value: "",
        help: "accepted, like --allow-run-as-root; Ferry needs neither",
        apply: |_| Ok(()),
    },
    OptionSpec {
        names: &["--help", "-h"],
        value: "",
        help: "show this text",
        apply: |parser| {
            parser.early_action = Some(Action::Help);
            Ok(())
        },
    },
    OptionSpec {
        names: &["--version", "-V"],
        value: "",
        help: "show the version",
        apply: |parser| {
            parser.early_action = Some(Action::Version);
            Ok(())
        },
    },
    define_hidden_option(&["--allow-run-as-root", "-genvall", "-envall"], |_| Ok(())),
    define_hidden_option(&["-genvlist", "-envlist"], |parser| parser.read_value().map(drop)),
    define_hidden_option(
        &[
            "--display-allocation",
            "--verbose",
            "-v",
            "-genvnone",
            "-envnone",
            "-print-all-exitcodes",
            "-disable-auto-cleanup",
        ],
        |parser| parser.ignore_option(0),
    ),
    define_hidden_option(&["--prefix"], |parser| parser.ignore_option(1)),
];

pub const fn define_hidden_option(
    names: &'static [&'static str],
    apply: OptionHandler,
) -> OptionSpec {
    OptionSpec { names, value: "", help: "", apply }
}

fn list_options() -> impl Iterator<Item = &'static OptionSpec> {
    [OPTIONS, placement_options::OPTIONS, launch_options::OPTIONS, stream_options::OPTIONS]
        .into_iter()
        .flatten()
}

pub fn find_option(option: &str) -> Result<OptionHandler, UsageError> {
    fn strip_dashes(name: &str) -> &str {
        name.strip_prefix("--").or(name.strip_prefix('-')).unwrap_or(name)
    }
    let names = || list_options().flat_map(|entry| entry.names.iter().map(move |n| (*n, entry)));
    if let Some((_, entry)) = names().find(|(name, _)| strip_dashes(name) == strip_dashes(option)) {
        return Ok(entry.apply);
    }
    let is_short = option.len() < 100;
    let distances = names()
        .filter(|_| is_short)
        .map(|(name, _)| (strsim::osa_distance(strip_dashes(name), strip_dashes(option)), name));
    Err(match distances.min() {
        Some((distance, name)) if distance <= strip_dashes(option).len() / 3 => {
            UsageError::MisspelledOption { option: option.into(), suggestion: name }
        }
        _ => UsageError::UnknownOption(option.into()),
    })
}

pub fn list_help_items() -> Vec<HelpItem> {
    let visible = list_options().filter(|entry| !entry.help.is_empty());
    visible.map(|&OptionSpec { names, value, help, .. }| HelpItem { names, value, help }).collect()
}
