//! The names of hardware resource types.

use crate::info::Info;
use crate::{Mpi, Result};
use ferry_sys::cpu_topology::Resource;
use std::rc::Rc;

/// Ferry's name comes first. The others are aliases that applications written for hwloc use.
fn get_type_names(resource: Resource) -> &'static [&'static str] {
    match resource {
        Resource::Package => &["package", "socket"],
        Resource::NumaNode => &["numanode"],
        Resource::L3Cache => &["l3cache"],
        Resource::L2Cache => &["l2cache"],
        Resource::Core => &["core"],
        Resource::HardwareThread => &["hwthread", "pu"],
    }
}

/// The standard requires the form `provider://type`.
pub fn format_uri(resource: Resource) -> String {
    format!("ferry://{}", get_type_names(resource)[0])
}

/// The provider is optional and ignored, and the type is case-insensitive.
fn parse_type_name(uri: &str) -> String {
    uri.split_once("://").map_or(uri, |(_, name)| name).to_ascii_lowercase()
}

pub fn parse_resource(uri: &str) -> Option<Resource> {
    let name = parse_type_name(uri);
    Resource::ALL.into_iter().find(|&resource| get_type_names(resource).contains(&name.as_str()))
}

pub fn is_node_uri(uri: &str) -> bool {
    matches!(parse_type_name(uri).as_str(), "mpi_shared_memory" | "machine")
}

/// Reports for each resource type whether this process is bound to a single instance.
pub fn resource_info(_: &Mpi) -> Result<Rc<Info>> {
    let entry =
        |resource: Resource| (format_uri(resource), resource.get_bound_instance().is_some());
    Ok(Info::from_entries(Resource::ALL.map(entry)))
}
