//! The contract of `interface.rs`, as one suite that runs against every transport.
//!
//! To add a transport, write a function that returns its [`Cluster`], and list it at the end.

use crate::libfabric::{self, Libfabric};
use crate::shm::Shm;
use crate::sim::{AdapterProfile, Fabric, FabricConfig, SimulatedTransport, Verbs};
use crate::tcp::Tcp;
use crate::*;
use fastrand::Rng;
use ferry_bootstrap::job::{Job, create_shared_memory};
use ferry_config::Settings;
use ferry_memory::layout::Shape;
use ferry_memory::{Buffer, Layout, Scratch, SendBuffer};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

const RANK_COUNT: u32 = 3;
const TIMEOUT: Duration = Duration::from_secs(60);
const KB: usize = 1 << 10;

#[derive(PartialEq)]
struct PacketCopy {
    kind: u8,
    words: [u64; 2],
    payload: Vec<u8>,
}

impl From<&Packet> for PacketCopy {
    fn from(packet: &Packet) -> Self {
        let Header { kind, words } = packet.header;
        Self { kind, words, payload: packet.payload().into() }
    }
}

/// All ranks of a job, in one thread. It checks each received packet against those that were sent.
struct Cluster<T> {
    ranks: Vec<T>,
    /// Advances simulated hardware.
    advance_time: Box<dyn FnMut()>,
    /// Indexed by sender, then receiver.
    in_flight: [[VecDeque<PacketCopy>; RANK_COUNT as usize]; RANK_COUNT as usize],
    /// The rank, peer and token of each `BULK_DONE`.
    bulk_completions: Vec<(Peer, Peer, u64)>,
    /// Whether the target of an RDMA operation has to poll, because software executes it.
    is_rdma_emulated: bool,
    random: Rng,
}

impl<T: Transport> Cluster<T> {
    fn new(ranks: Vec<T>, advance_time: impl FnMut() + 'static) -> Self {
        Self {
            ranks,
            advance_time: Box::new(advance_time),
            in_flight: Default::default(),
            bulk_completions: Vec::new(),
            is_rdma_emulated: false,
            random: Rng::with_seed(1),
        }
    }

    fn get_capabilities(&self) -> Capabilities {
        self.ranks[0].capabilities(1).clone()
    }

