//! Two-phase collective I/O.
//!
//! A rank with long extents transfers them independently, so that the common call costs one
//! agreement. The other ranks exchange their spans. If those interleave, the file is partitioned
//! into windows that are assigned round-robin to aggregators. In each round every aggregator
//! transfers one window between the file and the ranks.

use super::agreement::{WORD_BYTES, agree_on_result, allgather_or_fail, decode_words};
use super::batch::Batch;
use super::coverage::compute_union;
use super::hints::HintSwitch;
use super::independent::Transfer;
use super::{Direction, striping};
use crate::collective::CollectiveContext;
use crate::file::FileGlobals;
use crate::{Mpi, Result};
use ferry_memory::{Buffer, Scratch};
use ferry_sys::lustre::Striping;
use std::ops::Range;

/// Distributing a short access over more aggregators has no benefit below this window size.
const MIN_FILE_DOMAIN_BYTES: usize = 64 << 10;

const FINISHED: usize = usize::MAX;

/// A rank is both a client and an aggregator, and waits for each role's messages separately.
pub struct RoleContexts<'a> {
    pub client: CollectiveContext<'a>,
    pub aggregator: CollectiveContext<'a>,
}

/// Returns the bytes that this rank transferred. A rank with invalid arguments also participates.
pub async fn run_transfer(roles: &RoleContexts<'_>, transfer: Result<&Transfer>) -> Result<usize> {
    let context = &roles.client;
    let transfer = match transfer {
        Ok(transfer) => transfer,
        Err(error) => return allgather_or_fail::<6>(context, Err(error)).await.map(|_| 0),
    };
    let (mpi, hints) = (context.mpi, transfer.file.hints.get());
    let switch = hints.aggregation(transfer.direction);
    let (mut data, mut transferred_bytes) = (transfer.data.start..transfer.data.start, 0);
    let mut prepare_record = || {
        match context.size > 1 && should_aggregate(transfer, switch) {
            true => data = clamp_to_eof(mpi, transfer)?,
            false => transferred_bytes = transfer.run_independent(mpi)?,
        }
        let span = if data.is_empty() { 0..0 } else { transfer.view.get_file_span(&data) };
        Ok([
            span.start,
            span.end,
            hints.collective_buffer_size,
            hints.aggregator_count,
            (switch == HintSwitch::Enable).into(),
            hints.get_striping().map_or(0, |striping| striping.stripe_size),
        ])
    };
    let gathered = allgather_or_fail(context, prepare_record()).await?;
    let [_, _, buffer_size, aggregator_count, is_forced, stripe_size] = gathered[0];
    let rank_spans: Vec<_> = gathered.into_iter().map(|it| it[0]..it[1]).collect();
    let mut spans: Vec<_> = rank_spans.iter().filter(|it| !it.is_empty()).collect();
    spans.sort_by_key(|span| span.start);
    let Some(end) = spans.iter().map(|span| span.end).max() else { return Ok(transferred_bytes) };
    if is_forced == 0 && spans.is_sorted_by(|left, right| left.end <= right.start) {
        let result =
            if data.is_empty() { Ok(transferred_bytes) } else { transfer.run_independent(mpi) };
        agree_on_result(context, result.map(|len| transferred_bytes = len)).await?;
        return Ok(transferred_bytes);
    }
    let mut next_offset = spans[0].start;
    let domain_size = (end - next_offset)
        .div_ceil(aggregator_count)
        .max(MIN_FILE_DOMAIN_BYTES)
        .next_power_of_two();
    let mut window_size = buffer_size.min(domain_size);
    if stripe_size > 0 {
        let stripe_count = hints.get_striping().and_then(|striping| striping.stripe_count);
        let striping = Striping { stripe_size, stripe_count };
        window_size =
            striping::align_window_size(striping, transfer.direction, window_size, buffer_size);
    }
    transferred_bytes += data.len();
    let mut exchange =
        Exchange { roles, transfer, data, rank_spans, window_size, aggregator_count };
    while next_offset != FINISHED {
        let result = exchange.run_round(next_offset / exchange.window_size).await;
        let gathered =
            allgather_or_fail(context, result.map(|()| [exchange.next_file_offset()])).await?;
        next_offset = gathered.into_flattened().into_iter().min().unwrap_or(FINISHED);
    }
    Ok(transferred_bytes)
}

