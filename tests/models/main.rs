//! Ferry's own source files for the doorbell, the process lock, shared memory and the rings of
//! windows, run under loom.
//!
//! This crate's root stands in for those of `ferry-sys` and `ferry-transport`. Its `primitives` and
//! `shared_file` forward every access to [`shadow`].

extern crate ferry_sys as real_sys;
extern crate self as ferry_sys;

mod lock;
mod queues;
mod shadow;
mod steps;
mod wakeups;
mod window;

pub use ferry_transport::*;
pub use real_sys::*;

#[allow(dead_code)]
#[path = "../../src/sys/biased_lock.rs"]
pub mod biased_lock;
#[allow(dead_code)]
#[path = "../../src/sys/doorbell.rs"]
pub mod doorbell;
#[allow(dead_code)]
pub mod primitives;
#[allow(dead_code)]
pub mod shared_file;
#[allow(dead_code)]
#[path = "../../src/transport/shm/mod.rs"]
pub mod shm;
