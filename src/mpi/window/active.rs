//! Active-target synchronisation: fences, and post, start, complete and wait.
//!
//! `MPI_MODE_NOCHECK` has no effect here: the signal of an earlier post is still delivered.

use super::epoch::Assertion::{NoCheck, NoPrecede, NoPut, NoStore, NoSucceed};
use super::epoch::{AccessEpoch, Assertions, LockState};
use super::signals::Signal;
use super::{Flush, Window, client};
use crate::group::Group;
use crate::{Class, Error, Mpi, Result, collective, progress};
use std::rc::Rc;

pub fn fence(mpi: &'static Mpi, assertions: Assertions, window: &Rc<Window>) -> Result<()> {
    assertions.require_subset(&[NoStore, NoPut, NoPrecede, NoSucceed])?;
    if window.epochs.access.get() != AccessEpoch::FencedAndUsed {
        window.require_no_access_epoch()?;
    }
    window.require_no_exposure_epoch()?;
    let completion_result = window.complete_operations(mpi, None, Flush::ByFence);
    window.barrier(mpi)?;
    window.execute_deferred_writes();
    window.epochs.access.set(if assertions.contains(NoSucceed) {
        AccessEpoch::None
    } else {
        AccessEpoch::Fenced
    });
    completion_result
}

pub fn post(
    mpi: &Mpi,
    group: &Rc<Group>,
    assertions: Assertions,
    window: &Rc<Window>,
) -> Result<()> {
    assertions.require_subset(&[NoCheck, NoStore, NoPut])?;
    let origins = window.translate_ranks(group)?;
    window.require_no_exposure_epoch()?;
    let notify_origin = |origin| {
        let completed = window.expect_signal(mpi, origin, Signal::Completed);
        window.send_signal(mpi, origin, Signal::Posted);
        completed
    };
    window.epochs.exposure.replace(Some(origins.into_iter().map(notify_origin).collect()));
    Ok(())
}

/// Waits for the posts, since a shared window's loads and stores may follow immediately.
pub fn start(
    mpi: &Mpi,
    group: &Rc<Group>,
    assertions: Assertions,
    window: &Rc<Window>,
) -> Result<()> {
    assertions.require_subset(&[NoCheck])?;
    let targets = window.translate_ranks(group)?;
    window.require_no_access_epoch()?;
    window.epochs.access.set(AccessEpoch::Started);
    for &target in &targets {
        let posted = window.expect_signal(mpi, target, Signal::Posted);
        let describe_wait = || vec![window.describe_rank_wait(mpi, target, "call MPI_Win_post")];
        progress::wait_on(mpi, &describe_wait, || window.try_consume_signal(mpi, posted));
        window.segments[target].lock_state.set(LockState::Granted);
    }
    window.epochs.start_targets.set(targets);
    Ok(())
}

pub fn complete(mpi: &'static Mpi, window: &Rc<Window>) -> Result<()> {
    if window.epochs.access.get() != AccessEpoch::Started {
        return Err(window.make_no_epoch_error("start"));
    }
    // Only a dynamic window's targets can have an error to report.
    let is_dynamic = window.flavor == super::Flavor::Dynamic;
    let mut result = window.complete_operations(
        mpi,
        None,
        if is_dynamic { Flush::AtTarget } else { Flush::AtOrigin },
    );
    for target in window.epochs.start_targets.take() {
        window.segments[target].lock_state.set(LockState::None);
        result = result.and(client::complete(mpi, window, target));
    }
    window.epochs.access.set(AccessEpoch::None);
    result
}

pub fn wait(mpi: &Mpi, window: &Rc<Window>) -> Result<()> {
    window.require_exposure_epoch()?;
    progress::wait_on(mpi, &|| window.describe_exposure(mpi), || window.try_end_exposure(mpi));
    Ok(())
}

pub fn test(mpi: &Mpi, window: &Rc<Window>) -> Result<bool> {
    window.require_exposure_epoch()?;
    Ok(progress::poll(mpi, || window.describe_exposure(mpi), || window.try_end_exposure(mpi)))
}

impl Window {
    pub(crate) fn barrier(&self, mpi: &'static Mpi) -> Result<()> {
        collective::SharedFastPath::from_comm(mpi, self.comm.clone())
            .and_then(|fast_path| fast_path.barrier())
            .unwrap_or_else(|| collective::run(mpi, collective::barrier(mpi, &self.comm)?))
    }

    fn translate_ranks(&self, group: &Group) -> Result<Vec<usize>> {
        let rank = |process| {
            self.comm.group().rank_of(process).ok_or_else(|| {
                let value = format_args!("a group that holds rank {process} of MPI_COMM_WORLD");
                let rule = format_args!("all its members must be in {self}");
                Error::argument(Class::Group, "group", value, rule)
            })
        };
        group.processes().map(rank).collect()
    }

    fn require_exposure_epoch(&self) -> Result<()> {
        self.epochs
            .exposure
            .borrow()
            .as_ref()
            .map(drop)
            .ok_or_else(|| self.make_no_epoch_error("post"))
    }

    /// What the end of the exposure epoch waits for.
    fn describe_exposure(&self, mpi: &Mpi) -> Vec<progress::Awaited> {
        let exposure = self.epochs.exposure.borrow();
        let last = exposure.iter().filter_map(|origins| origins.last());
        last.map(|it| self.describe_rank_wait(mpi, it.source, "call MPI_Win_complete")).collect()
    }

    /// Closes the exposure epoch if all its origins have completed. Returns whether it did.
    fn try_end_exposure(&self, mpi: &Mpi) -> bool {
        let mut exposure = self.epochs.exposure.borrow_mut();
        while let Some(&completed) = exposure.as_ref().and_then(|origins| origins.last()) {
            if !self.try_consume_signal(mpi, completed) {
                return false;
            }
            exposure.as_mut().and_then(Vec::pop);
        }
        *exposure = None;
        self.execute_queued_operations();
        true
    }
}
