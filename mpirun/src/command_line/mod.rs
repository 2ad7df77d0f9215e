//! Parses `mpirun`'s command line.

mod app_file;
mod error;
mod launch_options;
mod options;
mod placement_options;
mod stream_options;
mod values;

pub use error::UsageError;
pub use options::list_help_items;

use crate::hosts::{Host, placement::Mapping};
use crate::node_plan::Variables;
use crate::placement::request::Request;
use crate::report_file::Destination;
use crate::streams::StreamPlan;
use ferry_config::Environment;
use std::cell::OnceCell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

pub enum Action {
    Help,
    Version,
    Run(Box<CommandLine>),
}

#[derive(Default)]
pub struct CommandLine {
    pub programs: Vec<Program>,
    pub variables: Variables,
    pub directory: Option<PathBuf>,
    pub host_file: Option<Vec<Host>>,
    pub mapping: Mapping,
    pub ranks_per_node: Option<u32>,
    pub placement: Request,
    pub streams: StreamPlan,
    pub timeout: Option<Duration>,
    pub profile: Option<Destination>,
    pub check: Option<Destination>,
    pub universe_size: Option<u32>,
    pub is_quiet: bool,
    pub notices: Vec<String>,
}

impl CommandLine {
    /// The environment that configures `mpirun` itself.
    pub fn build_environment(&self) -> Environment {
        let variables = self.variables.iter().chain(&self.programs[0].variables);
        std::env::vars_os().chain(variables.cloned()).collect()
    }

    /// Every entry of the host file and of the programs' host lists.
    pub fn list_named_hosts(&self) -> impl Iterator<Item = &Host> {
        let program_hosts = self.programs.iter().map(|program| &program.hosts);
        program_hosts.chain([&self.host_file]).flatten().flatten()
    }
}

/// One part of `prog1 : prog2`.
#[derive(Default)]
pub struct Program {
    pub rank_count: Option<u32>,
    /// The first program's hosts are the default for programs that specify none.
    pub hosts: Option<Vec<Host>>,
    pub variables: Variables,
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    /// The program and its arguments.
    pub argv: Vec<OsString>,
}

struct Parser<'a> {
    remaining_arguments: &'a [OsString],
    /// The option being read, as it was typed, and what followed its `=`.
    option: String,
    attached_value: Option<OsString>,
    command_line: CommandLine,
    program: Program,
    /// Set by an option that runs no job, such as `--help`.
    early_action: Option<Action>,
    /// Its contents are read once the other arguments have ended.
    app_file: Option<PathBuf>,
}

pub fn parse(arguments: &[OsString]) -> Result<Action, UsageError> {
    let app_file_arguments = OnceCell::new();
    let mut parser = Parser {
        remaining_arguments: arguments,
        option: String::new(),
        attached_value: None,
        command_line: CommandLine::default(),
        program: Program::default(),
        early_action: None,
        app_file: None,
    };
    parser.read_launcher_variables()?;
    loop {
        while parser.read_option()? {
            if let Some(request) = parser.early_action {
                return Ok(request);
            }
        }
        let is_in_app_file = app_file_arguments.get().is_some();
        if let Some(path) = parser.app_file.take() {
            if is_in_app_file || !parser.remaining_arguments.is_empty() {
                return Err(UsageError::MisplacedAppFile);
            }
            let arguments = app_file::read_arguments(&path)?;
            parser.remaining_arguments = app_file_arguments.get_or_init(|| arguments);
            continue;
        }
        // A line with only options continues on the next.
        if is_in_app_file
            && let [separator, rest @ ..] = parser.remaining_arguments
            && separator == ":"
        {
            parser.remaining_arguments = rest;
            continue;
        }
        parser.read_program()?;
        if parser.remaining_arguments.split_off_first().is_none() {
            return Ok(Action::Run(Box::new(parser.command_line)));
        }
    }
}

