//! A call in progress, and the record of where one was made.

use crate::Mpi;
use crate::comm::Comm;
use crate::hooks::{Argument, CallInfo};
use crate::process::define_global;
use ferry_report::findings::CallReport;
use ferry_sys::recorded_site::{RecordedSite, SiteRecorder};
use serde::{Deserialize, Serialize};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

#[derive(Default)]
struct Sites(RefCell<SiteRecorder>);

define_global!(Sites);

/// A call of some rank. It can be kept, and sent to other ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallOrigin {
    /// In `MPI_COMM_WORLD`.
    pub rank: u32,
    pub function: Rc<str>,
    pub site: Rc<RecordedSite>,
}

impl CallOrigin {
    /// The call that this thread is in. It walks the stack, which takes about two microseconds.
    pub fn capture(mpi: &Mpi, function: &str) -> Self {
        let site = Sites::get_global(mpi).0.borrow_mut().record_current();
        Self { rank: mpi.own_process(), function: function.into(), site }
    }

    /// `detail` is a clause with the values that matter, such as "sends 4 x MPI_INT".
    pub fn describe(&self, detail: impl ToString) -> CallReport<RecordedSite> {
        let (function, site) = (self.function.to_string(), (*self.site).clone());
        CallReport { rank: self.rank, function, site, detail: detail.to_string() }
    }
}

/// Finds the first argument of a variant: `find_argument!(call.info.arguments(), Comm)`.
macro_rules! find_argument {
    ($arguments:expr, $variant:ident) => {
        $arguments.find_map(|(_, argument)| match argument {
            $crate::hooks::Argument::$variant(value) => Some(value),
            _ => None,
        })
    };
}
pub(super) use find_argument;

pub struct Call<'a> {
    pub mpi: &'static Mpi,
    /// Without the `_c` of a large-count variant.
    pub name: &'static str,
    pub info: &'a CallInfo<'a>,
    origin: OnceCell<CallOrigin>,
}

impl<'a> Call<'a> {
    pub fn new(mpi: &'static Mpi, info: &'a CallInfo<'a>) -> Self {
        let name = info.name.strip_suffix("_c").unwrap_or(info.name);
        Self { mpi, name, info, origin: OnceCell::new() }
    }

    pub fn get_origin(&self) -> &CallOrigin {
        self.origin.get_or_init(|| CallOrigin::capture(self.mpi, self.info.name))
    }

    /// The input whose first C parameter is `name`.
    pub fn get_argument(&self, name: &str) -> Option<Argument> {
        self.info.arguments().find(|argument| argument.0 == name).map(|argument| argument.1)
    }

    /// The first communicator, if it is valid.
    pub fn get_comm(&self) -> Option<Rc<Comm>> {
        Comm::table(self.mpi).find(find_argument!(self.info.arguments(), Comm)?)
    }
}