    fn generate_bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.random.fill(&mut bytes);
        bytes
    }

    fn generate_buffer(&mut self, len: usize) -> Buffer {
        Scratch::from_bytes(&self.generate_bytes(len)).buffer()
    }

    /// Random data in runs of 8 bytes, with a stride of 16.
    fn generate_strided_buffer(&mut self, len: usize) -> Buffer {
        let memory = self.generate_bytes(2 * len + 16).leak();
        let layout = Rc::new(Layout::new(&Shape::run(8), 16));
        // SAFETY: the memory covers the elements, is never freed, and has no other user.
        unsafe { Buffer::scattered(memory.as_mut_ptr(), len, layout) }
    }

    /// Returns a random header, and expects a packet with it and `payload`.
    fn expect_packet(&mut self, from: Peer, to: Peer, payload: Vec<u8>) -> Header {
        let (kind, words) = (self.random.u8(..BULK_DONE), [(); 2].map(|()| self.random.u64(..)));
        self.in_flight[from as usize][to as usize].push_back(PacketCopy { kind, words, payload });
        Header { kind, words }
    }

    /// Overwrites `data` afterwards, since the transport must not retain it.
    fn send_packet(&mut self, from: Peer, to: Peer, prefix: &[u8], data: &Buffer) {
        let header = self.expect_packet(from, to, [prefix, &data.to_vec()].concat());
        self.ranks[from as usize].send(to, header, prefix, data).unwrap();
        data.write(0, &vec![0; data.len()]);
    }

    fn send_random_packet(&mut self, from: Peer, to: Peer, len: usize) {
        let data = self.generate_buffer(len);
        self.send_packet(from, to, &[], &data);
    }

    fn check_packet(&mut self, from: Peer, to: Peer, actual: PacketCopy) {
        let expected =
            self.in_flight[from as usize][to as usize].pop_front().expect("a packet was sent");
        assert!(
            actual == expected,
            "a packet of {} bytes from {from} to {to} differs",
            expected.payload.len()
        );
    }

    /// Receives at most one packet, and runs `while_held` before reading it.
    fn poll_rank(&mut self, rank: Peer, while_held: impl FnOnce(&mut Self)) {
        // SAFETY: `while_held` only sends, and the packet is released below.
        let Some(packet) = unsafe { self.ranks[rank as usize].receive() }.unwrap() else { return };
        while_held(self);
        match packet.header.kind {
            BULK_DONE => self.bulk_completions.push((rank, packet.sender, packet.header.words[0])),
            BULK_PROGRESS => {}
            _ => self.check_packet(packet.sender, rank, (&packet).into()),
        }
        // SAFETY: it is the last packet received.
        unsafe { self.ranks[rank as usize].release(packet) };
    }

    fn poll_all(&mut self) {
        (0..RANK_COUNT).for_each(|rank| self.poll_rank(rank, |_| ()));
    }

    fn repeat_until(&mut self, mut step: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !step(self) {
            assert!(start.elapsed() < TIMEOUT, "timed out");
            (self.advance_time)();
        }
    }

    fn poll_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        self.repeat_until(|cluster| {
            cluster.poll_all();
            is_done(cluster)
        });
    }

    /// Also checks that no further packet follows.
    fn deliver_all(&mut self) {
        self.poll_until(|cluster| cluster.in_flight.as_flattened().iter().all(VecDeque::is_empty));
        self.poll_all();
    }

    /// The lengths around every declared limit, and around the usual limits of inline data.
    fn list_boundary_lengths(&self) -> Vec<usize> {
        let Capabilities {
            max_fragment_bytes,
            eager_limit,
            pipelined_fragments,
            packed_fragments,
            ..
        } = self.get_capabilities();
        let rules = [pipelined_fragments, packed_fragments].into_iter().flatten();
        let limits = [MAX_SHORT_PACKET_BYTES, 4 * KB, eager_limit, max_fragment_bytes];
        let limits = rules.map(|rule| rule.fragment_bytes).chain(limits);
        let lengths = limits.flat_map(|limit| limit - 1..=limit + 1).chain(0..=200);
        lengths.filter(|&len| len <= max_fragment_bytes).collect()
    }
}

fn capabilities_are_consistent(mut cluster: Cluster<impl Transport>) {
    let capabilities = cluster.get_capabilities();
    assert_ne!(capabilities.route, Route::Loopback);
    for len in (0..40).flat_map(|power| [1 << power, (1 << power) + 1]) {
        let sizes = [true, false].map(|is_packed| capabilities.get_fragment_size(len, is_packed));
        assert!(sizes.iter().all(|size| size.is_multiple_of(4 * KB)), "{sizes:?}");
        assert!([1, sizes[0], sizes[1], capabilities.max_fragment_bytes].is_sorted(), "{sizes:?}");
    }
    assert_eq!(capabilities.get_fragment_size(usize::MAX, true), capabilities.max_fragment_bytes);
    // An empty message has no fragment that would complete its receive.
    assert!(!capabilities.speculative_lengths.contains(&0));
    let transport = &mut cluster.ranks[0];
    assert!(
        capabilities.min_single_copy_bytes == usize::MAX || transport.remote_access(1).is_some()
    );
    assert!(!capabilities.buffers_long_messages || transport.bulk_transfer(1).is_some());
}

fn packets_of_each_pair_arrive_in_order(mut cluster: Cluster<impl Transport>) {
    let lengths = cluster.list_boundary_lengths();
    for _ in 0..3000 {
        let from = cluster.random.u32(..RANK_COUNT);
        let to = (from + cluster.random.u32(1..RANK_COUNT)) % RANK_COUNT;
        let len = lengths[cluster.random.usize(..lengths.len())];
        cluster.send_random_packet(from, to, len);
        if cluster.random.u8(..4) == 0 {
            (cluster.advance_time)();
            cluster.poll_all();
        }
    }
    cluster.deliver_all();
}

