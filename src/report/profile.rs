//! What a rank sends to `mpirun` for `--profile`. Entries are additive, so batching is arbitrary.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// This many fit in one packet to the agent.
pub const MAX_ENTRIES_PER_PACKET: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// How long MPI was in use, and for how much of that some thread was in a call.
    Span {
        whole: Duration,
        in_calls: Duration,
    },
    /// `size_class` is `None` for a function that takes no buffer.
    Calls {
        function: String,
        size_class: Option<u8>,
        sum: CallTotals,
    },
    Sent {
        to: u32,
        messages: u64,
        bytes: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallTotals {
    pub calls: u64,
    pub time: Duration,
    pub bytes: u64,
}

impl std::ops::AddAssign for CallTotals {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.time += other.time;
        // A call that fails may pass any count.
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// Each class ends at four times the size of the one before: 0, 4, 16, 64 and so on.
pub fn size_class(bytes: u64) -> u8 {
    bytes.checked_sub(1).map_or(0, |predecessor| predecessor.max(1).ilog(4) as u8 + 1)
}

pub fn get_size_class_limit(class: u8) -> u64 {
    if class == 0 { 0 } else { 4u64.saturating_pow(class.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_maps_to_smallest_containing_class() {
        let limits = [0, 1, 4, 5, 16, 17, 1 << 20, (1 << 20) + 1, u64::MAX]
            .map(|bytes| get_size_class_limit(size_class(bytes)));
        assert_eq!(limits, [0, 4, 4, 16, 16, 64, 1 << 20, 4 << 20, u64::MAX]);
    }
}
