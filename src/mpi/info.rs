//! Info objects: ordered key-value hints.

use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, Result};
use ferry_config::INITIAL_ERRHANDLER_VARIABLE;
use ferry_sys::c_string;
use ferry_sys::c_string::count_bytes;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

pub const ENV: Handle<Info> = Handle::new(1);

/// The entry by which objects report the memory that they can work on.
pub fn get_memory_kinds_entry() -> (&'static str, &'static str) {
    let kinds = match ferry_memory::cuda::is_available() {
        true => "mpi,system,cuda,cuda:device,cuda:host,cuda:managed",
        false => "mpi,system",
    };
    ("mpi_memory_alloc_kinds", kinds)
}

const MAX_KEY_BYTES: usize = 255;
const MAX_VALUE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Info {
    handle: Cell<Handle<Self>>,
    /// In the order in which the keys were first set.
    entries: RefCell<IndexMap<String, String, FxBuildHasher>>,
}

impl Kind for Info {
    const NOUN: &str = "info object";
    const NULL_NAME: &str = "MPI_INFO_NULL";
    const CLASS: Class = Class::Info;
}

define_table!(Info);

impl Object for Info {
    const PREDEFINED: usize = 1;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Info {
    pub fn from_entries(
        entries: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) -> Rc<Self> {
        let info = Self::default();
        for (key, value) in entries {
            info.insert(key, value);
        }
        Rc::new(info)
    }

    /// Truncates a `value` that would not fit in an application's buffer.
    pub fn insert(&self, key: impl Display, value: impl Display) {
        let mut value = value.to_string();
        value.truncate(c_string::truncate(&value, MAX_VALUE_BYTES).len());
        self.entries.borrow_mut().insert(key.to_string(), value);
    }

    pub fn retain(&self, keeps_key: impl Fn(&str) -> bool) {
        self.entries.borrow_mut().retain(|key, _| keeps_key(key));
    }

    pub fn get_value(&self, key: &str) -> Option<String> {
        self.entries.borrow().get(key).cloned()
    }

    /// `None` if `key` is absent or its value is not a valid `T`. Surrounding whitespace is
    /// ignored.
    pub fn parse_value<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.entries.borrow().get(key)?.trim().parse().ok()
    }
}

pub const INITIAL_ERRHANDLER_KEY: &str = "mpi_initial_errhandler";

pub(super) fn predefine(mpi: &Mpi) {
    Info::table(mpi).predefine(ENV, Some(describe_process()));
}

/// Adds to `MPI_INFO_ENV` what is known once the job is joined.
pub(super) fn describe_job(mpi: &Mpi, size: u32) {
    if let Some(env) = Info::table(mpi).find(ENV) {
        env.insert("maxprocs", size);
    }
}

fn describe_process() -> Rc<Info> {
    let mut arguments = std::env::args_os().map(|argument| c_string::decode(argument.as_bytes()));
    let entries = [
        ("command", arguments.next()),
        (
            "argv",
            Some(arguments.collect::<Vec<_>>().join(" ")).filter(|arguments| !arguments.is_empty()),
        ),
        ("host", Some(ferry_bootstrap::job::get_host_name())),
        ("arch", Some(std::env::consts::ARCH.to_owned())),
        (
            "wdir",
            std::env::current_dir()
                .ok()
                .map(|directory| c_string::decode(directory.as_os_str().as_bytes())),
        ),
        (
            INITIAL_ERRHANDLER_KEY,
            std::env::var(INITIAL_ERRHANDLER_VARIABLE).ok().filter(|name| !name.is_empty()),
        ),
    ];
    Info::from_entries(entries.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

fn check_key(key: &str) -> Result<()> {
    if (1..=MAX_KEY_BYTES).contains(&count_bytes(key)) {
        return Ok(());
    }
    let rule = format_args!("a key has 1 to {MAX_KEY_BYTES}");
    Err(Error::argument(
        Class::InfoKey,
        "key",
        format_args!("{} bytes long", count_bytes(key)),
        rule,
    ))
}

pub fn create(_: &Mpi) -> Result<Rc<Info>> {
    Ok(Rc::default())
}

/// Reads the process's own command line, so `argc` and `argv` are not needed.
pub fn create_env(_: &Mpi) -> Result<Rc<Info>> {
    Ok(describe_process())
}

pub fn dup(_: &Mpi, info: &Rc<Info>) -> Result<Rc<Info>> {
    Ok(Rc::new(Info { handle: Cell::default(), entries: info.entries.clone() }))
}

pub fn free(mpi: &Mpi, info: &Rc<Info>) -> Result<()> {
    if info.handle.get() == ENV {
        let rule = "a predefined info object cannot be freed";
        return Err(Error::argument(Class::Info, "info", "MPI_INFO_ENV", rule));
    }
    Info::table(mpi).release(info);
    Ok(())
}

pub fn set(_: &Mpi, info: &Rc<Info>, key: &str, value: &str) -> Result<()> {
    check_key(key)?;
    if count_bytes(value) > MAX_VALUE_BYTES {
        let length = format_args!("{} bytes long", count_bytes(value));
        let rule = format_args!("a value has at most {MAX_VALUE_BYTES}");
        return Err(Error::argument(Class::InfoValue, "value", length, rule));
    }
    info.insert(key, value);
    Ok(())
}

pub fn delete(_: &Mpi, info: &Rc<Info>, key: &str) -> Result<()> {
    check_key(key)?;
    info.entries.borrow_mut().shift_remove(key).map(drop).ok_or_else(|| {
        let rule = "the info object has no such key";
        Error::argument(Class::InfoNokey, "key", format_args!("{key:?}"), rule)
    })
}

/// Implements `MPI_Info_get` and `MPI_Info_get_string`. The ABI truncates the value to the buffer.
pub fn get(_: &Mpi, info: &Rc<Info>, key: &str) -> Result<Option<String>> {
    check_key(key)?;
    Ok(info.get_value(key))
}

pub fn get_valuelen(mpi: &Mpi, info: &Rc<Info>, key: &str) -> Result<Option<usize>> {
    Ok(get(mpi, info, key)?.map(|value| count_bytes(&value)))
}

pub fn get_nkeys(_: &Mpi, info: &Rc<Info>) -> Result<usize> {
    Ok(info.entries.borrow().len())
}

pub fn get_nthkey(_: &Mpi, info: &Rc<Info>, n: i32) -> Result<String> {
    let entries = info.entries.borrow();
    let entry = usize::try_from(n).ok().and_then(|n| entries.get_index(n));
    entry.map(|(key, _)| key.clone()).ok_or_else(|| {
        let key_count = entries.len();
        let rule = format_args!("it must be at least 0 and below the number of keys, {key_count}");
        Error::argument(Class::Arg, "n", n, rule)
    })
}
