//! How the windows that have RDMA were accessed, for `FERRY_STATS`.

use crate::Mpi;
use crate::process::define_global;
use std::cell::Cell;

#[derive(Clone, Copy)]
pub enum Method {
    Rdma,
    Messages,
}

/// Indexed by [`Method`].
#[derive(Default)]
pub struct MethodCounts {
    operations: [Cell<u64>; 2],
    locks: [Cell<u64>; 2],
}

define_global!(MethodCounts);

impl MethodCounts {
    pub(super) fn count_operation(mpi: &Mpi, method: Method) {
        Self::get_global(mpi).operations[method as usize].update(|count| count + 1);
    }

    pub(super) fn count_lock(mpi: &Mpi, method: Method) {
        Self::get_global(mpi).locks[method as usize].update(|count| count + 1);
    }

    pub fn format_rows(mpi: &Mpi) -> impl Iterator<Item = String> {
        let Self { operations, locks } = Self::get_global(mpi);
        [("operations", operations), ("locks", locks)].into_iter().filter_map(|(name, counts)| {
            let [rdma, messages] = counts.each_ref().map(Cell::get);
            (rdma + messages > 0)
                .then(|| format!("window {name}: {rdma} by RDMA, {messages} by messages"))
        })
    }
}
