//! Passive-target epochs: the window lock, RDMA writes and RDMA reads, as `MPI_Win_lock` and a
//! lazy `MPI_Win_lock_all` use them.

use super::*;
use ferry_memory::SendBuffer;
use ferry_transport::{RdmaAddress, RdmaOperation, Transport};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

const WORD_BYTES: usize = 8;
const REQUEST_TAG: i32 = 1;
const GRANT_TAG: i32 = 2;

/// One rank's part of the window.
struct Segment {
    memory: Scratch,
    words: Box<LockWords>,
    /// Of the memory and the words.
    addresses: [RdmaAddress; 2],
    queue: RefCell<LockQueue>,
    request: Scratch,
    request_receive: Cell<Option<TransferId>>,
    /// The test's own record of who holds the lock.
    holders: RefCell<Vec<LockType>>,
}

struct Window {
    simulation: RefCell<Simulation>,
    segments: Vec<Segment>,
    has_atomics: bool,
    rdma_lock_count: Cell<usize>,
}

fn make_envelope(source: i32, tag: i32) -> Envelope {
    Envelope { context: 8, source, tag }
}

impl Window {
    fn new(mut simulation: Simulation, word_count: impl Fn(usize) -> usize) -> Self {
        let mut has_atomics = false;
        let create_segment = |(rank, engine): (usize, &mut Engine<Verbs>)| {
            let memory = Scratch::from_bytes(&vec![0; word_count(rank) * WORD_BYTES]);
            let (words, access) = (Box::default(), engine.transport.rdma_access().unwrap());
            has_atomics = access.get_rdma_capabilities().has_atomics;
            let regions = [
                (memory.address() as usize, memory.buffer().len()),
                (&raw const *words as usize, size_of::<LockWords>()),
            ];
            // SAFETY: the segment keeps both for as long as the simulation runs.
            let expose =
                |(address, len)| unsafe { access.expose_memory(address, len) }.unwrap().start;
            let (queue, request_receive, holders) = Default::default();
            let (addresses, request) = (regions.map(expose), Scratch::new(16));
            Segment { memory, words, addresses, queue, request, request_receive, holders }
        };
        let segments = simulation.engines.iter_mut().enumerate().map(create_segment).collect();
        Self { simulation: simulation.into(), segments, has_atomics, rdma_lock_count: 0.into() }
    }

    fn with_engine<R>(&self, rank: usize, visit: impl FnOnce(&mut Engine<Verbs>) -> R) -> R {
        visit(&mut self.simulation.borrow_mut().engines[rank])
    }

    fn get_target(&self, rank: usize, region: usize) -> RdmaTarget {
        RdmaTarget {
            peer: rank as Peer,
            address: self.segments[rank].addresses[region],
            context: 8,
        }
    }

    fn send(&self, from: usize, to: usize, tag: i32, data: &SendBuffer) {
        self.with_engine(from, |engine| {
            let send = engine.send(to as Peer, make_envelope(from as i32, tag), data, false);
            send.into_iter().for_each(|send| engine.transfers.abandon(send));
        });
    }

    fn send_request(&self, origin: usize, target: usize, request: LockRequest) {
        let mut bytes = [0; 16];
        let message = Scratch::from_bytes(postcard::to_slice(&request, &mut bytes).unwrap());
        self.send(origin, target, REQUEST_TAG, &message.buffer());
    }

    fn serve_requests(&self, rank: usize) {
        let Segment { queue, request, request_receive, words, .. } = &self.segments[rank];
        let poll_request = |engine: &mut Engine<Verbs>| {
            let pattern = make_envelope(ANY_SOURCE, REQUEST_TAG);
            let post_receive = || engine.receive(pattern, request.buffer().into());
            let receive = request_receive.take().unwrap_or_else(post_receive);
            let is_done = engine.transfers.is_done(receive);
            request_receive.set((!is_done).then_some(receive));
            is_done.then(|| engine.transfers.finish(receive).envelope.source as usize)
        };
        while let Some(origin) = self.with_engine(rank, poll_request) {
            let request = postcard::from_bytes(&request.buffer().to_vec()).unwrap();
            let grant = |to| self.send(rank, to, GRANT_TAG, &SendBuffer::EMPTY);
            queue.borrow_mut().handle_request(origin, request, words, grant);
        }
    }

