//! Comparing a collective call with those of the other ranks, before it runs.
//!
//! Blocking, nonblocking and persistent calls on a communicator form one sequence. For each, the
//! ranks compare the function, root and operation along a binomial tree, which also makes the call
//! synchronizing. The tree sums a hash of each block that is sent, less that of each block that is
//! expected. Only if that sum is not zero do the ranks exchange the signatures of their blocks.

use super::call::CallOrigin;
use super::finding::Kind;
use super::messages::classify_mismatch;
use super::races;
use crate::collective::CollectiveMatchKey;
use crate::comm::Comm;
use crate::datatype::{Datatype, TypeSignature};
use crate::group::ProcessId;
use crate::progress::{self, Awaited};
use crate::status::Status;
use crate::{Mpi, request, snapshot};
use ferry_bootstrap::launcher_protocol::{decode, encode};
use ferry_memory::Scratch;
use ferry_protocol::TransferId;
use rustc_hash::FxBuildHasher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::Rc;

const CALL_MISMATCH: Kind = Kind::error(
    "collective-mismatch",
    "ranks make different collective calls, or in different orders",
);
const ROOT_MISMATCH: Kind =
    Kind::error("root-mismatch", "ranks pass different roots to a collective call");
const OP_MISMATCH: Kind =
    Kind::error("op-mismatch", "ranks pass different operations to a reduction");

/// More than a call site and a signature.
const MAX_MESSAGE_BYTES: usize = 2048;

/// The data that a call sends to one process, or expects from it.
pub struct Block {
    pub peer: ProcessId,
    pub datatype: Rc<Datatype>,
    pub count: usize,
}

/// What must be equal on all ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct CommonArguments {
    pub origin: CallOrigin,
    /// The root's process, and the argument that names it. `MPI_PROC_NULL` names none.
    pub root: Option<(ProcessId, i32)>,
    pub op: Option<Rc<str>>,
}

pub struct CollectiveCall {
    pub comm: Rc<Comm>,
    pub common: CommonArguments,
    pub sends: Vec<Block>,
    /// Those from one process are in the order of its sends.
    pub receives: Vec<Block>,
}

/// Whether the comparison of a nonblocking call has ended.
#[derive(Clone)]
pub struct Comparison(Rc<Cell<bool>>);

impl Comparison {
    pub fn wait_for_end(&self, mpi: &Mpi) {
        progress::wait_on(mpi, &|| vec![Awaited::Tasks], || self.0.get());
    }
}

/// The messages of one comparison.
struct Channel<'a> {
    mpi: &'a Mpi,
    match_key: CollectiveMatchKey,
    sends: Vec<TransferId>,
}

impl Channel<'_> {
    fn send(&mut self, to: ProcessId, message: &impl Serialize) {
        let envelope = self.match_key.envelope(self.mpi.own_process());
        let data = Scratch::from_bytes(&encode(message)).buffer();
        self.sends.extend(self.mpi.engine().send(to, envelope, &data, false));
    }

    async fn receive<Message: DeserializeOwned>(&self, from: ProcessId) -> Option<Message> {
        let buffer = Scratch::new(MAX_MESSAGE_BYTES).buffer();
        let pattern = self.match_key.envelope(from);
        let receive = self.mpi.engine().receive_from(from, pattern, buffer.clone().into());
        let len = request::finish_transfer(self.mpi, receive).await.len;
        decode(&buffer.slice(0..len.min(MAX_MESSAGE_BYTES)).to_vec())
    }
}

impl CollectiveCall {
    pub fn without_data(origin: CallOrigin, comm: Rc<Comm>) -> Self {
        let common = CommonArguments { origin, root: None, op: None };
        Self { comm, common, sends: Vec::new(), receives: Vec::new() }
    }

