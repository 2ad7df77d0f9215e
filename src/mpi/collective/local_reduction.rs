//! Reductions over the local group, and the algorithms that are composed of other collectives. All
//! algorithms give bitwise identical results.

use super::broadcast::broadcast;
use super::context::CollectiveContext;
use super::elements::{Elements, Reduction};
use super::gather::{Direction, allgather_blocks};
use super::hierarchical::reduce_hierarchical;
use super::reduction_tree::{
    Leaves, allreduce_linear, allreduce_recursive_doubling, reduce_binomial, reduce_scatter_linear,
    reduce_segmented_binomial, scan_recursive_doubling,
};
use super::selection::{select_allreduce, select_reduce, select_reduce_scatter, select_scan};
use super::tree::{BINOMIAL_RADIX, Tree};
use crate::buffers::PerPeer;
use crate::group::Subtrees;
use ferry_config::algorithms::{Allreduce, Reduce, ReduceScatter, Scan};
use std::ops::Range;

/// Selects and runs the algorithm for a reduction over the local group.
#[derive(Clone, Copy)]
pub struct LocalReduction<'a> {
    pub context: &'a CollectiveContext<'a>,
    pub reduction: &'a Reduction,
    pub input: Elements<'a>,
}

// The rarer algorithms are boxed, so that the common short case stays a small future.
impl<'a> LocalReduction<'a> {
    #[inline(always)]
    pub async fn reduce(self, output: Elements<'_>, root: usize) {
        let Self { context, reduction, input } = self;
        match select_reduce(context, reduction, self.input_bytes()) {
            Reduce::SharedMemory => self.reduce_in_segment(output, Some(root)).await,
            Reduce::SegmentedBinomial => {
                Box::pin(reduce_segmented_binomial(context, reduction, [(root, input)], output))
                    .await
            }
            Reduce::Hierarchical => {
                Box::pin(reduce_hierarchical(context, reduction, (input, output), Some(root))).await
            }
            Reduce::Rabenseifner => Box::pin(self.reduce_rabenseifner(output, root)).await,
            Reduce::Binomial => reduce_binomial(context, reduction, input, output, root).await,
        }
    }

    #[inline(always)]
    pub async fn allreduce(self, output: Elements<'_>) {
        let Self { context, reduction, input } = self;
        match select_allreduce(context, reduction, self.input_bytes()) {
            Allreduce::SharedMemory => self.reduce_in_segment(output, None).await,
            Allreduce::SegmentedBinomial => {
                Box::pin(self.allreduce_segmented_binomial(output)).await
            }
            Allreduce::Hierarchical => {
                Box::pin(reduce_hierarchical(context, reduction, (input, output), None)).await
            }
            Allreduce::Rabenseifner => Box::pin(self.allreduce_rabenseifner(output)).await,
            Allreduce::Linear => {
                Box::pin(allreduce_linear(context, reduction, input, output)).await
            }
            Allreduce::LinearReduceBcast => {
                Box::pin(self.allreduce_linear_reduce_bcast(output)).await
            }
            Allreduce::BinomialReduceBcast => {
                Box::pin(self.allreduce_binomial_reduce_bcast(output)).await
            }
            Allreduce::RecursiveDoubling => {
                allreduce_recursive_doubling(context, reduction, input, output).await
            }
        }
    }

    /// Each rank receives the result for its `slice` of the elements.
    pub async fn reduce_scatter(self, slice: impl Fn(usize) -> Range<usize>, output: Elements<'_>) {
        let Self { context, reduction, input } = self;
        match select_reduce_scatter(context, reduction, self.input_bytes()) {
            ReduceScatter::SharedMemory => {
                let size = reduction.element_size();
                let get_block = |rank| {
                    let Range { start, end } = slice(rank);
                    start * size..end * size
                };
                let (input, output) = (input.buffer(), output.buffer());
                reduction.pack(context, &input).reduce_scatter(get_block, &output).await
            }
            ReduceScatter::SegmentedBinomial => {
                let inputs = (0..context.size).map(|root| (root, input.slice(slice(root))));
                reduce_segmented_binomial(context, reduction, inputs, output).await
            }
            ReduceScatter::ReduceScatterv => self.reduce_then_scatterv(slice, output).await,
            ReduceScatter::Linear => {
                reduce_scatter_linear(context, reduction, Leaves::Ranks, input, slice, output).await
            }
        }
    }

    /// The result over all lower ranks, and this one if `is_inclusive`.
    pub async fn scan(self, output: Elements<'_>, is_inclusive: bool) {
        let Self { context, reduction, input } = self;
        match select_scan(context, reduction, self.input_bytes()) {
            Scan::SharedMemory => {
                let (input, output) = (input.buffer(), output.buffer());
                reduction.pack(context, &input).scan(&output, is_inclusive).await
            }
            Scan::RecursiveDoubling => {
                scan_recursive_doubling(context, reduction, input, output, is_inclusive).await
            }
        }
    }

    async fn reduce_in_segment(self, output: Elements<'_>, root: Option<usize>) {
        let Self { context, reduction, input } = self;
        let (input, output) = (input.buffer(), output.buffer());
        reduction.pack(context, &input).reduce(&output, root).await
    }