fn should_aggregate(transfer: &Transfer, switch: HintSwitch) -> bool {
    let Transfer { file, view, data, .. } = transfer;
    let is_fine_grained = || {
        view.mean_block_len() < 2 * file.storage.syscall_cost_bytes()
            && view.get_file_span(data).len() > data.len()
    };
    !data.is_empty()
        && !file.is_atomic.get()
        && view.is_ascending(data)
        && (switch == HintSwitch::Enable || switch == HintSwitch::Automatic && is_fine_grained())
}

/// Limits a read to the data before EOF.
fn clamp_to_eof(mpi: &Mpi, transfer: &Transfer) -> Result<Range<usize>> {
    let data = transfer.data.clone();
    Ok(match transfer.direction {
        Direction::Read => {
            transfer.view.clamp_to_file_offset(data, transfer.file.storage.size(mpi)?)
        }
        Direction::Write => data,
    })
}

struct Exchange<'a> {
    roles: &'a RoleContexts<'a>,
    transfer: &'a Transfer,
    /// The data that this rank has not yet transferred.
    data: Range<usize>,
    /// The file range of each rank's whole access. A rank and an aggregator exchange no message
    /// about a window outside that range.
    rank_spans: Vec<Range<usize>>,
    window_size: usize,
    aggregator_count: usize,
}

/// This rank's request to one aggregator.
struct AggregatorRequest {
    rank: usize,
    batch: Batch,
    memory: Buffer,
}

