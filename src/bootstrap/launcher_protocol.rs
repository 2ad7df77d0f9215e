//! The protocol between a rank and the launcher's agent on its node.
//!
//! Each message is one packet on an abstract Unix socket, whose name is in the rank's
//! environment. So it is found behind wrappers that close descriptors, and leaves no file.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::CStr;

/// Changes whenever a message does. [`FromRank::Join`] and [`FromAgent::Refused`] never change.
pub const VERSION: u32 = 6;

/// A line for the user. Of the notices with equal topics, a job prints only the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub(crate) topic: String,
    text: String,
}

pub type Finding = ferry_report::findings::Finding<ferry_sys::recorded_site::RecordedSite>;

impl Notice {
    /// `detail` may differ between ranks.
    pub fn with_detail(topic: &str, detail: String) -> Self {
        Self { topic: topic.into(), text: format!("{topic}; {detail}") }
    }

    /// Only `text` is printed.
    pub fn with_hidden_topic(topic: String, text: String) -> Self {
        Self { topic, text }
    }
}

impl From<String> for Notice {
    fn from(topic: String) -> Self {
        Self { text: topic.clone(), topic }
    }
}

impl std::fmt::Display for Notice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// The name of the agent's socket.
pub const JOB_VARIABLE: &str = "FERRY_JOB";
pub const RANK_VARIABLE: &str = "FERRY_RANK";
pub const SIZE_VARIABLE: &str = "FERRY_SIZE";
/// The path of the job's slot table, which the launcher of a spawned job reads.
pub const SLOT_TABLE_VARIABLE: &str = "FERRY_SLOT_TABLE";
pub const RANK_VARIABLES: [&str; 4] =
    [JOB_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE, SLOT_TABLE_VARIABLE];

/// The process name of the agent, which leads the session of the ranks.
pub const AGENT_NAME: &CStr = c"ferry-agent";

pub type Secret = [u8; 32];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromRank {
    Join {
        version: u32,
        rank: u32,
    },
    /// A line for the user, which is printed once however many ranks send it.
    Notice(Notice),
    /// The rank's addresses. The reply is [`FromAgent::Addresses`], once all ranks have sent
    /// theirs.
    Fence(Vec<u8>),
    Finalized,
    Abort(i32),
    /// As [`Self::Finalized`], but other ranks may still rely on this one to start a new session.
    Paused,
    /// MPI is in use again, after either of those.
    Resumed,
    Profile(Vec<ferry_report::profile::Entry>),
    Finding(Finding),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromAgent {
    Refused(String),
    /// The caller was started by the rank's MPI program, and is a singleton job.
    Singleton,
    /// Carries the descriptor of the node's shared memory. [`Self::Layout`] follows.
    JoinReply(JoinReply),
    /// Carries a file that contains the job's layout.
    Layout,
    /// Carries the file with the addresses of all ranks.
    Addresses,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinReply {
    pub app_number: u32,
    pub universe_size: u32,
    pub oversubscribed: bool,
    pub any_oversubscribed: bool,
    pub secret: Secret,
    /// In a spawned job: the port on which its parent accepts.
    pub parent_port: Option<String>,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(message).expect("every message can be encoded")
}

pub fn decode<Message: DeserializeOwned>(packet: &[u8]) -> Option<Message> {
    postcard::from_bytes(packet).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_handshake_encoding_is_stable() {
        assert_eq!(encode(&FromRank::Join { version: 9, rank: 7 }), [0, 9, 7]);
        assert_eq!(encode(&FromAgent::Refused("no".into())), [0, 2, b'n', b'o']);
    }

    #[test]
    fn malformed_packets_are_rejected() {
        for packet in [&b""[..], &[0, 1], &[1, 5, b'a'], &[1, 1, 0xff], b"join 1 0"] {
            assert_eq!(decode::<FromRank>(packet), None);
        }
    }
}