fn lengths_around_each_limit_arrive_intact(mut cluster: Cluster<impl Transport>) {
    for len in cluster.list_boundary_lengths() {
        cluster.send_random_packet(0, 1, len);
        cluster.deliver_all();
    }
}

fn prefix_precedes_data(mut cluster: Cluster<impl Transport>) {
    for prefix_len in [1, 24, 103, MAX_SHORT_PACKET_BYTES] {
        let capacity = MAX_SHORT_PACKET_BYTES - prefix_len;
        for data_len in [0, 1, 16, 81, capacity].map(|len| len.min(capacity)) {
            let prefix = cluster.generate_bytes(prefix_len);
            for data in
                [cluster.generate_buffer(data_len), cluster.generate_strided_buffer(data_len)]
            {
                cluster.send_packet(0, 1, &prefix, &data);
            }
        }
        cluster.deliver_all();
    }
}

fn strided_data_arrives_packed(mut cluster: Cluster<impl Transport>) {
    for len in cluster.list_boundary_lengths() {
        // The slice starts inside a run.
        let data = cluster.generate_strided_buffer(len + 3).slice(3..len + 3);
        cluster.send_packet(0, 1, &[], &data);
        cluster.deliver_all();
    }
}

fn window_closes_while_receiver_is_idle(mut cluster: Cluster<impl Transport>) {
    // Above the socket buffers that Linux allocates.
    const MAX_WINDOW_BYTES: usize = 128 << 20;
    let len = cluster.get_capabilities().max_fragment_bytes;
    cluster.send_random_packet(0, 1, 0);
    cluster.deliver_all();
    let mut closed_poll_count = 0;
    cluster.repeat_until(|cluster| {
        cluster.poll_rank(0, |_| ());
        closed_poll_count += 1;
        if cluster.ranks[0].has_send_window(1) {
            cluster.send_random_packet(0, 1, len);
            closed_poll_count = 0;
        }
        assert!(cluster.in_flight[0][1].len() * len < MAX_WINDOW_BYTES, "the window never closes");
        closed_poll_count == 100
    });
    assert!(!cluster.in_flight[0][1].is_empty());

    // A closed window neither rejects a packet nor blocks another peer.
    cluster.send_random_packet(0, 1, 8);
    cluster.send_random_packet(0, 2, len);
    cluster.repeat_until(|cluster| {
        [0, 2].into_iter().for_each(|rank| cluster.poll_rank(rank, |_| ()));
        cluster.in_flight[0][2].is_empty()
    });
    cluster.deliver_all();
    cluster.poll_until(|cluster| cluster.ranks[0].has_send_window(1));
}

fn payload_stays_valid_during_sends(mut cluster: Cluster<impl Transport>) {
    for len in [8, 4 * KB, cluster.get_capabilities().max_fragment_bytes] {
        (0..4).for_each(|_| cluster.send_random_packet(0, 1, len));
        cluster.repeat_until(|cluster| {
            cluster.poll_rank(0, |_| ());
            cluster.poll_rank(1, |cluster| {
                for to in [0, 2, 0, 2] {
                    cluster.send_random_packet(1, to, len);
                    (cluster.advance_time)();
                }
            });
            cluster.in_flight[0][1].is_empty()
        });
        cluster.deliver_all();
    }
}

fn fast_path_keeps_order_with_general_path<T: FastPath>(mut cluster: Cluster<T>) {
    let capabilities = cluster.get_capabilities();
    assert!(cluster.ranks[0].has_fast_path(1) && !cluster.ranks[0].has_fast_path(0));
    assert_eq!(
        (T::ROUTE, cluster.ranks[0].fast_path_eager_limit()),
        (capabilities.route, capabilities.eager_limit)
    );
    let (mut short_send_count, mut consumed_count) = (0, 0);
    for len in cluster.list_boundary_lengths() {
        let data = cluster.generate_buffer(len);
        let header = cluster.expect_packet(0, 1, data.to_vec());
        if cluster.ranks[0].send_short(1, header, data.as_span().unwrap()) {
            assert!(len <= MAX_SHORT_PACKET_BYTES);
            short_send_count += 1;
        } else {
            cluster.ranks[0].send(1, header, &[], &data).unwrap();
        }
        assert!(cluster.ranks[1].consume_if(2, |_| Some(())).is_none());
        // A packet that is declined stays queued.
        cluster.ranks[1].consume_if(0, |_| None::<()>);
        if cluster.random.bool() {
            cluster.poll_all();
        } else if let Some(packet) = cluster.ranks[1].consume_if(0, |packet| Some(packet.into())) {
            cluster.check_packet(0, 1, packet.unwrap());
            consumed_count += 1;
        }
    }
    cluster.deliver_all();
    assert!(short_send_count > 0 && consumed_count > 0);
}

