//! Scaling of the collectives, measured on simulated jobs of any size.
//!
//! The ranks run the real algorithms sequentially, with every receive completed immediately, and
//! record traces. Replaying the traces checks that sends and receives match, and counts the rounds.

use super::match_key::{CollectiveMatchKey, ContextClass};
use super::{Collective, CollectiveContext};
use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::comm::Comm;
use crate::datatype::Predefined;
use crate::progress;
use crate::{Mpi, Result, collective, comm, op};
use ferry_bootstrap::job::Job;
use ferry_bootstrap::layout::Layout;
use ferry_fuzz::meter::measure_usage;
use ferry_memory::SendBuffer;
use ferry_protocol::{Engine, Limits};
use ferry_transport::sim::create_send_only_network;
use ferry_transport::{Capabilities, Header, Link, Packet, Peer, Route, Transport, TransportError};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Waker};

const RANKS_PER_NODE: u32 = 64;
const NAMES: &ArgumentNames =
    &ArgumentNames { buffer: "", count: "", displacements: "", datatype: "" };

#[derive(Clone, Copy)]
enum TraceEvent {
    Send(Peer),
    Receive(Peer),
}

type Trace = Rc<RefCell<Vec<TraceEvent>>>;

struct RecordingTransport(Trace, Capabilities);

impl Transport for RecordingTransport {
    fn capabilities(&self, _: Peer) -> &Capabilities {
        &self.1
    }

    fn send(
        &mut self,
        to: Peer,
        _: Header,
        _: &[u8],
        _: &SendBuffer,
    ) -> std::result::Result<(), TransportError> {
        self.0.borrow_mut().push(TraceEvent::Send(to));
        Ok(())
    }

    fn has_send_window(&mut self, _: Peer) -> bool {
        true
    }

    unsafe fn receive(&mut self) -> std::result::Result<Option<Packet>, TransportError> {
        Ok(None)
    }

    unsafe fn release(&mut self, _: Packet) {}
}

impl Link for RecordingTransport {
    fn descriptor(&self) -> BorrowedFd<'_> {
        unreachable!("the simulation never blocks")
    }

    fn has_backlog(&self) -> bool {
        false
    }
}

#[derive(Clone, Default)]
struct Cost {
    traces: Vec<Vec<TraceEvent>>,
    max_heap_bytes: usize,
}

impl Cost {
    fn max_message_count(&self) -> usize {
        let sends =
            |trace: &Vec<_>| trace.iter().filter(|it| matches!(it, TraceEvent::Send(_))).count();
        self.traces.iter().map(|trace| sends(trace).max(trace.len() - sends(trace))).max().unwrap()
    }

    /// The length of the critical path in messages. Panics unless every message is received.
    fn count_rounds(&self) -> usize {
        let mut in_flight = FxHashMap::<_, VecDeque<usize>>::default();
        let mut cursors = vec![(0, 0); self.traces.len()];
        let mut runnable: Vec<_> = (0..self.traces.len() as Peer).collect();
        while let Some(rank) = runnable.pop() {
            let (cursor, round) = &mut cursors[rank as usize];
            while let Some(&event) = self.traces[rank as usize].get(*cursor) {
                match event {
                    TraceEvent::Send(to) => {
                        in_flight.entry((rank, to)).or_default().push_back(*round + 1);
                        runnable.push(to);
                    }
                    TraceEvent::Receive(from) => {
                        match in_flight.entry((from, rank)).or_default().pop_front() {
                            Some(arrival) => *round = arrival.max(*round),
                            None => break,
                        }
                    }
                }
                *cursor += 1;
            }
        }
        assert!(in_flight.values().all(VecDeque::is_empty));
        assert!(cursors.iter().zip(&self.traces).all(|(cursor, trace)| cursor.0 == trace.len()));
        cursors.iter().map(|cursor| cursor.1).max().unwrap()
    }
}

fn start_rank(process: &Mpi, rank: u32, layout: &Layout, trace: &Trace) -> Mpi {
    let (mpi, size) = (process.create_simulated(), layout.size());
    mpi.job.get_or_init(|| Job::simulated(rank, layout.clone()));
    let link =
        RecordingTransport(trace.clone(), Capabilities::new(Route::Tcp, 1 << 40, usize::MAX));
    let network = create_send_only_network(Box::new(link), size as usize);
    let limits = Limits { eager_cap: 1 << 60, deadlock_buffering_cap: 0 };
    progress::start(&mpi, Engine::new(network, rank, size as usize, limits), true);
    comm::set_process_identity(&mpi, rank, size);
    comm::remove_predefined(&mpi);
    comm::create_predefined(&mpi, rank, size);
    mpi
}

