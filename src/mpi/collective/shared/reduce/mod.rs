//! Reductions over packed elements.
//!
//! Whoever combines an element sees all its operands, so the canonical order costs nothing.

mod operator;
mod scan;
mod two_levels;

pub use operator::Operator;

use super::blocks::should_stream;
use super::combiner::{Combiner, Destination, MAX_PREFETCHED_BYTES, Operation, TILE_BYTES};
use super::step::{RELAY_FAILURE, Steps};
use crate::collective::context::CollectiveContext;
use crate::collective::shared::MAX_TWO_RANK_BYTES;
use crate::comm::{Levels, Segment};
use crate::request::make_length_mismatch_error;
use crate::{Class, Error, Mpi};
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_memory::{Buffer, SendBuffer, SendSpan};
use ferry_sys::fatal;
use ferry_transport::segment::{Expectation, MAX_STAGED_BYTES, Publication};
use std::ops::Range;

/// Up to this many bytes from all ranks together, reading them costs less than a second step.
const MAX_SINGLE_STEP_BYTES: usize = 4096;
/// Up to this size, a large group reduces on two levels, and not in slices.
const MAX_TWO_LEVEL_BYTES: usize = 256;
const MIN_SLICE_BYTES: usize = 128;
/// Each rank of a scan reads the operands of all lower ranks, which pays up to this total.
const MAX_SCAN_BYTES: usize = 32 * 1024;

/// Between two ranks, longer operands go faster as messages, which are combined as they arrive.
#[inline(always)]
pub fn can_reduce(rank_count: usize, bytes: usize) -> bool {
    rank_count > 2 || bytes <= MAX_TWO_RANK_BYTES
}

pub fn can_scan(rank_count: usize, bytes: usize) -> bool {
    can_reduce(rank_count, bytes) && bytes <= TILE_BYTES.min(MAX_SCAN_BYTES / rank_count)
}

/// Whether a user-defined operation pays, although a rank calls it once for each operand that it
/// reads. Slices would also split elements, whose size may differ among the ranks.
pub fn can_apply_user_function(
    mpi: &Mpi,
    rank_count: usize,
    bytes: usize,
    is_scattered: bool,
) -> bool {
    match is_scattered {
        true => bytes <= MAX_SINGLE_STEP_BYTES.min(MAX_STAGED_BYTES / rank_count),
        false => select_scheme(mpi, rank_count, bytes) != Scheme::Slices,
    }
}

#[derive(PartialEq)]
pub enum Scheme {
    SingleStep,
    TwoLevels,
    Slices,
}

#[inline(always)]
pub fn select_scheme(mpi: &Mpi, rank_count: usize, len: usize) -> Scheme {
    match rank_count {
        2 => Scheme::SingleStep,
        _ if len <= MAX_TWO_LEVEL_BYTES && Levels::are_preferred(mpi, rank_count) => {
            Scheme::TwoLevels
        }
        count if len > CACHE_LINE_BYTES && len * count > MAX_SINGLE_STEP_BYTES => Scheme::Slices,
        _ => Scheme::SingleStep,
    }
}

/// The error for the first of `ranks` that has not published an input length of `len`, with
/// `staged_len` bytes.
#[inline(never)]
pub fn find_mismatch(
    segment: &Segment,
    ranks: &mut dyn Iterator<Item = usize>,
    len: usize,
    staged_len: usize,
) -> Option<Error> {
    ranks.filter(|&rank| rank != segment.channel.get_own_member()).find_map(|rank| {
        let Publication { value, payload } = segment.channel.get_publication(rank);
        if value == RELAY_FAILURE {
            let message = format_args!(
                "rank {} of MPI_COMM_WORLD received another length than it expected: the ranks' \
                 counts and datatypes must agree",
                segment.processes[rank]
            );
            return Some(Error::new(Class::Other, message));
        }
        let lengths = [(value as usize, len), (payload.len(), staged_len)];
        let (other, own) = lengths.into_iter().find(|(other, own)| other != own)?;
        Some(make_length_mismatch_error(segment.processes[rank], other, own))
    })
}