    async fn finish_transfer(&self, rank: usize, transfer: TransferId) {
        let is_done = || self.with_engine(rank, |engine| engine.transfers.is_done(transfer));
        poll_fn(|_| if is_done() { Poll::Ready(()) } else { Poll::Pending }).await;
        self.with_engine(rank, |engine| engine.transfers.finish(transfer));
    }

    async fn update_lock(
        &self,
        [origin, target]: [usize; 2],
        lock_type: LockType,
        is_decrement: bool,
    ) -> LockUpdate {
        let words = self.get_target(target, 1);
        // SAFETY: the words are exposed, and the callers check for atomics.
        let start = |engine: &mut Engine<_>| unsafe {
            engine.start_lock_update(words, lock_type, is_decrement)
        };
        let update = self.with_engine(origin, start);
        for transfer in update.transfers {
            self.finish_transfer(origin, transfer).await;
        }
        update
    }

    /// Runs `body` under the lock of `target`, and checks that no conflicting holder exists.
    async fn run_epoch(&self, ranks: [usize; 2], lock_type: LockType, body: impl Future) {
        let [origin, target] = ranks;
        let tries_rdma = self.has_atomics && origin != target;
        let is_rdma =
            tries_rdma && self.update_lock(ranks, lock_type, false).await.is_uncontended();
        if !is_rdma {
            if tries_rdma {
                self.update_lock(ranks, lock_type, true).await;
            }
            self.send_request(origin, target, LockRequest::Acquire(lock_type));
            let pattern = make_envelope(target as i32, GRANT_TAG);
            let grant = self.with_engine(origin, |it| it.receive(pattern, Buffer::EMPTY.into()));
            self.finish_transfer(origin, grant).await;
        }
        self.rdma_lock_count.update(|count| count + usize::from(is_rdma));
        let holders = &self.segments[target].holders;
        holders.borrow_mut().push(lock_type);
        assert!(holders.borrow().len() == 1 || !holders.borrow().contains(&LockType::Exclusive));
        body.await;
        holders.borrow_mut().pop();
        if !is_rdma {
            self.send_request(origin, target, LockRequest::Release);
        } else if self.update_lock(ranks, lock_type, true).await.is_queue_blocked() {
            self.send_request(origin, target, LockRequest::Recheck);
        }
    }

    async fn access_word(
        &self,
        [origin, target]: [usize; 2],
        index: usize,
        operation: RdmaOperation,
    ) {
        let word = self.get_target(target, 0).add_offset(index * WORD_BYTES);
        // SAFETY: the simulated adapter checks that the word is exposed.
        let transfer = self.with_engine(origin, |it| unsafe { it.start_rdma(word, operation) });
        self.finish_transfer(origin, transfer).await;
    }

    async fn put_word(&self, ranks: [usize; 2], index: usize, value: usize) {
        let data = Scratch::from_bytes(&value.to_ne_bytes()).buffer();
        self.access_word(ranks, index, RdmaOperation::Write(data.into())).await;
    }

    async fn get_word(&self, ranks: [usize; 2], index: usize) -> usize {
        let result = Scratch::new(WORD_BYTES).buffer();
        self.access_word(ranks, index, RdmaOperation::Read(result.clone())).await;
        usize::from_ne_bytes(result.to_vec().try_into().unwrap())
    }

    fn read_local_word(&self, rank: usize, index: usize) -> usize {
        let word =
            self.segments[rank].memory.buffer().slice(index * WORD_BYTES..(index + 1) * WORD_BYTES);
        usize::from_ne_bytes(word.to_vec().try_into().unwrap())
    }

