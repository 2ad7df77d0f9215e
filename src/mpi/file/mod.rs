//! Files.
//!
//! An access (`access`) converts its data to the file's representation (`datarep`), maps it to file
//! offsets through the `view`, and transfers it directly (`independent`) or through aggregators
//! (`two_phase`). Only `storage` and `striping` call the file system. Every collective call ends in an
//! `agreement`, which propagates one rank's error to all ranks.

mod access;
mod agreement;
mod batch;
mod coverage;
pub mod datarep;
mod hints;
mod independent;
mod lock_scope;
mod mode;
mod open;
mod pointer_server;
mod position;
mod shared_pointer;
mod size;
mod split;
mod storage;
mod striping;
mod two_phase;
mod view;

pub use access::{Direction, Direction::*, Start, Start::*};
pub use access::{access, access_all, start_access, start_access_all};
pub use hints::{get_info, set_info};
pub use mode::{Mode, Modes};
pub use open::{close, delete, open};
pub use position::*;
pub use size::{get_size, preallocate, set_size, sync};
pub use split::{begin, end};
pub use view::{get_type_extent, get_view, set_view};

use crate::comm::Comm;
use crate::errhandler::{self, Errhandler};
use crate::error::ScopeKind;
use crate::group::Group;
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::process::define_global;
use crate::{Class, Error, Handle, Mpi, Result};
use ferry_memory::StagingPool;
use ferry_protocol::{TransferId, Unmatched};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub struct File {
    handle: Cell<Handle<Self>>,
    /// A private copy of the communicator that opened it.
    comm: Rc<Comm>,
    modes: Modes,
    storage: storage::Storage,
    view: RefCell<Rc<view::View>>,
    /// The individual file pointer, in etypes.
    position: Cell<usize>,
    shared_pointer: shared_pointer::SharedPointer,
    is_atomic: Cell<bool>,
    hints: Cell<hints::Hints>,
    split: Cell<Option<split::ActiveSplit>>,
    errhandler: RefCell<Rc<Errhandler>>,
}

/// State shared by all files of this process.
#[derive(Default)]
pub struct FileGlobals {
    /// The handler of `MPI_FILE_NULL`, once the application has set one.
    errhandler: RefCell<Option<Rc<Errhandler>>>,
    datareps: datarep::DatarepRegistry,
    staging_pool: StagingPool,
}

define_global!(FileGlobals);

/// The name of the file whose private communicator is `comm`.
pub fn find_name_by_comm(mpi: &Mpi, comm: &Rc<Comm>) -> Option<String> {
    let file = File::table(mpi).find_by(|file| Rc::ptr_eq(&file.comm, comm))?;
    Some(format!("file {:?}", file.storage.path()))
}

impl Kind for File {
    const NOUN: &str = "file";
    const NULL_NAME: &str = "MPI_FILE_NULL";
    const CLASS: Class = Class::File;
}

define_table!(File);

impl Object for File {
    const PREDEFINED: usize = 0;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl File {
    fn view(&self) -> Rc<view::View> {
        self.view.borrow().clone()
    }
}

/// `None` is `MPI_FILE_NULL`, whose handler new files inherit.
pub fn get_errhandler(mpi: &Mpi, file: Option<&Rc<File>>) -> Result<Rc<Errhandler>> {
    let file_handler = file.map(|file| file.errhandler.borrow().clone());
    let handler = file_handler.or_else(|| FileGlobals::get_global(mpi).errhandler.borrow().clone());
    handler.map_or_else(|| Errhandler::table(mpi).get(errhandler::RETURN, "errhandler"), Ok)
}

pub fn set_errhandler(mpi: &Mpi, file: Option<&Rc<File>>, handler: &Rc<Errhandler>) -> Result<()> {
    handler.check_object_kind(File::NOUN)?;
    match file {
        Some(file) => drop(file.errhandler.replace(handler.clone())),
        None => drop(FileGlobals::get_global(mpi).errhandler.replace(Some(handler.clone()))),
    }
    Ok(())
}

/// Whether `transfer` is the pre-posted receive of a shared pointer's server, which no call waits
/// for.
pub fn is_server_receive(mpi: &Mpi, transfer: TransferId) -> bool {
    let Some(Unmatched::Receive(pattern)) = mpi.engine().get_unmatched(transfer) else {
        return false;
    };
    let is_match = |server: &pointer_server::PointerServer| server.get_request_pattern() == pattern;
    File::table(mpi)
        .find_by(|file| file.shared_pointer.get_server().is_some_and(is_match))
        .is_some()
}

pub fn get_group(_: &Mpi, file: &Rc<File>) -> Result<Rc<Group>> {
    Ok(file.comm.group().clone())
}

pub fn get_amode(_: &Mpi, file: &Rc<File>) -> Result<Modes> {
    Ok(file.modes)
}

pub fn get_atomicity(_: &Mpi, file: &Rc<File>) -> Result<bool> {
    Ok(file.is_atomic.get())
}

pub fn set_atomicity(mpi: &Mpi, file: &Rc<File>, flag: bool) -> Result<()> {
    agreement::run_collective_step(mpi, &file.comm, async |context| {
        agreement::require_same(context, "flag", Ok([flag.into()])).await?;
        let needs_locks = flag && !file.is_atomic.get() && !file.modes.contains(Mode::ReadOnly);
        if !needs_locks
            || context.size == 1
            || lock_scope::are_locks_global(context, &file.storage).await?
        {
            return Ok(());
        }
        let message = format_args!(
            "atomic mode needs fcntl locks that exclude all ranks, and those on {:?} do not: mount \
             NFS without nolock or local_lock, Lustre with flock, or set BeeGFS's \
             tuneUseGlobalFileLocks",
            file.storage.name()
        );
        Err(Error::new(Class::UnsupportedOperation, message))
    })?;
    file.is_atomic.set(flag);
    Ok(())
}

impl Error {
    /// `None` is `MPI_FILE_NULL`.
    pub fn on_file(self, file: Option<Rc<File>>) -> Self {
        self.with_scope(ScopeKind::File, file.map(|file| file as _))
    }
}
