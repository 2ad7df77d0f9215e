//! Corrupted streams from an authenticated peer.

use super::connection::Connection;
use super::frame::{CHUNK, DISCONNECT, Frame, MAX_FRAGMENT_BYTES};
use super::inbox::ReceiveRegion;
use crate::Header;
use ferry_memory::Scratch;
use ferry_sys::tcp_socket::TcpSocket;
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};

const TOKEN: u32 = 7;
const BULK_BYTES: usize = 48;

fn encode_frame(kind: u8, len: usize) -> Vec<u8> {
    let frame =
        Frame { header: Header { kind, words: [TOKEN.into(), 0] }, len, is_in_burst: false };
    [&frame.to_bytes(), frame.padding(), &vec![1; len]].concat()
}

/// Receives all of `stream`, with one bulk transfer expected. Returns its packets' lengths.
fn receive_stream(listener: &TcpSocket, mut stream: &[u8]) -> std::io::Result<Vec<usize>> {
    let mut sender = TcpStream::connect(listener.get_local_address().unwrap()).unwrap();
    sender.set_nonblocking(true).unwrap();
    let mut connection = Connection::new(1);
    while connection.socket.is_none() {
        connection.socket = listener.accept().unwrap();
    }
    let (mut spare_buffers, mut lengths) = (Vec::new(), Vec::new());
    let destination = Scratch::from_bytes(&[0; 2 * BULK_BYTES]).buffer();
    let region = ReceiveRegion::new(TOKEN, &destination.slice(0..BULK_BYTES)).unwrap();
    connection.inbox.receive_regions.push_back(region);
    let end = loop {
        match stream {
            [] => drop(sender.shutdown(Shutdown::Write)),
            _ => stream = &stream[sender.write(stream).unwrap_or(0)..],
        }
        match connection.receive(&mut spare_buffers, true) {
            Ok(packet) => lengths.extend(packet.map(|packet| packet.payload().len())),
            Err(error) => break error,
        }
    };
    assert_eq!(destination.to_vec()[BULK_BYTES..], [0; BULK_BYTES]);
    if end.kind() == ErrorKind::InvalidData { Err(end) } else { Ok(lengths) }
}

fn create_listener() -> TcpSocket {
    TcpSocket::listen(Ipv4Addr::LOCALHOST.into(), 0..=0).unwrap()
}

#[test]
fn fuzzed_frames_are_rejected_without_out_of_bounds_writes() {
    let examples = [
        [
            encode_frame(0, 8),
            encode_frame(CHUNK, BULK_BYTES),
            encode_frame(4, 0),
            encode_frame(DISCONNECT, 0),
        ]
        .concat(),
        [
            encode_frame(CHUNK, 8),
            encode_frame(1, 24),
            encode_frame(CHUNK, BULK_BYTES - 8),
            encode_frame(2, 1001),
        ]
        .concat(),
    ];
    let listener = create_listener();
    ferry_fuzz::fuzz(&examples, 1 << 20, |stream| {
        receive_stream(&listener, stream).map(drop).map_err(|error| error.to_string())
    });
}

#[test]
fn oversized_frame_is_rejected() {
    let listener = create_listener();
    assert_eq!(
        receive_stream(&listener, &encode_frame(0, MAX_FRAGMENT_BYTES)).unwrap(),
        [MAX_FRAGMENT_BYTES]
    );
    for stream in [
        encode_frame(0, MAX_FRAGMENT_BYTES + 1),
        encode_frame(CHUNK, BULK_BYTES + 1),
        encode_frame(200, 0),
    ] {
        assert!(
            receive_stream(&listener, &stream).unwrap_err().to_string().contains("malformed frame")
        );
    }
}