    fn run_tasks(&self, tasks: impl IntoIterator<Item = impl Future>) {
        let mut tasks: Vec<_> = tasks.into_iter().map(Box::pin).collect();
        let context = &mut Context::from_waker(Waker::noop());
        for _ in 0..MAX_TICK_COUNT {
            tasks.retain_mut(|task| task.as_mut().poll(context).is_pending());
            if tasks.is_empty() {
                return;
            }
            self.simulation.borrow_mut().tick();
            let stopped_ranks = self.simulation.borrow().computing_ranks.clone();
            let ranks = (0..self.segments.len()).filter(|rank| !stopped_ranks.contains(rank));
            ranks.for_each(|rank| self.serve_requests(rank));
        }
        panic!("the epochs hang");
    }
}

/// Each origin increments words of random ranks, itself included, with a get and a put.
#[test]
fn locks_exclude_with_two_connections() {
    const RANK_COUNT: usize = 5;
    for seed in 0..16 {
        let profile = AdapterProfile::ALL[seed as usize % 4].1;
        let conditions = FabricConfig { limit: Some(8 * MB), profile, ..DEFAULT_CONDITIONS };
        let variables = [("FERRY_VERBS_MAX_CONNECTIONS", "2")];
        let owner = Window::new(Simulation::new(RANK_COUNT, conditions, &variables, seed), |_| 1);
        let window = &owner;
        let expected_counts = &[const { Cell::new(0) }; RANK_COUNT];
        window.run_tasks((0..RANK_COUNT).map(async |origin| {
            let mut random = Rng::with_seed(seed << 8 | origin as u64);
            for _ in 0..12 {
                let (target, is_writer) = (random.usize(..RANK_COUNT), random.bool());
                let (ranks, expected) = ([origin, target], &expected_counts[target]);
                let lock_type = if is_writer { LockType::Exclusive } else { LockType::Shared };
                let body = async {
                    assert_eq!(window.get_word(ranks, 0).await, expected.get(), "seed {seed}");
                    if is_writer {
                        window.put_word(ranks, 0, expected.get() + 1).await;
                        expected.update(|count| count + 1);
                    }
                };
                window.run_epoch(ranks, lock_type, body).await;
            }
        }));
        assert_eq!(window.rdma_lock_count.get() > 0, profile.limits.has_atomics);
        for (rank, expected) in expected_counts.iter().enumerate() {
            assert_eq!(window.read_local_word(rank, 0), expected.get(), "seed {seed}");
            let open_count = window.simulation.borrow().get_counter(rank, "peak open connections");
            assert_eq!(open_count, 2, "seed {seed}");
        }
        owner.simulation.into_inner().finalize();
    }
}

#[test]
fn epochs_complete_while_target_is_stopped() {
    let window = &Window::new(Simulation::new(2, DEFAULT_CONDITIONS, &[], 1), |_| 1);
    let run_epoch = async |(lock_type, value)| {
        window.run_epoch([0, 1], lock_type, window.put_word([0, 1], 0, value)).await;
        assert_eq!(window.read_local_word(1, 0), value);
    };
    window.run_tasks([(LockType::Shared, 1)].map(run_epoch));
    window.simulation.borrow_mut().computing_ranks = vec![1];
    for value in 2..300 {
        let lock_type = if value % 2 == 0 { LockType::Exclusive } else { LockType::Shared };
        window.run_tasks([(lock_type, value)].map(run_epoch));
    }
}

