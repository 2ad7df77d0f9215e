//! The options that select how other hosts are reached, and the job's general behavior.

use super::options::{OptionSpec, define_hidden_option};
use super::{Parser, UsageError};
use crate::hosts::allocation::detect_scheduler;
use ferry_config::Environment;
use ferry_sys::cpu_topology::Resource;

pub const OPTIONS: &[OptionSpec] = &[
    OptionSpec {
        names: &["--app", "-configfile"],
        value: "FILE",
        help: "read the programs and their options from FILE, one a line",
        apply: |parser| parser.read_value().map(|path| parser.app_file = Some(path.into())),
    },
    OptionSpec {
        names: &["-launcher", "-bootstrap"],
        value: "NAME",
        help: "ssh, fork or auto (default: the scheduler's launcher, else ssh)",
        apply: |parser| parser.read_setting("FERRY_LAUNCHER"),
    },
    OptionSpec {
        names: &["-launcher-exec", "-bootstrap-exec", "-r", "--rsh"],
        value: "COMMAND",
        help: "use this remote shell, as FERRY_RSH does",
        apply: |parser| parser.read_setting("FERRY_RSH"),
    },
    OptionSpec {
        names: &["-bootstrap-exec-args"],
        value: "ARGUMENTS",
        help: "add these arguments to the remote shell's",
        apply: |parser| parser.read_setting("FERRY_RSH_ARGS"),
    },
    OptionSpec {
        names: &["-iface"],
        value: "NAME",
        help: "use this network interface for TCP",
        apply: |parser| parser.read_setting("FERRY_TCP_INTERFACES"),
    },
    OptionSpec {
        names: &["-usize"],
        value: "N",
        help: "set MPI_UNIVERSE_SIZE (default: the number of slots)",
        apply: |parser| parser.read_universe_size(),
    },
    OptionSpec {
        names: &["--quiet", "-q"],
        value: "",
        help: "print no notices; errors are still printed",
        apply: |parser| {
            parser.command_line.is_quiet = true;
            Ok(())
        },
    },
    // These ask for what Ferry does by default.
    define_hidden_option(
        &[
            "--line-buffer",
            "-ordered-output",
            "--no-transfer",
            "--noprefix",
            "-disable-x",
            "-disable-hostname-propagation",
        ],
        |_| Ok(()),
    ),
    define_hidden_option(&["-rmk", "-demux", "--pmi", "-localhost"], |parser| {
        parser.read_value().map(drop)
    }),
    define_hidden_option(
        &["--no-vni", "-enable-x", "-silent-abort", "--leave-session-attached"],
        |parser| parser.ignore_option(0),
    ),
    define_hidden_option(&["--tmpdir", "--tune", "--stream-buffering", "-nameserver"], |parser| {
        parser.ignore_option(1)
    }),
];

impl Parser<'_> {
    /// Reads the variables that Hydra accepts in place of options.
    pub(super) fn read_launcher_variables(&mut self) -> Result<(), UsageError> {
        for name in ["MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"] {
            if self.load_variable(name) {
                self.command_line.timeout = self.read_seconds()?;
            }
        }
        if self.load_variable("MPIEXEC_UNIVERSE_SIZE") {
            self.read_universe_size()?;
        }
        // As in Intel MPI, an allocation's slots take precedence.
        if self.load_variable("I_MPI_PERHOST")
            && detect_scheduler(&Environment::from_process()).is_none()
        {
            let slot_resource = &mut self.command_line.placement.slot_resource;
            match self.attached_value.take_if(|text| text == "all" || text == "allcores") {
                Some(text) if text == "all" => *slot_resource = Some(Resource::HardwareThread),
                Some(_) => *slot_resource = Some(Resource::Core),
                None => self.command_line.ranks_per_node = Some(self.read_count()?),
            }
        }
        Ok(())
    }

    /// Makes an environment variable the option being read, and returns whether it is set.
    fn load_variable(&mut self, name: &str) -> bool {
        self.option = name.into();
        self.attached_value = std::env::var_os(name).filter(|text| !text.is_empty());
        self.attached_value.is_some()
    }

    fn read_setting(&mut self, name: &str) -> Result<(), UsageError> {
        self.read_value().map(|value| self.command_line.variables.push((name.into(), value)))
    }

    /// The universe size never limits spawning, so Hydra's two keywords select the default.
    fn read_universe_size(&mut self) -> Result<(), UsageError> {
        let value = self.read_value()?;
        let is_keyword = ["system", "infinite"].iter().any(|word| value.eq_ignore_ascii_case(word));
        self.attached_value = (!is_keyword).then_some(value);
        self.command_line.universe_size = (!is_keyword).then(|| self.read_count()).transpose()?;
        Ok(())
    }
}
