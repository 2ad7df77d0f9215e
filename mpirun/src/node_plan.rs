//! The description of a job that each agent receives.

use crate::hosts::slot_table::SlotTable;
use crate::pbs::PbsJob;
use crate::streams::StreamPlan;
use ferry_bootstrap::launcher_protocol::Secret;
use ferry_bootstrap::layout::Layout;
use ferry_sys::cpu_topology::CpuList;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::ops::Range;

pub type Variables = Vec<(OsString, OsString)>;

/// All that an agent needs to know. Only `node` differs between agents.
#[derive(Clone, Serialize, Deserialize)]
pub struct NodePlan {
    pub node: u32,
    pub layout: Layout,
    pub has_remote_nodes: bool,
    pub secret: Secret,
    /// In a spawned job: where its parent waits.
    pub parent_port: Option<String>,
    /// Of the whole job, or of its parent. `None` where the CPUs cannot be read.
    pub slots: Option<u32>,
    /// For the jobs that this one spawns. `None` where the job has no host list.
    pub slot_table: Option<SlotTable>,
    pub apps: Vec<AppContext>,
    /// Set in a PBS job with remote nodes.
    pub pbs_job: Option<PbsJob>,
    /// The CPUs of each rank, `None` if it is unbound. With remote nodes, `Start` has them instead.
    pub rank_cpus: Vec<Option<CpuList>>,
    pub streams: StreamPlan,
    /// The agent serves no rank until `Resume`.
    pub waits_for_debugger: bool,
    /// The rows and columns of `mpirun`'s stdout, if that is a terminal.
    pub terminal: Option<(u16, u16)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AppContext {
    pub ranks: Range<u32>,
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    /// Added to what the agent inherits. The last value of a name takes precedence.
    pub variables: Variables,
    pub directory: Option<OsString>,
    pub search_path: Option<OsString>,
}

impl NodePlan {
    pub fn host(&self) -> &str {
        self.layout.host(self.node)
    }

    pub fn ranks(&self) -> Vec<u32> {
        self.layout.ranks_on(self.node).collect()
    }

    /// Returns the app number and app context of `rank`.
    pub fn get_app_context(&self, rank: u32) -> (usize, &AppContext) {
        let app_number = self.apps.partition_point(|app| app.ranks.end <= rank);
        (app_number, &self.apps[app_number])
    }
}
