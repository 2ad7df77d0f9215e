//! The standard's objects and rules, independent of any ABI.
//!
//! Each MPI function is a plain function here that takes [`Mpi`] first. The function table names
//! it, and the generated entry point converts and checks its arguments.
//!
//! # Layers
//!
//! A module imports only modules that precede it in this list, which a unit test checks.
//!
//! 1. Errors and process state: `error_class`, `error`, `abi_conflict`, `name`, `opaque`,
//!    `process`, `handle`, `snapshot`, `lifecycle`, `error_code`
//! 2. Objects: `node_memory`, `attribute`, `info`, `errhandler`, `datatype`, `status`, `arguments`,
//!    `buffers`, `device_memory`, `op`, `group`, `comm`, `session`, `pack`, `environment`
//! 3. Progress and requests: `progress`, `request`, `progress_thread`, `drain`
//! 4. Point-to-point: `point_to_point`
//! 5. Collectives: `collective`, `topology`
//! 6. Built on collectives: `window`, `file`, `dynamic`, `comm_create`
//! 7. Tools: `hooks`, `check`, `profile`, `tool`, `statistics`, `stall`, `status_server`
//! 8. Top: `error_dispatch`, `startup`
//!
//! Each subsystem keeps its state in a static that an `&Mpi` unlocks. The progress loop reaches
//! higher layers only through the hooks that `startup` installs.

pub mod abi_conflict;
pub mod arguments;
pub mod attribute;
pub mod buffers;
mod check;
pub mod collective;
pub mod comm;
pub mod comm_create;
pub mod datatype;
mod device_memory;
mod drain;
pub mod dynamic;
pub mod environment;
pub mod errhandler;
pub mod error;
pub mod error_class;
pub mod error_code;
pub mod error_dispatch;
pub mod file;
pub mod group;
pub mod handle;
pub mod hooks;
pub mod info;
pub mod lifecycle;
mod name;
mod node_memory;
pub mod op;
mod opaque;
pub mod pack;
pub mod point_to_point;
mod process;
mod profile;
mod progress;
mod progress_thread;
pub mod request;
pub mod session;
pub mod snapshot;
mod stall;
pub mod startup;
mod statistics;
pub mod status;
mod status_server;
pub mod tool;
pub mod topology;
pub mod window;

#[cfg(test)]
mod layer_tests;

pub use error::{Class, Error, Result};
pub use handle::Handle;
pub use process::Mpi;

/// The core's values for the standard's special ranks and tags. Each ABI converts its own.
pub const ANY_SOURCE: i32 = ferry_protocol::ANY_SOURCE;
pub const ANY_TAG: i32 = ferry_protocol::ANY_TAG;
pub const PROC_NULL: i32 = -3;
pub const ROOT: i32 = -4;
pub const UNDEFINED: i32 = -32766;