/// Combines the bytes from `offset` on of the other ranks' payloads with `own`.
#[inline(always)]
pub fn combine_payloads(
    segment: &Segment,
    operation: Operation,
    (payloads, offset): (Expectation, usize),
    own: SendSpan,
    output: Destination,
) {
    let own_rank = segment.channel.get_own_member();
    let get_other = move |rank| payloads.get_payload(rank).slice(offset..offset + own.len());
    match output {
        Destination::Span(output) if segment.channel.get_member_count() == 2 => {
            let (own, other) =
                (own.slice(0..output.len()), get_other(1 - own_rank).slice(0..output.len()));
            let [left, right] = if own_rank == 0 { [own, other] } else { [other, own] };
            output.combine(operation.kernel, left, right)
        }
        _ => combine_several(segment, operation, (payloads, offset), own, output),
    }
}

#[inline(never)]
fn combine_several(
    segment: &Segment,
    operation: Operation,
    (payloads, offset): (Expectation, usize),
    own: SendSpan,
    output: Destination,
) {
    let own_rank = segment.channel.get_own_member();
    Combiner::new(segment, operation).combine_all(
        #[inline(always)]
        move |rank| match rank == own_rank {
            true => own,
            false => payloads.get_payload(rank).slice(offset..offset + own.len()),
        },
        output,
    );
}

#[derive(Clone, Copy)]
pub struct PackedReduction<'a> {
    pub context: &'a CollectiveContext<'a>,
    pub operator: Operator<'a>,
    pub input: &'a SendBuffer,
}

impl<'a> PackedReduction<'a> {
    /// Publishes the whole input, and returns the copy.
    async fn publish_input(self, steps: &Steps<'a>) -> SendSpan<'a> {
        let outbox = steps.reserve_outbox(self.input.len()).await;
        self.input.read_to_span(0, outbox);
        steps.publish(self.input.len() as u64, self.input.len());
        outbox.into()
    }

    /// Whether `ranks` have published this rank's input length. If not, it records an error.
    fn check_lengths(
        self,
        steps: &Steps,
        mut ranks: impl Iterator<Item = usize>,
        staged_len: usize,
    ) -> bool {
        let error = find_mismatch(steps.segment, &mut ranks, self.input.len(), staged_len);
        error.map(|error| self.context.record_error(error)).is_none()
    }

    /// Waits for all ranks' inputs. After a mismatch, which every rank that would take another step
    /// sees too, it records an error and ends the step.
    async fn wait_for_inputs(
        self,
        steps: &Steps<'a>,
        staged_len: usize,
    ) -> Option<Expectation<'a>> {
        let ranks = 0..self.context.size;
        let payloads =
            steps.wait_for_uniform(ranks.clone(), self.input.len() as u64, staged_len).await;
        if payloads.is_none() {
            self.check_lengths(steps, ranks, staged_len);
            steps.channel.release();
            if Levels::are_preferred(steps.mpi, steps.get_rank_count()) {
                Box::pin(steps.publish_relay_failure()).await;
            }
        }
        payloads
    }

    /// Reduce to `root`, or allreduce if it is `None`. `output` is unused on other ranks.
    pub async fn reduce(self, output: &Buffer, root: Option<usize>) {
        let (context, steps) = (self.context, Steps::acquire(self.context).await);
        let output = root.is_none_or(|root| root == context.rank).then_some(output);
        match select_scheme(context.mpi, context.size, self.input.len()) {
            Scheme::TwoLevels => return self.reduce_through_leaders(&steps, output).await,
            Scheme::Slices => return self.reduce_in_slices(&steps, output).await,
            Scheme::SingleStep => {}
        }
        let staged = self.publish_input(&steps).await;
        if let Some(output) = output {
            let Some(payloads) = self.wait_for_inputs(&steps, staged.len()).await else { return };
            // The other ranks' reads may have taken the copy's cache lines.
            let own = self.input.as_span().unwrap_or(staged);
            self.operator.combine_payloads(
                &steps,
                (payloads, 0),
                own,
                Destination::from_buffer(output),
            );
        }
        steps.channel.release();
    }

