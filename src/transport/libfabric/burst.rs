//! Sharing one system call among nonblocking sends that follow each other without a pause.
//!
//! A deferred send stays incomplete until its batch is posted: when a batch is full or old, or at
//! the next poll or other send. If the application computes instead, a timer has the progress thread
//! poll, and no send is deferred for a while.

use super::Libfabric;
use super::frame::Record;
use crate::{Deferral, MAX_SHORT_PACKET_BYTES, Peer, SendOutcome};
use ferry_sys::wake_timer::WakeTimer;
use std::time::{Duration, Instant};

/// About the time of a send's system call. A longer pause ends a burst.
const MAX_BURST_GAP: Duration = Duration::from_micros(4);
/// The sends to one peer that a burst starts with. So few would not repay starting the timer.
const IMMEDIATE_SEND_COUNT: u32 = 3;
/// A record is deferred only if a frame holds this many.
const MIN_BATCH_RECORD_COUNT: usize = 3;
const MAX_BATCH_AGE: Duration = Duration::from_micros(100);
/// Longer than a batch's age and its posting, so that it does not expire during a burst.
const TIMER_PERIOD: Duration = Duration::from_micros(500);
/// Bounds the share of its time for which an application that computes has sends waiting.
const SUSPENSION_PER_DELAY: u32 = 32;
const MAX_SUSPENSION: Duration = Duration::from_secs(1);

/// Counts the consecutive sends to each peer.
#[derive(Default)]
struct BurstDetector {
    burst_id: u64,
    /// The end of the latest nonblocking send, unless a poll or another send has followed it.
    last_send_time: Option<Instant>,
    suspended_until: Option<Instant>,
}

/// The latest burst with a send to a peer, and its number of such sends.
#[derive(Default)]
pub struct SendCount {
    burst_id: u64,
    count: u32,
}

impl BurstDetector {
    /// Returns the number of earlier sends to the same peer in this burst.
    fn count_send(&mut self, sends: &mut SendCount, now: Instant) -> u32 {
        let is_in_burst = self.last_send_time.is_some_and(|last| now - last <= MAX_BURST_GAP)
            && self.suspended_until.is_none_or(|end| now >= end);
        self.burst_id += u64::from(!is_in_burst);
        let earlier_count = if sends.burst_id == self.burst_id { sends.count } else { 0 };
        *sends = SendCount { burst_id: self.burst_id, count: earlier_count.saturating_add(1) };
        earlier_count
    }

    /// Records that batches have waited from the last send until `now`.
    fn record_delay(&mut self, now: Instant) {
        if let Some(delay) = self.last_send_time.map(|last| now - last)
            && delay > MAX_BATCH_AGE
        {
            self.suspended_until = Some(now + (delay * SUSPENSION_PER_DELAY).min(MAX_SUSPENSION));
        }
    }
}

/// A frame that is being filled.
pub struct Batch {
    buffer: u32,
    records_len: usize,
}

#[derive(Default)]
pub struct Bursts {
    /// Without it, no send is deferred.
    timer: Option<WakeTimer>,
    detector: BurstDetector,
    /// When the oldest batch was started.
    batch_start: Option<Instant>,
    batch_indices: Vec<usize>,
    deferred_sends: Vec<(Peer, u32)>,
}

impl Bursts {
    pub fn new(timer: Option<WakeTimer>) -> Self {
        Self { timer, ..Self::default() }
    }

    fn start_timer(&mut self) {
        // It repeats, since the progress thread may not be awaiting its first expiry yet.
        self.timer.as_ref().inspect(|timer| timer.start_periodic(TIMER_PERIOD));
        self.batch_start = Some(Instant::now());
    }

    #[inline(never)]
    fn stop_timer(&mut self) {
        self.detector.record_delay(Instant::now());
        self.timer.as_ref().inspect(|timer| timer.cancel());
        self.batch_start = None;
    }
}

impl Libfabric {
    #[inline]
    pub(super) fn send_or_defer(
        &mut self,
        index: usize,
        record: Record,
        Deferral { token, is_nonblocking }: Deferral,
    ) -> SendOutcome {
        self.mark_used(index);
        if !is_nonblocking || self.bursts.timer.is_none() {
            self.end_burst();
            return self.send_now(index, record, token);
        }
        let (now, batch_start) = (Instant::now(), self.bursts.batch_start);
        let sends = &mut self.channels[index].burst_sends;
        let earlier_count = self.bursts.detector.count_send(sends, now);
        let outcome = if earlier_count >= IMMEDIATE_SEND_COUNT
            && record.get_encoded_len() <= self.max_records_len / MIN_BATCH_RECORD_COUNT
            && self.add_to_batch(index, record, token, now)
        {
            SendOutcome::Deferred
        } else {
            self.flush_batches();
            match self.send_now(index, record, token) {
                SendOutcome::Sent if earlier_count > 0 => SendOutcome::SentInBurst,
                outcome => outcome,
            }
        };
        // The clock is read again only after a system call or a long copy.
        let was_brief = batch_start.is_some()
            && batch_start == self.bursts.batch_start
            && record.data.len() <= MAX_SHORT_PACKET_BYTES;
        self.bursts.detector.last_send_time = Some(if was_brief { now } else { Instant::now() });
        outcome
    }