fn bulk_transfers_complete_at_both_ends(mut cluster: Cluster<impl Transport>) {
    const GUARD_BYTES: usize = 64;
    let (mut transfers, mut expected_completions) = (Vec::new(), Vec::new());
    // In place of the RTS.
    cluster.send_random_packet(0, 1, 0);
    cluster.deliver_all();
    let cases = [(32 * KB, false), (100_001, true), (3 << 20, false), (300 * KB + 1, false)];
    for (index, (len, is_strided)) in (0..).zip(cases) {
        let tokens = BulkTokens { send: index, receive: 100 + index };
        let data = if is_strided {
            cluster.generate_strided_buffer(len)
        } else {
            cluster.generate_buffer(len)
        };
        let data = SendBuffer::from(data);
        let memory = Scratch::from_bytes(&vec![0; len + GUARD_BYTES]).buffer();
        let [sender, receiver, _] = &mut cluster.ranks[..] else { unreachable!() };
        let (sender, receiver) =
            (sender.bulk_transfer(1).unwrap(), receiver.bulk_transfer(0).unwrap());
        sender.begin_rendezvous(tokens.send, &data);
        assert!(receiver.expect_bulk(0, tokens, &memory.slice(0..len)));
        sender.send_bulk(1, tokens, data.clone());
        sender.end_rendezvous(tokens.send);
        cluster.send_random_packet(0, 1, 8);
        expected_completions.extend([(0, 1, tokens.send.into()), (1, 0, tokens.receive.into())]);
        transfers.push((data, memory));
    }
    cluster.poll_until(|cluster| cluster.bulk_completions.len() >= expected_completions.len());
    for (data, memory) in transfers {
        assert!(
            memory.to_vec() == [data.to_vec(), vec![0; GUARD_BYTES]].concat(),
            "{} bytes",
            data.len()
        );
    }
    cluster.deliver_all();
    cluster.bulk_completions.sort_unstable();
    expected_completions.sort_unstable();
    assert_eq!(cluster.bulk_completions, expected_completions);
}

fn remote_access_copies_exactly_its_range(mut cluster: Cluster<impl Transport>) {
    for (offset, len) in [(0, 1), (3, 4 * KB), (4 * KB + 1, 1 << 20)] {
        let (remote, local) =
            (cluster.generate_buffer(offset + len + 64), cluster.generate_buffer(len));
        let mut expected = remote.to_vec();
        let key = cluster.ranks[1].remote_access(0).unwrap().create_key(&remote).unwrap();
        let key = RemoteKey::from_bits(key.to_bits()).unwrap();
        cluster.repeat_until(|cluster| {
            // SAFETY: the range is inside `remote`.
            unsafe { cluster.ranks[0].remote_access(1).unwrap().get(1, key, offset, &local) }
        });
        assert!(local.to_vec() == expected[offset..][..len]);

        let data = cluster.generate_buffer(len);
        cluster.repeat_until(|cluster| {
            // SAFETY: the range is inside `remote`, which is writable.
            unsafe { cluster.ranks[0].remote_access(1).unwrap().put(1, key, offset, &data) }
        });
        data.copy_to_slice(&mut expected[offset..]);
        assert!(remote.to_vec() == expected);
    }
}