fn record_trace(mpi: &Mpi, operation: Result<impl Collective>, trace: &Trace) {
    let Ok(operation) = operation else { panic!("the arguments are valid") };
    let match_key = CollectiveMatchKey::next(operation.comm(), ContextClass::Blocking);
    let context = CollectiveContext::from_comm(mpi, operation.comm(), match_key, false);
    let mut future = pin!(operation.execute(&context));
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        let sources = mpi.engine().complete_posted_receives();
        trace
            .borrow_mut()
            .extend(sources.into_iter().map(|source| TraceEvent::Receive(source as Peer)));
    }
}

/// The cost of each collective at 8 bytes per rank, and a rank's heap bytes after initialization.
fn measure_costs(process: &Mpi, size: u32) -> (Vec<(&'static str, Cost)>, usize) {
    let layout =
        Layout::new((0..size).map(|rank| rank / RANKS_PER_NODE), |node| format!("n{node}"));
    let (mut costs, mut initial_bytes) = (indexmap::IndexMap::<_, Cost>::new(), 0);
    let (mut send_data, mut receive_data) = (vec![0u64; size as usize], vec![0u64; size as usize]);
    let [send_data, receive_data] =
        [&mut send_data, &mut receive_data].map(|words| BufferArguments {
            address: Address::At(words.as_mut_ptr().cast()),
            count: 1,
            datatype: Predefined::Double.handle(),
            names: NAMES,
        });
    let (send, sum, events) = (send_data.address, op::Predefined::Sum.handle(), Trace::default());
    for rank in 0..size {
        let (ref mpi, bytes, _) = measure_usage(|| start_rank(process, rank, &layout, &events));
        initial_bytes = initial_bytes.max(bytes);
        let world = &Comm::table(mpi).find(comm::WORLD).unwrap();
        macro_rules! each {
            ($($name:ident($($argument:expr),*),)*) => {$(
                let run = || record_trace(mpi, collective::$name(mpi, $($argument,)* world), &events);
                let cost = costs.entry(stringify!($name)).or_default();
                cost.max_heap_bytes = cost.max_heap_bytes.max(measure_usage(run).1);
                cost.traces.push(events.take());
            )*};
        }
        each! {
            barrier(), bcast(send_data, 1), reduce(send, receive_data, sum, 1), allreduce(send, receive_data, sum),
            scan(send, receive_data, sum), gather(send_data, receive_data, 1), scatter(send_data, receive_data, 1), allgather(send_data, receive_data),
            reduce_scatter_block(send, receive_data, sum), alltoall(send_data, receive_data),
        }
    }
    (costs.into_iter().collect(), initial_bytes)
}

#[test]
fn short_collectives_take_logarithmic_messages_and_rounds() {
    for size in [64_u32, 333] {
        let log_size = size.next_power_of_two().ilog2() as usize;
        for (name, cost) in Mpi::run_test(|process| measure_costs(process, size)).0 {
            assert!(
                cost.count_rounds() <= 3 * log_size,
                "{name} at {size}: {}",
                cost.count_rounds()
            );
            let max_messages = 2 * log_size + RANKS_PER_NODE as usize;
            assert!(
                cost.max_message_count() <= max_messages,
                "{name} at {size}: {}",
                cost.max_message_count()
            );
        }
    }
}

#[test]
#[ignore = "it takes minutes: make bench-scale"]
fn print_scaling_table() {
    for size in [64, 1024, 16_384] {
        let (costs, initial_bytes) = Mpi::run_test(|process| measure_costs(process, size));
        println!("{size} ranks, with {} kB each after start-up", initial_bytes / 1000);
        for (name, cost) in costs {
            let (messages, rounds, kilobytes) =
                (cost.max_message_count(), cost.count_rounds(), cost.max_heap_bytes / 1000);
            println!("  {name:22} {messages:4} messages {rounds:3} rounds {kilobytes:5} kB");
        }
    }
}
