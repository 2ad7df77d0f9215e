//! The thread that serves `ferry status`, regardless of the application's state.
//!
//! It also ends a process in which only Ferry's threads are left.

use crate::lifecycle::{self, Phase};
use crate::{Mpi, stall};
use ferry_bootstrap::job::Job;
use ferry_bootstrap::launcher_protocol::encode;
use ferry_bootstrap::status;
use ferry_bootstrap::status::{Activity, RankStatus};
use ferry_sys::packet_socket::PacketSocket;
use ferry_sys::{helper_thread, process};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

/// MPI calls read no clock. The thread checks at this interval whether one was made.
const SAMPLE_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// On a request, the thread samples call activity for this long.
const ACTIVITY_SAMPLE_DURATION: Duration = Duration::from_millis(20);

pub fn start(job: &Job) -> io::Result<()> {
    let name = status::format_rank_socket_name(&status::derive_job_name(job.secret()), job.rank);
    let listener = match PacketSocket::listen(&name) {
        // A child of this rank's previous MPI application still holds the name.
        Err(error) if error.kind() == ErrorKind::AddrInUse => None,
        listener => Some(listener?),
    };
    helper_thread::spawn_with_signals_blocked("ferry-status", move || {
        serve_clients(listener.as_ref())
    })
    .map(drop)
}

fn serve_clients(listener: Option<&PacketSocket>) {
    let mut last_call = Instant::now();
    let mut sample_activity = || {
        let was_called = Mpi::take_was_called();
        last_call = if was_called { Instant::now() } else { last_call };
        (was_called, last_call.elapsed())
    };
    loop {
        let mut entry = listener.map(|listener| PollFd::new(listener, PollFlags::IN));
        let ready_count = poll(entry.as_mut_slice(), Some(&SAMPLE_INTERVAL));
        if !sample_activity().0 && helper_thread::count_application_threads() == Some(0) {
            process::exit_after_last_thread();
        }
        let Some(listener) = listener.filter(|_| ready_count != Ok(0)) else { continue };
        match listener.accept() {
            Ok(client)
                if client.get_peer_credentials().is_ok_and(|peer| peer.is_own_user_or_root()) =>
            {
                std::thread::sleep(ACTIVITY_SAMPLE_DURATION);
                let (is_calling, time_since_call) = sample_activity();
                let status =
                    Mpi::with_lock(|mpi| get_rank_status(mpi, is_calling, time_since_call));
                // The client may have disconnected.
                let _ = client.send(&encode(&status), None);
            }
            Ok(_unauthorized) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // For example EMFILE: the client stays in the backlog, so `poll` would return
            // immediately.
            Err(_) => std::thread::sleep(Duration::from_secs(1)),
        }
    }
}

fn get_rank_status(mpi: &Mpi, is_calling: bool, time_since_call: Duration) -> RankStatus {
    let job = mpi.job();
    let (activity, duration) = match stall::get_oldest_wait(mpi) {
        Some((wait, age)) => (Activity::Waiting(wait), age),
        None if lifecycle::get_phase(mpi) == Phase::Finalized => {
            (Activity::Finalized, time_since_call)
        }
        None if is_calling => (Activity::Communicating(mpi.call().to_owned()), Duration::ZERO),
        None => (Activity::Computing(mpi.call().to_owned()), time_since_call),
    };
    let mut engine = mpi.engine();
    let (posted_receives, pending_sends) = engine.count_pending_receives_and_sends();
    RankStatus {
        host: job.host_of(job.rank).to_owned(),
        pid: std::process::id(),
        activity,
        duration,
        posted_receives,
        pending_sends,
        unexpected_messages: engine.iter_unexpected().count(),
        unexpected_bytes: engine.iter_unexpected().map(|message| message.len).sum(),
        pinned_bytes: engine.transport.links().map(|link| link.pinned_bytes()).sum(),
    }
}
