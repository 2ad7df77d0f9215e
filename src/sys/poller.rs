//! Nonblocking readiness polling with epoll.

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

const MAX_EVENTS_PER_POLL: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Interest {
    #[default]
    None,
    Input,
    Output,
    Both,
}

/// Its own descriptor is readable while any registered descriptor is ready.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    #[inline]
    pub fn set_interest(
        &self,
        descriptor: impl AsFd,
        token: u64,
        old_interest: Interest,
        new_interest: Interest,
    ) -> io::Result<()> {
        let flags = match new_interest {
            _ if old_interest == new_interest => return Ok(()),
            Interest::None => return Ok(epoll::delete(&self.0, descriptor)?),
            Interest::Input => EventFlags::IN,
            Interest::Output => EventFlags::OUT,
            Interest::Both => EventFlags::IN | EventFlags::OUT,
        };
        let apply = if old_interest == Interest::None { epoll::add } else { epoll::modify };
        Ok(apply(&self.0, descriptor, EventData::new_u64(token), flags)?)
    }

    /// Does nothing if `descriptor` is not registered.
    pub fn deregister(&self, descriptor: impl AsFd) {
        let _ = epoll::delete(&self.0, descriptor);
    }

    /// Adds the tokens of ready descriptors.
    #[inline]
    pub fn poll(&self, ready: &mut Vec<u64>) {
        let mut event_buffer = [MaybeUninit::uninit(); MAX_EVENTS_PER_POLL];
        if let Ok((events, _)) = epoll::wait(&self.0, &mut event_buffer, Some(&Timespec::default()))
        {
            ready.extend(events.iter().map(|event| event.data.u64()));
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that becomes readable once in each period.
pub struct IntervalTimer {
    timer: OwnedFd,
    period: Duration,
}

impl IntervalTimer {
    pub fn new(period: Duration) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let mut interval_timer = Self { timer, period: Duration::ZERO };
        interval_timer.set_period(period);
        Ok(interval_timer)
    }

    pub fn set_period(&mut self, period: Duration) {
        if std::mem::replace(&mut self.period, period) != period {
            let period = Timespec::try_from(period).expect("the period fits in a timespec");
            let timer_spec = Itimerspec { it_interval: period, it_value: period };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &timer_spec)
                .expect("the timer and the times are valid");
        }
    }

    /// Whether a period has ended since the last call.
    pub fn has_expired(&self) -> bool {
        rustix::io::read(&self.timer, &mut [0; 8]).is_ok()
    }
}

impl AsFd for IntervalTimer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
