//! Point-to-point messages. Each carries an [`Annotation`], which its receiver compares with the
//! receive that has matched it.

use super::call::CallOrigin;
use super::finding::Kind;
use super::races::{self, WildcardMatch};
use crate::buffers::TypedBuffer;
use crate::comm::{Comm, Communicators};
use crate::datatype::{Datatype, Mismatch, TypeSignature};
use crate::point_to_point::{Mode, strict};
use crate::process::define_global;
use crate::{ANY_TAG, Mpi};
use ferry_bootstrap::launcher_protocol::{decode, encode};
use ferry_protocol::{AnnotatedMatch, Envelope, MessageId};
use ferry_report::findings::CallReport;
use ferry_sys::recorded_site::RecordedSite;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

const DATATYPE_MISMATCH: Kind =
    Kind::error("datatype-mismatch", "the datatypes of a sender and its receiver do not match");
const DATATYPE_NAME_MISMATCH: Kind = Kind::warning(
    "datatype-mismatch",
    "the datatypes of a sender and its receiver do not match, which is not portable",
);
const LENGTH_MISMATCH: Kind =
    Kind::error("length-mismatch", "the counts of a sender and its receiver do not match");
const EARLY_READY_SEND: Kind =
    Kind::error("early-ready-send", "a ready send started before its receive was posted");
const NOT_RECEIVED: Kind = Kind::error("message-not-received", "a message was never received");
pub const NOT_COMPLETED: Kind =
    Kind::error("request-not-completed", "a request was never completed");
const BUFFERING: Kind = Kind::error("relies-on-buffering", BUFFERING_SUMMARY);
/// No MPI lacks the space for an empty message, and applications send them as tokens.
const EMPTY_BUFFERING: Kind = Kind::warning("relies-on-buffering", BUFFERING_SUMMARY);
const BUFFERING_SUMMARY: &str = "the application deadlocks unless MPI buffers a send: post the \
                                 receive first, or use MPI_Sendrecv";

#[derive(Serialize, Deserialize)]
pub struct Annotation {
    origin: CallOrigin,
    signature: TypeSignature,
    pub mode: Mode,
    /// With the sender's rank, it identifies the message.
    serial: u64,
    pub clock: u64,
}

impl Annotation {
    pub fn describe(&self, envelope: Envelope) -> CallReport<RecordedSite> {
        self.origin.describe(format!("sends {} with tag {}", self.signature, envelope.tag))
    }
}

/// The arguments of a receive from a rank other than `MPI_PROC_NULL`.
pub struct Receive {
    pub origin: CallOrigin,
    pub buffer: TypedBuffer,
    pub comm: Rc<Comm>,
    pub pattern: Envelope,
}

pub struct PendingReceive {
    receive: Rc<Receive>,
    serial: u64,
    is_matched: Cell<bool>,
    wildcard_match: RefCell<Option<Rc<WildcardMatch>>>,
}

#[derive(Default)]
struct Messages {
    /// Receives with equal patterns match in the order in which they were posted.
    unmatched_receives: RefCell<FxHashMap<Envelope, VecDeque<Rc<PendingReceive>>>>,
    serial: Cell<u64>,
    /// The messages that were buffered to resolve a deadlock, by sender and serial number, each
    /// with the call that this rank was blocked in.
    buffered: RefCell<FxHashMap<(u32, u64), CallOrigin>>,
}

define_global!(Messages);

/// Orders this process's sends, receives and probes.
pub fn take_serial(mpi: &Mpi) -> u64 {
    let serial = &Messages::get_global(mpi).serial;
    serial.replace(serial.get() + 1)
}

/// For the next send of this thread's call.
pub fn annotate_send(mpi: &Mpi, origin: &CallOrigin, mode: Mode, buffer: &TypedBuffer) {
    let signature = TypeSignature::new(&buffer.datatype, buffer.count);
    let (serial, clock) = (take_serial(mpi), races::get_clock(mpi));
    let annotation = Annotation { origin: origin.clone(), signature, mode, serial, clock };
    strict::queue_annotation(mpi, encode(&annotation));
}

