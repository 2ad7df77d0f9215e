//! The options that place ranks on hosts and CPUs.

use super::options::{OptionSpec, define_hidden_option};
use super::{Parser, UsageError};
use crate::hosts::placement::Mapping;
use crate::placement::request::{self, MapBy, ReportStream, Request, Syntax};
use ferry_config::placement_variables as names;
use ferry_sys::cpu_topology::Resource;

pub const OPTIONS: &[OptionSpec] = &[
    OptionSpec {
        names: &["-ppn", "-perhost", "-grr"],
        value: "N",
        help: "give each host N slots",
        apply: |parser| {
            parser.read_count().map(|count| parser.command_line.ranks_per_node = Some(count))
        },
    },
    OptionSpec {
        names: &["-npernode", "-N"],
        value: "N",
        help: "start N ranks on each host, like --map-by ppr:N:node",
        apply: |parser| parser.read_count().map(|count| parser.set_ranks_per_node(count)),
    },
    OptionSpec {
        names: &["-pernode"],
        value: "",
        help: "start one rank on each host",
        apply: |parser| {
            parser.set_ranks_per_node(1);
            Ok(())
        },
    },
    OptionSpec {
        names: &["-npersocket"],
        value: "N",
        help: "start N ranks in each package, like --map-by ppr:N:package",
        apply: |parser| {
            let map_by = MapBy::PerInstance(parser.read_count()?, Some(Resource::Package));
            parser.update_request(|request| request.map_by = Some(map_by))
        },
    },
    OptionSpec {
        names: &["--bynode", "-rr"],
        value: "",
        help: "assign ranks to the hosts round-robin, instead of filling each",
        apply: |parser| {
            parser.command_line.mapping = Mapping::ByNode;
            Ok(())
        },
    },
    OptionSpec {
        names: &["--map-by"],
        value: "HOW[:PE=N]",
        help: "slot, node, a LEVEL or ppr:N:LEVEL; PE=N gives each rank N cores",
        apply: |parser| parser.read_dialect_value(request::MAP_BY),
    },
    OptionSpec {
        names: &["--bind-to"],
        value: "LEVEL[:N]",
        help: "none, hwthread, core, l3cache, numa or package (default: a share of the cores)",
        apply: |parser| parser.read_dialect_value(request::BIND_TO),
    },
    OptionSpec {
        names: &["--rank-by"],
        value: "HOW",
        help: "number the ranks by slot, node, fill, span or a LEVEL",
        apply: |parser| parser.read_placement_value(request::RANK_BY),
    },
    OptionSpec {
        names: &["--cpus-per-proc", "--cpus-per-rank"],
        value: "N",
        help: "give each rank N cores, like PE=N",
        apply: |parser| {
            let count = parser.read_count()?;
            parser.update_request(|request| request.cpus_per_rank = Some(count))
        },
    },
    OptionSpec {
        names: &["--cpu-set"],
        value: "CORES",
        help: "use only these cores of each host, such as 0-3,8",
        apply: |parser| parser.read_placement_value(request::CPU_SET),
    },
    OptionSpec {
        names: &["--cpu-list"],
        value: "CORES",
        help: "bind each rank to all of these cores",
        apply: |parser| {
            parser.command_line.placement.shares_cpu_list = true;
            parser.read_placement_value(request::CPU_SET)
        },
    },
    OptionSpec {
        names: &["--use-hwthread-cpus"],
        value: "",
        help: "count hardware threads instead of cores",
        apply: |parser| parser.update_request(|request| request.counts_threads = true),
    },
    OptionSpec {
        names: &["--rankfile", "-rf"],
        value: "FILE",
        help: "place each rank by its line: rank N=HOST slot=CORES",
        apply: |parser| {
            let map_by = MapBy::RankFile(parser.read_value()?.into());
            parser.update_request(|request| request.map_by = Some(map_by))
        },
    },
    OptionSpec {
        names: &["--report-bindings"],
        value: "",
        help: "print each rank's host and CPUs; --display-map uses stdout",
        apply: |parser| parser.enable_report(ReportStream::Stderr),
    },
    OptionSpec {
        names: &["--dry-run", "--do-not-launch"],
        value: "",
        help: "print each rank's host and CPUs, and start nothing",
        apply: |parser| parser.update_request(|request| request.is_dry_run = true),
    },
    define_hidden_option(&["--display-map", "--display-devel-map", "-print-rank-map"], |parser| {
        parser.enable_report(ReportStream::Stdout)
    }),
    define_hidden_option(&["--display"], |parser| parser.read_display_items()),
    define_hidden_option(&["-binding"], |parser| parser.read_binding_parameters()),
    define_hidden_option(&["--cpu-bind"], |parser| parser.read_placement_value(request::CPU_BIND)),
    define_hidden_option(&["--depth", "-d"], |parser| {
        let count = parser.read_count()?;
        parser.update_request(|request| request.depth = Some(count))
    }),
    define_hidden_option(&["--byslot"], |parser| {
        parser.command_line.mapping = Mapping::BySlot;
        Ok(())
    }),
    define_hidden_option(&["--bycore", "--bysocket"], |parser| {
        parser.apply_level_in_name("by", request::MAP_BY)
    }),
    define_hidden_option(&["--bind-to-none", "--bind-to-core", "--bind-to-socket"], |parser| {
        parser.apply_level_in_name("bind-to-", request::BIND_TO)
    }),
    define_hidden_option(&["--nolocal"], |parser| {
        parser.update_request(|request| request.excludes_local_host = true)
    }),
    define_hidden_option(&["--nooversubscribe"], |parser| {
        parser.update_request(|request| request.forbids_oversubscription = true)
    }),
];