#[test]
fn window_that_exceeds_receive_pool_is_refused_with_one_warning() {
    let conditions = FabricConfig { limit: Some(8 * MB), ..DEFAULT_CONDITIONS };
    let mut simulation = Simulation::new(2, conditions, &[], 1);
    let memory = Scratch::new(MB);
    let expose = |simulation: &mut Simulation| {
        let access = simulation.engines[0].transport.rdma_access().unwrap();
        // SAFETY: no peer gets the key.
        unsafe { access.expose_memory(memory.address() as usize, MB) }
    };
    // The pool is full of cached registrations, which the window evicts.
    (0..8).for_each(|_| simulation.start_new_transfer(1, 0, 256 * KB));
    simulation.finish_transfers();
    let exposed = expose(&mut simulation).expect("the first window fits");
    simulation.fabric.adapter(0).warnings.clear();
    assert!(expose(&mut simulation).is_none());
    let warnings = simulation.fabric.adapter(0).warnings.clone();
    assert!(matches!(&warnings[..], [it] if it.contains("one-sided calls to it use messages")));
    simulation.start_new_transfer(1, 0, 4 * MB);
    simulation.finish_transfers();
    simulation.engines[0].transport.rdma_access().unwrap().withdraw_memory(exposed);
    assert!(expose(&mut simulation).is_some());
}

/// Every rank accesses its neighbours on two nodes. Rank 0 also accesses more ranks than any
/// adapter's budget of connections, and as many access rank 1.
fn run_lock_all(rank_count: usize, name: &str, profile: AdapterProfile) {
    let simulation = Simulation::create_cluster(rank_count, profile);
    let window = &Window::new(simulation, |rank| if rank == 1 { rank_count } else { 3 });
    // Each is an origin, a target and the index of a word.
    let mut accesses = Vec::new();
    for origin in 0..rank_count {
        let distances = [RANKS_PER_NODE, rank_count - RANKS_PER_NODE];
        accesses
            .extend([0, 1].map(|index| (origin, (origin + distances[index]) % rank_count, index)));
    }
    let is_dense =
        |rank: usize| rank >= RANKS_PER_NODE && rank.is_multiple_of(rank_count.div_ceil(1024));
    let dense_ranks = || (0..rank_count).filter(|&rank| is_dense(rank));
    let is_neighbour = |rank| rank % (rank_count - 2 * RANKS_PER_NODE) == RANKS_PER_NODE;
    accesses.extend(dense_ranks().filter(|&rank| !is_neighbour(rank)).map(|rank| (0, rank, 2)));
    accesses
        .extend(dense_ranks().filter(|&rank| !is_neighbour(rank - 1)).map(|rank| (rank, 1, rank)));
    let get_value = |origin: usize, target: usize| 1 << 60 | origin << 30 | target;
    window.run_tasks(accesses.iter().map(async |&(origin, target, index)| {
        let (ranks, value) = ([origin, target], get_value(origin, target));
        let body = async {
            window.put_word(ranks, index, value).await;
            assert_eq!(window.get_word(ranks, index).await, value);
        };
        window.run_epoch(ranks, LockType::Shared, body).await;
    }));
    for &(origin, target, index) in &accesses {
        assert_eq!(window.read_local_word(target, index), get_value(origin, target));
    }
    let simulation = window.simulation.borrow();
    let get_peaks = |ranks| {
        let (open_count, pinned_bytes) = simulation.check_peaks(ranks, profile);
        (open_count, pinned_bytes / KB)
    };
    let (sparse, dense) = (get_peaks(2..rank_count), get_peaks(0..2));
    println!("{name}, {rank_count} ranks, (connections, kB): {sparse:?}, and {dense:?} if dense");
    assert!(sparse.0 <= 4);
}

#[test]
fn lock_all_of_384_ranks_fits_omni_path() {
    run_lock_all(384, "Omni-Path", AdapterProfile::OMNI_PATH);
}

/// This and the next print the table in `docs/rdma.md`.
#[test]
#[ignore = "it is slow: make test-rdma"]
fn lock_all_of_1024_ranks_fits_each_adapter() {
    AdapterProfile::ALL.into_iter().for_each(|(name, profile)| run_lock_all(1024, name, profile));
}

#[test]
#[ignore = "it takes minutes: make test-rdma"]
fn lock_all_of_8192_ranks_fits_each_adapter() {
    AdapterProfile::ALL.into_iter().for_each(|(name, profile)| run_lock_all(8192, name, profile));
}
