//! Performance variables: the counters of `FERRY_STATS`, accumulated per handle.

use super::{ToolError, ToolResult, get_by_index};
use crate::Mpi;
use crate::progress;
use crate::tool::Tools;
use ferry_protocol::Stats;
use ferry_transport as transport;
use std::collections::BTreeMap;

/// A variable of the class `HighWatermark` is always running, and read-only.
pub use ferry_transport::CounterClass as Class;

pub struct Variable {
    pub name: &'static str,
    pub class: Class,
    /// The counter's label in the `FERRY_STATS` output.
    pub description: String,
    total: u64,
}

/// The same list at all times: the counters of a transport that is not open read zero.
pub fn list_variables(mpi: &Mpi) -> Vec<Variable> {
    let (mut traffic_counters, mut link_counters) = (Stats::default().list_counters(), Vec::new());
    if progress::has_started(mpi) {
        let mut engine = mpi.engine();
        traffic_counters = engine.stats.list_counters();
        link_counters = engine.transport.links().flat_map(|link| link.counters()).collect();
    }
    let engine_variables = traffic_counters.into_iter().flat_map(|counter| {
        let make_variable = |name, class, unit, total| Variable {
            name,
            class,
            description: format!("{} {unit}", counter.label),
            total,
        };
        [
            make_variable(
                counter.messages_name,
                Class::Counter,
                "messages",
                counter.value.messages,
            ),
            make_variable(counter.bytes_name, Class::Aggregate, "bytes", counter.value.bytes),
        ]
    });
    let link_variables = transport::list_counter_declarations().map(|declaration| Variable {
        name: declaration.name,
        class: declaration.class,
        description: declaration.label.to_owned(),
        total: link_counters
            .iter()
            .find(|counter| counter.0 == declaration.label)
            .map_or(0, |counter| counter.1),
    });
    let mut variables: Vec<_> = engine_variables.chain(link_variables).collect();
    // An index stays the same across releases, so the newest variables come last.
    let libfabric = transport::Route::Libfabric.name();
    variables
        .sort_by_key(|it| (it.name == "verbs_striped_receives", it.name.starts_with(libfabric)));
    variables
}

pub(super) type Session = BTreeMap<usize, PvarHandle>;

pub(super) struct PvarHandle {
    variable: usize,
    is_running: bool,
    value: u64,
    /// The variable's total when `value` was last updated.
    last_total: u64,
}

#[derive(Clone, Copy)]
pub enum Action {
    Start,
    Stop,
    Read,
    Write(u64),
}

impl PvarHandle {
    /// Returns the value from before the action.
    fn apply(&mut self, variables: &[Variable], action: Action) -> ToolResult<u64> {
        let variable = &variables[self.variable];
        if variable.class == Class::HighWatermark {
            return match action {
                Action::Read => Ok(variable.total),
                Action::Start | Action::Stop => Err(ToolError::NoStartStop),
                Action::Write(_) => Err(ToolError::NoWrite),
            };
        }
        let delta =
            variable.total.wrapping_sub(std::mem::replace(&mut self.last_total, variable.total));
        let value = self.value.wrapping_add(if self.is_running { delta } else { 0 });
        self.value = value;
        match action {
            Action::Start => self.is_running = true,
            Action::Stop => self.is_running = false,
            Action::Read => {}
            Action::Write(new) => self.value = new,
        }
        Ok(value)
    }
}

pub fn create_session(mpi: &Mpi) -> usize {
    let session = Tools::get_global(mpi).new_handle();
    Tools::get_global(mpi).sessions.borrow_mut().insert(session, Session::new());
    session
}

pub fn free_session(mpi: &Mpi, session: usize) -> ToolResult {
    Tools::get_global(mpi)
        .sessions
        .borrow_mut()
        .remove(&session)
        .map(drop)
        .ok_or(ToolError::InvalidSession)
}

fn with_session<R>(
    mpi: &Mpi,
    session: usize,
    visit: impl FnOnce(&mut Session) -> ToolResult<R>,
) -> ToolResult<R> {
    visit(
        Tools::get_global(mpi)
            .sessions
            .borrow_mut()
            .get_mut(&session)
            .ok_or(ToolError::InvalidSession)?,
    )
}

pub fn allocate_handle(mpi: &Mpi, session: usize, index: i32) -> ToolResult<usize> {
    with_session(mpi, session, |handles| {
        let (last_total, handle) =
            (get_by_index(list_variables(mpi), index)?.total, Tools::get_global(mpi).new_handle());
        handles.insert(
            handle,
            PvarHandle { variable: index as usize, is_running: false, value: 0, last_total },
        );
        Ok(handle)
    })
}