impl Parser<'_> {
    /// The request applies to the whole job, so a later program must not change a value.
    fn update_request(&mut self, update: impl FnOnce(&mut Request)) -> Result<(), UsageError> {
        let request = &mut self.command_line.placement;
        let earlier = request.clone();
        update(request);
        let has_explicit_layout =
            matches!(earlier.map_by, Some(MapBy::RankFile(_) | MapBy::PerInstance(_, Some(_))));
        let option = self.option.clone();
        if !self.command_line.programs.is_empty() && earlier.is_changed_by(request) {
            Err(UsageError::ProgramPlacement { option })
        } else if has_explicit_layout && earlier.map_by != request.map_by {
            Err(UsageError::SecondMapping { option })
        } else {
            Ok(())
        }
    }

    fn read_placement_value(&mut self, syntax: Syntax) -> Result<(), UsageError> {
        let (value, mut result) = (self.read_value()?, None);
        self.update_request(|it| {
            result = value.to_str().and_then(|text| (syntax.apply)(it, text))
        })?;
        let (option, expected) = (self.option.clone(), syntax.expected.into());
        result.ok_or(UsageError::InvalidValue { option, expected, value })
    }

    /// For an option that both Hydra and Open MPI have.
    fn read_dialect_value(&mut self, syntax: Syntax) -> Result<(), UsageError> {
        self.command_line.placement.has_open_mpi_spelling |= self.option.starts_with("--");
        self.read_placement_value(syntax)
    }

    /// Reads `--bind-to-core` as `--bind-to core`.
    fn apply_level_in_name(&mut self, prefix: &str, syntax: Syntax) -> Result<(), UsageError> {
        let level = self.option.trim_start_matches('-').trim_start_matches(prefix).to_owned();
        self.update_request(|request| {
            request.has_open_mpi_spelling = true;
            (syntax.apply)(request, &level).expect("each name ends in a level");
        })
    }

    /// Intel MPI's `domain=omp;order=compact`, or else Hydra's older name for `-bind-to`.
    fn read_binding_parameters(&mut self) -> Result<(), UsageError> {
        let value = self.read_value()?;
        let Some(text) = value.to_str().filter(|text| text.contains('=')) else {
            self.attached_value = Some(value);
            return self.read_placement_value(request::BIND_TO);
        };
        for parameter in text.split(';').filter(|parameter| !parameter.trim().is_empty()) {
            let (key, setting) = parameter.split_once('=').unwrap_or_default();
            let (variables, prefix) = match key.trim() {
                "pin" => (names::ENABLE_BINDING, ""),
                "cell" => (names::INTEL_CELL, ""),
                "domain" => (names::INTEL_DOMAIN, ""),
                "order" => (names::INTEL_ORDER, ""),
                "map" if setting.starts_with(char::is_alphabetic) => {
                    (names::INTEL_PROCESSOR_LIST, "map=")
                }
                "map" => (names::INTEL_PROCESSOR_LIST, ""),
                _ => {
                    let expected = "pin=, cell=, domain=, order= and map=, with semicolons".into();
                    return Err(UsageError::InvalidValue {
                        option: self.option.clone(),
                        expected,
                        value,
                    });
                }
            };
            self.set_variable(variables[0].into(), format!("{prefix}{setting}").into());
        }
        Ok(())
    }

    fn set_ranks_per_node(&mut self, count: u32) {
        self.command_line.ranks_per_node = Some(count);
        self.command_line.placement.map_by.get_or_insert(MapBy::Slot);
    }

    fn enable_report(&mut self, stream: ReportStream) -> Result<(), UsageError> {
        self.update_request(|request| request.report_stream = Some(stream))
    }

    /// Open MPI's list, such as `map,bindings`.
    fn read_display_items(&mut self) -> Result<(), UsageError> {
        let list = self.read_value()?.to_string_lossy().to_ascii_lowercase();
        let has_item = |prefix| list.split(',').any(|item| item.starts_with(prefix));
        match (has_item("map"), has_item("bind")) {
            (true, _) => self.enable_report(ReportStream::Stdout),
            (false, true) => self.enable_report(ReportStream::Stderr),
            (false, false) => self.ignore_option(0),
        }
    }
}
