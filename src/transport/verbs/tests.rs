//! Corrupted frames from an authenticated peer.

use super::Verbs;
use super::frame::{self, HEADER_BYTES, MAX_PAYLOAD_BYTES, kind, pack_u32_pair};
use super::sim::{Fabric, FabricConfig};
use crate::{BulkTokens, BulkTransfer, Header, Transport, TransportError};
use ferry_config::Settings;
use ferry_memory::{Scratch, SendBuffer};

const MESSAGE_BYTES: usize = 32 << 10;
const TICK_COUNT: usize = 100;

/// Rank 0 sends the frame to rank 1, which has a send and a receive in flight.
fn deliver_frame(bytes: &[u8], settings: &Settings) -> Result<(), TransportError> {
    let config = FabricConfig { limit: Some(1 << 20), ..FabricConfig::DEFAULT };
    let mut fabric = Fabric::new(config, 1);
    let mut links = [(); 2].map(|()| fabric.add_rank(2, settings, &[7; 32]).unwrap());
    let mut run_ticks = |links: &mut [Verbs]| -> Result<(), TransportError> {
        for _ in 0..TICK_COUNT {
            fabric.tick();
            for link in &mut *links {
                // SAFETY: each packet is released at once.
                unsafe {
                    while let Some(packet) = link.receive()? {
                        link.release(packet);
                    }
                }
            }
        }
        Ok(())
    };
    links[0].send(1, Header { kind: 0, words: [0; 2] }, &[], &SendBuffer::EMPTY).unwrap();
    run_ticks(&mut links).unwrap();
    let memory = Scratch::from_bytes(&[0; 2 * MESSAGE_BYTES]);
    let (message, bulk) =
        (memory.buffer().slice(0..MESSAGE_BYTES), BulkTokens { send: 1, receive: 2 });
    assert!(links[1].expect_bulk(0, bulk, &message));
    links[1].send_bulk(0, bulk, message.into());

    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().max(HEADER_BYTES), 0);
    let (header, _, payload) = frame::decode(&bytes);
    links[0].send(1, header, &[], &Scratch::from_bytes(payload).buffer()).unwrap();
    let result = run_ticks(&mut links[1..]);
    // SAFETY: the scratch is that long, and was filled.
    let guard_bytes =
        unsafe { std::slice::from_raw_parts(memory.address().add(MESSAGE_BYTES), MESSAGE_BYTES) };
    assert!(guard_bytes == [0; MESSAGE_BYTES]);
    result.inspect_err(|error| {
        assert!(error.to_string().starts_with("RDMA between rank 1"), "{error}")
    })
}

#[test]
fn fuzzed_frames_are_rejected_without_out_of_bounds_writes() {
    let example = |kind, words, payload: &[u64]| {
        let payload = payload.iter().flat_map(|word| word.to_le_bytes());
        frame::encode(Header { kind, words }, 0).into_iter().chain(payload).collect::<Vec<u8>>()
    };
    let examples = [
        example(0, [1, 2], &[3]),
        example(kind::REQUEST, [pack_u32_pair(1, 0), 8], &[pack_u32_pair(64, 0), 0, 0]),
        example(kind::DATA, [0, MESSAGE_BYTES as u64 - 16], &[1, 2]),
        example(kind::CREDIT, [0, 0], &[]),
    ];
    let settings = Settings::read(&Default::default()).unwrap();
    ferry_fuzz::fuzz(&examples, MAX_PAYLOAD_BYTES, |bytes| {
        deliver_frame(bytes, &settings).map_err(|error| error.to_string())
    });
    let unsolicited = [(kind::OFFER, &[0][..]), (kind::READ_DONE, &[]), (kind::DATA, &[0; 3])];
    for (kind, payload) in unsolicited {
        let error =
            deliver_frame(&example(kind, [0, MESSAGE_BYTES as u64 - 16], payload), &settings)
                .unwrap_err();
        assert_eq!(error.kind(), crate::ErrorKind::MalformedFrame(0));
        assert!(error.to_string().contains("malformed frame"));
    }
}

#[test]
fn rank_without_adapter_does_no_peer_lookup() {
    use ferry_bootstrap::job::Job;
    use ferry_bootstrap::layout::Layout;
    let job = Job::simulated(0, Layout::new([0, 1], |node| format!("host{node}")));
    job.fence().unwrap();
    let address_table = job.address_table();
    assert!(
        address_table.lookup(1, "verbs").is_err(),
        "a simulated job has only its own addresses"
    );
    assert_eq!(
        super::reachability::query_reachability(&job).unwrap()(1).unwrap(),
        super::Reachability::Unreachable
    );
}
