//! Sparse all-to-all: no rank knows its sources, and most pairs of ranks exchange nothing.

use super::context::CollectiveContext;
use crate::group::ProcessId;
use ferry_memory::Scratch;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct RoutedMessage {
    source: usize,
    destination: usize,
    payload: Vec<u8>,
}

/// Delivers each `(destination, payload)` of `outgoing`. Returns the `(source, payload)` pairs for
/// this rank, sorted by source.
///
/// As in Bruck's algorithm, a payload makes one hop for each set bit of its distance, so a rank
/// connects to only log2(size) peers.
pub async fn exchange_sparse(
    context: &CollectiveContext<'_>,
    outgoing: impl Iterator<Item = (usize, Vec<u8>)>,
) -> Vec<(usize, Vec<u8>)> {
    let (rank, size) = (context.rank, context.size);
    let mut messages: Vec<_> = outgoing
        .map(|(destination, payload)| RoutedMessage { source: rank, destination, payload })
        .collect();
    for hop in (0..).map(|bit| 1 << bit).take_while(|&hop| hop < size) {
        let takes_hop = |it: &mut RoutedMessage| ((it.destination + size - rank) % size) & hop != 0;
        let forwarded: Vec<_> = messages.extract_if(.., takes_hop).collect();
        let bytes = postcard::to_vec(&forwarded).expect("integers and bytes always serialize");
        let [to, from] = [rank + hop, rank + size - hop].map(|it| context.local_process(it % size));
        let received = sendrecv_bytes(context, to, &bytes, from).await;
        // A rank in a different call sends other data, which `context` reports as a length
        // mismatch.
        messages.extend(postcard::from_bytes::<Vec<RoutedMessage>>(&received).unwrap_or_default());
    }
    messages.sort_by_key(|message| message.source);
    messages.into_iter().map(|message| (message.source, message.payload)).collect()
}

/// Sends `bytes` to process `to`, and returns the bytes, of any length, that `from` sends.
pub async fn sendrecv_bytes(
    context: &CollectiveContext<'_>,
    to: ProcessId,
    bytes: &[u8],
    from: ProcessId,
) -> Vec<u8> {
    let sendrecv = async |bytes: &[u8], receive_length| {
        let (outgoing, incoming) = (Scratch::from_bytes(bytes), Scratch::new(receive_length));
        context.send(to, &outgoing.buffer());
        context.receive_and_flush(from, incoming.buffer()).await;
        if context.has_failed() { Vec::new() } else { incoming.buffer().to_vec() }
    };
    let length = sendrecv(&(bytes.len() as u64).to_le_bytes(), size_of::<u64>()).await;
    sendrecv(bytes, length.try_into().map_or(0, u64::from_le_bytes) as usize).await
}
