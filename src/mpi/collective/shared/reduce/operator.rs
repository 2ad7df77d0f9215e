//! A predefined or user-defined operation on packed operands.

use super::combine_payloads;
use crate::Mpi;
use crate::collective::elements::{Reduction, Temporaries};
use crate::collective::reduction_tree::Leaves;
use crate::collective::shared::combiner::{Combiner, Destination, Operation, get_temporary};
use crate::collective::shared::step::Steps;
use ferry_memory::{ReceiveSpan, SendSpan};
use ferry_transport::segment::Expectation;
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Operator<'a> {
    Predefined(Operation),
    /// Each rank unpacks the operands into the layout of its own datatype. They fit in a tile.
    User(&'a Reduction),
}

impl Operator<'_> {
    /// An operand of several steps is split at multiples of this.
    #[inline(always)]
    pub fn get_unit(self) -> usize {
        match self {
            Self::Predefined(operation) => operation.get_unit(),
            Self::User(_) => 1,
        }
    }

    /// See [`combine_payloads`].
    #[inline(always)]
    pub fn combine_payloads(
        self,
        steps: &Steps,
        (payloads, offset): (Expectation, usize),
        own: SendSpan,
        output: Destination,
    ) {
        if let Self::Predefined(operation) = self {
            return combine_payloads(steps.segment, operation, (payloads, offset), own, output);
        }
        let get_operand = |rank| match rank == steps.get_rank() {
            true => own,
            false => payloads.get_payload(rank).slice(offset..offset + own.len()),
        };
        let result = get_temporary(steps.segment, 0, own.len());
        self.combine_subtree(steps, 0..steps.get_rank_count(), &get_operand, result);
        output.fill_from(*result);
    }

    /// See [`Combiner::fold`].
    #[inline(always)]
    pub fn fold<'s>(
        self,
        steps: &Steps<'s>,
        order: &[u16],
        len: usize,
        get_operand: impl Fn(usize) -> SendSpan<'s>,
    ) -> SendSpan<'s> {
        if let Self::Predefined(operation) = self {
            return Combiner::new(steps.segment, operation).fold(order, len, get_operand);
        }
        let (first, result) = (usize::from(order[0]), get_temporary(steps.segment, 0, len));
        self.combine_subtree(steps, first..first + order.len(), &get_operand, result);
        *result
    }

    /// See [`Combiner::combine_subtree`]. It leaves the temporary of level 0 alone, and for two
    /// leaves all temporaries.
    pub fn combine_subtree<'s>(
        self,
        steps: &Steps<'s>,
        leaves: Range<usize>,
        get_operand: &dyn Fn(usize) -> SendSpan<'s>,
        output: ReceiveSpan,
    ) {
        match self {
            Self::Predefined(operation) => Combiner::new(steps.segment, operation).combine_subtree(
                leaves,
                get_operand,
                1,
                output,
            ),
            Self::User(_) if output.is_empty() => {}
            Self::User(reduction) => {
                let depth = leaves.len().next_power_of_two().ilog2() as usize;
                let count = output.len() / reduction.element_size();
                let arrays = reduction.allocate_temporaries(count, depth + 1);
                apply_user_function(steps.mpi, reduction, leaves, get_operand, (&arrays, 0));
                arrays.get_array(0).buffer().read_to_span(0, output);
            }
        }
    }
}

/// Combines `leaves` into the array `index`, and may overwrite the later ones.
fn apply_user_function<'s>(
    mpi: &Mpi,
    reduction: &Reduction,
    leaves: Range<usize>,
    get_operand: &dyn Fn(usize) -> SendSpan<'s>,
    (arrays, index): (&Temporaries, usize),
) {
    let result = arrays.get_array(index);
    if leaves.len() == 1 {
        return result.buffer().write_span(0, get_operand(leaves.start), false);
    }
    let middle = Leaves::Ranks.find_split_index(leaves.clone());
    // The function overwrites its right operand.
    apply_user_function(mpi, reduction, middle..leaves.end, get_operand, (arrays, index));
    apply_user_function(mpi, reduction, leaves.start..middle, get_operand, (arrays, index + 1));
    reduction.combine(mpi, arrays.get_array(index + 1), result, result);
}
