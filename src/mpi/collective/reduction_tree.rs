//! The canonical reduction order, and the algorithms that preserve it.
//!
//! A range of ranks is the combination of its two halves; if its length is odd, the lower half is
//! larger. Every algorithm associates every element that way, so the bits of a result depend only
//! on the rank count.

use super::context::CollectiveContext;
use super::elements::{Elements, LazyArray, Reduction, Side};
use crate::Mpi;
use std::ops::Range;

/// Limit on the buffered contributions of all other ranks, and the minimum segment per rank.
const MAX_BUFFERED_BYTES: usize = 2 << 20;
const MIN_SEGMENT_BYTES: usize = 16 * 1024;

/// The segment size in bytes for receiving from each of `rank_count` ranks.
fn get_segment_bytes(rank_count: usize) -> usize {
    (MAX_BUFFERED_BYTES / rank_count).max(MIN_SEGMENT_BYTES)
}

/// Whether one element per rank exceeds the buffering limit. An element cannot be segmented.
#[inline(always)]
pub fn has_large_elements(context: &CollectiveContext, reduction: &Reduction) -> bool {
    let element_size = reduction.element_size();
    element_size > MIN_SEGMENT_BYTES && element_size > get_segment_bytes(context.size)
}

/// An inner node of the tree: ranks `low..middle` combined with `middle..high`.
#[derive(Clone, Copy)]
pub struct TreeNode {
    low: usize,
    middle: usize,
    high: usize,
}

impl TreeNode {
    #[inline(always)]
    fn from_range(low: usize, high: usize) -> Self {
        Self { low, middle: low + (high - low).div_ceil(2), high }
    }

    /// The ancestors of leaf `rank`, from the bottom up.
    #[inline(always)]
    pub fn ancestors(rank: usize, size: usize) -> impl Iterator<Item = Self> {
        let depth = size.next_power_of_two().trailing_zeros();
        let at_depth = move |depth| {
            (0..depth).fold(Self::from_range(0, size), |node, _| match node.side(rank) {
                Side::Left => Self::from_range(node.low, node.middle),
                Side::Right => Self::from_range(node.middle, node.high),
            })
        };
        (0..depth).rev().map(at_depth).filter(|node| node.middle < node.high)
    }

    #[inline(always)]
    pub fn get_lower_half(self) -> Range<usize> {
        self.low..self.middle
    }

    #[inline(always)]
    pub fn side(self, rank: usize) -> Side {
        if rank < self.middle { Side::Left } else { Side::Right }
    }

    /// Sends `value` to this rank's partners in the other half, and returns the rank to receive
    /// from. The unpaired rank of an odd range has the same source as its neighbor.
    #[inline(always)]
    fn send_to_other_half(self, context: &CollectiveContext, value: Elements) -> usize {
        let (rank, half) = (context.rank, self.middle - self.low);
        let send = |to| context.send(context.local_process(to), &value.buffer());
        if rank < self.middle {
            if rank + half < self.high {
                send(rank + half);
            }
            return (rank + half).min(self.high - 1);
        }
        send(rank - half);
        if rank + 1 == self.high && rank + 1 - half < self.middle {
            send(self.middle - 1);
        }
        rank - half
    }
}

/// What each leaf value represents.
#[derive(Clone, Copy)]
pub enum Leaves<'a> {
    Ranks,
    /// Complete subtrees: the first rank of each, followed by the rank count.
    Subtrees(&'a [usize]),
}

impl Leaves<'_> {
    /// The index of the first leaf in the upper half of the inner node that covers `leaves`.
    #[inline]
    pub fn find_split_index(self, leaves: Range<usize>) -> usize {
        let Self::Subtrees(starts) = self else {
            return TreeNode::from_range(leaves.start, leaves.end).middle;
        };
        let middle = TreeNode::from_range(starts[leaves.start], starts[leaves.end]).middle;
        starts.binary_search(&middle).expect("no subtree spans an ancestor's split index")
    }
}

