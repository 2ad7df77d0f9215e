//! A shared file pointer that rank 0 stores and serves by messages, where the ranks share no memory.
//!
//! A request contains an increment, and its reply the previous value. An empty request stops the
//! server.

use super::agreement::{WORD_BYTES, decode_words};
use super::position::advance_position;
use crate::comm::Comm;
use crate::group::Group;
use crate::progress::Awaited;
use crate::request;
use crate::request::RequestResult;
use crate::status::Status;
use crate::{ANY_SOURCE, Mpi, Result, progress};
use ferry_memory::{Buffer, Scratch};
use ferry_protocol::{Envelope, TransferId, TransferResult};
use std::cell::Cell;
use std::rc::Rc;

const SERVER_RANK: usize = 0;
const REQUEST_TAG: i32 = 0;
const REPLY_TAG: i32 = 1;

pub struct PointerServer {
    comm: Rc<Comm>,
    position: Cell<usize>,
}

impl PointerServer {
    pub fn start(mpi: &'static Mpi, comm: &Rc<Comm>, position: usize) -> Result<Rc<Self>> {
        let server = Rc::new(Self { comm: comm.clone(), position: Cell::new(position) });
        if server.get_local_position().is_some() {
            request::free(mpi, &mut request::spawn(mpi, server.clone().serve_requests(mpi))?)?;
        }
        Ok(server)
    }

    /// All ranks must have received their last reply.
    pub fn stop(&self, mpi: &Mpi) {
        if self.get_local_position().is_some() {
            request::block_on(mpi, self.send(mpi, SERVER_RANK, REQUEST_TAG, Buffer::EMPTY));
            progress::drain_progress(mpi);
        }
    }

    /// `None` except on the server's rank.
    pub fn get_local_position(&self) -> Option<&Cell<usize>> {
        (self.comm.rank() == SERVER_RANK).then_some(&self.position)
    }

    /// Returns the previous position. It is unchanged if the sum overflows.
    pub fn fetch_and_add(&self, mpi: &Mpi, etype_count: usize) -> Result<usize> {
        let (increment, reply) =
            (Scratch::from_bytes(&etype_count.to_ne_bytes()), Scratch::new(WORD_BYTES));
        // Both start in one critical section, so each thread's reply matches its own request.
        let receive = self.start_receive(mpi, SERVER_RANK as i32, REPLY_TAG, &reply);
        request::block_on(mpi, self.send(mpi, SERVER_RANK, REQUEST_TAG, increment.buffer()));
        let describe_wait = || {
            let text = format!("rank {SERVER_RANK} of the file to advance the shared file pointer");
            vec![Awaited::Members(Group::from_processes(mpi, [self.comm.peer(SERVER_RANK)]), text)]
        };
        progress::wait_on(mpi, &describe_wait, || mpi.engine().transfers.is_done(receive));
        mpi.engine().transfers.finish(receive);
        let previous = read_word(&reply);
        advance_position(previous, etype_count).map(|_| previous)
    }

    async fn serve_requests(self: Rc<Self>, mpi: &'static Mpi) -> RequestResult {
        let message = Scratch::new(WORD_BYTES);
        loop {
            let receive = self.start_receive(mpi, ANY_SOURCE, REQUEST_TAG, &message);
            let TransferResult { envelope, len, .. } = request::finish_transfer(mpi, receive).await;
            if len == 0 {
                return (Status::EMPTY, Ok(()));
            }
            let previous = self.position.get();
            self.position.set(advance_position(previous, read_word(&message)).unwrap_or(previous));
            message.buffer().write(0, &previous.to_ne_bytes());
            self.send(mpi, envelope.source as usize, REPLY_TAG, message.buffer()).await;
        }
    }

    /// The pattern of the server's pre-posted receive.
    pub fn get_request_pattern(&self) -> Envelope {
        self.make_envelope(ANY_SOURCE, REQUEST_TAG)
    }

    fn make_envelope(&self, source: i32, tag: i32) -> Envelope {
        Envelope { context: self.comm.context(), source, tag }
    }

    fn start_receive(&self, mpi: &Mpi, source: i32, tag: i32, buffer: &Scratch) -> TransferId {
        mpi.engine().receive(self.make_envelope(source, tag), buffer.buffer().into())
    }

    async fn send(&self, mpi: &Mpi, destination: usize, tag: i32, data: Buffer) {
        let envelope = self.make_envelope(self.comm.rank() as i32, tag);
        let transfer = mpi.engine().send(self.comm.peer(destination), envelope, &data, false);
        if let Some(transfer) = transfer {
            request::finish_transfer(mpi, transfer).await;
        }
    }
}

fn read_word(message: &Scratch) -> usize {
    decode_words(&message.buffer().to_vec()).next().expect("a message contains one word")
}
