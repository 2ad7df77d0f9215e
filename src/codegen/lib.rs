//! Turns the function table into entry points and prototypes.
//!
//! `table` reads the entries, `functions` derives each one's forms, and the other modules print
//! them. `src/codegen/table/README.md` describes the format.

mod c_types;
mod constants;
mod conversions;
mod entry_points;
mod error;
mod fast_paths;
pub mod fortran;
mod functions;
mod header;
mod hooks;
mod kinds;
mod table;
mod unsupported;
mod vendor_headers;

pub use functions::{Chapter, Function, Library, load_chapters};
pub use header::{CALLBACK_TYPES, generate_prototypes};
pub use vendor_headers::generate_vendor_headers;

/// The build script of a library crate: writes `entry_points.rs` into `OUT_DIR`.
pub fn build(library: Library) {
    println!("cargo::rerun-if-changed={}", functions::TABLE_DIRECTORY);
    let output_directory = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let code = entry_points::generate_entry_points(&load_chapters(library))
        + &unsupported::generate_entry_points(library);
    std::fs::write(format!("{output_directory}/entry_points.rs"), code)
        .expect("OUT_DIR is writable");
}