/// Allreduce by recursive doubling: one round per tree level.
#[inline(always)]
pub async fn allreduce_recursive_doubling(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    input: Elements<'_>,
    output: Elements<'_>,
) {
    let (mut value, incoming) = (input, LazyArray::default());
    for node in TreeNode::ancestors(context.rank, context.size) {
        let from = context.local_process(node.send_to_other_half(context, value));
        let local = (value, node.side(context.rank));
        reduction
            .receive_and_combine(
                context,
                from,
                local,
                output,
                value.is_same(output) && context.has_pending(),
                &incoming,
            )
            .await;
        value = output;
    }
    output.fill_from(value);
}

/// Linear allreduce: in a single round, every rank receives every contribution.
pub async fn allreduce_linear(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    input: Elements<'_>,
    output: Elements<'_>,
) {
    let temporaries = reduction.allocate_temporaries(input.count(), context.size);
    let slot = |rank| temporaries.get_array(rank);
    slot(context.rank).fill_from(input);
    context.allgather_linear(&input.buffer(), |rank| slot(rank).buffer()).await;
    combine_leaves(
        context.mpi,
        reduction,
        Leaves::Ranks,
        0..context.size,
        &slot,
        &slot,
        Some(output),
    );
}

/// Binomial-tree reduce to `root`. `output` is unused on other ranks.
pub async fn reduce_binomial(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    input: Elements<'_>,
    output: Elements<'_>,
    root: usize,
) {
    reduce_segment(context, reduction, input, output, root, &Default::default()).await
}

async fn reduce_segment(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    input: Elements<'_>,
    output: Elements<'_>,
    root: usize,
    [partial_result, incoming]: &[LazyArray; 2],
) {
    let get_subtree_root =
        |ranks: Range<usize>| if ranks.contains(&root) { root } else { ranks.start };
    let mut value = input;
    for node in TreeNode::ancestors(context.rank, context.size) {
        let parent = get_subtree_root(node.low..node.high);
        if parent != context.rank {
            context.send(context.local_process(parent), &value.buffer());
            return context.flush().await;
        }
        let side = node.side(context.rank);
        let peer = get_subtree_root(if side == Side::Left {
            node.middle..node.high
        } else {
            node.low..node.middle
        });
        let destination = match context.rank == root {
            true => output,
            false => partial_result.get_or_allocate(reduction, input.count()),
        };
        reduction
            .receive_and_combine(
                context,
                context.local_process(peer),
                (value, side),
                destination,
                false,
                incoming,
            )
            .await;
        value = destination;
    }
    output.fill_from(value);
}

/// [`reduce_binomial`] for each root and its input, one element at a time, so that a rank buffers
/// at most two elements.
pub async fn reduce_segmented_binomial<'a>(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    inputs: impl IntoIterator<Item = (usize, Elements<'a>)>,
    output: Elements<'a>,
) {
    let temporaries = Default::default();
    for (root, input) in inputs {
        for index in 0..input.count() {
            let get_element = |array: Elements<'a>| array.slice(index..index + 1);
            let output = if context.rank == root { get_element(output) } else { output };
            reduce_segment(context, reduction, get_element(input), output, root, &temporaries)
                .await;
        }
    }
}

