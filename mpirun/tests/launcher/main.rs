//! The `ferry` binary under each of its names, as a user meets it.

mod compiler;
mod harness;
mod joining;
mod libraries;
mod placement;
mod redirection;
mod remote;
mod schedulers;
mod settings;
mod startup;
mod streams;
mod termination;
