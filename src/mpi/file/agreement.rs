//! Allgather of a few integers among a file's ranks, with propagation of the lowest rank's error.

use crate::buffers::PerPeer;
use crate::collective::{
    CollectiveContext, CollectiveMatchKey, ContextClass, allgather_blocks, broadcast,
};
use crate::comm::Comm;
use crate::{Class, Error, Mpi, Result, request};
use ferry_memory::Scratch;

pub const WORD_BYTES: usize = size_of::<usize>();

/// Runs one blocking collective step.
pub fn run_collective_step<T>(
    mpi: &Mpi,
    comm: &Comm,
    step: impl AsyncFnOnce(&CollectiveContext<'_>) -> Result<T>,
) -> Result<T> {
    let context = CollectiveContext::from_comm(
        mpi,
        comm,
        CollectiveMatchKey::next(comm, ContextClass::Blocking),
        true,
    );
    request::block_on(mpi, step(&context))
}

pub fn decode_words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word))
}

/// Returns every rank's values, and acts as a barrier. If any `local_result` is an error, all ranks
/// fail.
pub async fn allgather_or_fail<const N: usize>(
    context: &CollectiveContext<'_>,
    local_result: Result<[usize; N]>,
) -> Result<Vec<[usize; N]>> {
    if context.size == 1 {
        return Ok(vec![local_result?]);
    }
    // A record's header encodes the error class and message length, or is zero on success.
    let (header, values) = match &local_result {
        Ok(values) => (0, *values),
        Err(error) => (error.message.len() << 8 | (error.class as usize + 1), [0; N]),
    };
    let record_len = (N + 1) * WORD_BYTES;
    let gathered = Scratch::new(record_len * context.size);
    let records: PerPeer = (0..context.size)
        .map(|i| gathered.buffer().slice(i * record_len..(i + 1) * record_len))
        .collect();
    for (index, word) in [header].into_iter().chain(values).enumerate() {
        records[context.rank].write(index * WORD_BYTES, &word.to_ne_bytes());
    }
    allgather_blocks(context, None, &records).await;
    if context.take_result().is_err() {
        let message = "the ranks made different collective calls on this file";
        return Err(Error::new(Class::NotSame, message));
    }
    let gathered = gathered.buffer().to_vec();
    let headers = gathered.chunks(record_len).filter_map(|record| decode_words(record).next());
    let Some((rank, header)) = headers.enumerate().find(|&(_, header)| header != 0) else {
        let values = |record: &[u8]| {
            let mut words = decode_words(&record[WORD_BYTES..]);
            std::array::from_fn(|_| words.next().unwrap_or(0))
        };
        return Ok(gathered.chunks(record_len).map(values).collect());
    };
    let text = match &local_result {
        Err(error) if rank == context.rank => Scratch::from_bytes(error.message.as_bytes()),
        _ => Scratch::new(header >> 8),
    };
    broadcast(context, &text.buffer(), rank).await;
    local_result?;
    let (text, process) = (text.buffer().to_vec(), context.local_process(rank));
    let message = format_args!("rank {process} failed: {}", String::from_utf8_lossy(&text));
    Err(Error::new(Class::ALL[(header & 0xff) - 1], message))
}

pub async fn agree_on_result(
    context: &CollectiveContext<'_>,
    local_result: Result<()>,
) -> Result<()> {
    allgather_or_fail(context, local_result.map(|()| [])).await.map(drop)
}

/// Runs `action` on rank 0 only and returns its result on all ranks.
pub async fn run_on_root(
    context: &CollectiveContext<'_>,
    action: impl FnOnce() -> Result<usize>,
) -> Result<usize> {
    let local_result = if context.rank == 0 { action() } else { Ok(0) };
    Ok(allgather_or_fail(context, local_result.map(|value| [value])).await?[0][0])
}

pub async fn require_same<const N: usize>(
    context: &CollectiveContext<'_>,
    argument: &str,
    local_result: Result<[usize; N]>,
) -> Result<()> {
    require_equal(argument, allgather_or_fail(context, local_result).await?)
}

pub fn require_equal<T: PartialEq>(
    argument: &str,
    values: impl IntoIterator<Item = T>,
) -> Result<()> {
    let mut values = values.into_iter();
    let first = values.next();
    let Some(index) = values.position(|value| Some(value) != first) else { return Ok(()) };
    let value = format_args!("not the same on the file's ranks 0 and {}", index + 1);
    Err(Error::argument(Class::NotSame, argument, value, "all must pass the same"))
}
