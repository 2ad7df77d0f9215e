//! The tool interface. It works at any time, and its errors never reach an error handler.

pub mod control;
pub mod performance;

use crate::Mpi;
use crate::process::define_global;
use ferry_config::DECLARATIONS;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

/// The `MPI_T_ERR_` codes that Ferry returns.
#[derive(Clone, Copy, PartialEq)]
pub enum ToolError {
    Invalid,
    InvalidHandle,
    InvalidIndex,
    InvalidName,
    InvalidSession,
    NotInitialized,
    SetNever,
    NoStartStop,
    NoWrite,
}

pub type ToolResult<T = ()> = Result<T, ToolError>;

#[derive(Default)]
pub struct Tools {
    /// Calls of `MPI_T_init_thread` that `MPI_T_finalize` has not yet matched.
    init_count: Cell<usize>,
    handle_count: Cell<usize>,
    /// The index of the setting that each handle refers to.
    controls: RefCell<BTreeMap<usize, usize>>,
    sessions: RefCell<BTreeMap<usize, performance::Session>>,
}

define_global!(Tools);

impl Tools {
    pub fn start(&self) {
        self.init_count.update(|count| count + 1);
    }

    pub fn require_started(&self) -> ToolResult {
        if self.init_count.get() > 0 { Ok(()) } else { Err(ToolError::NotInitialized) }
    }

    /// Only after [`Self::require_started`].
    pub fn finish(&self) {
        self.init_count.update(|count| count - 1);
        if self.init_count.get() == 0 {
            self.controls.take();
            self.sessions.take();
        }
    }

    /// Never the same twice, and never null or `MPI_T_PVAR_ALL_HANDLES`.
    fn new_handle(&self) -> usize {
        self.handle_count.update(|count| count + 1);
        self.handle_count.get() + 1
    }
}

pub struct Category {
    pub name: &'static str,
    pub description: &'static str,
    /// It contains the variables with indices below these.
    pub controls: usize,
    pub counters: usize,
}

pub fn list_categories(mpi: &Mpi) -> [Category; 2] {
    [
        Category {
            name: "settings",
            description: "Ferry's settings, which can be written until MPI starts.",
            controls: DECLARATIONS.len(),
            counters: 0,
        },
        Category {
            name: "statistics",
            description: "The counters that FERRY_STATS prints.",
            controls: 0,
            counters: performance::list_variables(mpi).len(),
        },
    ]
}

pub fn get_by_index<T>(items: impl IntoIterator<Item = T>, index: i32) -> ToolResult<T> {
    let found = usize::try_from(index).ok().and_then(|index| items.into_iter().nth(index));
    found.ok_or(ToolError::InvalidIndex)
}
