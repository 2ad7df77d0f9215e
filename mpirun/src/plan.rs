//! From a command line to a checked description of the job.

use crate::command_line::{CommandLine, Program};
use crate::failure::Failure;
use crate::hosts::slot_table::SlotTable;
use crate::hosts::{Host, MAX_RANK_COUNT, allocation};
use crate::node_plan::{AppContext, NodePlan, Variables};
use crate::pbs::PbsJob;
use crate::placement::Placement;
use crate::remote::LaunchConfig;
use crate::report_file::Destination;
use crate::sys;
use ferry_bootstrap::job::{generate_secret, get_host_name};
use ferry_bootstrap::layout::Layout;
use ferry_config::{DECLARATIONS, Environment, Settings};
use ferry_config::{OPEN_MPI_TRANSPORTS_VARIABLE, TransportKind, is_btl_list_bypassed};
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::time::Duration;

pub struct Plan {
    /// For this machine, if it has ranks.
    pub node: NodePlan,
    pub remote: Option<RemotePlan>,
    pub placement: Placement,
    pub timeout: Option<Duration>,
    pub notices: Vec<String>,
    pub is_quiet: bool,
    pub profile: Option<Destination>,
    pub check: Option<Destination>,
}

pub struct RemotePlan {
    pub launch_config: LaunchConfig,
    /// Every node but this machine, in ascending order.
    pub nodes: Vec<u32>,
}

pub fn build_plan(mut command_line: CommandLine) -> Result<Plan, Failure> {
    let mut placement = create_placement(&command_line)?;
    let (layout, counts, slot_table) = map_ranks(&command_line, &mut placement)?;
    command_line.streams.validate(layout.size())?;
    let local_name = get_host_name();
    let (local_nodes, nodes): (Vec<u32>, _) =
        (0..layout.node_count()).partition(|&node| layout.host(node) == local_name);
    let (environment, mut notices) = (command_line.build_environment(), Vec::new());
    let remote = (!nodes.is_empty()).then(|| {
        LaunchConfig::new(&environment, command_line.list_named_hosts(), &mut notices)
            .map(|launch_config| RemotePlan { launch_config, nodes })
    });
    let pbs_job = remote.as_ref().and_then(|_| PbsJob::detect(&environment, &mut notices));
    if command_line.list_named_hosts().next().is_none() {
        notices.extend(allocation::describe_unread_allocation(&environment));
    }
    command_line.notices.extend(notices);
    let slots = command_line.universe_size.or(slot_table.as_ref().map(SlotTable::count_slots));
    let (mut apps, mut size) = (Vec::new(), 0);
    for (program, count) in command_line.programs.into_iter().zip(counts) {
        let Program { variables, directory, search_path, argv, .. } = program;
        let ranks = size..size + count;
        size = ranks.end;
        let mut variables = [command_line.variables.as_slice(), &variables].concat();
        let environment: Environment = std::env::vars_os().chain(variables.clone()).collect();
        let settings = Settings::read(&environment).map_err(Failure::usage)?;
        placement.add_program(&ranks, &environment, &mut command_line.notices)?;
        command_line.notices.extend(ferry_bootstrap::notices::notices(&environment));
        variables.extend(get_setting_overrides(&variables.iter().cloned().collect(), &environment));
        // Open MPI prefers UCX to this list by default, so scripts with it span hosts.
        let is_btl_list_local = layout.node_count() > 1
            && settings.transports.0 == [TransportKind::Shm]
            && Settings::find_source("FERRY_TRANSPORTS", &environment)
                .is_some_and(|(name, _)| name == OPEN_MPI_TRANSPORTS_VARIABLE);
        if is_btl_list_local {
            command_line
                .notices
                .push("OMPI_MCA_btl is ignored, since it has no transport between hosts".into());
        }
        // The ranks cannot decide this, since the agent replaces `OMPI_MCA_pml`.
        if is_btl_list_local || is_btl_list_bypassed(&environment) {
            variables.push((OPEN_MPI_TRANSPORTS_VARIABLE.into(), "".into()));
        }
        let directory = directory.or(command_line.directory.clone()).map(Into::into);
        apps.push(AppContext { ranks, argv, variables, directory, search_path });
    }
    let node = NodePlan {
        node: local_nodes.first().copied().unwrap_or(0),
        layout,
        has_remote_nodes: remote.is_some(),
        secret: generate_secret().map_err(Failure::new)?,
        parent_port: None,
        slots: slots.or_else(|| placement.count_local_slots().ok()),
        apps,
        pbs_job,
        slot_table,
        rank_cpus: Vec::new(),
        streams: command_line.streams,
        waits_for_debugger: crate::debugger::is_debugger_attached(),
        terminal: sys::get_window_size(std::io::stdout().as_fd()),
    };
    Ok(Plan {
        node,
        remote: remote.transpose()?,
        placement,
        timeout: command_line.timeout,
        profile: command_line.profile,
        check: command_line.check,
        notices: command_line.notices,
        is_quiet: command_line.is_quiet,
    })
}

