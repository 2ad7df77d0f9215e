//! The selection table: which algorithm serves each collective call.
//!
//! A condition may depend only on values that are equal on all ranks of the group.

use super::context::{CollectiveContext, SubgroupContext};
use super::elements::Reduction;
use super::reduction_tree::has_large_elements;
use super::shared::{can_apply_user_function, can_reduce, can_scan};
use super::tree::{BINOMIAL_RADIX, KNOMIAL_RADIX};
use crate::group::Subtrees;
use ferry_config::algorithms::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Gather, Reduce, ReduceScatter, Scan, Scatter,
};
use ferry_transport::MAX_SHORT_PACKET_BYTES;

/// The maximum group size for transferring short data directly to or from every rank.
const MAX_LINEAR_RANKS: usize = 16;
/// Up to this group size, allgather is linear for every block size.
const MAX_LINEAR_ALLGATHER_RANKS: usize = 8;
/// From this many ranks a node, its segment saves rounds over a tree of messages.
const MIN_SEGMENT_RANKS: usize = 4;
/// Limits for a single round in which every rank sends to every other.
const MAX_SINGLE_ROUND_RANKS: usize = 12;
const MAX_SINGLE_ROUND_BYTES: usize = MAX_SHORT_PACKET_BYTES / 4;
/// Below this mean block size, per-message overhead dominates, so blocks are aggregated.
const MIN_LINEAR_BLOCK_BYTES: usize = 1024;
/// The same threshold for inter-node messages.
const MIN_LINEAR_REMOTE_BLOCK_BYTES: usize = 8 * 1024;
/// From this many bytes per rank, broadcast uses scatter-allgather instead of a tree.
const MIN_SCATTER_BLOCK_BYTES: usize = 32 * 1024;
/// Up to this block size, the lower message count of Bruck's algorithm outweighs the forwarding.
const MAX_BRUCK_BLOCK_BYTES: usize = 256;
/// Thresholds for Rabenseifner's algorithm: in total, and per rank.
const MIN_RABENSEIFNER_BYTES: usize = 32 * 1024;
const MIN_RABENSEIFNER_SLICE_BYTES: usize = 2048;
/// Up to this total size, the partial results of all subtrees are gathered and combined locally.
const MAX_AGGREGATED_BYTES: usize = 64 * 1024;

