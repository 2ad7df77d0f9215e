//! Initialization and finalization of a session.

use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::handle::Kind;
use crate::info::Info;
use crate::point_to_point::buffered;
use crate::progress::Awaited;
use crate::session::{Session, parse_thread_level};
use crate::status::Status;
use crate::{Mpi, Result, drain, request};
use ferry_memory::Scratch;
use ferry_protocol::Envelope;
use std::rc::Rc;

pub fn init(
    mpi: &Mpi,
    info: Option<&Rc<Info>>,
    errhandler: &Rc<Errhandler>,
) -> Result<Rc<Session>> {
    errhandler.check_object_kind(Session::NOUN)?;
    let (thread_level, level) = parse_thread_level(info)?;
    super::acquire_for_session(mpi, level)?;
    Ok(Session::new(thread_level, errhandler))
}

/// Until all connected processes arrive, one may still receive a buffered or freed local send.
pub fn finalize(mpi: &'static Mpi, session: &Rc<Session>) -> Result<()> {
    let connected_groups = session.connected_groups.take();
    // Concurrently, since peers may have distributed the communicators over their sessions
    // differently.
    let mut drained_events = Vec::new();
    for (context, members) in connected_groups {
        let drained = request::Event::new(|| Awaited::Tasks);
        drained_events.push(drained.clone());
        let mut request = request::spawn(mpi, async move {
            let reduce_or = async |flag| Ok(reduce_or(mpi, context, &members, flag).await);
            let result = drain::match_transfers(mpi, &members, |_| true, reduce_or).await;
            drained.signal(mpi);
            (Status::EMPTY, result)
        })?;
        request::free(mpi, &mut request)?;
    }
    for drained in &drained_events {
        request::block_on(mpi, request::wait_for_event(mpi, drained));
    }
    drain::complete_matched_transfers(mpi, |_| true);
    buffered::detach(mpi, session)?;
    Session::table(mpi).release(session);
    super::release(mpi);
    Ok(())
}

/// Whether any member passes a true `flag`. It needs no communicator, since that may be freed.
async fn reduce_or(mpi: &Mpi, context: u64, members: &Group, mut flag: bool) -> bool {
    let (rank, size) =
        (members.own_rank().expect("this process created the communicator"), members.size());
    for distance in (0..size.next_power_of_two().ilog2()).map(|round| 1 << round) {
        let source = |rank| mpi.job().world_rank_of(members.process(rank % size)) as i32;
        let from = |rank| Envelope { context, source: source(rank), tag: distance as i32 };
        let [sent, received] = [flag, false].map(|flag| Scratch::from_bytes(&[flag.into()]));
        let receive = mpi.engine().receive(from(rank + size - distance), received.buffer().into());
        let to = members.process((rank + distance) % size);
        let send = mpi.engine().send(to, from(rank), &sent.buffer(), false);
        for transfer in send.into_iter().chain([receive]) {
            request::wait_for_transfer(mpi, transfer).await;
            mpi.engine().transfers.finish(transfer);
        }
        flag |= received.buffer().to_vec() == [1];
    }
    flag
}