/// Linear reduce-scatter: each rank receives the result for its `slice`, and every element is sent
/// once, to its owner. `output` may alias this rank's slice of `input`, but no other part.
pub async fn reduce_scatter_linear<'a>(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    leaves: Leaves<'_>,
    input: Elements<'a>,
    slice: impl Fn(usize) -> Range<usize>,
    output: Elements<'a>,
) {
    let (rank, size) = (context.rank, context.size);
    let max_slice_len = (0..size).map(|rank| slice(rank).len()).max().unwrap_or(0);
    let needs_no_temporary = size == 2 && reduction.can_combine_on_receive();
    let segment_len = match needs_no_temporary {
        true => max_slice_len,
        false => get_segment_bytes(size) / reduction.element_size().max(1),
    };
    let segment_len = segment_len.max(1);
    let temporary_count = segment_len.min(output.count());
    let temporaries =
        reduction.allocate_temporaries(temporary_count, if size > 2 { size } else { 0 });
    let incoming = LazyArray::default();
    for start in (0..max_slice_len).step_by(segment_len) {
        let clip_to_segment = |elements: Elements<'a>| {
            elements.slice(start.min(elements.count())..(start + segment_len).min(elements.count()))
        };
        let get_segment = |rank| clip_to_segment(input.slice(slice(rank)));
        for peer in context.other_ranks().filter(|&peer| get_segment(peer).count() > 0) {
            context.send(context.local_process(peer), &get_segment(peer).buffer());
        }
        let (local, output) = (get_segment(rank), clip_to_segment(output));
        if local.count() == 0 {
            context.flush().await;
        } else if size == 2 {
            let local = (local, TreeNode::from_range(0, 2).side(rank));
            reduction
                .receive_and_combine(
                    context,
                    context.local_process(1 - rank),
                    local,
                    output,
                    false,
                    &incoming,
                )
                .await;
        } else {
            let slot = |rank: usize| temporaries.get_array(rank).slice(0..local.count());
            context
                .other_ranks()
                .rev()
                .for_each(|peer| context.receive(context.local_process(peer), slot(peer).buffer()));
            context.flush().await;
            let value = |leaf| if leaf == rank { local } else { slot(leaf) };
            let result = combine_leaves(
                context.mpi,
                reduction,
                leaves,
                0..size,
                &value,
                &slot,
                Some(output),
            );
            output.fill_from(result);
        }
    }
}

/// Combines a `range` of leaves into `output`, or if that is `None` into the last leaf's slot.
pub fn combine_leaves<'a>(
    mpi: &Mpi,
    reduction: &Reduction,
    leaves: Leaves,
    range: Range<usize>,
    value: &impl Fn(usize) -> Elements<'a>,
    slot: &impl Fn(usize) -> Elements<'a>,
    output: Option<Elements<'a>>,
) -> Elements<'a> {
    if range.len() == 1 {
        return value(range.start);
    }
    let middle = leaves.find_split_index(range.clone());
    let left = combine_leaves(mpi, reduction, leaves, range.start..middle, value, slot, None);
    let right = combine_leaves(mpi, reduction, leaves, middle..range.end, value, slot, None);
    let output = output.unwrap_or_else(|| slot(range.end - 1));
    reduction.combine(mpi, left, right, output);
    output
}

/// Scan by recursive doubling: the result over all lower ranks, and this one if `inclusive`.
pub async fn scan_recursive_doubling(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    input: Elements<'_>,
    output: Elements<'_>,
    inclusive: bool,
) {
    let temporaries = Default::default();
    if !has_large_elements(context, reduction) {
        return scan_segment(context, reduction, input, output, inclusive, &temporaries).await;
    }
    for index in 0..input.count() {
        let [input, output] = [input, output].map(|array| array.slice(index..index + 1));
        scan_segment(context, reduction, input, output, inclusive, &temporaries).await;
    }
}

async fn scan_segment(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    input: Elements<'_>,
    output: Elements<'_>,
    inclusive: bool,
    temporaries: &[LazyArray; 2],
) {
    let [mut total, mut received] =
        temporaries.each_ref().map(|array| array.get_or_allocate(reduction, input.count()));
    total.fill_from(input);
    let mut has_prefix = inclusive;
    if inclusive {
        output.fill_from(input);
    }
    for node in TreeNode::ancestors(context.rank, context.size) {
        let from = context.local_process(node.send_to_other_half(context, total));
        context.receive_and_flush(from, received.buffer()).await;
        let side = node.side(context.rank);
        if side == Side::Right && std::mem::replace(&mut has_prefix, true) {
            reduction.combine(context.mpi, received, output, output);
        } else if side == Side::Right {
            output.fill_from(received);
        }
        if node.high - node.low < context.size {
            // The result overwrites the right operand, as a user-defined function requires.
            if side == Side::Left {
                std::mem::swap(&mut total, &mut received);
            }
            reduction.combine(context.mpi, received, total, total);
        }
    }
}
