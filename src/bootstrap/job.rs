//! This process's rank in its job, and its connection to the launcher.

use super::address_table::{AddressFile, AddressSource, AddressTable, EndpointAddresses};
use super::launcher_protocol::{JOB_VARIABLE, JoinReply, Notice, Secret};
use super::layout::Layout;
use super::remote_jobs::GlobalId;
use super::{foreign_launcher, own_launcher, scheduler};
use crate::error::BootstrapError;
use crate::launcher::{JobInfo, Launcher};
use crate::notices;
use ferry_config::Environment;
use ferry_report::profile;
use ferry_sys::process;
use parking_lot::Mutex;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub use crate::launcher::{Predicate, to_exit_status};
pub use crate::resources::{
    create_shared_memory, generate_secret, generate_socket_name, get_host_name,
};

pub struct Job {
    pub rank: u32,
    pub size: u32,
    /// Which program of `prog1 : prog2` this is.
    pub app_number: u32,
    pub universe_size: u32,
    /// This node has more ranks than usable CPUs.
    pub oversubscribed: bool,
    /// Some node has. The same on all ranks.
    pub any_oversubscribed: bool,
    /// One memfd, empty at first, that all ranks of the node share.
    pub shared_memory: OwnedFd,
    /// An ancestor of every rank of the node.
    pub launcher_pid: Option<u32>,
    /// In a spawned job.
    pub parent_port: Option<String>,
    secret: Secret,
    addresses: Mutex<EndpointAddresses>,
    address_table: AddressTable,
    /// Dropping this before [`Job::report_finalized`] fails the job, so keep the `Job` until exit.
    launcher: Arc<dyn Launcher>,
    /// Distinguishes the process that joined from a child that it forked.
    pid: u32,
}

impl Job {
    /// Joins the job that a launcher started, or creates a singleton job.
    ///
    /// Prints a notice, once per job, for each variable that resembles a setting but is not one.
    pub fn join() -> Result<Self, BootstrapError> {
        let environment = Environment::from_process();
        let job_info = match environment.get(JOB_VARIABLE) {
            Some(socket_name) => own_launcher::join(socket_name, &environment)?,
            None => {
                foreign_launcher::check_outside_mpirun()?;
                match scheduler::join(&environment)? {
                    None => foreign_launcher::check_singleton(&environment).map(|()| None)?,
                    joined => joined,
                }
            }
        };
        let job = Self::from(job_info.map_or_else(SingletonLauncher::create_job_info, Ok)?);
        notices::list_rank_notices(&environment)
            .into_iter()
            .for_each(|notice| job.print_notice(notice));
        Ok(job)
    }

    #[cfg(feature = "simulation")]
    pub fn simulated(rank: u32, layout: Layout) -> Self {
        Self::from(JobInfo { rank, layout, ..SingletonLauncher::create_job_info().unwrap() })
    }

    /// All ranks of a job on one node, inside this process. Use [`Self::simulate_fence`] for them.
    #[cfg(feature = "simulation")]
    pub fn simulate_node(size: u32) -> Vec<Self> {
        let secret = generate_secret().unwrap();
        let create_rank = |rank| {
            let mut job_info = SingletonLauncher::create_job_info().unwrap();
            job_info.join_reply.secret = secret;
            Self::from(JobInfo {
                rank,
                layout: Layout::one_node(size, get_host_name()),
                ..job_info
            })
        };
        (0..size).map(create_rank).collect()
    }

    #[cfg(feature = "simulation")]
    pub fn simulate_fence(ranks: &[Self]) {
        let addresses: Vec<_> = ranks.iter().map(|job| job.addresses.lock().encode()).collect();
        for job in ranks {
            let file = AddressFile::open(AddressFile::write(&addresses).unwrap());
            job.address_table.set_source(Box::new(file));
        }
    }

    pub fn layout(&self) -> &Layout {
        self.address_table.layout()
    }

    pub fn global_id_of(&self, process: u32) -> GlobalId {
        self.address_table.global_id_of(process)
    }

    pub fn node_of(&self, process: u32) -> GlobalId {
        self.address_table.node_of(process)
    }

    /// In the process's own `MPI_COMM_WORLD`.
    pub fn world_rank_of(&self, process: u32) -> u32 {
        self.address_table.get_remote_peer(process).map_or(process, |peer| peer.rank)
    }

    pub fn node_count(&self) -> u32 {
        self.layout().node_count()
    }

    pub fn host_of(&self, rank: u32) -> &str {
        self.layout().host_of(rank)
    }

    /// Random, and known only to the processes of this job.
    pub fn secret(&self) -> &[u8; 32] {
        &self.secret
    }