impl Exchange<'_> {
    fn next_file_offset(&self) -> usize {
        if self.data.is_empty() {
            FINISHED
        } else {
            self.transfer.view.get_file_offset(self.data.start)
        }
    }

    fn is_client(&self, rank: usize, window: &Range<usize>) -> bool {
        let span = &self.rank_spans[rank];
        span.start < window.end && window.start < span.end
    }

    /// Transfers one window per aggregator, starting at window `first_index`.
    async fn run_round(&mut self, first_index: usize) -> Result<()> {
        let RoleContexts { client, .. } = self.roles;
        let (mut requests, mut local_request) = (Vec::new(), None);
        for window_index in first_index..first_index + self.aggregator_count {
            let rank = window_index % self.aggregator_count * client.size / self.aggregator_count;
            let window = window_index * self.window_size..(window_index + 1) * self.window_size;
            let batch = Batch::from_window(&self.transfer.view, self.data.clone(), window.clone());
            let completed_bytes = self.data.start - self.transfer.data.start;
            let memory =
                self.transfer.memory.slice(completed_bytes..completed_bytes + batch.size());
            self.data.start += memory.len();
            let request = AggregatorRequest { rank, batch, memory };
            if rank == client.rank {
                local_request = Some((window, request));
            } else if self.is_client(client.rank, &window) {
                requests.push(request);
            }
        }
        requests.iter().for_each(|request| self.send_request(request));
        let batches = match &local_request {
            Some((window, _)) => self.receive_requests(window).await,
            None => Vec::new(),
        };
        // Replies come after requests, so their receives are posted in that order too.
        for AggregatorRequest { rank, memory, .. } in
            requests.iter().filter(|it| !it.memory.is_empty())
        {
            post_transfer(client, *rank, memory, self.transfer.direction == Direction::Write);
        }
        let result = match local_request {
            Some((window, local_request)) => {
                self.serve_requests(window.start, local_request, batches).await
            }
            None => Ok(()),
        };
        client.flush().await;
        result
    }

    fn send_request(&self, request: &AggregatorRequest) {
        let blocks = request.batch.to_bytes();
        let messages =
            [Scratch::from_bytes(&blocks.len().to_ne_bytes()), Scratch::from_bytes(&blocks)];
        for message in messages.iter().map(Scratch::buffer).filter(|it| !it.is_empty()) {
            post_transfer(&self.roles.client, request.rank, &message, true);
        }
    }

    /// Returns the other ranks' nonempty batches for this aggregator's window.
    async fn receive_requests(&self, window: &Range<usize>) -> Vec<(usize, Batch)> {
        let context = &self.roles.aggregator;
        let clients: Vec<_> =
            context.other_ranks().filter(|&rank| self.is_client(rank, window)).collect();
        let lengths = Scratch::new(clients.len() * WORD_BYTES);
        for (index, &rank) in clients.iter().enumerate() {
            post_transfer(
                context,
                rank,
                &lengths.buffer().slice(index * WORD_BYTES..(index + 1) * WORD_BYTES),
                false,
            );
        }
        context.flush().await;
        let lengths = lengths.buffer().to_vec();
        let requesters =
            clients.into_iter().zip(decode_words(&lengths)).filter(|&(_, len)| len > 0);
        let blocks: Vec<_> = requesters.map(|(rank, len)| (rank, Scratch::new(len))).collect();
        blocks
            .iter()
            .for_each(|(rank, blocks)| post_transfer(context, *rank, &blocks.buffer(), false));
        context.flush().await;
        blocks
            .iter()
            .map(|(rank, blocks)| (*rank, Batch::from_bytes(&blocks.buffer().to_vec())))
            .collect()
    }

    /// Messages are still exchanged after an I/O error, so that no rank hangs.
    async fn serve_requests(
        &self,
        base_offset: usize,
        local_request: AggregatorRequest,
        batches: Vec<(usize, Batch)>,
    ) -> Result<()> {
        let RoleContexts { client, aggregator } = self.roles;
        let (mpi, direction) = (client.mpi, self.transfer.direction);
        let blocks =
            batches.iter().flat_map(|(_, batch)| &batch.blocks).chain(&local_request.batch.blocks);
        let merged = Batch { blocks: blocks.copied().collect() };
        if merged.blocks.is_empty() {
            return Ok(());
        }
        let mut window = FileGlobals::get_global(mpi).staging_pool.allocate(merged.end());
        let is_read = direction == Direction::Read;
        let read =
            if is_read { self.transfer_window(base_offset, &merged, &mut window) } else { Ok(()) };
        for (rank, batch) in &batches {
            post_transfer(aggregator, *rank, &window.select_blocks(&batch.blocks), is_read);
        }
        match window.select_blocks(&local_request.batch.blocks) {
            part if is_read => local_request.memory.fill_from(&part),
            part => part.fill_from(&local_request.memory),
        }
        aggregator.flush().await;
        // Flush first, so that other aggregators do not wait for this rank during its file I/O.
        client.flush().await;
        if is_read { read } else { self.transfer_window(base_offset, &merged, &mut window) }
    }

    fn transfer_window(&self, base_offset: usize, merged: &Batch, window: &mut [u8]) -> Result<()> {
        let (mpi, Transfer { file, direction, .. }) = (self.roles.client.mpi, self.transfer);
        let (storage, span) = (&file.storage, base_offset..base_offset + window.len());
        let mut access = || match direction {
            Direction::Read => {
                select_read_extents(merged, storage.syscall_cost_bytes()).into_iter().try_for_each(
                    |extent| {
                        let bytes = &mut window[extent.clone()];
                        // A short read occurs only if the file is truncated concurrently.
                        storage
                            .read(mpi, base_offset + extent.start, bytes)
                            .map(|len| bytes[len..].fill(0))
                    },
                )
            }
            Direction::Write => {
                let mut extents = compute_union(&merged.blocks, window.len());
                let (start, mut end) = (extents[0].start, extents[0].start);
                for extent in &mut extents {
                    if extent.start != end {
                        window.copy_within(extent.clone(), end);
                    }
                    end += extent.len();
                    *extent = base_offset + extent.start..base_offset + extent.end;
                }
                storage.write_extents(mpi, &extents, &window[start..end])
            }
        };
        if storage.needs_locks() {
            storage.with_range_lock(mpi, span, *direction, access)
        } else {
            access()
        }
    }
}

/// The extents to read for `batch`. They include its gaps unless those are long.
fn select_read_extents(batch: &Batch, syscall_cost_bytes: usize) -> Vec<Range<usize>> {
    let span = batch.blocks.iter().map(|block| block.offset).min().unwrap_or(0)..batch.end();
    match span.len() <= batch.size() + batch.block_count() * syscall_cost_bytes {
        true => vec![span],
        false => compute_union(&batch.blocks, span.end),
    }
}

fn post_transfer(context: &CollectiveContext<'_>, rank: usize, bytes: &Buffer, is_send: bool) {
    match is_send {
        true => context.send(context.local_process(rank), bytes),
        false => context.receive(context.local_process(rank), bytes.clone()),
    }
}
