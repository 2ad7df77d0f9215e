//! The collective steps that the constructors of communicators share.

use super::{Team, synchronize};
use crate::comm::{Comm, wire};
use crate::{Class, Error, Mpi, Result};
use ferry_bootstrap::launcher_protocol::encode;
use std::rc::Rc;

impl Comm {
    /// [`Self::next_context`], after all members have called the constructor.
    pub fn agree_on_context(self: &Rc<Self>, mpi: &Mpi) -> Result<u64> {
        let context = self.next_context();
        synchronize(mpi, self).map(|()| context)
    }
}

/// Runs `fetch` on rank `leader`, and broadcasts its result or error to `team`.
pub fn broadcast_from_leader(
    mpi: &Mpi,
    team: Team,
    leader: usize,
    fetch: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    type LeaderResult = std::result::Result<Vec<u8>, (usize, String)>;
    if team.own_rank() == leader {
        let fetched = fetch();
        let leader_result =
            fetched.as_ref().map_err(|error| (error.class as usize, &error.message));
        return team.broadcast(mpi, &mut encode(&leader_result), leader).and(fetched);
    }
    let mut leader_result = Vec::new();
    team.broadcast(mpi, &mut leader_result, leader)?;
    wire::decode::<LeaderResult>(&leader_result)?.map_err(|(class, message)| {
        Error::new(Class::ALL[class], format_args!("at rank {leader} of this group, {message}"))
    })
}
