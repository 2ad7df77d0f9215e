//! One put, get or atomic: its datatypes, its buffers at the origin, and its access to the target.

use super::Windows;
use super::access::{Access, Atomic, Effect, Epoch, Run};
use super::origin_buffers::OriginBuffers;
use super::origin_log::{MAX_RUN_COUNT, Scope};
use super::stores::MAX_WATCHED_BYTES;
use super::window_state::WindowState;
use crate::Mpi;
use crate::arguments::{ArgumentNames, BufferArguments};
use crate::buffers::TypedBuffer;
use crate::check::call::{Call, find_argument};
use crate::check::memory::{Region, iter_byte_ranges};
use crate::check::messages::classify_mismatch;
use crate::check::{CallOrigin, Kind};
use crate::datatype::{Datatype, TypeSignature};
use crate::hooks::{Argument, CallInfo, PostCallHook};
use crate::op::Predefined as Operation;
use crate::request::COMPLETED;
use std::rc::Rc;

/// Not an error, since every MPI runs it.
const REQUEST_WITHOUT_LOCK: Kind = Kind::warning(
    "rma-request-without-lock",
    "the standard allows a request-based one-sided call only in a passive-target epoch",
);

/// How much of a put's data is kept, to tell it from a store of the target.
const MAX_DATA_PREFIX_BYTES: usize = 64;

/// A buffer at the origin.
struct LocalBuffer {
    name: &'static str,
    elements: TypedBuffer,
    /// Whether the operation writes it.
    is_result: bool,
}

/// The arguments of a call, which are valid if it succeeds.
struct OperationArguments {
    origin: CallOrigin,
    effect: Effect,
    buffers: Vec<LocalBuffer>,
    target: usize,
    displacement: isize,
    count: usize,
    datatype: Rc<Datatype>,
}

pub fn begin_operation(call: &Call, state: Rc<WindowState>) -> Option<PostCallHook> {
    let arguments = OperationArguments::from_call(call)?;
    (arguments.target < state.window.get_comm().size()).then_some(())?;
    let regions = arguments.list_regions();
    let mut buffers = OriginBuffers::begin(call.mpi, &regions);
    Some(Box::new(move |mpi, call| {
        let Some(call) = call else { return buffers.discard(mpi) };
        // Only once the data has arrived does a change of the result show a store.
        let result = regions.into_iter().find(|region| region.is_written);
        let result = result.filter(|_| state.window.try_complete_early(mpi, arguments.target));
        buffers.record_checksums(mpi, result);
        arguments.record(mpi, call, state, buffers)
    }))
}

impl OperationArguments {
    fn from_call(call: &Call) -> Option<Self> {
        const NAMES: &ArgumentNames =
            &ArgumentNames { buffer: "", count: "", displacements: "", datatype: "datatype" };
        let Argument::Target(rank, displacement, elements) = call.get_argument("target_rank")?
        else {
            return None;
        };
        let (count, handle) =
            elements.or_else(|| Some((1, find_argument!(call.info.arguments(), Datatype)?)))?;
        let datatype = Datatype::table(call.mpi).find(handle)?;
        let operation = find_argument!(call.info.arguments(), Op).and_then(Operation::from_handle);
        let effect = match call.name {
            "MPI_Put" | "MPI_Rput" => Effect::Put,
            "MPI_Get" | "MPI_Rget" => Effect::Get,
            _ => Effect::Atomic(Atomic { operation, element_kind: datatype.element_kind() }),
        };
        let mut buffers = Vec::new();
        for (name, argument) in call.info.arguments() {
            let buffer = match argument {
                _ if name == "origin_addr" && operation == Some(Operation::NoOp) => continue,
                Argument::Buffer(buffer) => buffer,
                Argument::Address(address) => {
                    BufferArguments { address, count: 1, datatype: handle, names: NAMES }
                }
                _ => continue,
            };
            let is_result = name == "result_addr" || effect == Effect::Get;
            let elements = buffer.to_typed_buffer(call.mpi).ok()?;
            buffers.push(LocalBuffer { name, elements, is_result });
        }
        let (target, count) = (rank.try_into().ok()?, count.try_into().ok()?);
        let origin = call.get_origin().clone();
        Some(Self { origin, effect, buffers, target, displacement, count, datatype })
    }

