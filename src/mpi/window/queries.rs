//! Window queries.

use super::{Flavor, Window};
use crate::errhandler::{ARE_FATAL, Errhandler};
use crate::group::Group;
use crate::handle::Kind;
use crate::{Class, Error, Mpi, Result, name};
use std::rc::Rc;

pub fn get_group(_: &Mpi, window: &Rc<Window>) -> Result<Rc<Group>> {
    Ok(window.comm.group().clone())
}

/// Even `MPI_WIN_NULL` has a name.
pub fn get_name(_: &Mpi, window: Option<&Rc<Window>>) -> Result<String> {
    Ok(window.map_or(Window::NULL_NAME.into(), |window| window.name.borrow().to_string()))
}

pub fn set_name(_: &Mpi, window: &Rc<Window>, name: &str) -> Result<()> {
    window.name.replace(name::normalize(name));
    Ok(())
}

/// The size, displacement unit and local address of the segment of `rank`. The size is 0 if it is
/// not mapped.
pub fn shared_query(_: &Mpi, window: &Rc<Window>, rank: i32) -> Result<(usize, usize, *mut u8)> {
    if window.flavor == Flavor::Dynamic {
        let rule = "a dynamic window has no memory to share";
        return Err(Error::argument(Class::RmaFlavor, "win", window, rule));
    }
    let find_first_nonempty = || window.segments.iter().position(|it| it.size > 0);
    let rank = window.validate_rank(rank, "rank")?.or_else(find_first_nonempty);
    let segment = &window.segments[rank.unwrap_or(0)];
    Ok(match segment.is_mapped {
        true => (segment.size, segment.disp_unit, segment.base),
        false => (0, segment.disp_unit, std::ptr::null_mut()),
    })
}

pub fn set_errhandler(_: &Mpi, window: &Rc<Window>, errhandler: &Rc<Errhandler>) -> Result<()> {
    errhandler.check_object_kind(Window::NOUN)?;
    window.errhandler.replace(Some(errhandler.clone()));
    Ok(())
}

pub fn get_errhandler(mpi: &Mpi, window: &Rc<Window>) -> Result<Rc<Errhandler>> {
    window
        .errhandler
        .borrow()
        .clone()
        .map_or_else(|| Errhandler::table(mpi).get(ARE_FATAL, "errhandler"), Ok)
}
