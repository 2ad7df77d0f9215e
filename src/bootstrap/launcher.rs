//! The interface that each kind of launcher implements.

use crate::address_table::AddressSource;
use crate::error::BootstrapError;
use crate::launcher_protocol::{Finding, JoinReply, Notice};
use crate::layout::Layout;
use ferry_report::profile;
use std::os::fd::OwnedFd;

/// The launcher that started this process.
pub(super) trait Launcher: Send + Sync {
    /// Waits until every rank has published its addresses.
    fn fence(&self, addresses: Vec<u8>) -> Result<Box<dyn AddressSource>, BootstrapError>;
    /// By default each rank evaluates `predicate` itself, since addresses are cheap to read.
    fn evaluate_once(&self, predicate: Predicate) -> Result<bool, BootstrapError> {
        predicate()
    }
    fn print_notice(&self, notice: Notice);
    fn report_finalized(&self);
    fn report_profile(&self, _: &[profile::Entry]) {
        let text = "FERRY_PROFILE is ignored; only Ferry's mpirun shows a profile";
        self.print_notice(text.to_owned().into());
    }
    /// Returns whether the launcher prints `finding`, and sets the job's exit status.
    fn report_finding(&self, _finding: &Finding) -> bool {
        false
    }
    fn report_paused(&self) {}
    fn resume(&self, _was_finalized: bool) -> Result<(), BootstrapError> {
        Ok(())
    }
    fn abort(&self, code: i32);
}

/// Has the same result on every rank.
pub type Predicate<'a> = &'a dyn Fn() -> Result<bool, BootstrapError>;

/// What a process receives on joining a job.
pub(super) struct JobInfo {
    pub rank: u32,
    pub join_reply: JoinReply,
    pub layout: Layout,
    pub shared_memory: OwnedFd,
    pub launcher_pid: Option<u32>,
    pub launcher: Box<dyn Launcher>,
}

/// An exit status has eight bits, and a code such as 256 must not read as success.
pub fn to_exit_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}