    /// Lets every rank look `value` up after the fence.
    pub fn publish(&self, key: &str, value: &[u8]) -> Result<(), BootstrapError> {
        self.addresses.lock().set(key, value)
    }

    /// Waits for all ranks. Afterwards, lookups return the latest values that they have published.
    pub fn fence(&self) -> Result<(), BootstrapError> {
        let addresses = self.addresses.lock().encode();
        self.launcher.fence(addresses).map(|source| self.address_table.set_source(source))
    }

    /// Evaluates `predicate` over the addresses of all ranks. Collective: after a fence, all
    /// ranks call it equally often.
    pub fn evaluate_once(&self, predicate: Predicate) -> Result<bool, BootstrapError> {
        self.launcher.evaluate_once(predicate)
    }

    pub fn address_table(&self) -> AddressTable {
        self.address_table.clone()
    }

    /// Prints `notice` once for its topic, however many ranks send it.
    pub fn print_notice(&self, notice: impl Into<Notice>) {
        self.launcher.print_notice(notice.into());
    }

    /// [`Self::print_notice`], for callers that have no reference to the job.
    pub fn make_notice_printer(&self) -> impl Fn(Notice) + use<> {
        let launcher = self.launcher.clone();
        move |notice| launcher.print_notice(notice)
    }

    pub fn report_profile(&self, entries: &[profile::Entry]) {
        self.launcher.report_profile(entries);
    }

    /// Returns whether the launcher prints `finding`, and sets the job's exit status.
    pub fn report_finding(&self, finding: &crate::launcher_protocol::Finding) -> bool {
        self.launcher.report_finding(finding)
    }

    /// From here on, this process may exit without failing the job.
    pub fn report_finalized(&self) {
        if self.pid == std::process::id() {
            self.launcher.report_finalized();
        }
    }

    /// No session is active. A nonzero exit status ends the job immediately; zero is not an error.
    pub fn report_paused(&self) {
        if self.pid == std::process::id() {
            self.launcher.report_paused();
        }
    }

    /// Reverts [`Self::report_finalized`] or [`Self::report_paused`].
    pub fn resume(&self, was_finalized: bool) -> Result<(), BootstrapError> {
        self.launcher.resume(was_finalized)
    }

    pub fn abort_handle(&self) -> AbortHandle {
        AbortHandle(self.launcher.clone())
    }
}

/// Ends the job from any thread.
pub struct AbortHandle(Arc<dyn Launcher>);

impl AbortHandle {
    /// `code` becomes the job's exit status.
    pub fn abort(&self, code: i32) -> ! {
        process::flush_and_exit(to_exit_status(code), || self.0.abort(code))
    }
}

impl From<JobInfo> for Job {
    fn from(job_info: JobInfo) -> Self {
        let JobInfo { rank, join_reply, layout, shared_memory, launcher_pid, launcher } = job_info;
        Self {
            rank,
            size: layout.size(),
            app_number: join_reply.app_number,
            universe_size: join_reply.universe_size,
            oversubscribed: join_reply.oversubscribed,
            any_oversubscribed: join_reply.any_oversubscribed,
            shared_memory,
            launcher_pid,
            parent_port: join_reply.parent_port,
            secret: join_reply.secret,
            addresses: Mutex::default(),
            address_table: AddressTable::new(layout, &join_reply.secret),
            launcher: launcher.into(),
            pid: std::process::id(),
        }
    }
}

/// The launcher of a singleton process.
struct SingletonLauncher;

impl SingletonLauncher {
    fn create_job_info() -> Result<JobInfo, BootstrapError> {
        Ok(JobInfo {
            rank: 0,
            join_reply: JoinReply {
                app_number: 0,
                universe_size: 1,
                oversubscribed: false,
                any_oversubscribed: false,
                secret: generate_secret()?,
                parent_port: None,
            },
            layout: Layout::one_node(1, get_host_name()),
            shared_memory: create_shared_memory()
                .map_err(BootstrapError::cannot("create shared memory"))?,
            launcher_pid: None,
            launcher: Box::new(Self),
        })
    }
}

impl Launcher for SingletonLauncher {
    fn fence(&self, addresses: Vec<u8>) -> Result<Box<dyn AddressSource>, BootstrapError> {
        let file = AddressFile::write(&[addresses]).map_err(BootstrapError::cannot("publish"))?;
        Ok(Box::new(AddressFile::open(file)))
    }

    fn print_notice(&self, notice: Notice) {
        notices::print_notice(&notice.to_string());
    }

    fn report_finalized(&self) {}

    fn abort(&self, _: i32) {}
}
