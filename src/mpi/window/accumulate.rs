//! The atomic operations: the accumulates, `MPI_Fetch_and_op` and `MPI_Compare_and_swap`.

use super::client::{self, Completion};
use super::queue::{Action, QueuedOperation};
use super::target::{Target, TargetElements, TargetLocation, make_truncation_error};
use super::update::{AtomicOperation, Update, get_address_range, slice_clamped};
use super::{Window, rdma};
use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::datatype::{self, Datatype, ElementKind};
use crate::op;
use crate::op::{Op, Predefined};
use crate::request::{COMPLETED, Request};
use crate::{Class, Error, Handle, Mpi, Result};
use ferry_memory::{Buffer, Scratch, Span, cuda};
use std::rc::Rc;

/// The maximum bytes updated before the locks are released for other ranks' atomics.
const MAX_BYTES_PER_LOCK_HOLD: usize = 64 * 1024;

/// The arguments common to all atomic operations.
#[derive(Clone, Copy)]
struct AtomicArguments {
    origin: BufferArguments,
    result: Option<BufferArguments>,
    target: Target,
    op: Handle<Op>,
    completion: Completion,
}

#[inline(always)]
pub fn accumulate(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    op: Handle<Op>,
    window: &Rc<Window>,
) -> Result<()> {
    let completion = Completion::BySynchronization;
    AtomicArguments { origin, result: None, target, op, completion }.start(mpi, window).map(drop)
}

pub fn raccumulate(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    op: Handle<Op>,
    window: &Rc<Window>,
) -> Result<Handle<Request>> {
    AtomicArguments { origin, result: None, target, op, completion: Completion::ByRequest }
        .start(mpi, window)
}

#[inline(always)]
pub fn get_accumulate(
    mpi: &'static Mpi,
    origin: BufferArguments,
    result: BufferArguments,
    target: Target,
    op: Handle<Op>,
    window: &Rc<Window>,
) -> Result<()> {
    let completion = Completion::BySynchronization;
    AtomicArguments { origin, result: Some(result), target, op, completion }
        .start(mpi, window)
        .map(drop)
}

pub fn rget_accumulate(
    mpi: &'static Mpi,
    origin: BufferArguments,
    result: BufferArguments,
    target: Target,
    op: Handle<Op>,
    window: &Rc<Window>,
) -> Result<Handle<Request>> {
    let completion = Completion::ByRequest;
    AtomicArguments { origin, result: Some(result), target, op, completion }.start(mpi, window)
}

/// The fast path of `MPI_Accumulate` and `MPI_Get_accumulate`: see [`AtomicArguments::try_execute_fast`].
#[inline(always)]
pub fn try_accumulate_fast(
    mpi: &Mpi,
    (origin, result): (BufferArguments, Option<BufferArguments>),
    target: Target,
    op: Handle<Op>,
    window: &Window,
) -> Option<()> {
    let completion = Completion::BySynchronization;
    AtomicArguments { origin, result, target, op, completion }.try_execute_fast(mpi, window)
}

const fn make_argument_names(buffer: &'static str) -> ArgumentNames {
    ArgumentNames { buffer, count: "the count", displacements: "", datatype: "datatype" }
}

/// Converts the arguments of a single-element call to those of `MPI_Get_accumulate`.
#[inline(always)]
fn make_single_element_arguments(
    [origin, result]: [Address; 2],
    datatype: &Datatype,
    location: TargetLocation,
) -> Result<(BufferArguments, BufferArguments, Target)> {
    if !datatype.is_predefined() {
        let rule = "a predefined datatype is needed";
        return Err(Error::argument(Class::Type, "datatype", datatype, rule));
    }
    let datatype = crate::handle::Object::handle(datatype).get();
    let data = |address, names| BufferArguments { address, count: 1, datatype, names };
    Ok((
        data(origin, const { &make_argument_names("origin_addr") }),
        data(result, const { &make_argument_names("result_addr") }),
        Target { location, count: 1, datatype },
    ))
}

#[inline(always)]
pub fn fetch_and_op(
    mpi: &'static Mpi,
    origin: Address,
    result: Address,
    datatype: &Rc<Datatype>,
    location: TargetLocation,
    op: Handle<Op>,
    window: &Rc<Window>,
) -> Result<()> {
    let (origin, result, target) =
        make_single_element_arguments([origin, result], datatype, location)?;
    get_accumulate(mpi, origin, result, target, op, window)
}

#[inline(always)]
fn get_element_span(address: Address, len: usize) -> Option<Span> {
    match address {
        Address::At(pointer) if !pointer.is_null() && !cuda::may_be_present() => {
            // SAFETY: the application passed one element at `pointer`.
            Some(unsafe { Span::new(pointer, len) })
        }
        _ => None,
    }
}

/// Compiles `operation` for each length of an atomic instruction. `None` for other lengths.
#[inline(always)]
fn with_word_length(len: usize, operation: impl Fn(usize) -> Option<()>) -> Option<()> {
    match len {
        8 => operation(8),
        4 => operation(4),
        _ => None,
    }
}

