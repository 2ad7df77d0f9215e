//! The shared file pointer: a counter in shared memory if the file's ranks are on one node, and
//! otherwise one that rank 0 serves by messages. Neither uses the file system.

use super::agreement::{WORD_BYTES, allgather_or_fail, run_on_root};
use super::pointer_server::PointerServer;
use super::position::advance_position;
use crate::collective::CollectiveContext;
use crate::comm::Comm;
use crate::node_memory::{self, SharedBlock};
use crate::{Mpi, Result};
use ferry_sys::mapping::page_size;
use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub struct SharedPointer {
    counter: Counter,
    /// Whether this rank may have set it to a nonzero value.
    is_modified: Cell<bool>,
}

enum Counter {
    Local(Cell<usize>),
    Mapped(MappedCounter),
    Served(Rc<PointerServer>),
}

impl SharedPointer {
    /// Created at open time because its first use need not be collective.
    pub async fn create(
        mpi: &'static Mpi,
        comm: &Rc<Comm>,
        context: &CollectiveContext<'_>,
        initial_position: usize,
    ) -> Result<Self> {
        let counter = if context.size == 1 {
            Counter::Local(Cell::new(initial_position))
        } else if let Some(counter) = MappedCounter::create(context, initial_position).await? {
            Counter::Mapped(counter)
        } else {
            Counter::Served(PointerServer::start(mpi, comm, initial_position)?)
        };
        Ok(Self { counter, is_modified: Cell::new(initial_position != 0) })
    }

    /// All ranks must have entered `MPI_File_close`.
    pub fn close(&self, mpi: &Mpi) {
        if let Counter::Served(server) = &self.counter {
            server.stop(mpi);
        }
    }

    /// Returns the previous position.
    pub fn advance(&self, mpi: &Mpi, etype_count: usize) -> Result<usize> {
        match &self.counter {
            Counter::Served(server) if server.get_local_position().is_none() => {
                self.is_modified.set(true);
                server.fetch_and_add(mpi, etype_count)
            }
            _ => self.update(|position| advance_position(position, etype_count)),
        }
    }

    /// Returns the previous position. Only rank 0 may call it. `compute_position` must not wait for
    /// another rank, and is called again if the position has changed meanwhile.
    pub fn update(&self, compute_position: impl Fn(usize) -> Result<usize>) -> Result<usize> {
        self.is_modified.set(true);
        let position = match &self.counter {
            Counter::Local(position) => position,
            Counter::Served(server) => server.get_local_position().expect("the caller is rank 0"),
            Counter::Mapped(counter) => loop {
                let previous = counter.as_atomic().load(SeqCst);
                let next = compute_position(previous)?;
                if counter.as_atomic().compare_exchange(previous, next, SeqCst, SeqCst).is_ok() {
                    return Ok(previous);
                }
            },
        };
        Ok(position.replace(compute_position(position.get())?))
    }

    /// Whether the caller must reset it to zero.
    pub fn needs_reset(&self) -> bool {
        self.is_modified.get()
    }

    pub fn get_server(&self) -> Option<&PointerServer> {
        if let Counter::Served(server) = &self.counter { Some(server) } else { None }
    }

    pub fn clear_modified(&self) {
        self.is_modified.set(false);
    }
}

/// One word of the node's shared memory, which rank 0 owns.
struct MappedCounter(SharedBlock);

impl MappedCounter {
    /// `None` unless all ranks can map it.
    async fn create(
        context: &CollectiveContext<'_>,
        initial_position: usize,
    ) -> Result<Option<Self>> {
        const NO_OFFSET: usize = usize::MAX;
        let mpi = context.mpi;
        let node_of = |rank| mpi.job().node_of(context.local_process(rank));
        if (1..context.size).any(|rank| node_of(rank) != node_of(0)) {
            return Ok(None);
        }
        let reserve = || {
            let range = node_memory::reserve_range(mpi, page_size())?;
            node_memory::file(mpi)?.reserve(range.offset, WORD_BYTES)?;
            io::Result::Ok(range)
        };
        let mut range = None;
        let offset = run_on_root(context, || {
            range = reserve().ok();
            Ok(range.as_ref().map_or(NO_OFFSET, |range| range.offset as usize))
        })
        .await?;
        if offset == NO_OFFSET {
            return Ok(None);
        }
        let mapping = node_memory::file(mpi)
            .and_then(|file| file.map_owned(offset as u64, WORD_BYTES, WORD_BYTES));
        let counter = mapping.ok().map(|mapping| Self(SharedBlock { mapping, range }));
        if let (0, Some(counter)) = (context.rank, &counter) {
            counter.as_atomic().store(initial_position, SeqCst);
        }
        let are_mapped = allgather_or_fail(context, Ok([counter.is_some().into()])).await?;
        Ok(counter.filter(|_| are_mapped.iter().all(|&is_mapped| is_mapped == [1])))
    }

    fn as_atomic(&self) -> &AtomicUsize {
        // SAFETY: the mapping is aligned, has one word, and is only accessed atomically.
        unsafe { AtomicUsize::from_ptr(self.0.mapping.address().cast()) }
    }
}
