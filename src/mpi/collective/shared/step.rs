//! An operation's exclusive use of a segment, and its waits.

use crate::Mpi;
use crate::collective::context::CollectiveContext;
use crate::collective::match_key::{CollectiveMatchKey, Signature};
use crate::comm::Segment;
use crate::process::define_global;
use crate::progress::{self, Awaited};
use crate::request::{self, Event, Flag};
use ferry_memory::{ReceiveSpan, SendSpan};
use ferry_transport::segment::{Channel, Expectation};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

/// How long a rank that only sends waits for the slowest rank's next step.
const STALL_TIMEOUT: Duration = Duration::from_millis(2);

/// The value of a relay whose subtree has published different lengths. No length has this bit.
pub const RELAY_FAILURE: u64 = 1 << 44;

/// The operations that wait for earlier ones, by segment and ticket.
#[derive(Default)]
struct QueuedOperations(RefCell<FxHashMap<(*const Segment, u64), Rc<Event>>>);

define_global!(QueuedOperations);

/// Passes the segment to the next operation on drop.
pub struct Steps<'a> {
    pub mpi: &'a Mpi,
    pub segment: &'a Rc<Segment>,
    pub channel: &'a Channel,
    pub call: Call,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub match_key: CollectiveMatchKey,
    pub signature: Signature,
    pub may_block: bool,
}

/// A step that has begun. It needs a ticket only once it releases the lock.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub mpi: &'a Mpi,
    pub segment: &'a Rc<Segment>,
    pub call: Call,
}

impl<'a> Step<'a> {
    /// `None` unless `ranks` publish `value` with `len` bytes while this polls briefly.
    #[inline(always)]
    pub fn spin_for(self, ranks: Range<usize>, value: u64, len: usize) -> Option<Expectation<'a>> {
        let expectation = self.segment.channel.expect(value, len);
        self.spin_until(
            #[inline(always)]
            || expectation.is_met(ranks.clone()),
        )
        .then(|| {
            self.segment.channel.record_arrivals(ranks.end - ranks.start);
            expectation
        })
    }

    /// Polls briefly, unless no publication is likely to come.
    #[inline(always)]
    fn spin_until(self, is_done: impl Fn() -> bool) -> bool {
        !self.segment.expects_messages.get()
            && progress::spin_until(self.mpi, self.call.may_block, is_done)
    }

    /// For the rest of an operation that found the segment idle, and has held the lock since.
    pub fn acquire(self) -> Steps<'a> {
        assert!(self.segment.is_idle());
        self.segment.next_ticket.update(|ticket| ticket + 1);
        Steps::resume(self.mpi, self.segment, self.call)
    }
}

impl<'a> Steps<'a> {
    /// Waits for the operations that started earlier. The context must have a segment.
    #[inline(always)]
    pub fn acquire(context: &'a CollectiveContext<'a>) -> impl Future<Output = Self> {
        let segment = context.get_segment().expect("the selection table requires a segment");
        let ticket = segment.next_ticket.replace(segment.next_ticket.get() + 1);
        let is_queued = ticket != segment.current_ticket.get();
        let wait = is_queued.then(|| wait_for_ticket(context.mpi, segment, ticket));
        finish_after(wait, move || Self::resume(context.mpi, segment, context.describe_call()))
    }

    /// For the operation that has the current ticket.
    #[inline(always)]
    fn resume(mpi: &'a Mpi, segment: &'a Rc<Segment>, call: Call) -> Self {
        Self { mpi, segment, channel: &segment.channel, call }
    }

