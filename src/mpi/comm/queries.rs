//! Communicator accessors and names.

use super::Comm;
use crate::errhandler::{Errhandler, get_initial};
use crate::group::{Comparison, Group};
use crate::handle::Kind;
use crate::{Mpi, Result, name};
use std::rc::Rc;

#[inline]
pub fn rank(_: &Mpi, comm: &Rc<Comm>) -> Result<usize> {
    Ok(comm.rank())
}

#[inline]
pub fn size(_: &Mpi, comm: &Rc<Comm>) -> Result<usize> {
    Ok(comm.size())
}

pub fn group(_: &Mpi, comm: &Rc<Comm>) -> Result<Rc<Group>> {
    Ok(comm.group.clone())
}

pub fn test_inter(_: &Mpi, comm: &Rc<Comm>) -> Result<bool> {
    Ok(comm.is_inter)
}

pub fn remote_size(_: &Mpi, comm: &Rc<Comm>) -> Result<usize> {
    comm.require_inter("comm").map(|()| comm.peer_count)
}

pub fn remote_group(_: &Mpi, comm: &Rc<Comm>) -> Result<Rc<Group>> {
    comm.require_inter("comm").map(|()| comm.peers.clone())
}

pub fn compare(_: &Mpi, comm1: &Rc<Comm>, comm2: &Rc<Comm>) -> Result<Comparison> {
    if Rc::ptr_eq(comm1, comm2) {
        return Ok(Comparison::Ident);
    }
    let groups = comm1.group.compare(&comm2.group).max(comm1.peers.compare(&comm2.peers));
    Ok(groups.max(Comparison::Congruent))
}

pub fn set_name(_: &Mpi, comm: &Rc<Comm>, name: &str) -> Result<()> {
    comm.name.replace(name::normalize(name));
    Ok(())
}

pub fn get_name(_: &Mpi, comm: Option<&Rc<Comm>>) -> Result<String> {
    Ok(comm.map_or_else(|| Comm::NULL_NAME.to_owned(), |comm| comm.name.borrow().to_string()))
}

pub fn set_errhandler(_: &Mpi, comm: &Rc<Comm>, errhandler: &Rc<Errhandler>) -> Result<()> {
    errhandler.check_object_kind(Comm::NOUN)?;
    comm.set_errhandler(errhandler);
    Ok(())
}

pub fn get_errhandler(mpi: &Mpi, comm: &Rc<Comm>) -> Result<Rc<Errhandler>> {
    Ok(comm.errhandler().unwrap_or_else(|| get_initial(mpi)))
}
