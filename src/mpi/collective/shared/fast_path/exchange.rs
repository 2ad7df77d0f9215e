//! Broadcast, gather, scatter, allgather and all-to-all.

use super::SharedFastPath;
use crate::Result;
use crate::arguments::{Address, BufferArguments};
use crate::collective::context::CollectiveContext;
use crate::collective::gather::Direction;
use crate::collective::match_key::{CollectiveMatchKey, ContextClass, Kind, Signature};
use crate::collective::shared::combiner::MAX_PREFETCHED_BYTES;
use crate::collective::shared::exchange::{
    MAX_SHORT_TOTAL_BYTES, describe_blocks, get_max_short_len,
};
use crate::collective::shared::levels::{Forwarding, MAX_SINGLE_LEVEL_RANKS};
use crate::collective::shared::step::Step;
use crate::collective::shared::{Blocks, Exchange, Outgoing, bcast};
use crate::comm::Levels;
use crate::request::block_on;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_memory::{Buffer, Span};
use std::ops::Range;

/// By rank count, the longest block that takes one step on one level for certain. The last entry
/// is for all larger groups, which so leave the inlined path without a test of their own.
const MAX_SINGLE_LEVEL_LENS: [usize; MAX_SINGLE_LEVEL_RANKS + 2] = {
    let mut lens = [get_max_short_len(MAX_SINGLE_LEVEL_RANKS); _];
    lens[2] = get_max_short_len(2);
    lens[MAX_SINGLE_LEVEL_RANKS + 1] = 0;
    lens
};

/// This rank's part in an exchange of blocks of `len` bytes. A span has one block, or one per rank.
#[derive(Clone, Copy)]
struct Transfer {
    kind: Kind,
    root: Option<usize>,
    len: usize,
    outgoing: Span,
    incoming: Span,
}

impl Transfer {
    /// `None` if it has one level in any group.
    #[inline(always)]
    fn get_forwarding(self) -> Option<Forwarding> {
        match self.kind {
            Kind::Gather | Kind::Allgather => Some(Forwarding::Concatenate),
            Kind::Alltoall => Some(Forwarding::Transpose),
            _ => None,
        }
    }
}

impl SharedFastPath {
    /// The blocks of all ranks, if each has `len` bytes.
    #[inline(always)]
    fn decode_blocks(&self, block: BufferArguments, len: usize) -> Option<Span> {
        let count = block.count.checked_mul(self.comm.size() as i64)?;
        BufferArguments { count, ..block }
            .span(self.mpi)
            .filter(|all| all.len() == len * self.comm.size())
    }

    #[inline(always)]
    pub fn bcast(&self, span: Span, root: i32) -> Option<Result<()>> {
        let root = Some(self.check_root(root)?);
        self.exchange(Transfer {
            kind: Kind::Bcast,
            root,
            len: span.len(),
            outgoing: span,
            incoming: span,
        })
    }

    /// Only the root has `blocks`.
    #[inline(always)]
    pub fn gather(&self, outgoing: Span, blocks: BufferArguments, root: i32) -> Option<Result<()>> {
        let (root, len) = (self.check_root(root)?, outgoing.len());
        let incoming =
            if root == self.comm.rank() { self.decode_blocks(blocks, len)? } else { Span::EMPTY };
        self.exchange(Transfer { kind: Kind::Gather, root: Some(root), len, outgoing, incoming })
    }

    #[inline(always)]
    pub fn scatter(
        &self,
        blocks: BufferArguments,
        incoming: Span,
        root: i32,
    ) -> Option<Result<()>> {
        let (root, len) = (self.check_root(root)?, incoming.len());
        let outgoing =
            if root == self.comm.rank() { self.decode_blocks(blocks, len)? } else { Span::EMPTY };
        self.exchange(Transfer { kind: Kind::Scatter, root: Some(root), len, outgoing, incoming })
    }

    #[inline(always)]
    pub fn allgather(&self, send: BufferArguments, receive: BufferArguments) -> Option<Result<()>> {
        let is_in_place = send.address == Address::InPlace;
        let block = if is_in_place { receive } else { send }.span(self.mpi)?;
        let (len, incoming) = (block.len(), self.decode_blocks(receive, block.len())?);
        let start = self.comm.rank() * len;
        let outgoing = if is_in_place { incoming.slice(start..start + len) } else { block };
        self.exchange(Transfer { kind: Kind::Allgather, root: None, len, outgoing, incoming })
    }

    #[inline(always)]
    pub fn alltoall(&self, send: BufferArguments, receive: BufferArguments) -> Option<Result<()>> {
        let len = send.span(self.mpi)?.len();
        let (outgoing, incoming) =
            (self.decode_blocks(send, len)?, self.decode_blocks(receive, len)?);
        self.exchange(Transfer { kind: Kind::Alltoall, root: None, len, outgoing, incoming })
    }

    #[inline(always)]
    fn get_signature(&self, Transfer { kind, root, .. }: Transfer) -> Signature {
        root.map_or(kind.into(), |root| Signature::from_root(kind, root as i32, &self.comm))
    }

    #[inline(always)]
    fn exchange(&self, transfer: Transfer) -> Option<Result<()>> {
        let (size, forwarding) = (self.comm.size(), transfer.get_forwarding());
        let max_len = match forwarding {
            Some(_) => MAX_SINGLE_LEVEL_LENS[size.min(MAX_SINGLE_LEVEL_RANKS + 1)],
            None => get_max_short_len(size),
        };
        if transfer.len.wrapping_sub(1) < max_len {
            return self.exchange_on_one_level(transfer);
        }
        self.exchange_in_large_group(transfer, forwarding.filter(|_| max_len == 0)?)
    }