    #[inline(always)]
    pub fn get_current(&self) -> Step<'a> {
        Step { mpi: self.mpi, segment: self.segment, call: self.call }
    }

    #[inline(always)]
    pub fn get_rank(&self) -> usize {
        self.channel.get_own_member()
    }

    #[inline(always)]
    pub fn get_rank_count(&self) -> usize {
        self.channel.get_member_count()
    }

    /// Waits until the next step can publish `len` bytes, and returns the memory for them.
    #[inline(always)]
    pub fn reserve_outbox(&self, len: usize) -> impl Future<Output = ReceiveSpan<'a>> + use<'a> {
        let Self { mpi, segment, channel, call } = *self;
        let required = channel.find_required_release(len);
        let wait = required.and_then(|step| wait_for_release(mpi, segment, call, step, None));
        finish_after(
            wait,
            #[inline(always)]
            move || channel.get_outbox(len),
        )
    }

    /// As [`Self::reserve_outbox`], but `None` if the slowest rank has stalled. It may be waiting for
    /// something that this rank does later, which works in other MPIs.
    pub async fn reserve_outbox_unless_stalled(&self, len: usize) -> Option<ReceiveSpan<'a>> {
        while let Some(step) = self.channel.find_required_release(len) {
            let slowest_step = Some(self.channel.find_min_released_step());
            if self.segment.stalled_step.get() == slowest_step {
                return None;
            }
            let deadline = Instant::now() + STALL_TIMEOUT;
            if let Some(wait) =
                wait_for_release(self.mpi, self.segment, self.call, step, Some(deadline))
            {
                wait.await;
                self.segment.stalled_step.set(slowest_step);
            }
        }
        Some(self.channel.get_outbox(len))
    }

    #[inline(always)]
    pub fn publish(&self, value: u64, len: usize) {
        self.channel.publish(self.call.signature.to_bits(), value, len);
    }

    /// Takes the second step of two levels as a relay that has nothing to forward, so that the ranks
    /// stay in step although their lengths select different algorithms.
    #[cold]
    pub async fn publish_relay_failure(&self) {
        self.reserve_outbox(0).await;
        self.publish(RELAY_FAILURE, 0);
        self.channel.release();
    }

    /// Waits for `members` to publish `value` with `len` bytes, releases that step, and publishes
    /// the `relayed_len` bytes that `fill` derives from their payloads as the next.
    pub async fn relay_payloads(
        &self,
        members: Range<usize>,
        (value, len): (u64, usize),
        relayed_len: usize,
        fill: impl FnOnce(Option<Expectation<'a>>, ReceiveSpan<'a>),
    ) {
        let outbox = self.reserve_outbox(relayed_len).await;
        let payloads = self.wait_for_uniform(members, value, len).await;
        fill(payloads, outbox);
        self.channel.release();
        self.publish(payloads.map_or(RELAY_FAILURE, |_| value), relayed_len);
    }

    /// The payload of `rank`, for which this one has waited, if it has `value` and `len` bytes.
    #[inline(always)]
    pub fn find_payload(&self, rank: usize, value: u64, len: usize) -> Option<SendSpan<'a>> {
        let publication = self.channel.get_publication(rank);
        (self.channel.has_header(rank)
            && (publication.value, publication.payload.len()) == (value, len))
            .then_some(publication.payload)
    }

    /// Begins a step in which this rank publishes nothing.
    #[inline(always)]
    pub fn begin_step(&self) {
        self.channel.begin_step(self.call.signature.to_bits());
    }

    /// Waits until `ranks` have published the current step. This rank itself is ignored.
    #[inline(always)]
    pub fn wait_for<R: Iterator<Item = usize> + Clone>(
        &self,
        ranks: R,
    ) -> impl Future<Output = ()> + use<'a, R> {
        let channel = self.channel;
        // No early exit, so that the cache misses overlap.
        let is_complete =
            || ranks.clone().fold(true, |all, rank| all & channel.has_published(rank));
        let wait = (!self.get_current().spin_until(is_complete))
            .then(|| wait_for_publications(self.mpi, self.segment, self.call, &mut ranks.clone()));
        finish_after(wait, || ())
    }

    /// As [`Self::wait_for`], for a caller that has polled already.
    pub fn wait_without_spinning(&self, mut ranks: Range<usize>) -> LongWait<'a> {
        wait_for_publications(self.mpi, self.segment, self.call, &mut ranks)
    }

    /// As [`Self::wait_for`]. The result is `None` unless each rank has published `value` with `len`
    /// bytes.
    #[inline(always)]
    pub fn wait_for_uniform(
        &self,
        ranks: Range<usize>,
        value: u64,
        len: usize,
    ) -> impl Future<Output = Option<Expectation<'a>>> + use<'a> {
        let step = self.get_current();
        let payloads = step.spin_for(ranks.clone(), value, len);
        let wait = payloads.is_none().then(|| self.wait_without_spinning(ranks.clone()));
        finish_after(
            wait,
            #[inline(always)]
            move || payloads.or_else(|| step.spin_for(ranks.clone(), value, len)),
        )
    }
}

/// Boxed, so that the common case of no wait has no state.
pub type LongWait<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// Unlike an `async` block, this is inlined into the future that awaits it.
#[inline(always)]
fn finish_after<T>(mut wait: Option<LongWait>, finish: impl Fn() -> T) -> impl Future<Output = T> {
    poll_fn(
        #[inline(always)]
        move |context| {
            if let Some(wait) = &mut wait {
                ready!(wait.as_mut().poll(context));
            }
            Poll::Ready(finish())
        },
    )
}