/// Fast path: a word in mapped memory.
#[inline(always)]
pub fn try_fetch_and_op_fast(
    addresses: [Address; 2],
    datatype: Handle<Datatype>,
    location: TargetLocation,
    op: Handle<Op>,
    window: &Window,
) -> Option<()> {
    let (element_kind, len) = datatype::Predefined::get_basic_element(datatype)?;
    let op = Predefined::from_handle(op)?;
    with_word_length(
        len,
        #[inline(always)]
        |len| {
            let element = |address| get_element_span(address, len);
            let origin = if op == Predefined::NoOp { Span::EMPTY } else { element(addresses[0])? };
            let result = element(addresses[1])?;
            let spans = [window.try_get_target_span(location, 0, len)?, origin, result];
            let operation = AtomicOperation::Apply(op, element_kind);
            window.try_apply_to_word(location.rank as usize, operation, spans)
        },
    )
}

#[inline(always)]
fn is_comparable(element_kind: ElementKind) -> bool {
    matches!(element_kind, ElementKind::Integer(_) | ElementKind::Logical(_) | ElementKind::Bits)
}

/// Fast path: the target is in mapped memory.
#[inline(always)]
pub fn try_compare_and_swap_fast(
    [origin, compare, result]: [Address; 3],
    datatype: Handle<Datatype>,
    location: TargetLocation,
    window: &Window,
) -> Option<()> {
    let (_, len) = datatype::Predefined::get_basic_element(datatype)
        .filter(|&(element_kind, _)| is_comparable(element_kind))?;
    let (origin, result) = (get_element_span(origin, len)?, get_element_span(result, len)?);
    let (update, target_memory) = (
        Update::new_compare_and_swap(get_element_span(compare, len)?),
        window.try_get_target_span(location, 0, len)?,
    );
    let spans = [target_memory, origin, result];
    window.apply_atomically(location.rank as usize, update.operation, spans)
}

pub fn compare_and_swap(
    mpi: &'static Mpi,
    origin: Address,
    compare: Address,
    result: Address,
    datatype: &Rc<Datatype>,
    location: TargetLocation,
    window: &Rc<Window>,
) -> Result<()> {
    let (origin, result, target) =
        make_single_element_arguments([origin, result], datatype, location)?;
    if !datatype.element_kind().is_some_and(is_comparable) {
        let rule = "an integer, a logical or a byte is needed";
        return Err(Error::argument(Class::Type, "datatype", datatype, rule));
    }
    let compare = BufferArguments {
        address: compare,
        names: const { &make_argument_names("compare_addr") },
        ..origin
    };
    let (origin, result) = (origin.buffer(mpi)?, result.buffer(mpi)?);
    let mut compare = compare.buffer(mpi)?;
    if compare.is_on_device() {
        compare = Scratch::copy_of(&compare).buffer();
    }
    let update =
        Update::new_compare_and_swap(compare.as_receive_span().expect("a scalar is contiguous"));
    let Some(target) = window.resolve_target(mpi, target)? else { return Ok(()) };
    execute_update(mpi, window, &target, update, [&origin, &result], Completion::BySynchronization)
        .map(drop)
}

impl AtomicArguments {
    #[inline(always)]
    fn start(self, mpi: &'static Mpi, window: &Rc<Window>) -> Result<Handle<Request>> {
        match self.try_execute_fast(mpi, window) {
            Some(()) => Ok(COMPLETED),
            None => self.start_slow_path(mpi, window),
        }
    }

    /// Fast path: a few contiguous elements, with equal counts and datatypes, in mapped memory.
    #[inline(always)]
    fn try_execute_fast(&self, mpi: &Mpi, window: &Window) -> Option<()> {
        let (op, element_kind) = self.try_get_operation(mpi)?;
        let ([origin, result], target_memory) = self.try_get_operands(
            mpi,
            op,
            #[inline(always)]
            |data| window.try_get_spans(mpi, data, &self.target),
        )?;
        if target_memory.len() > MAX_BYTES_PER_LOCK_HOLD {
            return None;
        }
        let (rank, operation) =
            (self.target.location.rank as usize, AtomicOperation::Apply(op, element_kind));
        window.apply_atomically(rank, operation, [target_memory, origin, result])
    }

    /// Shortcut to the window's queues, for the same elements in unmapped memory.
    #[inline(always)]
    fn try_make_queued_operation(&self, mpi: &Mpi, window: &Window) -> Option<QueuedOperation> {
        let (op, element_kind) = self.try_get_operation(mpi)?;
        let resolve = |data: &_| window.try_get_remote_address(mpi, data, &self.target);
        let ([operand, result], address) = self.try_get_operands(mpi, op, resolve)?;
        Update::new(AtomicOperation::Apply(op, element_kind))?;
        let action = Action::from_accumulate(op, element_kind, self.result.is_some());
        let (rank, compare) = (self.target.location.rank as usize, Span::EMPTY);
        Some(QueuedOperation { rank, address, action, operand, result, compare })
    }