pub fn get_annotation(mpi: &Mpi, message: MessageId) -> Option<(Envelope, Annotation)> {
    let engine = mpi.engine();
    let (envelope, bytes) = engine.get_annotation(message)?;
    Some((envelope, decode(bytes)?))
}

/// The messages that have arrived, and have not been received.
pub fn list_unreceived(mpi: &Mpi) -> Vec<(Envelope, Annotation)> {
    let engine = mpi.engine();
    let annotations = engine.iter_annotations();
    annotations.filter_map(|(envelope, bytes)| Some((envelope, decode(bytes)?))).collect()
}

impl PendingReceive {
    /// Just before `receive` is posted.
    pub fn begin(mpi: &Mpi, receive: &Rc<Receive>) -> Rc<Self> {
        let waiting_message = mpi.engine().find_message(receive.pattern);
        if let Some((envelope, message)) = waiting_message.and_then(|it| get_annotation(mpi, it))
            && message.mode == Mode::Ready
        {
            let own_call = receive.origin.describe("is posted after the message has arrived");
            EARLY_READY_SEND.report(mpi, [message.describe(envelope), own_call]);
        }
        let pending = Rc::new(Self {
            receive: receive.clone(),
            serial: take_serial(mpi),
            is_matched: Cell::new(false),
            wildcard_match: RefCell::default(),
        });
        let mut receives = Messages::get_global(mpi).unmatched_receives.borrow_mut();
        receives.entry(receive.pattern).or_default().push_back(pending.clone());
        pending
    }

    pub fn is_matched(&self) -> bool {
        self.is_matched.get()
    }

    /// After the receive has completed, failed or been cancelled.
    pub fn end(&self, mpi: &Mpi) {
        if !self.is_matched() {
            take_receive(mpi, self.receive.pattern, |other| std::ptr::eq(other, self));
        }
        self.wildcard_match.take().inspect(|it| it.record_completion(mpi));
    }
}

/// Removes the oldest unmatched receive with `pattern` that satisfies `predicate`.
fn take_receive(
    mpi: &Mpi,
    pattern: Envelope,
    predicate: impl Fn(&PendingReceive) -> bool,
) -> Option<Rc<PendingReceive>> {
    let mut receives = Messages::get_global(mpi).unmatched_receives.borrow_mut();
    let queue = receives.get_mut(&pattern)?;
    let receive = queue.remove(queue.iter().position(|receive| predicate(receive))?);
    if queue.is_empty() {
        receives.remove(&pattern);
    }
    receive
}

fn get_capacity(buffer: &TypedBuffer) -> usize {
    buffer.count * buffer.datatype.size()
}

/// Checks the messages that have matched since the last call.
pub fn check_matches(mpi: &Mpi) {
    let matches = mpi.engine().take_annotated_matches();
    for AnnotatedMatch { pattern, capacity, envelope, annotation } in matches {
        // Threads may post receives in another order than their hooks ran in.
        let pending = take_receive(mpi, pattern, |it| get_capacity(&it.receive.buffer) == capacity);
        let (Some(pending), Some(message)) = (pending, decode::<Annotation>(&annotation)) else {
            continue;
        };
        let Receive { origin, buffer, comm, .. } = &*pending.receive;
        pending.is_matched.set(true);
        check_message(mpi, (envelope, &message), origin, buffer, comm);
        let receiver = races::Receiver { origin, comm, pattern, serial: pending.serial };
        pending.wildcard_match.replace(races::record_match(mpi, receiver, envelope, &message));
    }
}

/// For `MPI_Mrecv` and `MPI_Imrecv`, whose message is known before the call.
pub fn check_claimed(mpi: &Mpi, id: MessageId, origin: &CallOrigin, buffer: &TypedBuffer) {
    let Some((envelope, message)) = get_annotation(mpi, id) else { return };
    mpi.engine().remove_annotation(id);
    check_message(mpi, (envelope, &message), origin, buffer, &name_comm(mpi, envelope));
}

fn name_comm(mpi: &Mpi, envelope: Envelope) -> String {
    let comm = Communicators::get_global(mpi).find_by_context(envelope.context);
    comm.map_or("a freed communicator".to_owned(), |comm| comm.to_string())
}