    fn list_regions(&self) -> Vec<Rc<Region>> {
        // The standard requires only `origin_addr` to be disjoint from `result_addr`.
        let result = self.buffers.iter().find(|it| it.is_result).map(|it| it.elements.address);
        let is_distinct =
            |it: &&LocalBuffer| it.name != "compare_addr" || Some(it.elements.address) != result;
        let to_region = |it: &LocalBuffer| {
            Region::new(&self.origin, it.name, it.elements.clone(), it.is_result)
        };
        self.buffers.iter().filter(is_distinct).filter_map(to_region).collect()
    }

    /// The data's source must be a prefix of its destination, as for a message.
    fn check_datatypes(&self, mpi: &Mpi) {
        let target = TypeSignature::new(&self.datatype, self.count);
        for LocalBuffer { name, elements, is_result } in &self.buffers {
            let local = TypeSignature::new(&elements.datatype, elements.count);
            let mismatch = match is_result {
                true => classify_mismatch(&target, &elements.datatype, true),
                false => classify_mismatch(&local, &self.datatype, true),
            };
            if let Some(kind) = mismatch {
                let detail = format!("has {local} at {name}, and {target} at rank {}", self.target);
                kind.report(mpi, [self.origin.describe(detail)]);
            }
        }
    }

    /// The bytes that are accessed, as offsets in the target's memory.
    fn list_runs(&self, disp_unit: usize, checksum: Option<u64>) -> Vec<Run> {
        let source = self.buffers.iter().find(|buffer| !buffer.is_result).map(|it| &it.elements);
        let is_fetch = self.buffers.iter().any(|buffer| buffer.is_result);
        let byte_count = match source.filter(|_| !is_fetch) {
            Some(source) => source.count * source.datatype.size(),
            None => self.count * self.datatype.size(),
        };
        let base = (self.displacement as usize).wrapping_mul(disp_unit);
        let ranges = iter_byte_ranges(base, &self.datatype, self.count, byte_count);
        let make_run = |bytes| Run { bytes, data_prefix: Box::default(), checksum };
        let mut runs: Vec<_> = ranges.take(MAX_RUN_COUNT + 1).map(make_run).collect();
        if let (Effect::Put, Some(source), Some(first)) = (self.effect, source, runs.first_mut())
            && first.bytes.start < MAX_WATCHED_BYTES
        {
            let prefix = source.buffer().slice(0..first.bytes.len().min(MAX_DATA_PREFIX_BYTES));
            first.data_prefix = prefix.to_vec().into();
        }
        runs
    }

    fn record(
        self,
        mpi: &'static Mpi,
        call: &CallInfo,
        state: Rc<WindowState>,
        buffers: OriginBuffers,
    ) {
        self.check_datatypes(mpi);
        let (windows, target) = (Windows::get_global(mpi), self.target);
        let request = find_argument!(call.outputs(), Requests).and_then(|it| it.iter().next());
        let epoch = state.epochs.borrow().get_epoch(target);
        if request.is_some() && matches!(epoch, Epoch::Fence | Epoch::Start { .. }) {
            let detail = format!("is in an active-target epoch on {}", state.window);
            REQUEST_WITHOUT_LOCK.report(mpi, [self.origin.describe(detail)]);
        }
        let checksum = buffers.get_first_checksum().filter(|_| self.effect == Effect::Put);
        let runs = self.list_runs(state.window.get_disp_unit(target), checksum);
        if runs.is_empty() {
            return buffers.discard(mpi);
        }
        let is_fetch = self.buffers.iter().any(|buffer| buffer.is_result);
        let is_atomic = matches!(self.effect, Effect::Atomic(_));
        let access = Access {
            effect: self.effect,
            element_name: is_atomic
                .then(|| TypeSignature::new(&self.datatype, self.count).to_string()),
            epoch,
            runs,
            start: state.log.borrow().now,
            end: None,
            is_released: false,
            follows_fetch: state.epochs.borrow().has_fetched,
            exposure_index: None,
            origin: self.origin,
        };
        state.epochs.borrow_mut().has_fetched |= is_fetch && is_atomic;
        let properties = (is_fetch, request.is_some());
        let serial = state.log.borrow_mut().add(mpi, target, access, buffers, properties);
        match request {
            Some(request) if request == COMPLETED => {
                windows.complete(mpi, &state, Some(target), Scope::Request(serial))
            }
            Some(request) => {
                windows.requests.borrow_mut().insert(request.index(), (state, target, serial));
            }
            None => {}
        }
    }
}
