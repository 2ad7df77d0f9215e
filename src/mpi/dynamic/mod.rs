//! Dynamic processes: spawning, ports, joining and service names.
//!
//! Each connection method gives two leaders a [`bootstrap_socket`]. Over it they exchange the peer
//! descriptors of their groups ([`connect_groups`]), whose members then connect directly over TCP.

mod bootstrap_socket;
mod disconnect;
mod ports;
mod services;
mod spawn;
mod wire_up;

pub use disconnect::{check_disconnected_peers, disconnect_remote_jobs};
pub use ports::{accept, close_port, connect, join, open_port};
pub use services::{lookup_name, publish_name, unpublish_name};
pub use spawn::{
    Command, connect_to_parent, get_parent, record_disconnect, release_if_parent, spawn,
};
pub use wire_up::connect_groups;

use crate::comm::Comm;
use crate::group::ProcessId;
use crate::process::define_global;
use ferry_bootstrap::remote_jobs::PeerDescriptor;
use ferry_bootstrap::services::Publication;
use ferry_transport::Port;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

#[derive(Default)]
pub struct DynamicProcessState {
    /// Created when the inter-job transport is opened.
    local_descriptor: OnceCell<PeerDescriptor>,
    ports: RefCell<FxHashMap<String, Rc<RefCell<Port>>>>,
    published: RefCell<FxHashMap<String, Publication>>,
    parent: RefCell<Option<Rc<Comm>>>,
    /// The processes of other jobs with which a communicator was disconnected.
    disconnected: RefCell<FxHashSet<ProcessId>>,
}

define_global!(DynamicProcessState);
