//! Functions that are about the ABI itself, or whose C form no kind describes.

mod attached_buffers;
mod attributes;
mod datatypes;
mod dynamic;
mod extensions;
mod file_view;
mod info_strings;
mod process;
mod process_sets;
mod requests;
mod status_fields;

pub use attached_buffers::*;
pub use attributes::*;
pub use datatypes::*;
pub use dynamic::*;
pub use extensions::*;
pub use file_view::*;
pub use info_strings::*;
pub use process::*;
pub use process_sets::*;
pub use requests::*;
pub use status_fields::*;