#[inline(never)]
fn wait_for_publications<'a>(
    mpi: &'a Mpi,
    segment: &Rc<Segment>,
    call: Call,
    ranks: &mut dyn Iterator<Item = usize>,
) -> LongWait<'a> {
    segment.expects_messages.set(false);
    wait_for_condition(
        mpi,
        segment,
        call,
        Condition::Published(ranks.map(|it| it as u16).collect()),
    )
}

#[inline(never)]
fn wait_for_release<'a>(
    mpi: &'a Mpi,
    segment: &Rc<Segment>,
    call: Call,
    step: u64,
    deadline: Option<Instant>,
) -> Option<LongWait<'a>> {
    if progress::spin_until(mpi, call.may_block, || segment.channel.find_unreleased(step).is_none())
    {
        return None;
    }
    segment.channel.set_blocked_on_release(true);
    Some(wait_for_condition(mpi, segment, call, Condition::Released(step, deadline)))
}

fn wait_for_condition<'a>(
    mpi: &'a Mpi,
    segment: &Rc<Segment>,
    call: Call,
    condition: Condition,
) -> LongWait<'a> {
    let flag =
        Rc::new(StepFlag { segment: segment.clone(), call, condition, is_set: false.into() });
    Box::pin(request::wait_for_flag(mpi, flag))
}

impl Drop for Steps<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let ticket = self.segment.current_ticket.get() + 1;
        self.segment.current_ticket.set(ticket);
        if ticket != self.segment.next_ticket.get() {
            resume_operation(self.mpi, self.segment, ticket);
        }
    }
}

#[cold]
fn wait_for_ticket<'a>(mpi: &'a Mpi, segment: &Rc<Segment>, ticket: u64) -> LongWait<'a> {
    let (event, key) = (Event::new(|| Awaited::Tasks), (Rc::as_ptr(segment), ticket));
    QueuedOperations::get_global(mpi).0.borrow_mut().insert(key, event.clone());
    Box::pin(async move { request::wait_for_event(mpi, &event).await })
}

#[cold]
fn resume_operation(mpi: &Mpi, segment: &Rc<Segment>, ticket: u64) {
    let key = (Rc::as_ptr(segment), ticket);
    let event = QueuedOperations::get_global(mpi).0.borrow_mut().remove(&key);
    event.inspect(|event| event.signal(mpi));
}

enum Condition {
    /// These ranks have published the current step, or send messages in its place.
    Published(SmallVec<u16, 32>),
    /// All ranks have released this step, or the deadline has passed.
    Released(u64, Option<Instant>),
}

/// A wait that has outlasted spinning.
struct StepFlag {
    segment: Rc<Segment>,
    call: Call,
    condition: Condition,
    /// The deadlock detector may keep the flag after the channel has moved to a later step.
    is_set: std::cell::Cell<bool>,
}

impl StepFlag {
    /// The last such rank, because ranks more often arrive in ascending order.
    fn find_missing(&self) -> Option<usize> {
        let channel = &self.segment.channel;
        match &self.condition {
            _ if self.is_set.get() => None,
            Condition::Published(ranks) => {
                let is_missing = |&rank: &usize| {
                    let has_skipped =
                        || self.call.signature.is_rooted_transfer() && channel.has_skipped(rank);
                    !channel.has_published(rank) && !has_skipped()
                };
                ranks.iter().map(|&rank| rank.into()).filter(is_missing).max()
            }
            Condition::Released(_, Some(deadline)) if Instant::now() > *deadline => None,
            &Condition::Released(step, _) => channel.find_unreleased(step),
        }
    }
}

impl Flag for Rc<StepFlag> {
    fn is_set(&self) -> bool {
        let channel = &self.segment.channel;
        if !self.is_set.get() && channel.record_awaited(|| self.find_missing()).is_none() {
            self.is_set.set(true);
            if let Condition::Released(..) = self.condition {
                channel.set_blocked_on_release(false);
            }
        }
        self.is_set.get()
    }

    fn describe_wait(&self, _: &Mpi) -> Awaited {
        if let Condition::Released(_, Some(_)) = self.condition {
            return Awaited::Unknown;
        }
        let flag = self.clone();
        Awaited::Step(Rc::new(move || {
            Some(flag.call.match_key.envelope(flag.segment.processes[flag.find_missing()?]))
        }))
    }
}
