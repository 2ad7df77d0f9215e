//! Sessions, and the process sets from which they create groups.

use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::error::ScopeKind;
use crate::group::Group;
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::info::{Info, get_memory_kinds_entry};
use crate::lifecycle::ThreadLevel;
use crate::opaque::OpaqueSlot;
use crate::{Class, Error, Handle, Mpi, Result};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

const THREAD_LEVEL_KEY: &str = "thread_level";
const THREAD_LEVELS: [(&str, ThreadLevel); 4] = [
    ("MPI_THREAD_SINGLE", ThreadLevel::Single),
    ("MPI_THREAD_FUNNELED", ThreadLevel::Funneled),
    ("MPI_THREAD_SERIALIZED", ThreadLevel::Serialized),
    ("MPI_THREAD_MULTIPLE", ThreadLevel::Multiple),
];

pub struct Session {
    handle: Cell<Handle<Self>>,
    thread_level: &'static str,
    errhandler: RefCell<Rc<Errhandler>>,
    pub(crate) bsend_buffer: OpaqueSlot,
    /// The members of each communicator created from the session's groups, keyed by its disconnect
    /// context. Communicators derived from those add no members.
    pub(crate) connected_groups: RefCell<FxHashMap<u64, Rc<Group>>>,
}

impl Kind for Session {
    const NOUN: &str = "session";
    const NULL_NAME: &str = "MPI_SESSION_NULL";
    const CLASS: Class = Class::Session;
}

define_table!(Session);

impl Object for Session {
    const PREDEFINED: usize = 0;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Session {
    pub(crate) fn new(thread_level: &'static str, errhandler: &Rc<Errhandler>) -> Rc<Self> {
        Rc::new(Self {
            handle: Cell::default(),
            thread_level,
            errhandler: RefCell::new(errhandler.clone()),
            bsend_buffer: OpaqueSlot::new(),
            connected_groups: RefCell::default(),
        })
    }

    /// The session that `group` derives from, unless it has been freed.
    pub(crate) fn from_group(group: &Group) -> Option<Rc<Self>> {
        group.session()?.downcast().ok()
    }

    pub fn errhandler(&self) -> Rc<Errhandler> {
        self.errhandler.borrow().clone()
    }

    /// Makes the session's finalization wait for the members of `comm`.
    pub(super) fn connect(&self, mpi: &Mpi, comm: &Comm) {
        let mut sides = [comm.group(), comm.peers()];
        sides.sort_by_key(|side| side.first_name(mpi));
        let members = match comm.is_inter() {
            true => Group::from_processes(mpi, sides.into_iter().flat_map(|side| side.processes())),
            false => comm.group().clone(),
        };
        self.connected_groups.borrow_mut().insert(comm.disconnect_context(), members);
    }

    pub(super) fn disconnect(&self, comm: &Comm) {
        self.connected_groups.borrow_mut().remove(&comm.disconnect_context());
    }
}

pub(crate) fn parse_thread_level(info: Option<&Rc<Info>>) -> Result<(&'static str, ThreadLevel)> {
    let [.., highest] = THREAD_LEVELS;
    let Some(requested) = info.and_then(|info| info.get_value(THREAD_LEVEL_KEY)) else {
        return Ok(highest);
    };
    THREAD_LEVELS.into_iter().find(|level| level.0 == requested.trim()).ok_or_else(|| {
        let names = THREAD_LEVELS.map(|level| level.0).join(", ");
        let value = format_args!("an info object with {THREAD_LEVEL_KEY}={requested:?}");
        Error::argument(Class::InfoValue, "info", value, format_args!("use one of {names}"))
    })
}

pub fn get_info(_: &Mpi, session: &Rc<Session>) -> Result<Rc<Info>> {
    Ok(Info::from_entries([(THREAD_LEVEL_KEY, session.thread_level), get_memory_kinds_entry()]))
}

pub fn get_errhandler(_: &Mpi, session: &Rc<Session>) -> Result<Rc<Errhandler>> {
    Ok(session.errhandler())
}

pub fn set_errhandler(_: &Mpi, session: &Rc<Session>, errhandler: &Rc<Errhandler>) -> Result<()> {
    errhandler.check_object_kind(Session::NOUN)?;
    session.errhandler.replace(errhandler.clone());
    Ok(())
}

pub fn count_process_sets(_: &Mpi, _: &Rc<Session>) -> Result<usize> {
    Ok(PROCESS_SETS.len())
}

pub fn process_set_name(n: usize) -> Result<&'static str> {
    PROCESS_SETS.get(n).copied().ok_or_else(|| {
        let rule = format_args!("there are {} process sets, from 0 on", PROCESS_SETS.len());
        Error::argument(Class::Arg, "n", n, rule)
    })
}

pub fn process_set_info(mpi: &Mpi, session: &Rc<Session>, name: &str) -> Result<Rc<Info>> {
    Ok(Info::from_entries([("mpi_size", group(mpi, session, name)?.size())]))
}

pub fn group(mpi: &Mpi, session: &Rc<Session>, name: &str) -> Result<Rc<Group>> {
    let job = mpi.job();
    let [world, own] = PROCESS_SETS;
    let group = match name {
        _ if name.eq_ignore_ascii_case(world) => Group::consecutive(mpi, 0, job.size),
        _ if name.eq_ignore_ascii_case(own) => Group::consecutive(mpi, job.rank, 1),
        _ => {
            let rule = format_args!("the process sets are {world} and {own}");
            return Err(Error::argument(Class::Arg, "pset_name", format_args!("{name:?}"), rule));
        }
    };
    Ok(group.with_session(Some(session.clone())))
}

impl Error {
    pub fn on_session(self, session: Option<Rc<Session>>) -> Self {
        let Some(session) = session else { return self };
        self.with_scope(ScopeKind::Session, Some(session))
    }
}