fn create_placement(command_line: &CommandLine) -> Result<Placement, Failure> {
    let CommandLine { placement, programs, variables, .. } = command_line;
    let variables = [variables.as_slice(), &programs[0].variables].concat();
    let has_program_hosts = programs[1..].iter().any(|program| program.hosts.is_some());
    Placement::new(
        placement.clone(),
        &command_line.build_environment(),
        variables,
        has_program_hosts,
    )
}

/// Also returns each program's rank count, and the job's slots if they had to be counted.
fn map_ranks(
    command_line: &CommandLine,
    placement: &mut Placement,
) -> Result<(Layout, Vec<u32>, Option<SlotTable>), Failure> {
    let known_hosts = match &command_line.host_file {
        Some(hosts) => hosts.clone(),
        None => allocation::read_allocated_hosts(&command_line.build_environment())
            .map_err(Failure::usage)?,
    };
    let shares_slots = |program: &Program| {
        program.hosts.is_none() || std::ptr::eq(program, &command_line.programs[0])
    };
    let (sharing, counted): (Vec<_>, Vec<_>) = command_line
        .programs
        .iter()
        .filter(|p| shares_slots(p))
        .partition(|p| p.rank_count.is_none());
    let slots_of = |program: &Program, rank_count, placement: &mut Placement| {
        let mut hosts = program.hosts.as_ref().map_or_else(
            || known_hosts.clone(),
            |named_hosts| resolve_host_slots(named_hosts, &known_hosts),
        );
        if hosts.is_empty() {
            hosts.push(Host::local());
        }
        let is_uncounted = hosts == [Host::local()]
            && command_line.ranks_per_node.is_none()
            && !placement.determines_slots();
        if is_uncounted && (program.rank_count.is_none() || !sharing.is_empty()) {
            hosts[0].slots = Some(placement.count_local_slots()?);
        }
        Ok::<_, Failure>((
            placement.create_allocator(
                hosts,
                command_line.mapping,
                command_line.ranks_per_node,
                rank_count,
            )?,
            is_uncounted,
        ))
    };
    let shared_rank_count =
        counted.iter().filter_map(|it| it.rank_count).fold(0, u32::saturating_add);
    let rank_count = sharing.is_empty().then_some(shared_rank_count);
    let (mut shared, is_uncounted) = slots_of(&command_line.programs[0], rank_count, placement)?;
    let host_slots = (!is_uncounted).then(|| shared.list_host_slots());
    // Programs without `-n` share the slots that the others leave.
    let free = shared.count_slots().saturating_sub(shared_rank_count);
    let (mut rank_hosts, mut names, mut counts) = (Vec::new(), HashMap::new(), Vec::new());
    for program in &command_line.programs {
        let mut program_slots;
        let (slots, default) = if shares_slots(program) {
            (&mut shared, free / sharing.len().max(1) as u32)
        } else {
            program_slots = slots_of(program, program.rank_count, placement)?.0;
            let count = program_slots.count_slots();
            (&mut program_slots, count)
        };
        let count = program.rank_count.unwrap_or(default.max(1));
        if rank_hosts.len() + count as usize > MAX_RANK_COUNT as usize {
            return Err(Failure::usage(format!("a job can have at most {MAX_RANK_COUNT} ranks")));
        }
        let mut hosts = Vec::new();
        for _ in 0..count {
            let Some(host) = slots.allocate() else {
                return Err(Failure::usage(format!(
                    "the hosts have no free slot for rank {}: give them more slots or max_slots",
                    rank_hosts.len() + hosts.len()
                )));
            };
            hosts.push(host.clone());
        }
        placement.order_ranks(&mut hosts)?;
        for host in hosts {
            rank_hosts.push(host.key());
            names.entry(host.key()).or_insert_with(|| host.name.clone());
        }
        counts.push(count);
    }
    let layout = Layout::new(&rank_hosts, |key| names[key].clone());
    let slot_table = host_slots.map(|hosts| SlotTable::new(hosts, &layout));
    Ok((layout, counts, slot_table))
}

/// A host that is `named_hosts` without a count has the slots that it is `known_hosts` to have.
fn resolve_host_slots(named_hosts: &[Host], known_hosts: &[Host]) -> Vec<Host> {
    let mut entries = HashMap::<_, Vec<_>>::new();
    known_hosts.iter().for_each(|host| entries.entry(host.key()).or_default().push(host.clone()));
    let expand = |host: &Host| match entries.get_mut(&host.key()) {
        Some(entries) if host.slots.is_none() => std::mem::take(entries),
        _ => vec![host.clone()],
    };
    named_hosts.iter().flat_map(expand).collect()
}

/// Lets a vendor's variable that is `explicit` on the command line override an inherited `FERRY_`
/// variable.
fn get_setting_overrides(explicit: &Environment, merged: &Environment) -> Variables {
    let is_ferry_variable = |name: &str| name.starts_with("FERRY_");
    let overridden = DECLARATIONS.iter().filter_map(|setting| {
        let ((name, value), (effective_name, _)) =
            (setting.find_source(explicit)?, setting.find_source(merged)?);
        (!is_ferry_variable(name) && is_ferry_variable(effective_name))
            .then(|| (setting.name().into(), value.into()))
    });
    overridden.collect()
}