pub fn free_handle(mpi: &Mpi, session: usize, handle: usize) -> ToolResult {
    with_session(mpi, session, |handles| {
        handles.remove(&handle).map(drop).ok_or(ToolError::InvalidHandle)
    })
}

pub fn apply(mpi: &Mpi, session: usize, handle: usize, action: Action) -> ToolResult<u64> {
    with_session(mpi, session, |handles| {
        handles
            .get_mut(&handle)
            .ok_or(ToolError::InvalidHandle)?
            .apply(&list_variables(mpi), action)
    })
}

/// Skips the variables that do not allow the action, as the standard requires.
pub fn apply_to_all(mpi: &Mpi, session: usize, action: Action) -> ToolResult {
    let variables = list_variables(mpi);
    with_session(mpi, session, |handles| {
        for pvar_handle in handles.values_mut() {
            pvar_handle.apply(&variables, action).ok();
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variable_names_classes_and_indices_are_stable() {
        let expected = [
            ("self_eager_sent_messages", Class::Counter),
            ("self_eager_sent_bytes", Class::Aggregate),
            ("self_rendezvous_sent_messages", Class::Counter),
            ("self_rendezvous_sent_bytes", Class::Aggregate),
            ("shm_eager_sent_messages", Class::Counter),
            ("shm_eager_sent_bytes", Class::Aggregate),
            ("shm_rendezvous_sent_messages", Class::Counter),
            ("shm_rendezvous_sent_bytes", Class::Aggregate),
            ("tcp_eager_sent_messages", Class::Counter),
            ("tcp_eager_sent_bytes", Class::Aggregate),
            ("tcp_rendezvous_sent_messages", Class::Counter),
            ("tcp_rendezvous_sent_bytes", Class::Aggregate),
            ("verbs_eager_sent_messages", Class::Counter),
            ("verbs_eager_sent_bytes", Class::Aggregate),
            ("verbs_rendezvous_sent_messages", Class::Counter),
            ("verbs_rendezvous_sent_bytes", Class::Aggregate),
            ("other_jobs_eager_sent_messages", Class::Counter),
            ("other_jobs_eager_sent_bytes", Class::Aggregate),
            ("other_jobs_rendezvous_sent_messages", Class::Counter),
            ("other_jobs_rendezvous_sent_bytes", Class::Aggregate),
            ("shm_single_copy_received_messages", Class::Counter),
            ("shm_single_copy_received_bytes", Class::Aggregate),
            ("tcp_connections", Class::Counter),
            ("tcp_strangers_turned_away", Class::Counter),
            ("verbs_connections", Class::Counter),
            ("verbs_work_requests", Class::Counter),
            ("verbs_inline_sends", Class::Counter),
            ("verbs_credit_messages", Class::Counter),
            ("verbs_rdma_writes", Class::Counter),
            ("verbs_rdma_reads", Class::Counter),
            ("verbs_bounced_bytes", Class::Aggregate),
            ("verbs_registrations", Class::Counter),
            ("verbs_refused_registrations", Class::Counter),
            ("verbs_cache_hits", Class::Counter),
            ("verbs_cache_evictions", Class::Counter),
            ("verbs_peak_pinned_bytes_send_pool", Class::HighWatermark),
            ("verbs_peak_pinned_bytes_receive_pool", Class::HighWatermark),
            ("verbs_peak_open_connections", Class::HighWatermark),
            ("libfabric_eager_sent_messages", Class::Counter),
            ("libfabric_eager_sent_bytes", Class::Aggregate),
            ("libfabric_rendezvous_sent_messages", Class::Counter),
            ("libfabric_rendezvous_sent_bytes", Class::Aggregate),
            ("libfabric_peers", Class::Counter),
            ("libfabric_frames", Class::Counter),
            ("libfabric_batched_packets", Class::Counter),
            ("libfabric_rejected_frames", Class::Counter),
            ("libfabric_direct_bytes", Class::Aggregate),
            ("libfabric_bounced_bytes", Class::Aggregate),
            ("libfabric_registrations", Class::Counter),
            ("libfabric_peak_pinned_bytes_send_pool", Class::HighWatermark),
            ("libfabric_peak_pinned_bytes_receive_pool", Class::HighWatermark),
            ("verbs_striped_receives", Class::Counter),
        ];
        let variables = Mpi::run_test(list_variables);
        let actual: Vec<_> = variables.iter().map(|it| (it.name, it.class)).collect();
        assert_eq!(actual, expected);
    }
}
