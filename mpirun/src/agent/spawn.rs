//! Starting the process of a rank.

use super::output::OutputMerger;
use super::program::Program;
use crate::failure::{Context, Failure};
use crate::install_prefix::InstallPrefix;
use crate::link::StartedProgram;
use crate::node_plan::NodePlan;
use crate::streams::stdin::StdinBroadcast;
use crate::sys::{self, RankSetup};
use ferry_bootstrap::launcher_protocol::{RANK_VARIABLE, SIZE_VARIABLE};
use ferry_sys::cpu_topology::CpuList;
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CpuSet;
use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd};
use std::process::Stdio;

/// Wrapper scripts written for other launchers read the later ones.
const RANK_VARIABLES: [&str; 3] = [RANK_VARIABLE, "PMI_RANK", "OMPI_COMM_WORLD_RANK"];
const SIZE_VARIABLES: [&str; 3] = [SIZE_VARIABLE, "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"];
const LOCAL_RANK_VARIABLES: [&str; 4] =
    ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "PMI_LOCAL_RANK", "PALS_LOCAL_RANKID"];
const LOCAL_SIZE_VARIABLES: [&str; 4] =
    ["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "PMI_LOCAL_SIZE", "PALS_LOCAL_SIZE"];

/// Its stdout, its stderr and its socket.
const DESCRIPTOR_COUNT_PER_RANK: u64 = 3;
const RESERVED_DESCRIPTOR_COUNT: u64 = 32;

/// Dropping it closes `kill_pipe`, which kills the process group of every rank.
pub struct Spawner<'a> {
    /// The same for every rank.
    variables: Vec<(&'static str, String)>,
    plan: &'a NodePlan,
    ranks: Vec<u32>,
    /// The programs that run on this node, by app number.
    programs: BTreeMap<usize, Program<'a>>,
    descriptor_limits: Rlimit,
    kill_pipe: Option<(PipeReader, PipeWriter)>,
}

impl<'a> Spawner<'a> {
    /// Checks every program, so that none starts if one cannot.
    pub fn new(
        plan: &'a NodePlan,
        prefix: &InstallPrefix,
        mut variables: Vec<(&'static str, String)>,
    ) -> Result<Self, Failure> {
        let ranks = plan.ranks();
        variables.extend(SIZE_VARIABLES.map(|name| (name, plan.layout.size().to_string())));
        variables.extend(LOCAL_SIZE_VARIABLES.map(|name| (name, ranks.len().to_string())));
        let mut programs = BTreeMap::new();
        for (app_number, app) in ranks.iter().map(|&rank| plan.get_app_context(rank)) {
            if let Entry::Vacant(entry) = programs.entry(app_number) {
                entry.insert(Program::prepare(app, prefix)?);
            }
        }
        Ok(Self {
            variables,
            plan,
            programs,
            descriptor_limits: raise_descriptor_limit(ranks.len() as u32)?,
            ranks,
            kill_pipe: sys::is_kill_pipe_supported()
                .then(io::pipe)
                .transpose()
                .cannot("create a pipe")?,
        })
    }

    /// `rank_cpus` has an entry for each rank of this node.
    pub fn spawn_all(
        &self,
        rank_cpus: &[Option<CpuList>],
        output: &mut OutputMerger,
        mut on_spawn: impl FnMut(Pid, u32),
    ) -> Result<(), Failure> {
        let reads_stdin = |rank: &&u32| self.plan.streams.reads_stdin(**rank);
        let has_one_reader = self.ranks.iter().filter(reads_stdin).count() == 1;
        let mut broadcast = StdinBroadcast::default();
        for (local_rank, &rank) in self.ranks.iter().enumerate() {
            let cpus = rank_cpus[local_rank].as_ref();
            let stdin = match self.plan.streams.reads_stdin(rank) {
                true if has_one_reader => Stdio::inherit(),
                true => broadcast.add_reader().cannot("create a pipe")?.into(),
                false => Stdio::null(),
            };
            on_spawn(self.spawn_rank(rank, local_rank, cpus, stdin, output)?, rank);
        }
        let stdin = io::stdin().as_fd().try_clone_to_owned();
        stdin.and_then(|stdin| broadcast.start(stdin)).cannot("forward stdin")
    }

    pub fn list_started_programs(&self, ranks: &HashMap<Pid, u32>) -> Vec<StartedProgram> {
        let describe = |program: &Program| {
            let processes = ranks.iter().map(|(pid, &rank)| (rank, pid.as_raw_pid()));
            let processes = processes.filter(|(rank, _)| program.app.ranks.contains(rank));
            StartedProgram {
                executable: program.path.clone().into(),
                processes: processes.collect(),
            }
        };
        self.programs.values().map(describe).collect()
    }

    fn spawn_rank(
        &self,
        rank: u32,
        local_rank: usize,
        cpus: Option<&CpuList>,
        stdin: Stdio,
        output: &mut OutputMerger,
    ) -> Result<Pid, Failure> {
        let program = &self.programs[&self.plan.get_app_context(rank).0];
        let mut command = program.build_command();
        command
            .envs(self.variables.iter().map(|(name, value)| (name, value)))
            .envs(RANK_VARIABLES.map(|name| (name, rank.to_string())))
            .envs(LOCAL_RANK_VARIABLES.map(|name| (name, local_rank.to_string())));
        let action = format!("start rank {rank}");
        let [stdout, stderr] = output.connect_rank(self.plan, rank)?;
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        self.build_rank_setup(cpus).cannot(&action)?.attach(&mut command);
        let child = command.spawn().map_err(|error| {
            let mut failure = Failure::cannot_run(&program.app.argv[0], error);
            if failure.status == 127 {
                failure.append_clause("the file exists, so its interpreter is missing");
            }
            failure
        })?;
        Ok(Pid::from_child(&child))
    }

    fn build_rank_setup(&self, cpus: Option<&CpuList>) -> io::Result<RankSetup> {
        let cpus = cpus.map(|cpus| {
            let mut set = CpuSet::new();
            cpus.iter()
                .try_for_each(|cpu| {
                    (cpu < CpuSet::MAX_CPU).then(|| set.set(cpu)).ok_or(Errno::INVAL)
                })
                .map(|()| set)
        });
        // Reopened, since duplicated descriptors would share one `F_SETOWN` process group.
        let kill_pipe = (self.kill_pipe.as_ref())
            .map(|(reader, _)| File::open(format!("/proc/self/fd/{}", reader.as_raw_fd())));
        Ok(RankSetup {
            cpus: cpus.transpose()?,
            descriptor_limits: self.descriptor_limits,
            kill_pipe: kill_pipe.transpose()?.map(Into::into),
        })
    }
}

/// Returns the original limits, which the ranks inherit.
fn raise_descriptor_limit(ranks: u32) -> Result<Rlimit, Failure> {
    let limits = getrlimit(Resource::Nofile);
    let hard = limits.maximum.unwrap_or(u64::MAX);
    let required_count = u64::from(ranks) * DESCRIPTOR_COUNT_PER_RANK + RESERVED_DESCRIPTOR_COUNT;
    if required_count > hard {
        return Err(Failure::new(format!(
            "{ranks} ranks need {required_count} descriptors, but the hard limit is {hard}: raise \
             ulimit -Hn, or start fewer ranks"
        )));
    }
    setrlimit(Resource::Nofile, Rlimit { current: limits.maximum, ..limits })
        .cannot("raise ulimit -n")?;
    Ok(limits)
}
