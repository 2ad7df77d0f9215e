//! Wire-up: what a process learns from its launcher.

pub mod address_table;
pub mod foreign_launcher;
pub mod job;
pub mod launcher_protocol;
pub mod layout;
pub mod notices;
pub mod remote_jobs;
pub mod services;
pub mod spawn;
pub mod status;

mod error;
mod launcher;
mod own_launcher;
mod resources;
mod scheduler;

pub use error::{BootstrapError, LaunchError, PmiError};
