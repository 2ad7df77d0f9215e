//! The protocol over the simulated network, against a naive model of matching.

use super::*;
use fastrand::Rng;
use ferry_memory::{Buffer, Scratch, SendBuffer};
use ferry_transport::sim::SimulatedTransport;

const CONTEXT: u64 = 4;
const LIMITS: Limits = Limits { eager_cap: 0, deadlock_buffering_cap: 1 << 20 };

fn create_engines(ranks: u32, seed: u64, limits: Limits) -> Vec<Engine<SimulatedTransport>> {
    let engine = |(rank, sim)| Engine::new(sim, rank, ranks as usize, limits);
    (0..).zip(SimulatedTransport::create_network(ranks, seed, 6000, 10_000)).map(engine).collect()
}

fn make_envelope(source: i32, tag: i32) -> Envelope {
    Envelope { context: CONTEXT, source, tag }
}

fn progress_until_idle(engines: &mut [Engine<SimulatedTransport>]) {
    loop {
        let progressed =
            engines.iter_mut().map(Engine::progress).filter(|&progressed| progressed).count();
        if progressed == 0 && engines[0].transport.is_quiescent() {
            return;
        }
    }
}

fn generate_payload(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Each pair of ranks has a message list. Each receive specifies a source and either a tag or
/// `ANY_TAG`, so the list order determines the expected match. Everything else is random.
#[test]
fn random_traffic_is_delivered_intact_and_in_order() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let ranks = random.u32(1..6);
        let mut engines = create_engines(ranks, seed, LIMITS);
        engines.iter_mut().filter(|_| seed % 2 == 0).for_each(Engine::start_buffering);
        let messages: Vec<_> = (0..400)
            .map(|sequence_number| {
                let len = [0, 8, 976, 977, 4096, 4097, 10_000, 10_001, 30_000][random.usize(..9)];
                (
                    random.u32(..ranks),
                    random.u32(..ranks),
                    random.i32(..3),
                    generate_payload(sequence_number, len),
                )
            })
            .collect();
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        while sends.len() < messages.len() || receives.len() < messages.len() {
            let (burst, action) = (random.usize(1..40), random.u8(..3));
            for _ in 0..burst {
                if let (0, Some((from, to, tag, bytes))) = (action, messages.get(sends.len())) {
                    let (data, envelope) =
                        (Scratch::from_bytes(bytes), make_envelope(*from as i32, *tag));
                    let send = engines[*from as usize].send(
                        *to,
                        envelope,
                        &data.buffer(),
                        random.u8(..4) == 0,
                    );
                    sends.push((send, data));
                } else if let (1, Some((from, to, tag, bytes))) =
                    (action, messages.get(receives.len()))
                {
                    let capacity = if random.u8(..8) == 0 { bytes.len() / 2 } else { bytes.len() };
                    let destination = Scratch::from_bytes(&vec![0xee; capacity + 8]);
                    let pattern =
                        make_envelope(*from as i32, if random.bool() { *tag } else { ANY_TAG });
                    let receive = engines[*to as usize]
                        .receive(pattern, destination.buffer().slice(0..capacity).into());
                    receives.push((receive, destination, capacity));
                } else {
                    engines[random.usize(..ranks as usize)].progress();
                    engines[random.usize(..ranks as usize)].buffer_blocked_sends();
                }
            }
        }
        progress_until_idle(&mut engines);
        for (((from, to, tag, bytes), (send, _)), (receive, destination, capacity)) in
            messages.iter().zip(sends).zip(receives)
        {
            assert!(
                send.is_none_or(|send| engines[*from as usize].transfers.is_done(send)),
                "seed {seed}"
            );
            assert!(engines[*to as usize].transfers.is_done(receive), "seed {seed}");
            let result = engines[*to as usize].transfers.finish(receive);
            assert_eq!(
                (result.envelope, result.len),
                (make_envelope(*from as i32, *tag), bytes.len())
            );
            assert!(
                destination.buffer().to_vec() == [&bytes[..capacity], &[0xee; 8]].concat(),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn posted_and_unexpected_queues_match_linear_search_model() {
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
        let (mut patterns, mut messages) =
            (Vec::<(Envelope, _)>::new(), Vec::<(Envelope, _)>::new());
        let value_count = random.i32(2..12);
        let mut is_posting = true;
        for sequence_number in 0..600 {
            is_posting ^= random.u8(..30) == 0;
            let context = 4 * random.u64(..2);
            let mut generated = Envelope {
                context,
                source: random.i32(0..value_count),
                tag: random.i32(0..value_count),
            };
            if is_posting {
                generated.source = if random.u8(..5) == 0 { ANY_SOURCE } else { generated.source };
                generated.tag = if random.u8(..5) == 0 { ANY_TAG } else { generated.tag };
                let index = messages.iter().position(|&(message, _)| generated.matches(message));
                let claimed = unexpected.claim(generated);
                assert!(claimed == index.map(|index| messages.remove(index).1), "seed {seed}");
                if let Some(message) = claimed {
                    unexpected.remove(message);
                } else {
                    posted.add(generated, TransferId(sequence_number));
                    patterns.push((generated, TransferId(sequence_number)));
                }
            } else {
                let index = patterns.iter().position(|(pattern, _)| pattern.matches(generated));
                assert_eq!(
                    posted.take_match(generated),
                    index.map(|index| patterns.remove(index).1),
                    "seed {seed}"
                );
                if index.is_none() {
                    messages.push((
                        generated,
                        unexpected.add(0, generated, wire::MessageHeader::eager(0), &[]),
                    ));
                }
            }
        }
    }
}

#[test]
fn sender_without_credit_uses_rendezvous_and_later_messages_match() {
    let mut engines = create_engines(2, 1, Limits { eager_cap: 1 << 20, ..LIMITS });
    let (data, destination) = (Scratch::from_bytes(&generate_payload(1, 8192)), Scratch::new(8192));
    let send = |engine: &mut Engine<SimulatedTransport>, tag| {
        engine.send(1, make_envelope(0, tag), &data.buffer(), false)
    };
    let eager = (0..1000).filter(|&tag| send(&mut engines[0], tag).is_none()).count();
    assert!((1 << 20..(1 << 20) * 9 / 8).contains(&(eager * 8192)), "{eager} eager sends");
    for tag in (0..1000).rev() {
        let receive = engines[1].receive(make_envelope(0, tag), destination.buffer().into());
        progress_until_idle(&mut engines);
        assert!(engines[1].transfers.is_done(receive));
    }
    assert!(send(&mut engines[0], 0).is_none(), "credit was not returned");
}

#[test]
fn cancelled_transfer_never_matches() {
    for to in [0, 1] {
        let mut engines = create_engines(2, 2, LIMITS);
        let receive = engines[to].receive(make_envelope(0, 1), Buffer::EMPTY.into());
        engines[to].cancel(receive);
        assert!(engines[to].transfers.finish(receive).is_cancelled);
        let sends = [1, 1].map(|tag| {
            engines[0].send(to as Peer, make_envelope(0, tag), &SendBuffer::EMPTY, true).unwrap()
        });
        engines[0].cancel(sends[0]);
        progress_until_idle(&mut engines);
        assert!(engines[0].transfers.finish(sends[0]).is_cancelled);
        engines[to].receive(make_envelope(0, 1), Buffer::EMPTY.into());
        engines[0].cancel(sends[1]);
        progress_until_idle(&mut engines);
        assert!(engines[0].transfers.is_done(sends[1]));
        assert!(
            !engines[0].transfers.finish(sends[1]).is_cancelled,
            "a matched send was cancelled"
        );
        assert!(engines[to].probe(make_envelope(ANY_SOURCE, ANY_TAG)).is_none());
    }
}

#[test]
fn root_receives_from_1000_ranks() {
    let mut engines = create_engines(1000, 3, LIMITS);
    let data: Vec<_> =
        (0..1000).map(|rank| Scratch::from_bytes(&generate_payload(rank, 12_000))).collect();
    for (rank, engine) in engines.iter_mut().enumerate() {
        engine.send(0, make_envelope(rank as i32, 0), &data[rank].buffer(), false);
    }
    let destinations: Vec<_> = (0..1000).map(|_| Scratch::new(12_000)).collect();
    let receives: Vec<_> = destinations
        .iter()
        .map(|destination| {
            engines[0].receive(make_envelope(ANY_SOURCE, 0), destination.buffer().into())
        })
        .collect();
    progress_until_idle(&mut engines);
    for (destination, receive) in destinations.iter().zip(receives) {
        let source = engines[0].transfers.finish(receive).envelope.source;
        assert!(destination.buffer().to_vec() == generate_payload(source as usize, 12_000));
    }
}