/// Defines one function for each collective. A row reads `Algorithm [requirement] if preference,`.
/// The first row whose two conditions hold is selected, and otherwise the algorithm after `else`.
/// A forced algorithm replaces that result if its requirement holds.
macro_rules! selection_table {
    ($(
        $(#[doc = $doc:literal])*
        fn $function:ident($context:ident $(, $argument:ident: $type:ty)*)
            -> $collective:ident: $algorithm:ident
        {
            $($variant:ident $([$requirement:expr])? if $preference:expr,)+
        } else $last:ident $([$last_requirement:expr])?;
    )+) => {$(
        $(#[doc = $doc])*
        #[inline(always)]
        pub fn $function($context: &CollectiveContext $(, $argument: $type)*) -> $algorithm {
            let default = $(if $($requirement &&)? $preference { $algorithm::$variant } else)+ {
                $algorithm::$last
            };
            let mut selected = default;
            if $context.size > 1
                && let Some(forced) = $context.overrides().forced.get().$collective
                && $context.is_within_job()
            {
                std::hint::cold_path();
                let is_applicable = match forced {
                    $($algorithm::$variant => true $(& $requirement)?,)+
                    $algorithm::$last => true $(& $last_requirement)?,
                };
                selected = if is_applicable { forced } else { default };
                $context.overrides().count_selection(selected.name());
            }
            if selected != $algorithm::SharedMemory {
                $context.commit_to_messages();
            }
            selected
        }
    )+};
}

selection_table! {
    fn select_barrier(context) -> barrier: Barrier {
        SharedMemory [context.has_segment()] if true,
        Linear if prefers_single_round(context, 0),
        Knomial if prefers_few_rounds(context),
        Hierarchical [context.hierarchy().is_some()] if true,
    } else Dissemination;

    fn select_bcast(context, bytes: usize) -> bcast: Bcast {
        SharedMemory [context.has_segment()] if true,
        Hierarchical [context.hierarchy().is_some()]
            if bytes >= 3 * MIN_SCATTER_BLOCK_BYTES || prefers_node_segments(context),
        ScatterAllgather
            if context.size > 2 && bytes / context.size >= MIN_SCATTER_BLOCK_BYTES && !prefers_few_rounds(context),
        Knomial if prefers_flat_tree(context),
    } else Binomial;

    /// `uniform_bytes` is the size of a block, if all are equal and every rank knows that.
    fn select_gather(context, uniform_bytes: Option<usize>) -> gather: Gather {
        SharedMemory [context.has_segment()] if true,
        Knomial [uniform_bytes.is_some()]
            if prefers_tree(context, uniform_bytes) && prefers_flat_tree(context),
        Binomial [uniform_bytes.is_some()] if prefers_tree(context, uniform_bytes),
    } else Linear;

    fn select_scatter(context, uniform_bytes: Option<usize>) -> scatter: Scatter {
        SharedMemory [context.has_segment()] if true,
        Knomial [uniform_bytes.is_some()]
            if prefers_tree(context, uniform_bytes) && prefers_flat_tree(context),
        Binomial [uniform_bytes.is_some()] if prefers_tree(context, uniform_bytes),
    } else Linear;

    fn select_allgather(context, total_bytes: usize) -> allgather: Allgather {
        SharedMemory [context.has_segment()] if true,
        Hierarchical [context.hierarchy().is_some()]
            if total_bytes >= context.size * MIN_LINEAR_BLOCK_BYTES,
        GatherBcast if total_bytes < context.size * MIN_LINEAR_BLOCK_BYTES
            && (context.size > MAX_LINEAR_ALLGATHER_RANKS || context.hierarchy().is_some()),
    } else Linear;

    fn select_alltoall(context, uniform_bytes: Option<usize>, is_in_place: bool)
        -> alltoall: Alltoall
    {
        SharedMemory [context.has_segment()] if true,
        Bruck [uniform_bytes.is_some()]
            if is_too_large_for_linear(context) && uniform_bytes <= Some(MAX_BRUCK_BLOCK_BYTES),
        Pairwise [is_in_place] if true,
    } else Linear [!is_in_place];

    fn select_reduce(context, reduction: &Reduction, bytes: usize) -> reduce: Reduce {
        SharedMemory [can_reduce_in_segment(context, reduction, bytes, false)] if true,
        SegmentedBinomial if has_large_elements(context, reduction),
        Hierarchical [can_aggregate(context, reduction)]
            if has_several_subtrees_per_node(context) && prefers_aggregation(context, bytes),
        Rabenseifner if context.size > 2 && prefers_rabenseifner(context, bytes),
    } else Binomial;

    fn select_allreduce(context, reduction: &Reduction, bytes: usize) -> allreduce: Allreduce {
        SharedMemory [can_reduce_in_segment(context, reduction, bytes, false)] if true,
        SegmentedBinomial if context.size > 2 && has_large_elements(context, reduction),
        Hierarchical [can_aggregate(context, reduction)] if prefers_aggregation(context, bytes),
        Rabenseifner if prefers_rabenseifner(context, bytes),
        Linear if prefers_single_round(context, bytes),
        LinearReduceBcast if prefers_few_rounds(context) && !is_too_large_for_linear(context),
        BinomialReduceBcast if prefers_few_rounds(context)
            || context.hierarchy().is_some()
            || has_large_elements(context, reduction),
    } else RecursiveDoubling;

    /// With two ranks, each buffers only one contribution in any algorithm.
    fn select_reduce_scatter(context, reduction: &Reduction, bytes: usize)
        -> reduce_scatter: ReduceScatter
    {
        SharedMemory [can_reduce_in_segment(context, reduction, bytes, true)] if true,
        SegmentedBinomial if context.size > 2 && has_large_elements(context, reduction),
        ReduceScatterv if prefers_tree(context, Some(bytes / context.size)),
    } else Linear;

    fn select_scan(context, reduction: &Reduction, bytes: usize) -> scan: Scan {
        SharedMemory [can_scan(context.size, bytes) && can_reduce_in_segment(context, reduction, bytes, false)]
            if true,
    } else RecursiveDoubling;
}

/// A user-defined function runs on the application's thread, so a nonblocking operation with one
/// would keep the later operations in its segment from progressing in the background.
#[inline(always)]
pub fn can_reduce_in_segment(
    context: &CollectiveContext,
    reduction: &Reduction,
    bytes: usize,
    is_scattered: bool,
) -> bool {
    let allows_user_function = || {
        context.may_block()
            && can_apply_user_function(context.mpi, context.size, bytes, is_scattered)
    };
    (reduction.is_predefined() || allows_user_function())
        && context.has_segment()
        && can_reduce(context.size, bytes)
}

/// Whether the nodes have enough ranks for shared memory to save rounds within them.
#[inline(always)]
fn prefers_node_segments(context: &CollectiveContext) -> bool {
    context.allows_node_segments()
        && context
            .hierarchy()
            .is_some_and(|nodes| context.size >= MIN_SEGMENT_RANKS * nodes.count())
}

/// The ranks of this node, if they move the blocks of an operation on several nodes in a segment.
pub fn select_node_segment<'a>(context: &'a CollectiveContext) -> Option<SubgroupContext<'a>> {
    let group = &context.hierarchy()?.node_local_group;
    let is_preferred = group.size() >= MIN_SEGMENT_RANKS && context.allows_node_segments();
    is_preferred.then(|| context.restrict_to(group))?.filter(|node| node.has_segment())
}

