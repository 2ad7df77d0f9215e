//! Timing the application's calls, for `mpirun --profile`.

use crate::Mpi;
use crate::arguments::Address;
use crate::datatype::Datatype;
use crate::hooks::{self, Argument, CallInfo, Hook, PostCallHook};
use crate::process::define_global;
use ferry_bootstrap::job::Job;
use ferry_report::profile::{CallTotals, Entry, size_class};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::time::{Duration, Instant};

static HOOK: Hook = Hook { pre_call: begin_call };

#[derive(Default)]
pub struct Profile(RefCell<Option<Record>>);

define_global!(Profile);

struct Record {
    start: Instant,
    sums: FxHashMap<(&'static str, Option<u8>), CallTotals>,
    /// Calls overlap under threads, and nest under callbacks.
    active_call_count: usize,
    active_since: Instant,
    time_in_calls: Duration,
}

/// A call that is in progress.
#[derive(Clone, Copy)]
struct CallStart {
    time: Instant,
    bytes: Option<u64>,
}

pub(super) fn start(mpi: &Mpi) {
    let now = Instant::now();
    Profile::get_global(mpi).0.replace(Some(Record {
        start: now,
        sums: FxHashMap::default(),
        active_call_count: 0,
        active_since: now,
        time_in_calls: Duration::ZERO,
    }));
    mpi.engine().enable_peer_counters();
    hooks::set_active(&HOOK, true);
}

/// The size of the first buffer that is not `MPI_IN_PLACE`. A scatter uses its last, which is the
/// one that is significant on every rank.
fn get_message_size(mpi: &Mpi, call: &CallInfo) -> Option<u64> {
    let mut buffers = call.arguments().filter_map(|(_, argument)| match argument {
        Argument::Buffer(buffer) if buffer.address != Address::InPlace => Some(buffer),
        _ => None,
    });
    let is_scatter = matches!(
        call.name.trim_end_matches("_c"),
        "MPI_Scatter" | "MPI_Iscatter" | "MPI_Scatter_init"
    );
    let data = if is_scatter { buffers.last() } else { buffers.next() }?;
    let size = Datatype::table(mpi).find(data.datatype)?.size() as u64;
    Some(size.saturating_mul(data.count.try_into().ok()?))
}

fn begin_call(mpi: &Mpi, call: &CallInfo) -> PostCallHook {
    let (function, bytes) = (call.name, get_message_size(mpi, call));
    let time = Instant::now();
    if let Some(record) = &mut *Profile::get_global(mpi).0.borrow_mut() {
        if record.active_call_count == 0 {
            record.active_since = time;
        }
        record.active_call_count += 1;
    }
    Box::new(move |mpi, _| end_call(mpi, function, CallStart { time, bytes }))
}

fn end_call(mpi: &Mpi, function: &'static str, call_start: CallStart) {
    if let Some(record) = &mut *Profile::get_global(mpi).0.borrow_mut() {
        record.end_call(function, call_start);
    }
}

impl Record {
    fn end_call(&mut self, function: &'static str, CallStart { time, bytes }: CallStart) {
        let now = Instant::now();
        *self.sums.entry((function, bytes.map(size_class))).or_default() +=
            CallTotals { calls: 1, time: now - time, bytes: bytes.unwrap_or(0) };
        if self.active_call_count == 1 {
            self.time_in_calls += now - self.active_since;
        }
        self.active_call_count = self.active_call_count.saturating_sub(1);
    }
}

/// Sends the record to the launcher, from inside the call that ends the use of MPI.
pub(super) fn finish(mpi: &Mpi, job: &Job) {
    let Some(mut record) = Profile::get_global(mpi).0.take() else { return };
    hooks::set_active(&HOOK, false);
    record.end_call(mpi.call(), CallStart { time: record.active_since, bytes: None });
    let span = Entry::Span { whole: record.start.elapsed(), in_calls: record.time_in_calls };
    let calls = record.sums.into_iter().map(|((function, size_class), sum)| Entry::Calls {
        function: function.to_owned(),
        size_class,
        sum,
    });
    let sent = mpi.engine().stats.by_peer.take().into_iter().flatten();
    let sent = sent.map(|(to, counter)| Entry::Sent {
        to,
        messages: counter.messages,
        bytes: counter.bytes,
    });
    job.report_profile(&calls.chain(sent).chain([span]).collect::<Vec<_>>());
}
