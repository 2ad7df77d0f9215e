//! `--help`, the manual [`pages`] and shell [`completion`], all from one description of each tool.

pub mod completion;
pub mod pages;

use crate::help_item::HelpItem;
use crate::{command_line, compiler};

pub struct ToolDescription {
    /// The first is its own, and the others are aliases.
    pub names: &'static [&'static str],
    pub purpose: &'static str,
    pub usage: &'static str,
    pub items: Vec<HelpItem>,
    pub footer: &'static str,
}

const COMMANDS: &[HelpItem] = &[
    HelpItem {
        names: &["info"],
        value: "[--markdown]",
        help: "show each setting's value and its origin, or the reference",
    },
    HelpItem {
        names: &["status"],
        value: "[JOB] [--json]",
        help: "show what each rank of your jobs is doing",
    },
    HelpItem {
        names: &["doctor"],
        value: "[--hostfile FILE]",
        help: "check each host, measure the network, and print fixes",
    },
    HelpItem {
        names: &["env"],
        value: "[--abi NAME]",
        help: "print the variables that make binaries load Ferry under srun",
    },
    HelpItem {
        names: &["completion"],
        value: "bash|zsh",
        help: "print the shell's completion script",
    },
    HelpItem { names: &["manual"], value: "TOOL", help: "print a manual page, in roff" },
    HelpItem { names: &["mpirun", "mpiexec"], value: "", help: "run a job" },
    HelpItem {
        names: &["mpicc", "mpicxx"],
        value: "",
        help: "compile and link a C or C++ program",
    },
    HelpItem {
        names: &["mpifort", "mpif90"],
        value: "",
        help: "compile and link a Fortran program",
    },
    HelpItem { names: &["--version"], value: "", help: "show the version" },
];

pub fn describe_ferry() -> ToolDescription {
    ToolDescription {
        names: &["ferry"],
        purpose: "inspect Ferry's settings, jobs and hosts",
        usage: "COMMAND [ARGUMENT...]",
        items: COMMANDS.into(),
        footer: "mpirun --help lists the launcher's options.",
    }
}

pub fn describe_mpirun() -> ToolDescription {
    ToolDescription {
        names: &["mpirun", "mpiexec"],
        purpose: "run an MPI job",
        usage: "[OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...",
        items: command_line::list_help_items(),
        footer: "Settings are environment variables: see ferry info.",
    }
}

fn describe_mpicc() -> ToolDescription {
    ToolDescription {
        names: &["mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"],
        purpose: "compile and link an MPI program",
        usage: "[OPTION...] FILE...",
        items: compiler::OPTIONS.into(),
        footer: "Other arguments go to the compiler, which FERRY_CC, FERRY_CXX or FERRY_FC names.",
    }
}

impl HelpItem {
    fn usage(&self, max_name_count: usize) -> String {
        let names = self.names[..self.names.len().min(max_name_count)].join(", ");
        let is_joined = self.value.trim_start_matches('[').starts_with(['=', ':']);
        format!("{names}{}{}", if is_joined { "" } else { " " }, self.value)
    }
}

impl ToolDescription {
    pub fn help(&self) -> String {
        let line = |item: &HelpItem| format!("  {:25} {}\n", item.usage(2), item.help);
        let items: String = self.items.iter().map(line).collect();
        format!("Usage: {} {}\n\n{items}\n{}\n", self.names[0], self.usage, self.footer)
    }
}