    /// `None` if the communicator has processes of another job, which may not be checked.
    fn open_channel<'a>(&self, mpi: &'a Mpi) -> Option<Channel<'a>> {
        if self.comm.group().has_remote_job_members() || self.comm.peers().has_remote_job_members()
        {
            races::clear_history(mpi);
            return None;
        }
        let match_key = CollectiveMatchKey::next_for_check(&self.comm);
        Some(Channel { mpi, match_key, sends: Vec::new() })
    }

    pub fn compare_now(self, mpi: &Mpi) {
        if let Some(channel) = self.open_channel(mpi) {
            request::block_on(mpi, self.compare(channel));
        }
    }

    pub fn compare_in_background(self, mpi: &'static Mpi) -> Option<Comparison> {
        let (channel, has_ended) = (self.open_channel(mpi)?, Rc::new(Cell::new(false)));
        let comparison = Comparison(has_ended.clone());
        let task = request::spawn(mpi, async move {
            self.compare(channel).await;
            has_ended.set(true);
            (Status::EMPTY, Ok(()))
        });
        task.and_then(|mut task| request::free(mpi, &mut task)).ok().map(|()| comparison)
    }

    async fn compare(self, mut channel: Channel<'_>) {
        if self.compare_along_tree(&mut channel).await.is_some_and(|hash_sum| hash_sum != 0) {
            self.compare_blocks(&mut channel).await;
        }
        for send in channel.sends {
            request::finish_transfer(channel.mpi, send).await;
        }
    }

    /// Returns the sum over all ranks of [`Self::sum_block_hashes`].
    async fn compare_along_tree(&self, channel: &mut Channel<'_>) -> Option<u64> {
        let (mpi, members) = (channel.mpi, Members(&self.comm));
        let index = members.get_own_index();
        let distances = (0..index.trailing_zeros().min(u32::BITS)).map(|bit| 1 << bit);
        let children = distances.map_while(|distance| members.get_process(index + distance));
        let mut common = self.common.clone();
        let (mut hash_sum, mut clock) = (self.sum_block_hashes(mpi), races::get_clock(mpi));
        for child in children.clone() {
            let (other, child_sum, child_clock): (CommonArguments, u64, u64) =
                channel.receive(child).await?;
            self.require_equal(mpi, &common, &other);
            if common.root.is_none() && other.root.is_some() {
                common = other;
            }
            (hash_sum, clock) = (hash_sum.wrapping_add(child_sum), clock.max(child_clock));
        }
        if index > 0 {
            let parent = members.get_process(index & (index - 1))?;
            channel.send(parent, &(common, hash_sum, clock));
            (hash_sum, clock) = channel.receive(parent).await?;
        }
        children.for_each(|child| channel.send(child, &(hash_sum, clock)));
        races::merge_clock(mpi, clock);
        Some(hash_sum)
    }

    /// Ends the job if they differ, since the calls would deadlock or exchange the wrong data.
    fn require_equal(&self, mpi: &Mpi, own: &CommonArguments, other: &CommonArguments) {
        let [own_function, other_function] =
            [own, other].map(|call| call.origin.function.trim_end_matches("_c"));
        let kind = match (own.root, other.root) {
            _ if own_function != other_function => CALL_MISMATCH,
            (Some(own_root), Some(other_root)) if own_root.0 != other_root.0 => ROOT_MISMATCH,
            _ if own.op != other.op && own.op.is_some() && other.op.is_some() => OP_MISMATCH,
            _ => return,
        };
        let describe = |call: &CommonArguments| {
            let root = call.root.map(|(_, root)| match root {
                crate::ROOT => "root is MPI_ROOT, ".to_owned(),
                rank => format!("root is {rank}, "),
            });
            let op = call.op.as_ref().map(|op| format!("op is {op}, "));
            let (root, op) = (root.unwrap_or_default(), op.unwrap_or_default());
            call.origin.describe(format!("{root}{op}on {}", self.comm))
        };
        kind.report(mpi, [own, other].map(describe));
        snapshot::abort(1)
    }

    fn sum_block_hashes(&self, mpi: &Mpi) -> u64 {
        let own_process = mpi.own_process();
        let hash_block = |block: &Block, from: ProcessId, to: ProcessId| {
            FxBuildHasher.hash_one((block.datatype.hash_signature(block.count), from, to))
        };
        let sent = self.sends.iter().map(|block| hash_block(block, own_process, block.peer));
        let expected = self.receives.iter().map(|block| hash_block(block, block.peer, own_process));
        // A sum of linear hashes would not change if two blocks were swapped.
        let add_mixed = |sum: u64, hash: u64| sum.wrapping_add(hash.wrapping_mul(hash >> 31 | 1));
        sent.fold(0, add_mixed).wrapping_sub(expected.fold(0, add_mixed))
    }

    async fn compare_blocks(&self, channel: &mut Channel<'_>) -> Option<()> {
        let get_signature = |block: &Block| TypeSignature::new(&block.datatype, block.count);
        let origin = &self.common.origin;
        for block in &self.sends {
            channel.send(block.peer, &(origin, get_signature(block)));
        }
        for block in &self.receives {
            let (sender, sent): (CallOrigin, TypeSignature) = channel.receive(block.peer).await?;
            let expected = get_signature(block);
            let is_length_valid = sent.byte_count == expected.byte_count;
            let Some(kind) = classify_mismatch(&sent, &block.datatype, is_length_valid) else {
                continue;
            };
            let verbs =
                if self.common.op.is_some() { ["reduces"; 2] } else { ["sends", "expects"] };
            let calls = [
                sender.describe(format!("{} {sent}", verbs[0])),
                origin.describe(format!("{} {expected} on {}", verbs[1], self.comm)),
            ];
            kind.report(channel.mpi, calls);
        }
        Some(())
    }
}

/// The processes of both groups of a communicator, in an order on which all agree.
#[derive(Clone, Copy)]
pub struct Members<'a>(pub &'a Comm);

impl Members<'_> {
    fn is_local_group_first(self) -> bool {
        self.0.group().process(0) <= self.0.peer(0)
    }

    pub fn get_own_index(self) -> usize {
        self.0.rank() + if self.is_local_group_first() { 0 } else { self.0.peer_count() }
    }

    pub fn get_process(self, index: usize) -> Option<ProcessId> {
        let (local, remote) = (self.0.group(), self.0.peers());
        let (first, second) =
            if self.is_local_group_first() { (local, remote) } else { (remote, local) };
        match index.checked_sub(first.size()) {
            None => Some(first.process(index)),
            Some(rank) => (self.0.is_inter() && rank < second.size()).then(|| second.process(rank)),
        }
    }
}