    /// Returns false if the channel has a backlog, or no buffer is free.
    fn add_to_batch(
        &mut self,
        index: usize,
        record: Record,
        token: Option<u32>,
        now: Instant,
    ) -> bool {
        let (len, max_len) = (record.get_encoded_len(), self.max_records_len);
        let batch = self.channels[index].batch.as_ref();
        if batch.is_some_and(|batch| batch.records_len + len > max_len)
            || self.bursts.batch_start.is_some_and(|start| now - start > MAX_BATCH_AGE)
        {
            self.post_batches();
            self.bursts.start_timer();
            // The next batch then reuses a buffer that is in the cache.
            self.poll_completions();
        }
        if self.channels[index].batch.is_none() {
            let Some(buffer) = self.reserve_send_buffer(index) else { return false };
            self.channels[index].batch = Some(Batch { buffer, records_len: 0 });
            self.bursts.batch_indices.push(index);
            if self.bursts.batch_start.is_none() {
                self.bursts.start_timer();
            }
        }
        let channel = &mut self.channels[index];
        self.bursts.deferred_sends.extend(token.map(|token| (channel.peer, token)));
        let batch = channel.batch.as_mut().expect("the channel has a batch");
        let (buffer, start) = (batch.buffer, batch.records_len);
        batch.records_len += len;
        // SAFETY: the batch owns the buffer.
        record.encode(&mut unsafe { self.get_record_space(buffer) }[start..start + len]);
        self.counters.batched_packets += u64::from(start > 0);
        true
    }

    #[inline(never)]
    fn post_batches(&mut self) {
        let mut indices = std::mem::take(&mut self.bursts.batch_indices);
        for index in indices.drain(..) {
            let batch = self.channels[index].batch.take().expect("the channel has a batch");
            // SAFETY: the batch has filled that much of its buffer.
            unsafe { self.send_filled_buffer(index, batch.buffer, batch.records_len) };
        }
        self.bursts.batch_indices = indices;
        self.transfers.completed.extend(self.bursts.deferred_sends.drain(..));
    }

    #[inline]
    fn flush_batches(&mut self) {
        if self.bursts.batch_start.is_some() {
            self.bursts.stop_timer();
            self.post_batches();
        }
    }

    /// Precedes each poll, and each packet that cannot be deferred.
    #[inline]
    pub(super) fn end_burst(&mut self) {
        self.flush_batches();
        self.bursts.detector.last_send_time = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the number of earlier sends in the burst, for a send that takes no time.
    fn record_send(detector: &mut BurstDetector, sends: &mut SendCount, now: Instant) -> u32 {
        let earlier_count = detector.count_send(sends, now);
        detector.last_send_time = Some(now);
        earlier_count
    }

    #[test]
    fn each_peer_is_counted_until_a_pause() {
        let (mut detector, mut now) = (BurstDetector::default(), Instant::now());
        let mut peers = [SendCount::default(), SendCount::default()];
        let counts =
            [(0, 1), (1, 1), (0, 1), (0, 1), (1, 1), (0, 2), (1, 1)].map(|(peer, gaps)| {
                now += MAX_BURST_GAP * gaps;
                record_send(&mut detector, &mut peers[peer], now)
            });
        assert_eq!(counts, [0, 0, 1, 2, 1, 0, 0]);
    }

    #[test]
    fn a_late_batch_suspends_bursts() {
        let long_delay = 2 * MAX_BATCH_AGE;
        for (delay, suspension) in [
            (long_delay, long_delay * SUSPENSION_PER_DELAY),
            (Duration::from_secs(60), MAX_SUSPENSION),
        ] {
            let (mut detector, mut sends) = (BurstDetector::default(), SendCount::default());
            let start = Instant::now();
            record_send(&mut detector, &mut sends, start);
            detector.record_delay(start + MAX_BATCH_AGE);
            assert_eq!(detector.suspended_until, None);
            detector.record_delay(start + delay);
            let end = start + delay + suspension;
            let times = [end - MAX_BURST_GAP, end - MAX_BURST_GAP, end];
            assert_eq!(times.map(|now| record_send(&mut detector, &mut sends, now)), [0, 0, 1]);
        }
    }
}