    /// Reduces to rank 0, then scatters over a tree.
    async fn reduce_then_scatterv(
        self,
        slice: impl Fn(usize) -> Range<usize>,
        output: Elements<'_>,
    ) {
        let Self { context, reduction, input } = self;
        let is_root = context.rank == 0;
        let temporary = reduction.allocate_temporary(if is_root { input.count() } else { 0 });
        let all = temporary.get_array(0);
        self.reduce(all, 0).await;
        let block = |rank| all.slice(slice(rank)).buffer();
        let blocks: PerPeer = (0..if is_root { context.size } else { 0 }).map(block).collect();
        let (local, get_block_len) =
            (output.buffer(), |rank| slice(rank).len() * reduction.element_size());
        blocks.first().inspect(|first| local.fill_from(first));
        Tree::new(context, 0)
            .gather_or_scatter(Direction::Send, &local, &blocks, get_block_len)
            .await;
    }

    #[inline(always)]
    fn input_bytes(self) -> usize {
        self.input.count() * self.reduction.element_size()
    }

    /// `None` unless an intra-node reduction would decrease the number of contributions.
    fn find_subtrees(self) -> Option<&'a Subtrees> {
        let subtrees = Subtrees::get_or_compute(self.context, self.context.hierarchy()?);
        (subtrees.count() < self.context.size).then_some(subtrees)
    }

    async fn allreduce_segmented_binomial(self, output: Elements<'_>) {
        let Self { context, reduction, input } = self;
        reduce_segmented_binomial(context, reduction, [(0, input)], output).await;
        // In a flat tree, the root would fill a send window for every rank.
        Tree::with_radix(context, 0, BINOMIAL_RADIX).broadcast(&output.buffer()).await;
    }

    /// Rabenseifner's scheme: reduce-scatter, then allgather.
    async fn allreduce_rabenseifner(self, output: Elements<'_>) {
        let context = self.context;
        let get_slice = |rank| output.slice(self.slice_range(rank));
        self.reduce_scatter_evenly(get_slice(context.rank)).await;
        let blocks: PerPeer = (0..context.size).map(|rank| get_slice(rank).buffer()).collect();
        allgather_blocks(context, None, &blocks).await;
    }

    /// Every rank sends directly to rank 0, which broadcasts the result.
    async fn allreduce_linear_reduce_bcast(self, output: Elements<'_>) {
        let Self { context, reduction, input } = self;
        let slice = |rank| 0..if rank == 0 { input.count() } else { 0 };
        let local = output.slice(slice(context.rank));
        reduce_scatter_linear(context, reduction, Leaves::Ranks, input, slice, local).await;
        broadcast(context, &output.buffer(), 0).await;
    }

    async fn allreduce_binomial_reduce_bcast(self, output: Elements<'_>) {
        let Self { context, reduction, input } = self;
        reduce_binomial(context, reduction, input, output, 0).await;
        broadcast(context, &output.buffer(), 0).await;
    }

    /// Rabenseifner's scheme: reduce-scatter, then gather to `root`.
    async fn reduce_rabenseifner(self, output: Elements<'_>, root: usize) {
        let Self { context, reduction, .. } = self;
        if context.rank != root {
            let temporary = reduction.allocate_temporary(self.slice_range(context.rank).len());
            let local = temporary.get_array(0);
            self.reduce_scatter_evenly(local).await;
            context.post_transfer(Direction::Send, context.local_process(root), &local.buffer());
            return context.flush().await;
        }
        let get_slice = |rank| output.slice(self.slice_range(rank));
        self.reduce_scatter_evenly(get_slice(root)).await;
        let block = |rank| get_slice(rank).buffer();
        context.other_ranks().for_each(|rank| {
            context.post_transfer(Direction::Receive, context.local_process(rank), &block(rank))
        });
        context.flush().await;
    }

    /// Balanced slices of the elements: one per subtree root if there are subtrees, else one per
    /// rank.
    fn slice_range(self, rank: usize) -> Range<usize> {
        let (owner, owner_count) = match self.find_subtrees() {
            Some(subtrees) => (subtrees.find_by_root(rank), subtrees.count()),
            None => (Some(rank), self.context.size),
        };
        let (count, slice_len) = (self.input.count(), self.input.count().div_ceil(owner_count));
        owner.map_or(0..0, |owner| count.min(owner * slice_len)..count.min((owner + 1) * slice_len))
    }

    /// Each rank receives the result for its [`Self::slice_range`].
    async fn reduce_scatter_evenly(self, output: Elements<'_>) {
        let Self { context, reduction, input } = self;
        let Some(subtrees) = self.find_subtrees() else {
            let slice = |rank| self.slice_range(rank);
            return reduce_scatter_linear(context, reduction, Leaves::Ranks, input, slice, output)
                .await;
        };
        let roots = context.restrict_to(&subtrees.roots);
        let subtree =
            context.restrict_to(&subtrees.local_group).expect("the subgroup contains this rank");
        let needs_temporary = roots.is_some() && subtree.size > 1;
        let scratch = needs_temporary.then(|| reduction.allocate_temporary(input.count()));
        let value = scratch.as_ref().map_or(input, |scratch| scratch.get_array(0));
        Box::pin(LocalReduction { context: &subtree, reduction, input }.reduce(value, 0)).await;
        if let Some(roots) = roots {
            let (leaves, starts) = (Leaves::Subtrees(&subtrees.starts), &subtrees.starts);
            let slice = |subtree_index: usize| self.slice_range(starts[subtree_index]);
            reduce_scatter_linear(&roots, reduction, leaves, value, slice, output).await;
        }
    }
}
