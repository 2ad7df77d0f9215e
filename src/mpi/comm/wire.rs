//! Decoding of the messages exchanged during communicator creation.

use crate::{Class, Error, Result};

/// Decodes records of `N` little-endian `i32` values.
pub fn decode_records<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = [i32; N]> {
    bytes.as_chunks().0.as_chunks().0.iter().map(|record| record.map(i32::from_le_bytes))
}

pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let make_decode_error = |_| Error::new(Class::Other, "a leader made a different call");
    postcard::from_bytes(bytes).map_err(make_decode_error)
}
