//! Reduction operands: arrays of one datatype, in application or temporary memory.

use super::context::CollectiveContext;
use super::shared::{Operation, Operator, PackedReduction};
use crate::buffers::TypedBuffer;
use crate::datatype::Datatype;
use crate::group::ProcessId;
use crate::op::{Op, Reducer};
use crate::{Handle, Mpi, Result};
use ferry_memory::{Buffer, Scratch, SendBuffer, Sink};
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

/// Consecutive elements of a reduction's datatype, in that datatype's own layout.
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    address: *mut u8,
    count: usize,
    datatype: &'a Datatype,
    /// `None` for application memory.
    owner: Option<&'a Scratch>,
}

impl<'a> Elements<'a> {
    #[inline(always)]
    pub fn from_typed(typed: &'a TypedBuffer) -> Self {
        Self { address: typed.address, count: typed.count, datatype: &typed.datatype, owner: None }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn is_same(self, other: Elements<'_>) -> bool {
        self.address == other.address && self.count == other.count
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        // SAFETY: the elements are part of a checked argument, or of `owner`, which the buffer
        // then keeps alive.
        let buffer = unsafe { self.datatype.buffer(self.address, self.count) };
        match self.owner {
            Some(owner) => owner.share_with(buffer),
            None => buffer,
        }
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count);
        let offset = (range.start as isize).wrapping_mul(self.datatype.extent());
        Self { address: self.address.wrapping_offset(offset), count: range.len(), ..self }
    }

    #[inline]
    pub fn fill_from(self, source: Elements<'_>) {
        if !self.is_same(source) {
            self.buffer().fill_from(&source.buffer());
        }
    }
}

/// Disjoint arrays of equally many elements, in temporary memory.
pub struct Temporaries {
    scratch: Scratch,
    datatype: Rc<Datatype>,
    first_address: *mut u8,
    stride: usize,
    count: usize,
    array_count: usize,
}

impl Temporaries {
    pub fn get_array(&self, index: usize) -> Elements<'_> {
        assert!(index < self.array_count);
        let address = self.first_address.wrapping_add(index * self.stride);
        Elements {
            address,
            count: self.count,
            datatype: &self.datatype,
            owner: Some(&self.scratch),
        }
    }
}

/// Which side of the operation this rank's own operand is on.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

/// A temporary array that is allocated on first use and then reused. Allocating a large one in
/// each round would fragment the heap.
#[derive(Default)]
pub struct LazyArray(OnceCell<Temporaries>);

impl LazyArray {
    /// `count` is at most that of the first call.
    pub fn get_or_allocate(&self, reduction: &Reduction, count: usize) -> Elements<'_> {
        self.0.get_or_init(|| reduction.allocate_temporary(count)).get_array(0).slice(0..count)
    }
}

pub struct Reduction {
    reducer: Reducer,
    datatype: Rc<Datatype>,
}

impl Reduction {
    #[inline(always)]
    pub fn new(mpi: &Mpi, op: Handle<Op>, datatype: Rc<Datatype>) -> Result<Self> {
        Ok(Self { reducer: Reducer::new(&Op::table(mpi).get(op, "op")?, &datatype)?, datatype })
    }

    #[inline(always)]
    pub fn element_size(&self) -> usize {
        self.datatype.size()
    }

    /// Whether received elements can be combined without an intermediate copy.
    #[inline(always)]
    pub fn can_combine_on_receive(&self) -> bool {
        self.reducer.kernel().is_some()
            && self.datatype.element_kind().is_some_and(|content| Sink::can_reduce(content.size()))
    }

    #[inline(always)]
    pub fn is_predefined(&self) -> bool {
        self.reducer.packed_kernel().is_some()
    }

    #[inline(always)]
    pub fn pack<'a>(
        &'a self,
        context: &'a CollectiveContext<'a>,
        input: &'a SendBuffer,
    ) -> PackedReduction<'a> {
        let kernel = self.reducer.packed_kernel().zip(self.datatype.element_kind());
        let operator = kernel.map_or(Operator::User(self), |(kernel, content)| {
            Operator::Predefined(Operation { kernel, element_size: content.size() })
        });
        PackedReduction { context, operator, input }
    }

    /// Allocates one array of `count` elements.
    pub fn allocate_temporary(&self, count: usize) -> Temporaries {
        self.allocate_temporaries(count, 1)
    }

    /// Whether an element extends past the start of the next, as matrix columns do. An array with
    /// more elements than the application's would then overlap itself.
    pub fn has_interleaved_elements(&self) -> bool {
        self.datatype.true_extent().unsigned_abs() > self.datatype.extent().unsigned_abs()
    }

    pub fn allocate_temporaries(&self, count: usize, array_count: usize) -> Temporaries {
        let datatype = self.datatype.clone();
        let (scratch, first_address, stride) = datatype.allocate_arrays(count, array_count);
        Temporaries { scratch, datatype, first_address, stride, count, array_count }
    }

    /// `output = left op right`. `output` may alias either operand.
    pub fn combine(
        &self,
        mpi: &Mpi,
        left: Elements<'_>,
        right: Elements<'_>,
        output: Elements<'_>,
    ) {
        let is_compatible =
            |it: &Elements| it.count == output.count && std::ptr::eq(it.datatype, &*self.datatype);
        assert!([left, right, output].iter().all(is_compatible));
        if let Some(kernel) = self.reducer.kernel() {
            let get_start = |it: Elements| it.address.wrapping_offset(self.datatype.true_lb());
            let len = output.count * self.element_size();
            // SAFETY: the three are equally long, dense arrays of the kernel's type.
            return unsafe { kernel(get_start(left), get_start(right), get_start(output), len) };
        }
        // A user-defined function overwrites its right operand.
        let temporary = output.is_same(left).then(|| self.allocate_temporary(output.count));
        let result = temporary.as_ref().map_or(output, |temporary| temporary.get_array(0));
        result.fill_from(right);
        // SAFETY: both are `count` elements of the reducer's datatype.
        unsafe { self.reducer.apply(mpi, left.address, result.address, output.count) };
        output.fill_from(result);
    }

    #[inline(always)]
    fn create_combining_sink(&self, local: Elements<'_>, side: Side, output: Elements<'_>) -> Sink {
        let kernel = self.reducer.kernel().expect("the caller checked can_combine_on_receive");
        Sink::with_reduction(kernel, &local.buffer(), side == Side::Left, output.buffer())
    }

    /// Combines `local` with the data from `from` into `output`, and completes all pending
    /// transfers. `is_output_being_sent` is true if a send may still be reading `output`.
    #[inline(always)]
    pub async fn receive_and_combine(
        &self,
        context: &CollectiveContext<'_>,
        from: ProcessId,
        (local, side): (Elements<'_>, Side),
        output: Elements<'_>,
        is_output_being_sent: bool,
        incoming: &LazyArray,
    ) {
        if self.can_combine_on_receive() && !is_output_being_sent {
            return context
                .receive_and_flush(from, self.create_combining_sink(local, side, output))
                .await;
        }
        let received = incoming.get_or_allocate(self, output.count);
        context.receive_and_flush(from, received.buffer()).await;
        if side == Side::Right {
            self.combine(context.mpi, received, local, output);
        } else if self.reducer.kernel().is_some() {
            self.combine(context.mpi, local, received, output);
        } else {
            // Overwriting `received` avoids a third array in `combine`.
            self.combine(context.mpi, local, received, received);
            output.fill_from(received);
        }
    }
}