/// Starts operations of rank 0, and polls only that rank until they complete.
fn run_rdma_operations<T: Transport>(
    cluster: &mut Cluster<T>,
    peer: Peer,
    operations: Vec<(RdmaAddress, RdmaOperation)>,
) {
    let expected: Vec<_> = (0..operations.len() as u64).map(|token| (0, 0, token)).collect();
    for (token, (remote, operation)) in (0..).zip(operations) {
        // SAFETY: the callers access exposed memory.
        unsafe {
            cluster.ranks[0].rdma_access().unwrap().start_operation(peer, remote, operation, token)
        };
    }
    cluster.repeat_until(|cluster| {
        cluster.poll_rank(0, |_| ());
        if cluster.is_rdma_emulated {
            cluster.poll_rank(peer, |_| ());
        }
        cluster.bulk_completions.len() >= expected.len()
    });
    cluster.bulk_completions.sort_unstable();
    assert_eq!(std::mem::take(&mut cluster.bulk_completions), expected);
}

/// Exposes random memory of `peer`, and connects rank 0 to it.
fn expose_buffer<T: Transport>(
    cluster: &mut Cluster<T>,
    peer: Peer,
    len: usize,
) -> (Buffer, ExposedMemory) {
    let memory = cluster.generate_buffer(len);
    let (address, access) = (
        memory.as_contiguous().unwrap() as usize,
        cluster.ranks[peer as usize].rdma_access().unwrap(),
    );
    // SAFETY: the callers keep the buffer until they withdraw it. The simulation fails at random.
    let exposed = (0..100).find_map(|_| unsafe { access.expose_memory(address, len) }).unwrap();
    let (access, operation) =
        (cluster.ranks[0].rdma_access().unwrap(), RdmaOperation::Read(Buffer::EMPTY));
    // SAFETY: it accesses no byte.
    unsafe { access.start_operation(peer, exposed.start, operation, 0) };
    cluster.poll_until(|cluster| cluster.bulk_completions.pop().is_some());
    (memory, exposed)
}

fn check_rdma_transfers<T: Transport>(cluster: &mut Cluster<T>) {
    const MAX_LEN: usize = 1100 * KB + 1;
    let (remote, exposed) = expose_buffer(cluster, 1, MAX_LEN + 64);
    let mut expected = remote.to_vec();
    let lengths = [1, 8, 72, 97, 128, 129, 16 * KB, 17 * KB, 32 * KB, MAX_LEN];
    for (len, is_strided) in lengths.into_iter().flat_map(|len| [(len, false), (len, true)]) {
        let [data, destination] = [(); 2].map(|()| match is_strided {
            true => cluster.generate_strided_buffer(len),
            false => cluster.generate_buffer(len),
        });
        let offset = cluster.random.usize(..64);
        data.copy_to_slice(&mut expected[offset..]);
        let write = (exposed.start.add_offset(offset), RdmaOperation::Write(data.into()));
        run_rdma_operations(cluster, 1, vec![write]);
        assert!(remote.to_vec() == expected, "a write of {len} bytes");
        let read = (exposed.start.add_offset(3), RdmaOperation::Read(destination.clone()));
        run_rdma_operations(cluster, 1, vec![read]);
        assert!(destination.to_vec() == expected[3..][..len], "a read of {len} bytes");
    }
    // More short writes than any queue holds.
    let data = cluster.generate_buffer(500 * 8);
    data.copy_to_slice(&mut expected);
    let make_write = |offset| {
        (
            exposed.start.add_offset(offset),
            RdmaOperation::Write(data.slice(offset..offset + 8).into()),
        )
    };
    run_rdma_operations(cluster, 1, (0..data.len()).step_by(8).map(make_write).collect());
    assert!(remote.to_vec() == expected);
    cluster.ranks[1].rdma_access().unwrap().withdraw_memory(exposed);
}

fn check_rdma_atomics<T: Transport>(cluster: &mut Cluster<T>, peer: Peer) {
    let (remote, exposed) = expose_buffer(cluster, peer, ATOMIC_WORD_BYTES);
    remote.write(0, &5u64.to_ne_bytes());
    let results = [(); 4].map(|()| cluster.generate_buffer(ATOMIC_WORD_BYTES));
    let [first, second, third, fourth] = results.clone();
    let operations = [
        RdmaOperation::FetchAdd { addend: u64::MAX, result: first },
        RdmaOperation::FetchAdd { addend: 1 << 40, result: Buffer::EMPTY },
        RdmaOperation::CompareAndSwap { expected: 4, desired: 1, result: second },
        RdmaOperation::CompareAndSwap { expected: 4 + (1 << 40), desired: 9, result: third },
        RdmaOperation::Read(fourth),
    ];
    run_rdma_operations(cluster, peer, operations.map(|it| (exposed.start, it)).into());
    let values = results.map(|result| u64::from_ne_bytes(result.to_vec().try_into().unwrap()));
    assert_eq!(values, [5, 4 + (1 << 40), 4 + (1 << 40), 9]);
    cluster.ranks[peer as usize].rdma_access().unwrap().withdraw_memory(exposed);
}

