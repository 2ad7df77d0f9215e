//! Barrier, reduce and allreduce.

use super::SharedFastPath;
use crate::arguments::{Address, BufferArguments};
use crate::collective::match_key::{Kind, Signature};
use crate::collective::shared::combiner::{Destination, Operation};
use crate::collective::shared::reduce::{
    Scheme, can_reduce, combine_payloads, find_mismatch, select_scheme,
};
use crate::collective::shared::step::{Call, Step, Steps};
use crate::comm::Levels;
use crate::datatype::{Datatype, ElementKind};
use crate::op::{self, Op};
use crate::process::define_global;
use crate::request::{self, Request, block_on};
use crate::status::Status;
use crate::{Handle, Result};
use ferry_memory::Span;
use ferry_sys::float_mode::FloatMode;
use std::cell::Cell;

/// This rank's part in a reduction. A barrier has none.
#[derive(Clone, Copy)]
struct Operands {
    operation: Operation,
    input: Span,
    output: Span,
}

/// Applications repeat one reduction, and finding its kernel would delay every publication.
struct LastOperation(Cell<Option<(Handle<Op>, ElementKind, Operation)>>);

define_global!(LastOperation = LastOperation(Cell::new(None)));

impl LastOperation {
    /// `None` unless `op` is predefined and applies to `content`.
    #[inline(always)]
    fn find(&self, op: Handle<Op>, content: ElementKind) -> Option<Operation> {
        match self.0.get() {
            Some((last_op, last_content, operation))
                if (last_op, last_content) == (op, content) =>
            {
                Some(operation)
            }
            _ => self.replace(op, content),
        }
    }

    #[inline(never)]
    fn replace(&self, op: Handle<Op>, content: ElementKind) -> Option<Operation> {
        let kernel = op::kernel::find(op::Predefined::from_handle(op)?, content)?;
        let operation = Operation { kernel, element_size: content.size() };
        self.0.set(Some((op, content, operation)));
        Some(operation)
    }
}

impl Step<'_> {
    #[inline(always)]
    fn finish_reduction(self, operands: Option<Operands>) -> bool {
        let (rank_count, len) = (self.segment.channel.get_member_count(), get_input_len(operands));
        let Some(payloads) = self.spin_for(0..rank_count, len as u64, len) else { return false };
        if let Some(Operands { operation, input, output }) = operands {
            combine_payloads(
                self.segment,
                operation,
                (payloads, 0),
                *input,
                Destination::Span(output),
            );
        }
        self.segment.channel.release();
        true
    }

    #[inline(always)]
    fn complete_reduction(self, operands: Option<Operands>) -> Result<()> {
        if self.finish_reduction(operands) {
            return Ok(());
        }
        block_on_reduction(self, operands)
    }
}

#[inline(never)]
fn block_on_reduction(step: Step, operands: Option<Operands>) -> Result<()> {
    block_on(step.mpi, wait_for_reduction(step.acquire(), operands))
}

async fn wait_for_reduction(steps: Steps<'_>, operands: Option<Operands>) -> Result<()> {
    let (segment, len) = (steps.segment, get_input_len(operands));
    let (mut ranks, float_mode) = (0..steps.get_rank_count(), FloatMode::get_current());
    steps.wait_without_spinning(ranks.clone()).await;
    if float_mode.run(|| steps.get_current().finish_reduction(operands)) {
        return Ok(());
    }
    let error = find_mismatch(segment, &mut ranks, len, len);
    segment.channel.release();
    error.map_or(Ok(()), Err)
}

impl SharedFastPath {
    #[inline(always)]
    pub fn barrier(&self) -> Option<Result<()>> {
        let step = self.begin_reduction(Kind::Barrier.into(), None, true)?;
        Some(step.complete_reduction(None))
    }

    #[inline(always)]
    pub fn ibarrier(&self) -> Option<Result<Handle<Request>>> {
        let step = self.begin_reduction(Kind::Barrier.into(), None, false)?;
        Some(self.create_request(step, None))
    }

