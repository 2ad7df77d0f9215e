//! Running the job that a rank's `MPI_Comm_spawn` requests.

use crate::command_line::{CommandLine, Program};
use crate::failure::{Context, Failure};
use crate::hosts::slot_table::SlotReservation;
use crate::hosts::{self, Host, HostListError};
use crate::placement::request::Request;
use crate::{job, link, plan, signals};
use ferry_bootstrap::launcher_protocol::SLOT_TABLE_VARIABLE;
use ferry_bootstrap::notices::print_notice;
use ferry_bootstrap::spawn;
use ferry_bootstrap::spawn::SpawnRequest;
use ferry_config::INITIAL_ERRHANDLER_VARIABLE;
use rustix::stdio::dup2_stdin;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

pub fn run() -> Result<(), Failure> {
    rustix::thread::set_name(spawn::LAUNCHER_NAME).cannot("name the launcher")?;
    signals::unblock_all().cannot("unblock signals")?;
    let parent = File::from(io::stdin().as_fd().try_clone_to_owned().cannot("use stdin")?);
    dup2_stdin(File::open("/dev/null").cannot("open /dev/null")?).cannot("replace stdin")?;
    let SpawnRequest { port, universe_size, programs } = link::receive(&parent)
        .cannot("read what to spawn; mpirun and the library must be one version of Ferry")?;
    let programs = programs.into_iter().map(convert_program).collect::<Result<Vec<_>, _>>();
    let mut programs = programs.map_err(Failure::usage)?;
    let mut reservation = open_slot_table();
    if let Some(reservation) = &mut reservation {
        for program in programs.iter_mut().filter(|program| program.hosts.is_none()) {
            let hosts = reservation.reserve(program.rank_count.unwrap_or(1));
            program.hosts = Some(hosts.cannot("reserve the job's slots")?);
        }
    }
    // The parent's ranks already occupy cores, and only the kernel knows which are busy.
    let placement = Request::unbound();
    let command_line = CommandLine { programs, placement, ..<_>::default() };
    let mut plan = plan::build_plan(command_line)?;
    plan.node.parent_port = Some(port);
    plan.node.slots = Some(universe_size);
    plan.node.slot_table = reservation.as_ref().map(|reservation| reservation.table.clone());
    job::run(plan, Some(parent))
}

/// `None` if the parent job has no host list, or another launcher started it.
fn open_slot_table() -> Option<SlotReservation> {
    let path = std::env::var_os(SLOT_TABLE_VARIABLE).filter(|path| !path.is_empty())?;
    let report = |error: &io::Error| {
        print_notice(&format!(
            "spawning ignores the job's hosts, since {path:?} cannot be read: {error}"
        ));
    };
    SlotReservation::open(path.as_ref()).inspect_err(report).ok()
}

fn convert_program(request: spawn::Program) -> Result<Program, HostListError> {
    let host_list = request.hosts.map(|list| Host::parse_list(&list).map_err(HostListError::from));
    let hosts =
        host_list.or_else(|| request.host_file.map(|path| hosts::file::read(path.as_ref())));
    // An empty value unsets the variable, which the parent may have.
    let errhandler = request.initial_errhandler.unwrap_or_default();
    Ok(Program {
        variables: vec![(INITIAL_ERRHANDLER_VARIABLE.into(), errhandler.into())],
        rank_count: Some(request.rank_count),
        hosts: hosts.transpose()?,
        directory: request.directory.map(Into::into),
        search_path: request.search_path,
        argv: request.argv,
    })
}
