//! What the placement options ask for, and the syntax of their values.

use super::hydra::{self, Domain};
use super::instances::{Level, parse_cpu_set, parse_resource};
use crate::hosts::parse_count;
use ferry_sys::cpu_topology::{CpuList, Resource};
use std::path::PathBuf;

/// Sets the fields that a value names; `None` if it is not valid.
pub struct Syntax {
    pub expected: &'static str,
    pub apply: fn(&mut Request, &str) -> Option<()>,
}

pub const MAP_BY: Syntax = Syntax {
    expected: "slot, node, seq, a level such as core, l3cache, numa or package, or ppr:N:LEVEL; \
               then modifiers such as :PE=N or :SPAN",
    apply: Request::set_map_by,
};
pub const BIND_TO: Syntax = Syntax {
    expected: "none, a level such as hwthread, core, l3cache, numa or package, LEVEL:N, rr, or \
               user:0+1,2-3",
    apply: Request::set_bind_to,
};
pub const RANK_BY: Syntax = Syntax {
    expected: "slot, node, fill, span, or a level such as core, numa or package",
    apply: Request::set_rank_by,
};
/// Of the `mpiexec` on HPE Cray systems.
pub const CPU_BIND: Syntax = Syntax {
    expected: "none, depth, thread, core, numa, socket or list:0-3:4-7, also after \"verbose,\"",
    apply: Request::set_cpu_bind,
};
pub const CPU_SET: Syntax = Syntax {
    expected: "logical core numbers, such as 0-3,8",
    apply: |request, text| parse_cpu_set(text).map(|list| request.cpu_list = Some(list)),
};

#[derive(Clone, Debug, PartialEq)]
pub enum MapBy {
    Slot,
    Node,
    /// One rank for each line of the host file.
    Sequential,
    RankFile(PathBuf),
    /// Round-robin over the domains of a host.
    Domains(Domain),
    /// `ppr`: this many ranks in each instance of the level.
    PerInstance(u32, Level),
}

#[derive(Clone, Debug, PartialEq)]
pub enum BindTo {
    None,
    Domains(Domain),
    /// Consecutive CPUs, by the operating system's numbers.
    RoundRobin,
    /// The CPUs of each rank of a host. Further ranks are unbound.
    User(Vec<CpuList>),
}

/// A resource of `None` is the one that ranks are mapped by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RankBy {
    /// In the order of mapping.
    Slot,
    Node,
    /// All ranks of one instance, then those of the next.
    Fill(Option<Resource>),
    /// One rank of each instance in turn, within a host or across all hosts.
    Cycle {
        resource: Option<Resource>,
        spans_hosts: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReportStream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub map_by: Option<MapBy>,
    pub bind_to: Option<BindTo>,
    pub rank_by: Option<RankBy>,
    pub cpus_per_rank: Option<u32>,
    /// `--depth`: the number of CPUs or cores that `--cpu-bind` gives each rank.
    pub depth: Option<u32>,
    /// Logical numbers of the cores that ranks may use.
    pub cpu_list: Option<CpuList>,
    /// Ranks share all of `cpu_list` even under `--bind-to core`, as with `pe-list`.
    pub shares_cpu_list: bool,
    /// Each rank gets the next entry of `cpu_list`.
    pub is_ordered: bool,
    /// A hardware thread is a CPU and a slot, instead of a core.
    pub counts_threads: bool,
    /// Each host has a slot for each instance of this, whatever the host list says.
    pub slot_resource: Option<Resource>,
    pub spans_hosts: bool,
    pub allows_overload: Option<bool>,
    pub forbids_oversubscription: bool,
    pub excludes_local_host: bool,
    /// `--map-by` or `--bind-to` had two dashes. Hydra and Open MPI number ranks differently.
    pub has_open_mpi_spelling: bool,
    pub report_stream: Option<ReportStream>,
    pub is_dry_run: bool,
    /// For a spawned job, which inherits variables that describe its parent.
    pub ignores_variables: bool,
}

impl Request {
    pub fn unbound() -> Self {
        Self { bind_to: Some(BindTo::None), ignores_variables: true, ..Self::default() }
    }

    /// Whether a value that is set here is another in `later`.
    pub fn is_changed_by(&self, later: &Self) -> bool {
        fn differs<T: PartialEq>(earlier: &Option<T>, later: &Option<T>) -> bool {
            earlier.is_some() && earlier != later
        }
        differs(&self.map_by, &later.map_by)
            || differs(&self.bind_to, &later.bind_to)
            || differs(&self.rank_by, &later.rank_by)
            || differs(&self.cpus_per_rank, &later.cpus_per_rank)
            || differs(&self.depth, &later.depth)
            || differs(&self.cpu_list, &later.cpu_list)
    }