    #[inline(always)]
    fn try_get_operation(&self, mpi: &Mpi) -> Option<(Predefined, ElementKind)> {
        let op = Predefined::from_handle(self.op)?;
        Some((op, Datatype::table(mpi).peek(self.target.datatype, Datatype::element_kind)?))
    }

    /// The origin's and the result's spans, and the target that `resolve` returns with one of them.
    #[inline(always)]
    fn try_get_operands<T>(
        &self,
        mpi: &Mpi,
        op: Predefined,
        resolve: impl FnOnce(&BufferArguments) -> Option<(Span, T)>,
    ) -> Option<([Span; 2], T)> {
        match (&self.result, op) {
            (None, Predefined::NoOp) => None,
            (None, _) => {
                let (origin, target) = resolve(&self.origin)?;
                Some(([origin, Span::EMPTY], target))
            }
            (Some(result), _) => {
                let origin = match op {
                    Predefined::NoOp => Span::EMPTY,
                    _ => self
                        .origin
                        .span(mpi)
                        .filter(|_| self.target.matches_type_and_count(&self.origin))?,
                };
                let (result, target) = resolve(result)?;
                Some(([origin, result], target))
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn start_slow_path(self, mpi: &'static Mpi, window: &Rc<Window>) -> Result<Handle<Request>> {
        if let Some(operation) = self.try_make_queued_operation(mpi, window)
            && window.try_queue(mpi, operation, self.completion)?
        {
            return Ok(COMPLETED);
        }
        let op = self.validate_op(mpi)?;
        let origin =
            (op != Predefined::NoOp).then(|| self.origin.to_typed_buffer(mpi)).transpose()?;
        let result = self.result.map(|result| result.to_typed_buffer(mpi)).transpose()?;
        let Some(target) = window.resolve_target(mpi, self.target)? else { return Ok(COMPLETED) };
        let len = target.len();
        let [origin_buffer, result_buffer] =
            [&origin, &result].map(|it| it.as_ref().map_or(Buffer::EMPTY, |it| it.buffer()));
        if origin_buffer.len() > len {
            return Err(make_truncation_error(origin_buffer.len(), len, "target"));
        }
        if result.is_some() && len > result_buffer.len() {
            return Err(make_truncation_error(len, result_buffer.len(), "result"));
        }
        if origin_buffer.is_empty() && (len == 0 || result_buffer.is_empty()) {
            return Ok(COMPLETED);
        }
        let update = make_update(op, &target.datatype)?;
        let operands = [("origin_datatype", &origin), ("result_datatype", &result)];
        for (name, operand) in operands.into_iter().filter(|_| update.kernel.is_some()) {
            let element_kind = target.datatype.element_kind();
            if let Some(operand) =
                operand.as_ref().filter(|it| it.datatype.element_kind() != element_kind)
            {
                let rule = format_args!(
                    "it must contain the same predefined datatype as the target's, {}",
                    target.datatype
                );
                return Err(Error::argument(Class::Type, name, &operand.datatype, rule));
            }
        }
        execute_update(
            mpi,
            window,
            &target,
            update,
            [&origin_buffer, &slice_clamped(&result_buffer, 0..len)],
            self.completion,
        )
    }

    fn validate_op(&self, mpi: &Mpi) -> Result<Predefined> {
        Op::table(mpi).get(self.op, "op")?;
        let (value, rule) = match Predefined::from_handle(self.op) {
            Some(Predefined::NoOp) if self.result.is_none() => {
                ("MPI_NO_OP", "it is valid only in fetching calls")
            }
            Some(op) => return Ok(op),
            None => ("from MPI_Op_create", "one-sided calls accept only predefined operations"),
        };
        Err(Error::argument(Class::Op, "op", value, rule))
    }
}

/// `MPI_REPLACE` and `MPI_NO_OP` need no arithmetic, so they also accept heterogeneous datatypes.
fn make_update(op: Predefined, datatype: &Datatype) -> Result<Update> {
    let is_bytewise = matches!(op, Predefined::Replace | Predefined::NoOp);
    let element_kind = datatype.element_kind().or(is_bytewise.then_some(ElementKind::Bits));
    element_kind
        .and_then(|element_kind| Update::new(AtomicOperation::Apply(op, element_kind)))
        .ok_or_else(|| op::make_type_mismatch_error(op, datatype))
}

fn execute_update(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    update: Update,
    [origin, result]: [&Buffer; 2],
    completion: Completion,
) -> Result<Handle<Request>> {
    if window.get_registration().is_some()
        && let Some(request) =
            rdma::try_update(mpi, window, target, update, [origin, result], completion)
    {
        return request;
    }
    let Some(target_memory) = target.buffer() else {
        return client::issue_update(mpi, window, target, update, [origin, result], completion);
    };
    for fragment in update.split_fragments(origin.len().max(result.len()), MAX_BYTES_PER_LOCK_HOLD)
    {
        let [target_memory, origin, result] =
            [&target_memory, origin, result].map(|it| slice_clamped(it, fragment.clone()));
        let _guard = window
            .lock_stripes(target.rank, get_address_range(&target_memory, &target.address_range));
        update.apply(&target_memory, &origin, &result);
    }
    Ok(COMPLETED)
}
