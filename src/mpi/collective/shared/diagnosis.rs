//! Finding collective calls that do not match, from what the ranks have published.

use crate::Mpi;
use crate::collective::match_key::Signature;
use crate::comm::{Comm, Communicators, Segment};
use ferry_transport::segment::Mismatch;
use std::cell::RefCell;
use std::rc::Rc;

fn find_in_segments(
    mpi: &Mpi,
    describe: impl Fn(&Segment) -> Option<String>,
) -> Option<(Rc<Comm>, String)> {
    let description = RefCell::new(None);
    let comm = Communicators::get_global(mpi).find_matching(|comm| {
        let segments = [&comm.segments.blocking, &comm.segments.nonblocking];
        let subgroups =
            comm.segments.blocking.subgroups.get().into_iter().flat_map(|slots| slots.iter());
        let mut segments = segments.into_iter().chain(subgroups).filter_map(|slot| slot.get());
        description.replace(segments.find_map(|segment| describe(segment)));
        description.borrow().is_some()
    });
    comm.zip(description.take())
}

/// A communicator on which another rank's calls differ from this rank's, and how.
pub fn find_mismatched_step(mpi: &Mpi) -> Option<(Rc<Comm>, String)> {
    find_in_segments(mpi, |segment| {
        let (member, mismatch) = segment.channel.find_mismatch()?;
        let (other, own) = (segment.processes[member], mpi.own_process());
        Some(match mismatch {
            Mismatch::Signatures(other_call, own_call) => {
                let [other_call, own_call] = [other_call, own_call].map(Signature::from_bits);
                format!("rank {other} called {other_call}, but rank {own} called {own_call}")
            }
            Mismatch::EarlierCall => {
                format!("ranks {other} and {own} made different calls more than 32 collectives ago")
            }
        })
    })
}

/// Once all ranks have entered `MPI_Finalize`: a communicator on which another rank has made fewer
/// calls than this one, with that rank and the name of the last call.
pub fn find_unread_step(mpi: &Mpi) -> Option<(Rc<Comm>, u32, String)> {
    let reader = std::cell::Cell::new(0);
    let (comm, name) = find_in_segments(mpi, |segment| {
        let (member, signature) = segment.channel.find_unread()?;
        reader.set(segment.processes[member]);
        Some(Signature::from_bits(signature).to_string())
    })?;
    Some((comm, reader.get(), name))
}
