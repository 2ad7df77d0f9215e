//! Which channels a poll reads, so that its cost does not grow with the number of idle peers.
//!
//! The first `polled_count` readers are polled. A periodic sweep asks the writer of an idle channel
//! for a notification, and the next sweep stops polling that channel. The writer notifies by pushing
//! the channel on the reader's stack of ready channels, as it does with a new one.
//!
//! The writer uses no fence between publishing a record and checking for a request, so each side can
//! miss the other's store. The interval between two sweeps covers that in practice. To guarantee
//! delivery, each sweep also checks one unpolled channel, and a rank checks all before it sleeps.

use super::reader::Reader;
use super::{NO_INDEX, Shm};
use crate::{Packet, TransportError};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// This many channels are polled even if they are idle. Tests and loom models have few ranks.
const MIN_POLLED_COUNT: usize = if cfg!(test) { 0 } else { 8 };

/// A notification takes a few cache-line transfers, which cost about as much as this many reads of
/// an idle channel.
const POLLS_PER_SWEEP: u32 = if cfg!(test) { 1 } else { 256 };

pub struct PollState {
    polled_count: usize,
    /// The reader to poll first, so that a busy peer starves no other.
    next_index: usize,
    polls_until_sweep: u32,
    sweep_count: usize,
}

impl Default for PollState {
    fn default() -> Self {
        Self { polled_count: 0, next_index: 0, polls_until_sweep: POLLS_PER_SWEEP, sweep_count: 0 }
    }
}

impl Shm {
    /// The next packet on any polled channel.
    #[inline(always)]
    pub(super) fn poll_channels(&mut self) -> Result<Option<Packet>, TransportError> {
        self.poll_state.polls_until_sweep -= 1;
        if self.poll_state.polls_until_sweep == 0 || self.mailbox.ready_channels.load(Relaxed) != 0
        {
            self.update_polled_channels()?;
        }
        let readers = &self.readers[..self.poll_state.polled_count];
        let mut index = self.poll_state.next_index;
        for _ in 0..readers.len() {
            if index >= readers.len() {
                index = 0;
            }
            if let Some(packet) = readers[index].peek(&mut self.arena) {
                self.poll_state.next_index = index + 1;
                return Ok(Some(packet));
            }
            index += 1;
        }
        Ok(None)
    }

    /// Resumes polling each channel whose notification was missed. Call it before sleeping.
    pub fn check_unpolled_channels(&mut self) {
        for index in self.poll_state.polled_count..self.readers.len() {
            self.resume_if_ready(index);
        }
    }

    #[cfg(test)]
    pub fn get_polled_channel_count(&self) -> usize {
        self.poll_state.polled_count
    }

    #[cold]
    fn update_polled_channels(&mut self) -> Result<(), TransportError> {
        if self.poll_state.polls_until_sweep == 0 {
            self.poll_state.polls_until_sweep = POLLS_PER_SWEEP;
            self.sweep_channels();
        }
        if self.mailbox.ready_channels.load(Relaxed) == 0 {
            return Ok(());
        }
        self.arena.check_mappings()?;
        let mut offset = self.mailbox.ready_channels.swap(0, Acquire);
        while offset != 0 {
            // SAFETY: `offset` is from the stack of ready channels.
            let Some(channel) = (unsafe { self.arena.resolve_channel(offset) }) else { break };
            offset = channel.next_ready_channel.load(Relaxed);
            let index = &mut self.peer_states[channel.writer.load(Relaxed) as usize].reader;
            if *index == NO_INDEX {
                // SAFETY: the channel is to this rank, and has no reader yet.
                let Some(reader) = (unsafe { Reader::open(&mut self.arena, channel) }) else {
                    break;
                };
                *index = self.readers.len() as u32;
                self.readers.push(reader);
            }
            let index = *index as usize;
            self.readers[index].record_notification();
            self.resume_polling(index);
        }
        self.arena.check_mappings()
    }

    fn sweep_channels(&mut self) {
        for index in (0..self.poll_state.polled_count).rev() {
            if self.poll_state.polled_count > MIN_POLLED_COUNT && self.readers[index].try_suspend()
            {
                self.poll_state.polled_count -= 1;
                self.swap_readers(index, self.poll_state.polled_count);
            }
        }
        self.poll_state.sweep_count += 1;
        let PollState { polled_count, sweep_count, .. } = self.poll_state;
        if let Some(offset) = sweep_count.checked_rem(self.readers.len() - polled_count) {
            self.resume_if_ready(polled_count + offset);
        }
    }

    fn resume_if_ready(&mut self, index: usize) {
        if self.readers[index].has_record() {
            self.resume_polling(index);
        }
    }

    fn resume_polling(&mut self, index: usize) {
        if index >= self.poll_state.polled_count {
            self.swap_readers(index, self.poll_state.polled_count);
            self.poll_state.polled_count += 1;
        }
    }

    fn swap_readers(&mut self, first: usize, second: usize) {
        self.readers.swap(first, second);
        for index in [first, second] {
            self.peer_states[self.readers[index].writer as usize].reader = index as u32;
        }
    }
}
