//! A timer that calls a function from a thread of its own.

use super::helper_thread;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

pub struct WakeTimer(Arc<OwnedFd>);

impl WakeTimer {
    /// The thread runs until the process exits.
    pub fn spawn(wake: impl Fn() + Send + 'static) -> io::Result<Self> {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let timer = Arc::new(timer);
        let wake_timer = Self(timer.clone());
        helper_thread::spawn_with_signals_blocked("ferry-timer", move || {
            while matches!(
                rustix::io::read(&timer, &mut [0; 8]),
                Ok(_) | Err(rustix::io::Errno::INTR)
            ) {
                wake();
            }
        })?;
        Ok(wake_timer)
    }

    /// Replaces any earlier `delay`.
    pub fn start(&self, delay: Duration) {
        self.set_times(delay, Duration::ZERO);
    }

    pub fn start_periodic(&self, period: Duration) {
        self.set_times(period, period);
    }

    pub fn cancel(&self) {
        self.set_times(Duration::ZERO, Duration::ZERO);
    }

    fn set_times(&self, delay: Duration, period: Duration) {
        let [it_value, it_interval] = [delay, period]
            .map(|time| Timespec::try_from(time).expect("the time fits in a timespec"));
        let timer_spec = Itimerspec { it_interval, it_value };
        rustix::time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &timer_spec)
            .expect("the timer and the times are valid");
    }
}
