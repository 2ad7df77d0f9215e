//! The hosts that a job may use, and which ranks go to each.

pub mod allocation;
mod error;
pub mod file;
mod local;
pub mod placement;
pub mod slot_table;
pub mod slurm;

pub use error::{EntryError, HostListError};

use ferry_bootstrap::job::get_host_name;
use serde::{Deserialize, Serialize};
use std::net::Ipv6Addr;

pub const MAX_RANK_COUNT: u32 = 131_072;
const MAX_HOST_NAME_BYTES: usize = 255;

/// One entry of a host list. A host may have several entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
    /// For the remote shell.
    pub port: Option<u16>,
}

impl Host {
    pub fn parse_list(list: &str) -> Result<Vec<Self>, EntryError> {
        list.trim_end_matches(',').split(',').map(|entry| Self::parse(entry.trim())).collect()
    }

    pub fn local() -> Self {
        Self { name: get_host_name(), slots: None, max_slots: None, port: None }
    }

    /// Reads `NAME` or `NAME:SLOTS`. Aliases of the local host resolve to its host name.
    pub fn parse(text: &str) -> Result<Self, EntryError> {
        let (name, slots) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((address, "")) => (address, None),
            Some((address, rest)) => (address, Some(rest.strip_prefix(':').unwrap_or(rest))),
            None if text.parse::<Ipv6Addr>().is_ok() => (text, None),
            None => text.split_once(':').map_or((text, None), |(name, n)| (name, Some(n))),
        };
        // So that no remote shell can interpret it as an option or a command.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@:%".contains(c);
        let has_bad_part = name.split('@').any(|part| part.is_empty() || part.starts_with('-'));
        if has_bad_part || name.len() > MAX_HOST_NAME_BYTES || !name.chars().all(is_allowed) {
            return Err(EntryError::InvalidName(name.into()));
        }
        Ok(Self {
            name: if local::is_local_host(name) { get_host_name() } else { name.into() },
            slots: slots.map(parse_slots).transpose()?,
            max_slots: None,
            port: None,
        })
    }

    /// Equal for entries of the same host.
    pub fn key(&self) -> String {
        self.name.to_ascii_lowercase()
    }
}

/// A positive number of ranks or CPUs.
pub fn parse_count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|count| (1..=MAX_RANK_COUNT).contains(count))
}

fn parse_slots(text: &str) -> Result<u32, EntryError> {
    let slots = text.parse().ok().filter(|&slots| slots <= MAX_RANK_COUNT);
    slots.ok_or_else(|| EntryError::InvalidSlotCount { value: text.into(), limit: MAX_RANK_COUNT })
}