fn rdma_operations_complete_while_target_is_stopped(mut cluster: Cluster<impl Transport>) {
    check_rdma_transfers(&mut cluster);
    let capabilities = cluster.ranks[0].rdma_access().unwrap().get_rdma_capabilities();
    for (peer, is_reachable) in [(1, true), (0, capabilities.has_loopback)] {
        if capabilities.has_atomics && is_reachable {
            check_rdma_atomics(&mut cluster, peer);
        }
    }
    cluster.deliver_all();
}

#[test]
fn verbs_rdma_operations_work_on_each_adapter() {
    for (_, profile) in AdapterProfile::ALL {
        rdma_operations_complete_while_target_is_stopped(open_verbs_on(profile));
    }
}

fn get_default_settings() -> Settings {
    Settings::read(&Default::default()).unwrap()
}

fn open_shm() -> Cluster<Shm> {
    let (file, eager_limit) =
        (create_shared_memory().unwrap(), get_default_settings().shm_eager_limit);
    // SAFETY: the file is new, and each rank attaches to it once.
    let open = |rank| unsafe {
        Shm::open(file.try_clone().unwrap(), rank, RANK_COUNT as usize, eager_limit, 64 * KB)
    };
    Cluster::new((0..RANK_COUNT).map(|rank| open(rank).unwrap()).collect(), || ())
}

#[test]
fn shm_polls_only_channels_in_use() {
    let mut cluster = open_shm();
    for round in 0..20 {
        let sender = 1 + round % 2;
        cluster.send_random_packet(sender, 0, 100);
        let shm = &mut cluster.ranks[0];
        // SAFETY: the packet is copied, and then released.
        let actual = unsafe {
            let packet = shm.receive().unwrap().expect("the writer has notified the reader");
            let actual = PacketCopy::from(&packet);
            shm.release(packet);
            actual
        };
        assert_eq!(shm.get_polled_channel_count(), 1);
        // SAFETY: no packet is held.
        (0..3).for_each(|_| assert!(unsafe { shm.receive() }.unwrap().is_none()));
        assert_eq!(shm.get_polled_channel_count(), 0);
        cluster.check_packet(sender, 0, actual);
    }
}

/// A job on one node listens only on the loopback address.
fn open_tcp() -> Cluster<Tcp> {
    let (jobs, settings) = (Job::simulate_node(RANK_COUNT), get_default_settings());
    let ranks = jobs.iter().map(|job| Tcp::open(job, &settings).unwrap()).collect();
    Job::simulate_fence(&jobs);
    Cluster::new(ranks, || ())
}

fn open_verbs() -> Cluster<Verbs> {
    open_verbs_on(AdapterProfile::MLX5)
}

fn open_verbs_on(profile: AdapterProfile) -> Cluster<Verbs> {
    let config = FabricConfig {
        profile,
        limit: Some(8 << 20),
        registration_failure_percent: 20,
        ..FabricConfig::DEFAULT
    };
    let (mut fabric, settings) = (Fabric::new(config, 1), get_default_settings());
    let ranks =
        (0..RANK_COUNT).map(|_| fabric.add_rank(RANK_COUNT as usize, &settings, &[7; 32]).unwrap());
    Cluster::new(ranks.collect(), move || fabric.tick())
}

fn open_libfabric_ranks(
    memlock_limits: [Option<usize>; RANK_COUNT as usize],
    has_rma: bool,
) -> Cluster<Libfabric> {
    let (jobs, mut settings) = (Job::simulate_node(RANK_COUNT), get_default_settings());
    settings.libfabric_rma = has_rma.then_some(true);
    let open = |(job, limit)| libfabric::open_on_loopback(job, &settings, limit);
    let ranks = jobs.iter().zip(memlock_limits).map(open).collect();
    Job::simulate_fence(&jobs);
    Cluster::new(ranks, || ())
}

