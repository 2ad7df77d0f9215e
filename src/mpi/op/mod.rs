//! Reduction operations.

mod half_precision;
pub mod kernel;
mod number;
mod predefined;
mod real;
mod reducer;
#[cfg(test)]
mod tests;

pub use predefined::Predefined;
pub use reducer::{Reducer, make_type_mismatch_error};

use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::datatype::Datatype;
use crate::device_memory::with_host_address;
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, Result};
use std::cell::Cell;
use std::rc::Rc;

/// A user-defined reduction of `count` elements at `left` into those at `right_and_out`. The count
/// always fits an `int`.
pub type UserFunction = Box<dyn Fn(*const u8, *mut u8, usize, Handle<Datatype>) + Send + Sync>;

pub struct Op {
    handle: Cell<Handle<Self>>,
    kind: OpKind,
}

enum OpKind {
    Predefined(Predefined),
    User { function: UserFunction, commutative: bool },
}

impl Op {
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self.kind {
            OpKind::Predefined(op) => !matches!(op, Predefined::Replace | Predefined::NoOp),
            OpKind::User { commutative, .. } => commutative,
        }
    }
}

impl Kind for Op {
    const NOUN: &str = "operation";
    const NULL_NAME: &str = "MPI_OP_NULL";
    const CLASS: Class = Class::Op;
}

define_table!(Op);

impl Object for Op {
    const PREDEFINED: usize = Predefined::ALL.len();

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

pub(super) fn predefine(mpi: &Mpi) {
    for &predefined in Predefined::ALL {
        let op = Op { handle: Cell::default(), kind: OpKind::Predefined(predefined) };
        Op::table(mpi).predefine(predefined.handle(), Some(Rc::new(op)));
    }
}

pub fn create(_: &Mpi, function: UserFunction, commutative: bool) -> Result<Rc<Op>> {
    Ok(Rc::new(Op { handle: Cell::default(), kind: OpKind::User { function, commutative } }))
}

pub fn free(mpi: &Mpi, op: &Rc<Op>) -> Result<()> {
    if let OpKind::Predefined(predefined) = op.kind {
        let rule = "a predefined operation cannot be freed";
        return Err(Error::argument(Class::Op, "op", predefined.name(), rule));
    }
    Op::table(mpi).release(op);
    Ok(())
}

pub fn commutative(_: &Mpi, op: &Rc<Op>) -> Result<bool> {
    Ok(op.is_commutative())
}

/// Fast path: a predefined operation on a basic datatype.
#[inline(always)]
pub fn try_reduce_local_fast(
    mpi: &Mpi,
    inbuf: Address,
    inout: BufferArguments,
    op: Handle<Op>,
) -> Option<Result<()>> {
    let (element_kind, _) = crate::datatype::Predefined::get_basic_element(inout.datatype)?;
    let kernel = kernel::find(Predefined::from_handle(op)?, element_kind)?;
    let left = BufferArguments { address: inbuf, ..inout }.span(mpi)?.address();
    let right = inout.span(mpi).filter(|right| right.address() != left)?;
    // SAFETY: both spans have that length.
    unsafe { kernel(left, right.address(), right.address(), right.len()) };
    Some(Ok(()))
}

pub fn reduce_local(mpi: &Mpi, inbuf: Address, inout: BufferArguments, op: &Rc<Op>) -> Result<()> {
    let right = inout.to_typed_buffer(mpi)?;
    let names =
        &ArgumentNames { buffer: "inbuf", count: "count", displacements: "", datatype: "datatype" };
    let left = BufferArguments { address: inbuf, names, ..inout }.to_typed_buffer(mpi)?;
    let reducer = Reducer::new(op, &right.datatype)?;
    if left.address == right.address && !right.buffer().is_empty() {
        let (value, rule) = ("the same as inoutbuf", "the two must not overlap");
        return Err(Error::argument(Class::Buffer, "inbuf", value, rule));
    }
    with_host_address(&left, false, |left| {
        // SAFETY: there are `count` elements at both addresses during this call.
        with_host_address(&right, true, |out| unsafe { reducer.apply(mpi, left, out, right.count) })
    });
    Ok(())
}
