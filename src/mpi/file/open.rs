//! Opening, closing and deleting.

use super::agreement::{
    agree_on_result, allgather_or_fail, require_equal, run_collective_step, run_on_root,
};
use super::hints::{self, Hints};
use super::shared_pointer::SharedPointer;
use super::storage::{self, Storage};
use super::view::View;
use super::{File, Mode, Modes, striping};
use crate::comm::Comm;
use crate::file::FileGlobals;
use crate::info::Info;
use crate::{Class, Handle, Mpi, Result};
use ferry_sys::lustre::Striping;
use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;

/// File name prefixes with which applications select an MPICH (ROMIO) driver.
const DRIVER_PREFIXES: [&str; 11] = [
    "ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "beegfs:", "pvfs2:", "daos:", "ime:",
    "quobyte:",
];

fn strip_driver_prefix(name: &Path) -> &Path {
    let rest = DRIVER_PREFIXES.iter().find_map(|prefix| {
        let (start, rest) = name.as_os_str().as_bytes().split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
    });
    rest.map_or(name, |rest| Path::new(OsStr::from_bytes(rest)))
}

/// What rank 0 reports about the file that it has opened.
#[derive(Default)]
struct RootReport {
    initial_position: usize,
    is_network: bool,
    striping: Option<Striping>,
}

impl RootReport {
    fn encode(&self, modes: Modes) -> [usize; 5] {
        let (stripe_size, stripe_count) =
            self.striping.map_or((0, 0), |it| (it.stripe_size, it.stripe_count.unwrap_or(0)));
        [modes.0, self.initial_position, self.is_network.into(), stripe_size, stripe_count]
    }

    fn decode([_, initial_position, is_network, stripe_size, stripe_count]: [usize; 5]) -> Self {
        let stripe_count = (stripe_count > 0).then_some(stripe_count);
        let striping = (stripe_size > 0).then_some(Striping { stripe_size, stripe_count });
        Self { initial_position, is_network: is_network != 0, striping }
    }
}

fn open_on_root(
    mpi: &Mpi,
    name: &Path,
    mut modes: Modes,
    info: Option<&Rc<Info>>,
    permissions: u32,
) -> Result<(Storage, RootReport)> {
    if let Some(info) = info.filter(|_| modes.contains(Mode::Create))
        && striping::create_striped_file(mpi, name, info, permissions)
    {
        modes = modes.without(Mode::Exclusive);
    }
    let storage = open_storage(mpi, name, modes, Some(permissions))?;
    let report = RootReport {
        initial_position: if modes.contains(Mode::Append) { storage.size(mpi)? } else { 0 },
        is_network: storage.is_network(),
        striping: storage.get_striping(mpi),
    };
    Ok((storage, report))
}

fn open_storage(
    mpi: &Mpi,
    name: &Path,
    modes: Modes,
    create_permissions: Option<u32>,
) -> Result<Storage> {
    let mut options = OpenOptions::new();
    options.read(true).write(!modes.contains(Mode::ReadOnly));
    if let Some(permissions) = create_permissions.filter(|_| modes.contains(Mode::Create)) {
        options.create(true).create_new(modes.contains(Mode::Exclusive)).mode(permissions);
    }
    // `mmap` needs a readable descriptor, so a write-only file is also opened for reading if
    // permitted.
    Storage::open(mpi, name, &options).or_else(|error| match error.class {
        Class::Access if modes.contains(Mode::WriteOnly) => {
            Storage::open(mpi, name, options.read(false))
        }
        _ => Err(error),
    })
}

/// Opens the file that rank 0 has opened or created.
fn open_existing(
    mpi: &Mpi,
    name: &Path,
    modes: Modes,
    is_network: bool,
    permissions: u32,
) -> Result<Storage> {
    open_storage(mpi, name, modes, None).or_else(|error| match error.class {
        // The create flag bypasses a cached failed lookup. On a node-local disk it would create a
        // second file.
        Class::NoSuchFile
            if is_network
                && modes.contains(Mode::Create)
                && storage::is_in_network_directory(mpi, name) =>
        {
            open_storage(mpi, name, modes.without(Mode::Exclusive), Some(permissions))
        }
        _ => Err(error),
    })
}

pub fn open(
    mpi: &'static Mpi,
    parent: &Rc<Comm>,
    name: &Path,
    modes: Modes,
    info: Option<&Rc<Info>>,
) -> Result<Rc<File>> {
    parent.require_intra("comm")?;
    let comm = parent.dup_internal(mpi)?;
    let name = strip_driver_prefix(name);
    let octal =
        info.and_then(|info| u32::from_str_radix(info.get_value("file_perm")?.trim(), 8).ok());
    let permissions = octal.unwrap_or(0o666);
    let (storage, report, shared_pointer) = run_collective_step(mpi, &comm, async |context| {
        // Rank 0 creates the file before the other ranks open it.
        let mut root_storage = None;
        let created = modes.validate().and_then(|()| {
            let is_root = context.rank == 0;
            let opened = is_root.then(|| open_on_root(mpi, name, modes, info, permissions));
            let report;
            (root_storage, report) = opened.transpose()?.unzip();
            Ok(report.unwrap_or_default().encode(modes))
        });
        let gathered = allgather_or_fail(context, created).await?;
        require_equal("amode", gathered.iter().map(|[modes, ..]| modes))?;
        let (mut storage, report) = (None, RootReport::decode(gathered[0]));
        let opened = root_storage
            .map_or_else(|| open_existing(mpi, name, modes, report.is_network, permissions), Ok);
        agree_on_result(context, opened.map(|opened| storage = Some(opened))).await?;
        let shared_pointer =
            SharedPointer::create(mpi, &comm, context, report.initial_position).await?;
        Ok((storage.expect("every rank has opened it"), report, shared_pointer))
    })?;
    let node_count = comm.group().nodes(mpi).map_or(1, |nodes| nodes.count());
    let file = Rc::new(File {
        handle: Cell::default(),
        modes,
        view: RefCell::new(View::new_byte_view(mpi)?),
        position: Cell::new(report.initial_position),
        shared_pointer,
        is_atomic: Cell::new(false),
        hints: Cell::new(Hints::new(storage.is_local(), report.striping, comm.size(), node_count)),
        split: Cell::new(None),
        errhandler: RefCell::new(super::get_errhandler(mpi, None)?),
        comm,
        storage,
    });
    hints::set_info(mpi, &file, info)?;
    Ok(file)
}

/// The file is closed even if this fails.
pub fn close(mpi: &Mpi, handle: &mut Handle<File>) -> Result<()> {
    let file = File::table(mpi).get(*handle, "fh")?;
    let result = run_collective_step(mpi, &file.comm, async |context| {
        let flushed = agree_on_result(context, file.storage.flush(mpi)).await;
        if file.modes.contains(Mode::DeleteOnClose) {
            run_on_root(context, || match storage::remove_file(mpi, file.storage.path()) {
                Err(error) if error.class != Class::NoSuchFile => Err(error),
                _ => Ok(0),
            })
            .await?;
        }
        flushed
    });
    file.shared_pointer.close(mpi);
    File::table(mpi).release(&file);
    *handle = Handle::NULL;
    FileGlobals::get_global(mpi).staging_pool.free_idle_buffers();
    result
}

pub fn delete(mpi: &Mpi, name: &Path) -> Result<()> {
    storage::remove_file(mpi, strip_driver_prefix(name))
}