fn open_libfabric() -> Cluster<Libfabric> {
    open_libfabric_ranks([None; _], false)
}

/// Rank 0 can pin only some of the chunks that rank 1 requests, and rank 1 only some of its own.
fn open_libfabric_registered() -> Cluster<Libfabric> {
    open_libfabric_ranks([Some(256 * KB), Some(512 * KB), Some(8 << 20)], false)
}

#[test]
#[ignore = "needs libfabric: make test runs it where that is installed"]
fn libfabric_rdma_operations_complete_while_target_polls() {
    // Under the lower limit, rank 0 can pin only some of its chunks.
    for origin_limit in [None, Some(256 * KB)] {
        let mut cluster = open_libfabric_ranks([origin_limit, None, None], true);
        cluster.is_rdma_emulated = true;
        rdma_operations_complete_while_target_is_stopped(cluster);
    }
}

fn open_simulated() -> Cluster<SimulatedTransport> {
    Cluster::new(SimulatedTransport::create_network(RANK_COUNT, 1, KB, 2 * KB), || ())
}

/// Declares the tests of one transport. Each optional set of operations has a list with its test,
/// which is empty if and only if the transport lacks that set.
macro_rules! declare_suite {
    ($(#[$attribute:meta])? $name:ident, $open:ident, fast_path: [$($fast:ident)?], bulk: [$($bulk:ident)?], remote: [$($remote:ident)?] $(, rdma: $rdma:ident)?) => {
        mod $name {
            declare_suite!(@tests [$($attribute)?] $open:
                capabilities_are_consistent
                packets_of_each_pair_arrive_in_order
                lengths_around_each_limit_arrive_intact
                prefix_precedes_data
                strided_data_arrives_packed
                window_closes_while_receiver_is_idle
                payload_stays_valid_during_sends
                $($fast)? $($bulk)? $($remote)? $($rdma)?
            );

            #[test]
            $(#[$attribute])?
            fn every_declared_operation_is_tested() {
                use crate::Transport;
                let transport = &mut super::$open().ranks[0];
                assert_eq!(transport.bulk_transfer(1).is_none(), stringify!($($bulk)?).is_empty());
                assert_eq!(transport.remote_access(1).is_none(), stringify!($($remote)?).is_empty());
                assert_eq!(transport.rdma_access().is_none(), stringify!($($rdma)?).is_empty());
            }
        }
    };
    (@tests $attributes:tt $open:ident: $($test:ident)+) => {
        $(declare_suite!(@test $attributes $open $test);)+
    };
    (@test [$($attribute:meta)?] $open:ident $test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            super::$test(super::$open());
        }
    };
}

declare_suite! {
    shm, open_shm,
    fast_path: [fast_path_keeps_order_with_general_path],
    bulk: [],
    remote: [remote_access_copies_exactly_its_range]
}
declare_suite! {
    tcp, open_tcp,
    fast_path: [],
    bulk: [bulk_transfers_complete_at_both_ends],
    remote: []
}
declare_suite! {
    verbs, open_verbs,
    fast_path: [],
    bulk: [bulk_transfers_complete_at_both_ends],
    remote: [],
    rdma: rdma_operations_complete_while_target_is_stopped
}
declare_suite! {
    #[ignore = "needs libfabric: make test runs it where that is installed"]
    libfabric_tcp, open_libfabric,
    fast_path: [],
    bulk: [bulk_transfers_complete_at_both_ends],
    remote: []
}
declare_suite! {
    #[ignore = "needs libfabric: make test runs it where that is installed"]
    libfabric_registered, open_libfabric_registered,
    fast_path: [],
    bulk: [bulk_transfers_complete_at_both_ends],
    remote: []
}
declare_suite! {
    simulated, open_simulated,
    fast_path: [fast_path_keeps_order_with_general_path],
    bulk: [],
    remote: [remote_access_copies_exactly_its_range]
}
