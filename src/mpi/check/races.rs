//! Receives from `MPI_ANY_SOURCE` that could have matched another sender's message.
//!
//! Messages and collectives carry a Lamport clock, which advances when such a receive completes. A
//! message with a lower clock was sent without knowledge of that receive, so it could have come first.

use super::call::{Call, CallOrigin, find_argument};
use super::finding::Kind;
use super::messages::{self, Annotation};
use crate::comm::Comm;
use crate::hooks::{Argument, PostCallHook};
use crate::point_to_point::{Mode, probe};
use crate::process::define_global;
use crate::{ANY_SOURCE, Mpi};
use ferry_protocol::Envelope;
use ferry_report::findings::CallReport;
use ferry_sys::recorded_site::RecordedSite;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

const RACE: Kind = Kind::warning(
    "message-race",
    "a receive from MPI_ANY_SOURCE could match another sender, so runs may differ",
);

const MAX_HISTORY_LENGTH: usize = 64;

/// A receive or a probe.
pub struct Receiver<'a> {
    pub origin: &'a CallOrigin,
    pub comm: &'a Comm,
    pub pattern: Envelope,
    pub serial: u64,
}

pub struct WildcardMatch {
    pattern: Envelope,
    serial: u64,
    source: i32,
    site: Rc<RecordedSite>,
    /// `u64::MAX` until the receive completes.
    clock: Cell<u64>,
    /// The receive, and the send that it has matched.
    calls: [CallReport<RecordedSite>; 2],
}

#[derive(Default)]
struct Races {
    clock: Cell<u64>,
    /// The newest is first.
    history: RefCell<VecDeque<Rc<WildcardMatch>>>,
    /// One pair of senders is enough for each receive's site.
    reported_sites: RefCell<Vec<Rc<RecordedSite>>>,
}

define_global!(Races);

fn is_reported(mpi: &Mpi, site: &Rc<RecordedSite>) -> bool {
    Races::get_global(mpi).reported_sites.borrow().iter().any(|other| Rc::ptr_eq(other, site))
}

pub fn get_clock(mpi: &Mpi) -> u64 {
    Races::get_global(mpi).clock.get()
}

pub fn merge_clock(mpi: &Mpi, clock: u64) {
    Races::get_global(mpi).clock.update(|own| own.max(clock));
}

/// For communication that carries no clock, after which any message may depend on past receives.
pub fn clear_history(mpi: &Mpi) {
    Races::get_global(mpi).history.borrow_mut().clear();
}

impl WildcardMatch {
    pub fn record_completion(&self, mpi: &Mpi) {
        merge_clock(mpi, get_clock(mpi) + 1);
        self.clock.set(get_clock(mpi));
    }

    /// Returns whether this receive could have matched `message` instead.
    fn report_if_racing(&self, mpi: &Mpi, envelope: Envelope, message: &Annotation) -> bool {
        let is_racing = self.pattern.matches(envelope)
            && self.source != envelope.source
            && message.clock < self.clock.get();
        if is_racing && !is_reported(mpi, &self.site) {
            Races::get_global(mpi).reported_sites.borrow_mut().push(self.site.clone());
            let mut other_send = message.describe(envelope);
            other_send.detail += ", which could have matched instead";
            RACE.report(mpi, self.calls.iter().cloned().chain([other_send]));
        }
        is_racing
    }
}

/// Returns the record of a receive from `MPI_ANY_SOURCE`.
pub fn record_match(
    mpi: &Mpi,
    Receiver { origin, comm, pattern, serial }: Receiver,
    envelope: Envelope,
    message: &Annotation,
) -> Option<Rc<WildcardMatch>> {
    merge_clock(mpi, message.clock);
    let mut history = Races::get_global(mpi).history.borrow_mut();
    let mut earlier_matches = history.iter().filter(|earlier| earlier.serial < serial);
    earlier_matches.any(|earlier| earlier.report_if_racing(mpi, envelope, message));
    // The acknowledgement of a synchronous send carries no clock.
    let is_synchronous = message.mode == Mode::Synchronous;
    if is_synchronous {
        history.clear();
    }
    (pattern.source == ANY_SOURCE && !is_reported(mpi, &origin.site)).then_some(())?;
    let detail = format!("matches a message {} on {comm}", messages::format_pattern(pattern));
    let wildcard_match = Rc::new(WildcardMatch {
        pattern,
        serial,
        source: envelope.source,
        site: origin.site.clone(),
        clock: Cell::new(u64::MAX),
        calls: [origin.describe(detail), message.describe(envelope)],
    });
    if is_synchronous {
        let mut others = messages::list_unreceived(mpi).into_iter();
        others.any(|(envelope, other)| wildcard_match.report_if_racing(mpi, envelope, &other));
    } else {
        history.truncate(MAX_HISTORY_LENGTH - 1);
        history.push_front(wildcard_match.clone());
    }
    Some(wildcard_match)
}

/// Records what a probe finds.
pub fn begin_probe(call: &Call) -> Option<PostCallHook> {
    let (comm, function) = (call.get_comm()?, call.info.name);
    let source = find_argument!(call.info.arguments(), Rank)?;
    let tag = find_argument!(call.info.arguments(), Tag)?;
    let pattern = Envelope { context: comm.context(), source, tag };
    let record_probe = move |mpi, call: &crate::hooks::CallInfo| {
        let is_not_found = call.outputs().any(|(_, it)| matches!(it, Argument::Integer(0)));
        let id = match find_argument!(call.outputs(), Message) {
            _ if is_not_found || source == crate::PROC_NULL => None,
            Some(handle) => probe::get_message_id(handle),
            None => Mpi::engine(mpi).find_message(pattern),
        };
        let (envelope, message) = messages::get_annotation(mpi, id?)?;
        let (origin, serial) = (&CallOrigin::capture(mpi, function), messages::take_serial(mpi));
        record_match(mpi, Receiver { origin, comm: &comm, pattern, serial }, envelope, &message)
    };
    Some(Box::new(move |mpi, call| {
        call.and_then(|call| record_probe(mpi, call)).inspect(|it| it.record_completion(mpi));
    }))
}
