//! Barriers, which are steps without a payload.

use super::step::Steps;
use crate::collective::context::CollectiveContext;
use crate::comm::Levels;

pub async fn barrier(context: &CollectiveContext<'_>) {
    let steps = Steps::acquire(context).await;
    if !Levels::are_preferred(context.mpi, context.size) {
        return run_empty_step(&steps, true, 0..context.size).await;
    }
    let levels = Levels::get_or_compute(steps.segment);
    let members = levels.get_own_subtree();
    let is_leader = members.start == context.rank;
    run_empty_step(&steps, !is_leader, if is_leader { members } else { 0..0 }).await;
    run_empty_step(&steps, is_leader, levels.iter_leaders()).await;
    steps.channel.record_relayed_arrivals();
}

/// Returns on rank 0 when every rank has called it.
pub async fn fan_in(context: &CollectiveContext<'_>) {
    let (steps, is_root) = (Steps::acquire(context).await, context.rank == 0);
    run_empty_step(&steps, !is_root, 0..if is_root { context.size } else { 0 }).await;
}

async fn run_empty_step(
    steps: &Steps<'_>,
    publishes: bool,
    sources: impl Iterator<Item = usize> + Clone,
) {
    if publishes {
        steps.reserve_outbox(0).await;
        steps.publish(0, 0);
    } else {
        steps.begin_step();
    }
    steps.wait_for(sources).await;
    steps.channel.release();
}