    #[inline(never)]
    fn exchange_in_large_group(
        &self,
        transfer: Transfer,
        forwarding: Forwarding,
    ) -> Option<Result<()>> {
        let (size, segment) = (self.comm.size(), self.comm.segments.blocking.get()?);
        (1..=get_max_short_len(size)).contains(&transfer.len).then_some(())?;
        if !Levels::are_preferred(self.mpi, size)
            || !Levels::get_or_compute(segment).save_hops(forwarding, transfer.len)
        {
            return self.exchange_on_one_level(transfer);
        }
        let match_key = CollectiveMatchKey::next(&self.comm, ContextClass::Blocking);
        let match_key = match_key.with_signature(self.get_signature(transfer));
        Some(self.run_general_algorithm(transfer, match_key, None))
    }

    /// For blocks that are short, and not empty.
    #[inline(always)]
    fn exchange_on_one_level(&self, transfer: Transfer) -> Option<Result<()>> {
        let Transfer { kind, root, len, outgoing, incoming } = transfer;
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let has_block_per_destination = matches!(kind, Kind::Scatter | Kind::Alltoall);
        let has_block_per_source = !matches!(kind, Kind::Bcast | Kind::Scatter);
        let staged_len = if has_block_per_destination { len * size } else { len };
        (!has_block_per_destination || staged_len <= MAX_SHORT_TOTAL_BYTES).then_some(())?;
        let signature = self.get_signature(transfer);
        let (publishes, sources): (bool, Range<usize>) = match root {
            None => (true, 0..size),
            Some(root) if has_block_per_source => {
                (root != rank, 0..if root == rank { size } else { 0 })
            }
            Some(root) => (root == rank, root..root + 1),
        };
        let value = describe_blocks(len, has_block_per_destination);
        let step = self.begin_step(signature, true, publishes.then_some((value, outgoing)))?;

        let own_cell = if has_block_per_destination { rank * len } else { 0 };
        let get_block = |source: usize| {
            let start = if has_block_per_source { source * len } else { 0 };
            incoming.slice(start..start + len)
        };
        if !matches!(kind, Kind::Bcast) && sources.contains(&rank) {
            get_block(rank).fill_from(outgoing.slice(own_cell..own_cell + len));
        }
        if publishes && root.is_some() {
            step.segment.channel.release();
            return Some(Ok(()));
        }
        let Some(payloads) = step.spin_for(sources.clone(), value, staged_len) else {
            return Some(self.finish_exchange(step, transfer));
        };
        let get_cell = |source| payloads.get_payload(source).slice(own_cell..own_cell + len);
        // Shorter copies overlap their cache misses without help.
        if len > CACHE_LINE_BYTES && sources.len() > 2 {
            sources
                .clone()
                .for_each(|it| get_cell(it).slice(0..len.min(MAX_PREFETCHED_BYTES)).prefetch());
        }
        // Rotated, so that the ranks do not all read from the same cache at once.
        for range in
            [sources.start.max(rank + 1)..sources.end, sources.start..sources.end.min(rank)]
        {
            for source in range {
                get_block(source).fill_shared(get_cell(source));
            }
        }
        step.segment.channel.release();
        Some(Ok(()))
    }

    /// Another rank is late, or has another length or layout.
    #[inline(never)]
    fn finish_exchange(&self, step: Step, transfer: Transfer) -> Result<()> {
        self.run_general_algorithm(transfer, step.call.match_key, Some(step))
    }

    /// `begun_step` is the first step, if this rank has published its part of that.
    fn run_general_algorithm(
        &self,
        transfer: Transfer,
        match_key: CollectiveMatchKey,
        begun_step: Option<Step>,
    ) -> Result<()> {
        let context = CollectiveContext::from_comm(self.mpi, &self.comm, match_key, true)
            .with_segment_slot(&self.comm, &self.comm.segments.blocking);
        let (Transfer { kind, len, .. }, root) = (transfer, transfer.root.unwrap_or(0));
        let [outgoing, incoming] = [transfer.outgoing, transfer.incoming].map(Buffer::from);
        let [all_outgoing, all_incoming] =
            [&outgoing, &incoming].map(|buffer| Blocks::Strided { buffer, len, stride: len });
        let exchange = match kind {
            Kind::Bcast => bcast(&context, &incoming, root),
            Kind::Gather => Exchange::rooted(
                &context,
                (root, Direction::Receive),
                Some(&outgoing),
                (all_incoming, true),
            ),
            Kind::Scatter => Exchange::rooted(
                &context,
                (root, Direction::Send),
                Some(&incoming),
                (all_outgoing, true),
            ),
            Kind::Allgather => Exchange::allgather(context.size, Some(&outgoing), all_incoming),
            _ => Exchange::alltoall(
                context.size,
                Outgoing::Uniform(all_outgoing),
                all_incoming,
                false,
            ),
        };
        if let Kind::Bcast = kind {
            context.require_exact_length();
        }
        match begun_step {
            Some(step) => block_on(self.mpi, exchange.run_steps(&context, step.acquire(), true)),
            None => block_on(self.mpi, exchange.run(&context)),
        }
        context.take_result()
    }
}