    fn set_map_by(&mut self, text: &str) -> Option<()> {
        let lowercase = text.to_ascii_lowercase();
        if let Some(domain) = hydra::parse_domain(&lowercase) {
            self.map_by = Some(MapBy::Domains(domain));
            return Some(());
        }
        // A path keeps its case, and a list its commas.
        let mut is_rank_file = false;
        let mut words = Vec::new();
        for (part, lowercase_part) in text.split(':').zip(lowercase.split(':')) {
            match lowercase_part.split_once('=') {
                None if lowercase_part == "rankfile" => is_rank_file = true,
                Some(("file", _)) if std::mem::take(&mut is_rank_file) => {
                    self.map_by = Some(MapBy::RankFile(part["file=".len()..].into()));
                }
                Some(("pe-list", list)) => {
                    (self.cpu_list, self.shares_cpu_list) = (Some(parse_cpu_set(list)?), true);
                }
                _ => words.extend(lowercase_part.split(',').filter(|word| !word.is_empty())),
            }
        }
        let (map_by, modifiers) = match words[..] {
            _ if is_rank_file || text.is_empty() => return None,
            ["slot", ref rest @ ..] => (Some(MapBy::Slot), rest),
            ["node", ref rest @ ..] => (Some(MapBy::Node), rest),
            ["seq", ref rest @ ..] => (Some(MapBy::Sequential), rest),
            ["ppr", count, level, ref rest @ ..] => {
                let level = if level == "node" { None } else { Some(parse_resource(level)?) };
                (Some(MapBy::PerInstance(parse_count(count)?, level)), rest)
            }
            [word, ref rest @ ..] if let Some(resource) = parse_resource(word) => {
                (Some(MapBy::Domains(resource.into())), rest)
            }
            _ => (None, &words[..]),
        };
        self.map_by = map_by.or(self.map_by.take());
        for &modifier in modifiers {
            match modifier {
                "span" => self.spans_hosts = true,
                "oversubscribe" => self.forbids_oversubscription = false,
                "nooversubscribe" => self.forbids_oversubscription = true,
                "nolocal" => self.excludes_local_host = true,
                "hwtcpus" => self.counts_threads = true,
                "corecpus" => self.counts_threads = false,
                "ordered" => self.is_ordered = true,
                "noinherit" => {}
                "display" => self.report_stream = Some(ReportStream::Stdout),
                "donotlaunch" => self.is_dry_run = true,
                _ => self.cpus_per_rank = Some(parse_count(modifier.strip_prefix("pe=")?)?),
            }
        }
        Some(())
    }

    fn set_bind_to(&mut self, text: &str) -> Option<()> {
        let text = text.to_ascii_lowercase();
        if let Some(lists) = text.strip_prefix("user:") {
            self.bind_to = Some(BindTo::User(hydra::parse_user_lists(lists)?));
            return Some(());
        }
        if let Some(domain) = hydra::parse_domain(&text) {
            self.bind_to = Some(BindTo::Domains(domain));
            return Some(());
        }
        let mut words = text.split([':', ',']);
        self.bind_to = match words.next()? {
            "none" => Some(BindTo::None),
            "rr" => Some(BindTo::RoundRobin),
            "cpu-list" | "cpulist" | "" => None,
            word => Some(BindTo::Domains(parse_resource(word)?.into())),
        };
        for modifier in words {
            match modifier {
                "overload-allowed" | "overload" => self.allows_overload = Some(true),
                "no-overload" => self.allows_overload = Some(false),
                "ordered" => self.is_ordered = true,
                "report" => self.report_stream = Some(ReportStream::Stderr),
                "if-supported" => {}
                _ => return None,
            }
        }
        Some(())
    }

    fn set_cpu_bind(&mut self, text: &str) -> Option<()> {
        let text = text.to_ascii_lowercase();
        let mode = text.trim_start_matches("verbose").trim_start_matches(',');
        if mode != text {
            self.report_stream = Some(ReportStream::Stderr);
        }
        self.bind_to = Some(match mode {
            "none" => BindTo::None,
            "depth" | "thread" | "" => BindTo::RoundRobin,
            _ if let Some(lists) = mode.strip_prefix("list:") => {
                BindTo::User(hydra::parse_colon_lists(lists)?)
            }
            _ => BindTo::Domains(parse_resource(mode)?.into()),
        });
        Some(())
    }

    fn set_rank_by(&mut self, text: &str) -> Option<()> {
        let text = text.to_ascii_lowercase();
        let cycle = |resource, spans_hosts| RankBy::Cycle { resource, spans_hosts };
        self.rank_by = Some(match text.split_once(':').unwrap_or((&text, "")) {
            ("slot", "") => RankBy::Slot,
            ("node", "") => RankBy::Node,
            ("fill", "") => RankBy::Fill(None),
            ("span", "") => cycle(None, true),
            (level, "fill") => RankBy::Fill(Some(parse_resource(level)?)),
            (level, "span") => cycle(Some(parse_resource(level)?), true),
            (level, "") => cycle(Some(parse_resource(level)?), false),
            _ => return None,
        });
        Some(())
    }
}