/// The kind of finding, if `sent` is not valid for a receive of `datatype`.
pub fn classify_mismatch(
    sent: &TypeSignature,
    datatype: &Datatype,
    is_length_valid: bool,
) -> Option<Kind> {
    match sent.find_prefix_mismatch(datatype) {
        Some(Mismatch::Representations) if datatype.size() > 0 => Some(DATATYPE_MISMATCH),
        _ if !is_length_valid => Some(LENGTH_MISMATCH),
        mismatch => mismatch.map(|_| DATATYPE_NAME_MISMATCH),
    }
}

fn check_message(
    mpi: &Mpi,
    (envelope, message): (Envelope, &Annotation),
    origin: &CallOrigin,
    buffer: &TypedBuffer,
    comm: &dyn std::fmt::Display,
) {
    let describe_receive = || {
        let signature = TypeSignature::new(&buffer.datatype, buffer.count);
        origin.describe(format!("receives {signature} on {comm}"))
    };
    let is_length_valid = message.signature.byte_count <= get_capacity(buffer);
    if let Some(kind) = classify_mismatch(&message.signature, &buffer.datatype, is_length_valid) {
        kind.report(mpi, [message.describe(envelope), describe_receive()]);
    }
    let key = (message.origin.rank, message.serial);
    if let Some(blocked_call) = Messages::get_global(mpi).buffered.borrow_mut().remove(&key) {
        let blocked_call = blocked_call.describe("is blocked meanwhile");
        let kind = if message.signature.byte_count > 0 { BUFFERING } else { EMPTY_BUFFERING };
        kind.report(mpi, [message.describe(envelope), blocked_call, describe_receive()]);
    }
}

/// Runs before this rank buffers messages to resolve a deadlock. They are reported when they are
/// received, since otherwise the cause is another one, such as a wrong tag.
pub fn on_buffering(mpi: &Mpi) {
    if !super::is_enabled(mpi) || mpi.engine().buffering.is_enabled() {
        return;
    }
    let mut messages = list_unreceived(mpi);
    messages.retain(|(_, message)| matches!(message.mode, Mode::Standard | Mode::Ready));
    // The sender of a nonblocking send may be waiting for something else.
    let is_blocking = |message: &Annotation| {
        !message.origin.function.starts_with("MPI_I") && !message.origin.function.contains("_init")
    };
    let has_blocking = messages.iter().any(|(_, message)| is_blocking(message));
    let blocked_call = CallOrigin::capture(mpi, mpi.call());
    let mut buffered = Messages::get_global(mpi).buffered.borrow_mut();
    for (_, message) in messages.iter().filter(|(_, it)| is_blocking(it) == has_blocking) {
        buffered.insert((message.origin.rank, message.serial), blocked_call.clone());
    }
}

/// Reports the messages, and the receives of freed requests, that have never matched.
pub fn report_unmatched(mpi: &Mpi) {
    check_matches(mpi);
    for (envelope, message) in list_unreceived(mpi) {
        let detail = format!("has not received it on {}", name_comm(mpi, envelope));
        let own_call = CallOrigin::capture(mpi, mpi.call()).describe(detail);
        NOT_RECEIVED.report(mpi, [message.describe(envelope), own_call]);
    }
    let mut receives = Messages::get_global(mpi).unmatched_receives.take();
    let patterns = Vec::from_iter(mpi.engine().list_abandoned_receives());
    for pending in patterns.iter().filter_map(|pattern| receives.remove(pattern)).flatten() {
        let Receive { origin, comm, pattern, .. } = &*pending.receive;
        let detail =
            format!("receives {} on {comm}, and no message came", format_pattern(*pattern));
        NOT_COMPLETED.report(mpi, [origin.describe(detail)]);
    }
}

/// Such as "from MPI_ANY_SOURCE with tag 3".
pub fn format_pattern(Envelope { source, tag, .. }: Envelope) -> String {
    let source = if source < 0 { "MPI_ANY_SOURCE".to_owned() } else { format!("rank {source}") };
    let tag = if tag == ANY_TAG { "MPI_ANY_TAG".to_owned() } else { format!("tag {tag}") };
    format!("from {source} with {tag}")
}