/// The radix within a node for a tree that is one step of another algorithm.
#[inline]
pub fn select_radix(context: &CollectiveContext) -> usize {
    if prefers_flat_tree(context) { KNOMIAL_RADIX } else { BINOMIAL_RADIX }
}

/// Under oversubscription each round costs every rank a time slice, so within a node the round
/// count matters more than the message count.
#[inline(always)]
fn prefers_few_rounds(context: &CollectiveContext) -> bool {
    context.size > 2 && context.is_oversubscribed() && context.is_within_node()
}

#[inline(always)]
fn prefers_flat_tree(context: &CollectiveContext) -> bool {
    prefers_few_rounds(context) || context.hierarchy().is_some() && context.is_oversubscribed()
}

/// Whether every rank sending `bytes` to every other costs less than a second round.
#[inline(always)]
fn prefers_single_round(context: &CollectiveContext, bytes: usize) -> bool {
    context.size <= MAX_SINGLE_ROUND_RANKS
        && bytes <= MAX_SINGLE_ROUND_BYTES
        && prefers_few_rounds(context)
}

#[inline(always)]
fn is_too_large_for_linear(context: &CollectiveContext) -> bool {
    context.size > MAX_LINEAR_RANKS
        && (context.size > KNOMIAL_RADIX || !prefers_few_rounds(context))
}

/// Whether a tree is faster than a linear gather or scatter for blocks of mean size `block_bytes`.
#[inline(always)]
fn prefers_tree(context: &CollectiveContext, block_bytes: Option<usize>) -> bool {
    block_bytes.is_some_and(|bytes| match context.hierarchy() {
        Some(_) => bytes < MIN_LINEAR_REMOTE_BLOCK_BYTES,
        None => bytes < MIN_LINEAR_BLOCK_BYTES && is_too_large_for_linear(context),
    })
}

#[inline(always)]
fn prefers_rabenseifner(context: &CollectiveContext, bytes: usize) -> bool {
    bytes >= MIN_RABENSEIFNER_BYTES
        && bytes >= MIN_RABENSEIFNER_SLICE_BYTES * context.size
        && context.size > 1
}

/// Whether a node can send the partial results of its subtrees as one array.
#[inline(always)]
fn can_aggregate(context: &CollectiveContext, reduction: &Reduction) -> bool {
    context.hierarchy().is_some() && !reduction.has_interleaved_elements()
}

fn prefers_aggregation(context: &CollectiveContext, bytes: usize) -> bool {
    context.hierarchy().is_some_and(|nodes| {
        bytes <= MAX_AGGREGATED_BYTES / Subtrees::get_or_compute(context, nodes).count()
    })
}

/// With one subtree per node, the binomial tree already sends one message per node.
fn has_several_subtrees_per_node(context: &CollectiveContext) -> bool {
    (context.hierarchy())
        .is_some_and(|nodes| Subtrees::get_or_compute(context, nodes).count() > nodes.count())
}
