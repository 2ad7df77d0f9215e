//! The contents of the doctor's messages.

use crate::failure::Failure;

/// A prime, so that misplaced fragments differ from the expected data.
const PERIOD: usize = 251;

/// Each message is a range of it, selected by its sender and its index.
pub struct Pattern(Vec<u8>);

impl Pattern {
    pub fn new(max_message_bytes: usize) -> Self {
        Self(Vec::from_iter(0..PERIOD as u8).repeat(max_message_bytes / PERIOD + 2))
    }

    pub fn get_payload(&self, source: usize, message_index: usize, len: usize) -> &[u8] {
        &self.0[(source + message_index) % PERIOD..][..len]
    }

    pub fn check_payload(
        &self,
        source: usize,
        message_index: usize,
        data: &[u8],
        rank: usize,
    ) -> Result<(), Failure> {
        if data == self.get_payload(source, message_index, data.len()) {
            return Ok(());
        }
        Err(Failure::new(format!("rank {rank} received corrupt data from rank {source}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corrupt_or_stale_payload_is_rejected() {
        let pattern = Pattern::new(1000);
        let mut data = pattern.get_payload(250, 0, 1000).to_vec();
        assert!(pattern.check_payload(250, 0, &data, 0).is_ok());
        assert!(pattern.check_payload(250, 1, &data, 0).is_err());
        data[999] ^= 1;
        assert!(pattern.check_payload(250, 0, &data, 0).is_err());
    }
}