impl Parser<'_> {
    /// Returns false once the options have ended.
    fn read_option(&mut self) -> Result<bool, UsageError> {
        let Some(argument) = self
            .remaining_arguments
            .first()
            .filter(|argument| argument.as_bytes().starts_with(b"-"))
        else {
            return Ok(false);
        };
        self.remaining_arguments = &self.remaining_arguments[1..];
        if argument == "--" {
            return Ok(false);
        }
        let (name, attached_value) = values::split_at_equals(argument);
        (self.option, self.attached_value) = (name.to_string_lossy().into_owned(), attached_value);
        // `-n4`
        if let Some(digits) = self.option.strip_prefix("-np").or(self.option.strip_prefix("-n"))
            && digits.starts_with(|first: char| first.is_ascii_digit())
        {
            (self.option, self.attached_value) = ("-n".into(), Some(digits.into()));
        }
        options::find_option(&self.option)?(self)?;
        match self.attached_value {
            Some(_) => Err(UsageError::UnexpectedValue { option: self.option.clone() }),
            None => Ok(true),
        }
    }

    fn read_program(&mut self) -> Result<(), UsageError> {
        let length = self
            .remaining_arguments
            .iter()
            .position(|argument| argument == ":")
            .unwrap_or(self.remaining_arguments.len());
        if length == 0 {
            return Err(UsageError::MissingProgram);
        }
        let argv;
        (argv, self.remaining_arguments) = self.remaining_arguments.split_at(length);
        self.program.argv = argv.to_vec();
        self.command_line.programs.push(std::mem::take(&mut self.program));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_text(text: &str) -> Result<CommandLine, UsageError> {
        match parse(&text.split(' ').map(Into::into).collect::<Vec<_>>())? {
            Action::Run(command_line) => Ok(*command_line),
            _ => panic!("{text} runs no job"),
        }
    }

    #[test]
    fn rank_count_aliases_are_accepted() {
        for count in ["-n 3", "-np 3", "--np 3", "--np=3", "-c 3", "-n3", "-np3", "-n 1 -n 3 --"] {
            assert_eq!(parse_text(&format!("{count} a")).unwrap().programs[0].rank_count, Some(3));
        }
    }

    #[test]
    fn options_after_the_program_are_its_arguments() {
        let command_line = parse_text("-n 1 a -n 2 --help : -env A=b=c b").unwrap();
        assert_eq!(command_line.programs[0].argv, ["a", "-n", "2", "--help"]);
        assert_eq!(command_line.programs[1].variables, [("A".into(), "b=c".into())]);
    }

    #[test]
    fn invalid_options_are_reported() {
        for (text, expected_message) in [
            ("-n 0 a", "-n takes"),
            ("-n -1 a", "-n takes"),
            ("-n 99999999999 a", "-n takes"),
            ("-n", "-n needs"),
            ("-n 2", "no program"),
            ("a :", "no program"),
            ("--tag-ouput a", "did you mean --tag-output?"),
            ("--tag-output=1 a", "takes no value"),
            ("--timeout nan a", "--timeout takes"),
            ("--timeout 1e18 a", "--timeout takes"),
            ("--bind-to moon a", "--bind-to takes"),
            ("-x =1 a", "-x takes"),
            ("-host -oX a", "not a valid host name"),
            ("-host b:x a", "not a slot count"),
            ("-f /no/such a", "cannot read the host file"),
            ("--check=1 a", "--check takes the name of a file that ends in .json"),
            ("--check f.JSON a", "write --check=f.JSON, with the"),
            ("--profile=1 a", "--profile takes the name of a file that ends in .html"),
            ("--map-by moon a", "--map-by takes"),
            ("--map-by core:moon a", "--map-by takes"),
            ("--map-by core a : --map-by numa b", "applies to the whole job"),
        ] {
            let error = parse_text(text).err().expect(text).to_string();
            assert!(error.contains(expected_message), "{text}: {error}");
        }
    }

    #[test]
    fn fuzzed_command_lines_are_rejected_clearly() {
        let examples = [
            "-n 3 -x A=b --mca btl tcp --timeout=1.5 a b : -np2 -env C d -wdir e f",
            "--host a:2,[fd00::1]:3 --map-by ppr:2:node:pe=1 --bind-to core -ppn 4 -- a",
            "--output tag,dir=o:nocopy -s 0,2-4 -outfile-pattern o.%r -prepend-pattern %h%% a",
            "--abi mpich -genv A b -l --rank-by fill --oversubscribe a",
            "-bind-to user:0+1x2,4-5 --cpu-bind verbose,list:0,2:3 --map-by pe-list=1-3:ordered a",
        ];
        ferry_fuzz::fuzz(&examples, 1 << 20, |bytes| {
            let argv = bytes.split(|&byte| byte == b' ');
            let argument = |argument| std::ffi::OsStr::from_bytes(argument).to_owned();
            parse(&argv.map(argument).collect::<Vec<_>>())
                .map(drop)
                .map_err(|error| error.to_string())
        });
    }
}
