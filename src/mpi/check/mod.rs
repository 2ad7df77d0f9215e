//! The checks of `mpirun --check`, which run as a call hook.
//!
//! A check sees each call before its arguments are validated. It ignores those that are invalid,
//! since the call itself then fails.

mod bounds;
mod call;
mod collective;
mod collective_data;
mod finding;
mod handles;
mod memory;
mod messages;
mod operation;
mod races;
mod receive_watch;
mod requests;
mod rma;

use crate::comm::Comm;
use crate::hooks::{self, CallInfo, Hook, PostCallHook};
use crate::{Error, Mpi, lifecycle};
use call::{Call, CallOrigin};
use ferry_protocol::deadlock::Certainty;
use ferry_report::findings::CallReport;
use ferry_report::wait_report::WaitInfo;
use ferry_sys::recorded_site::RecordedSite;
use finding::Kind;
use smallvec::SmallVec;
use std::rc::Rc;

pub use finding::must_fail_at_exit;
pub use messages::on_buffering;
pub use requests::report_unstarted_requests;

static HOOK: Hook = Hook { pre_call: begin_call };

/// Runs before a call, and returns what is to run after it.
type Check = fn(&Call) -> Option<PostCallHook>;

/// The post-call hooks run in the reverse order.
const CHECKS: &[Check] = &[
    handles::begin_call,
    receive_watch::begin_call,
    bounds::begin_call,
    rma::begin_call,
    requests::begin_call,
];

/// Run inside the call that ends the use of MPI, after the last communication.
const FINAL_CHECKS: &[fn(&Mpi)] =
    &[requests::report_live_requests, messages::report_unmatched, handles::report_leaks];

const FAILED_CALL: Kind = Kind::error("failed-call", "a call failed, and ended the job");
const DEADLOCK: Kind = Kind::error("deadlock", DEADLOCK_SUMMARY);
const SUSPECTED_DEADLOCK: Kind = Kind::warning("suspected-deadlock", DEADLOCK_SUMMARY);
const DEADLOCK_SUMMARY: &str =
    "ranks wait for each other, given that a collective call may wait for all ranks";

pub fn start(mpi: &Mpi) {
    mpi.engine().take_annotated_matches();
    hooks::set_active(&HOOK, true);
}

pub fn is_enabled(mpi: &Mpi) -> bool {
    lifecycle::get_phase(mpi) == lifecycle::Phase::Running && lifecycle::settings(mpi).check
}

fn begin_call(mpi: &'static Mpi, info: &CallInfo) -> PostCallHook {
    let call = Call::new(mpi, info);
    let hooks: SmallVec<_, 2> = CHECKS.iter().filter_map(|check| check(&call)).collect();
    if hooks.is_empty() {
        return Box::new(|_, _| {});
    }
    Box::new(move |mpi, call| hooks.into_iter().rev().for_each(|hook| hook(mpi, call)))
}

/// Reports the location of the call of `function`, whose `error` is about to end the job.
pub fn on_fatal_error(mpi: &Mpi, function: &str, error: &Error) {
    if is_enabled(mpi) && !error.is_raised_by_application {
        messages::check_matches(mpi);
        let detail = format!("{} ({})", error.message, error.code().name());
        FAILED_CALL.report(mpi, [CallOrigin::capture(mpi, function).describe(detail)]);
    }
}

pub fn on_deadlock(mpi: &Mpi, waits: &[(u32, WaitInfo)], certainty: Certainty) {
    if !is_enabled(mpi) {
        return;
    }
    messages::check_matches(mpi);
    report_unstarted_requests(mpi);
    // In a large job, only one rank of those that are alike has its site.
    let is_large = waits.len() > finding::MAX_CALL_COUNT;
    let has_sites = waits.iter().any(|(_, wait)| wait.site.is_some());
    let shown_waits =
        waits.iter().filter(|(_, wait)| !is_large || wait.site.is_some() == has_sites);
    let calls = shown_waits.map(|(rank, wait)| CallReport {
        rank: *rank,
        function: wait.call.clone(),
        site: wait.site.clone().map_or_default(RecordedSite::Resolved),
        detail: wait.format_detail(),
    });
    if certainty == Certainty::Proven { DEADLOCK } else { SUSPECTED_DEADLOCK }.report(mpi, calls);
}

/// After the attributes' callbacks, which may make collective calls.
pub fn begin_finalize(mpi: &'static Mpi, world: &Rc<Comm>) {
    if is_enabled(mpi) {
        let origin = CallOrigin::capture(mpi, "MPI_Finalize");
        collective::CollectiveCall::without_data(origin, world.clone()).compare_now(mpi);
    }
}

pub fn finish(mpi: &Mpi) {
    if is_enabled(mpi) {
        FINAL_CHECKS.iter().for_each(|check| check(mpi));
        hooks::set_active(&HOOK, false);
    }
}
