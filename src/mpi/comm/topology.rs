//! What the neighborhood collectives need of a communicator's virtual topology.

use super::Comm;
use crate::{Class, Result};
use std::any::Any;

pub trait VirtualTopology: Any {
    fn neighbors(&self) -> &Neighbors;

    fn is_cartesian(&self) -> bool;
}

/// The peers of the neighborhood collectives, in the standard's order, including `PROC_NULL`.
#[derive(Default)]
pub struct Neighbors {
    pub sources: Vec<i32>,
    pub destinations: Vec<i32>,
}

impl Neighbors {
    pub(crate) fn symmetric(ranks: Vec<i32>) -> Self {
        Self { sources: ranks.clone(), destinations: ranks }
    }
}

impl Comm {
    pub(crate) fn virtual_topology(&self) -> Option<&dyn VirtualTopology> {
        self.topology.get().map(|topology| &**topology)
    }

    pub(crate) fn neighbors(&self) -> Result<&Neighbors> {
        let missing = || self.make_argument_error(Class::Topology, "comm", "it has no topology");
        self.virtual_topology().map(VirtualTopology::neighbors).ok_or_else(missing)
    }

    pub(crate) fn is_cartesian(&self) -> bool {
        self.virtual_topology().is_some_and(VirtualTopology::is_cartesian)
    }
}