    #[inline(always)]
    pub fn reduce(
        &self,
        send: Address,
        receive: BufferArguments,
        op: Handle<Op>,
        root: i32,
    ) -> Option<Result<()>> {
        let is_root = self.check_root(root)? == self.comm.rank();
        let operands = Some(self.decode_operands(send, receive, op, is_root)?);
        let signature = Signature::from_root(Kind::Reduce, root, &self.comm).with_op(op);
        let step = self.begin_reduction(signature, operands, true)?;
        if !is_root {
            step.segment.channel.release();
            return Some(Ok(()));
        }
        Some(step.complete_reduction(operands))
    }

    #[inline(always)]
    pub fn allreduce(
        &self,
        send: Address,
        receive: BufferArguments,
        op: Handle<Op>,
    ) -> Option<Result<()>> {
        let operands = Some(self.decode_operands(send, receive, op, true)?);
        let step =
            self.begin_reduction(Signature::from(Kind::Allreduce).with_op(op), operands, true)?;
        Some(step.complete_reduction(operands))
    }

    #[inline(always)]
    pub fn iallreduce(
        &self,
        send: Address,
        receive: BufferArguments,
        op: Handle<Op>,
    ) -> Option<Result<Handle<Request>>> {
        let operands = Some(self.decode_operands(send, receive, op, true)?);
        let step =
            self.begin_reduction(Signature::from(Kind::Allreduce).with_op(op), operands, false)?;
        Some(self.create_request(step, operands))
    }

    #[inline(always)]
    fn decode_operands(
        &self,
        send: Address,
        receive: BufferArguments,
        op: Handle<Op>,
        has_output: bool,
    ) -> Option<Operands> {
        let content = Datatype::table(self.mpi)
            .peek(receive.datatype, |it| it.element_kind().filter(|_| it.is_dense()))?;
        let operation = LastOperation::get_global(self.mpi).find(op, content)?;
        let output = if has_output { receive.span(self.mpi)? } else { Span::EMPTY };
        let input = match send {
            Address::InPlace if has_output => output,
            _ if has_output && send == receive.address => return None,
            _ => BufferArguments { address: send, ..receive }.span(self.mpi)?,
        };
        Some(Operands { operation, input, output })
    }

    #[inline(always)]
    fn begin_reduction(
        &self,
        signature: Signature,
        operands: Option<Operands>,
        may_block: bool,
    ) -> Option<Step<'_>> {
        let (size, input) =
            (self.comm.size(), operands.map_or(Span::EMPTY, |operands| operands.input));
        let is_single_step = match operands {
            Some(_) => {
                can_reduce(size, input.len())
                    && select_scheme(self.mpi, size, input.len()) == Scheme::SingleStep
            }
            None => !Levels::are_preferred(self.mpi, size),
        };
        is_single_step.then_some(())?;
        self.begin_step(signature, may_block, Some((input.len() as u64, input)))
    }

    /// Needs a task only if another rank is late.
    #[inline(always)]
    fn create_request(&self, step: Step, operands: Option<Operands>) -> Result<Handle<Request>> {
        match step.finish_reduction(operands) {
            true => request::completed(self.mpi),
            false => self.spawn_reduction(step.call, operands),
        }
    }

    #[inline(never)]
    fn spawn_reduction(&self, call: Call, operands: Option<Operands>) -> Result<Handle<Request>> {
        let (mpi, comm) = (self.mpi, self.comm.clone());
        // The first poll runs in this call.
        request::spawn(mpi, async move {
            let segment = comm.segments.nonblocking.get().expect("the reduction has begun in it");
            let result = wait_for_reduction(Step { mpi, segment, call }.acquire(), operands).await;
            (Status::EMPTY, result.map_err(|error| error.on_comm(&comm)))
        })
    }
}

#[inline(always)]
fn get_input_len(operands: Option<Operands>) -> usize {
    operands.map_or(0, |operands| operands.input.len())
}
