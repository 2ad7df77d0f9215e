//! The steps of a collective's segment: a payload is read whole, no slot is reused while it is read,
//! and a sleeping member is woken by the one that it waits for.

use crate::doorbell::Doorbell;
use crate::primitives::{fence, yield_now};
use crate::shadow::{self, check_model};
use channel::Channel;
use loom::thread::spawn;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

#[allow(dead_code)]
#[path = "../../src/transport/segment/channel.rs"]
mod channel;

/// The smallest ring, so that a few steps wrap around.
const SLOT_COUNT: usize = 2;
const STAGING_CLASSES: [(usize, usize); 3] = [(128, 2), (256, 2), (512, 2)];

const SIGNATURE: u32 = 7;
const INLINE_BYTES: usize = 8;
const STAGED_BYTES: usize = 128;

struct Member {
    channel: Channel,
    doorbell: &'static Doorbell,
    index: usize,
    may_sleep: bool,
}

impl Member {
    /// The order of `mpi::progress`: arm, poll once more, sleep.
    fn wait_until_none(&self, find_missing: impl Fn() -> Option<usize>) {
        loop {
            if !self.may_sleep {
                let Some(_) = find_missing() else { return };
                yield_now();
                continue;
            }
            let token = self.doorbell.arm();
            let Some(_) = self.channel.record_awaited(&find_missing) else { return };
            self.doorbell.sleep(token, Duration::ZERO);
        }
    }

    fn publish(&self, step: u8, len: usize) {
        if let Some(required) = self.channel.find_required_release(len) {
            self.channel.set_blocked_on_release(true);
            self.wait_until_none(|| self.channel.find_unreleased(required));
            self.channel.set_blocked_on_release(false);
        }
        self.channel.get_outbox(len).fill(&vec![step + 16 * self.index as u8; len]);
        self.channel.publish(SIGNATURE, step.into(), len);
    }

    fn read_and_release(&self, step: u8, sources: &[usize]) {
        self.wait_until_none(|| {
            sources.iter().copied().rfind(|&it| !self.channel.has_published(it))
        });
        for &source in sources.iter().filter(|&&source| source != self.index) {
            let publication = self.channel.get_publication(source);
            let payload = publication.payload;
            // SAFETY: the payload is readable, and the model checks that nothing writes it meanwhile.
            let bytes = unsafe { std::slice::from_raw_parts(payload.address(), payload.len()) };
            shadow::record_read(bytes);
            assert_eq!(publication.value, step.into());
            assert!(self.channel.expect(step.into(), payload.len()).is_met(source..source + 1));
            assert!(bytes.iter().all(|&byte| byte == step + 16 * source as u8));
        }
        self.channel.release();
    }
}

fn run_members(member_count: usize, may_sleep: bool, run: fn(&Member)) {
    let start = shadow::map_segment(0);
    let doorbells: Box<[&Doorbell]> =
        (0..member_count).map(|_| &*Box::leak(Box::default())).collect();
    let create_member = |index| {
        // SAFETY: the memory is zeroed, has space for the model's small classes, and outlives it.
        let channel = unsafe { Channel::new(start, index, doorbells.clone()) };
        Member { channel, doorbell: doorbells[index], index, may_sleep }
    };
    let members = (1..member_count).map(create_member);
    let threads: Vec<_> = members.map(|member| spawn(move || run(&member))).collect();
    run(&create_member(0));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn root_that_runs_ahead_overwrites_no_unread_payload() {
    let broadcast = |member: &Member| {
        for (step, len) in (1..).zip([STAGED_BYTES, INLINE_BYTES, STAGED_BYTES]) {
            match member.index {
                0 => member.publish(step, len),
                _ => member.channel.begin_step(SIGNATURE),
            }
            member.read_and_release(step, &[0]);
        }
    };
    check_model(1, move || run_members(2, false, broadcast));
}

#[test]
fn publications_of_all_members_imply_their_earlier_releases() {
    let allgather = |member: &Member| {
        for step in 1..=3 {
            member.publish(step, STAGED_BYTES);
            member.read_and_release(step, &[0, 1]);
            member.channel.record_arrivals(2);
        }
    };
    check_model(1, move || run_members(2, false, allgather));
}

/// A leader reads a member's payload before it publishes the same step.
#[test]
fn publication_may_follow_reads_of_its_step() {
    let allgather = |member: &Member| {
        if member.index == 1 {
            member.publish(1, STAGED_BYTES);
            return member.read_and_release(1, &[0]);
        }
        let (channel, outbox) = (&member.channel, member.channel.get_outbox(STAGED_BYTES));
        channel.begin_step(SIGNATURE);
        member.wait_until_none(|| (!channel.has_published(1)).then_some(1));
        outbox.fill(&[1; STAGED_BYTES]);
        channel.publish_current_step(1, STAGED_BYTES);
        member.read_and_release(1, &[1]);
    };
    check_model(1, move || run_members(2, false, allgather));
}

#[test]
fn member_that_changes_whom_it_awaits_is_woken() {
    let gather = |member: &Member| {
        if member.index == 0 {
            member.channel.begin_step(SIGNATURE);
            return member.read_and_release(1, &[1, 2]);
        }
        member.publish(1, INLINE_BYTES);
        // An unfenced ring can race with arming, which the first sleep's timeout covers.
        fence(SeqCst);
        member.channel.wake_waiters();
    };
    check_model(1, move || run_members(3, true, gather));
}