    /// For each chunk of the input, every rank combines one slice, and receivers read all slices.
    async fn reduce_in_slices(self, steps: &Steps<'a>, output: Option<&Buffer>) {
        let (context, len, unit) = (self.context, self.input.len(), self.operator.get_unit());
        let (rank, size) = (context.rank, context.size);
        let max_chunk_len = MAX_STAGED_BYTES / unit * unit;
        let is_streaming = should_stream(2 * len, size);
        for start in (0..len).step_by(max_chunk_len) {
            let chunk = self.input.slice(start..len.min(start + max_chunk_len));
            let slice_len = chunk.len().div_ceil(size).max(MIN_SLICE_BYTES).next_multiple_of(unit);
            let get_slice = |rank: usize| {
                chunk.len().min(rank * slice_len)..chunk.len().min((rank + 1) * slice_len)
            };
            let (own_slice, owner_count) = (get_slice(rank), chunk.len().div_ceil(slice_len));

            let outbox = steps.reserve_outbox(chunk.len()).await;
            let own = match chunk.as_span().filter(|_| slice_len > MAX_PREFETCHED_BYTES) {
                Some(span) => {
                    for range in [own_slice.end..chunk.len(), 0..own_slice.start] {
                        chunk.read_to_span(range.start, outbox.slice(range));
                    }
                    span
                }
                None => {
                    chunk.read_to_span(0, outbox);
                    outbox.into()
                }
            };
            steps.publish(len as u64, chunk.len());
            let Some(inputs) = self.wait_for_inputs(steps, chunk.len()).await else { return };

            if rank < owner_count {
                let result = Destination::Span(
                    steps.reserve_outbox(slice_len).await.slice(0..own_slice.len()),
                );
                self.operator.combine_payloads(
                    steps,
                    (inputs, own_slice.start),
                    own.slice(own_slice),
                    result,
                );
                steps.channel.release();
                steps.publish(0, slice_len);
            } else {
                steps.channel.release();
                steps.begin_step();
            }
            if let Some(output) = output {
                let results = steps.wait_for_uniform(0..owner_count, 0, slice_len).await;
                let results = results.unwrap_or_else(|| {
                    fatal("the ranks pass datatypes of different sizes to this reduction: use the same on all")
                });
                let get_result =
                    |owner| results.get_payload(owner).slice(0..get_slice(owner).len());
                let prefetched = 0..slice_len.min(MAX_PREFETCHED_BYTES);
                (0..owner_count).for_each(|owner| {
                    results.get_payload(owner).slice(prefetched.clone()).prefetch()
                });
                let first = rank.min(owner_count);
                for owner in (first..owner_count).chain(0..first) {
                    output.write_span(start + owner * slice_len, get_result(owner), is_streaming);
                }
            }
            steps.channel.release();
        }
    }

    /// `get_block` returns each rank's range of the input's bytes. `output` receives this rank's.
    pub async fn reduce_scatter(self, get_block: impl Fn(usize) -> Range<usize>, output: &Buffer) {
        let (context, steps) = (self.context, Steps::acquire(self.context).await);
        let (rank, size, unit) = (context.rank, context.size, self.operator.get_unit());
        let max_len = (0..size).map(|rank| get_block(rank).len()).max().unwrap_or(0);
        if two_levels::can_scatter(&steps, max_len) {
            return self.reduce_through_relays(&steps, &get_block, output).await;
        }
        let cell_len = max_len.min((MAX_STAGED_BYTES / size / unit).max(1) * unit);
        let staged_len = cell_len * size;
        for offset in (0..max_len.max(1)).step_by(cell_len.max(1)) {
            let outbox = steps.reserve_outbox(staged_len).await;
            let get_fragment = |rank| {
                let Range { start, end } = get_block(rank);
                end.min(start + offset)..end.min(start + offset + cell_len)
            };
            let stage_fragment = |rank| {
                let (fragment, start) = (get_fragment(rank), rank * cell_len);
                let cell = outbox.slice(start..start + fragment.len());
                self.input.read_to_span(fragment.start, cell);
                SendSpan::from(cell)
            };
            context.other_ranks().for_each(|rank| _ = stage_fragment(rank));
            let own = self.input.as_span().map(|input| input.slice(get_fragment(rank)));
            let own = own.unwrap_or_else(|| stage_fragment(rank));
            steps.publish(self.input.len() as u64, staged_len);
            let Some(payloads) = self.wait_for_inputs(&steps, staged_len).await else { return };
            let start = offset.min(output.len());
            let output = output.slice(start..start + own.len());
            let destination = Destination::from_buffer(&output);
            self.operator.combine_payloads(&steps, (payloads, rank * cell_len), own, destination);
            steps.channel.release();
        }
    }
}
