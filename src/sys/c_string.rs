//! The application's strings, which need not be UTF-8, as `String`s that lose no byte.
//!
//! A byte that is not valid UTF-8 becomes one of the last 256 private-use characters. Where the
//! application uses those characters itself, each of their bytes is escaped in that way too.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

const FIRST_ESCAPE: u32 = 0x10_ff00;

fn escape(byte: u8) -> char {
    char::from_u32(FIRST_ESCAPE + u32::from(byte)).expect("the range ends with the last character")
}

fn encode_char(character: char) -> impl Iterator<Item = u8> {
    let mut bytes = [character as u8; 4];
    let is_escape = u32::from(character) >= FIRST_ESCAPE;
    let len = if is_escape { 1 } else { character.encode_utf8(&mut bytes).len() };
    bytes.into_iter().take(len)
}

pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match u32::from(character) {
                ..FIRST_ESCAPE => text.push(character),
                _ => text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escape)),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape));
    }
    text
}

/// The bytes that were passed to [`decode`].
pub fn encode(text: &str) -> impl Iterator<Item = u8> {
    text.chars().flat_map(encode_char)
}

pub fn to_os_string(text: &str) -> OsString {
    OsString::from_vec(encode(text).collect())
}

pub fn count_bytes(text: &str) -> usize {
    encode(text).count()
}

/// The longest prefix of whole characters that encodes to at most `max_bytes`.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    let mut byte_count = 0;
    let end = text.find(|character| {
        byte_count += encode_char(character).count();
        byte_count > max_bytes
    });
    &text[..end.unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arbitrary_bytes_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts: [&[u8]; 6] =
            [b"a", b"\xe9", b"\xf4\x8f", b"\xbf", "é".as_bytes(), "\u{10ffe9}".as_bytes()];
        for _ in 0..2000 {
            let bytes: Vec<u8> =
                (0..6).flat_map(|_| random.choice(parts).unwrap()).copied().collect();
            assert_eq!(encode(&decode(&bytes)).collect::<Vec<_>>(), bytes);
        }
    }

    #[test]
    fn truncation_counts_the_original_bytes() {
        assert_eq!(truncate(&decode(b"\xe9\xe9\xe9"), 2), decode(b"\xe9\xe9"));
        assert_eq!(truncate("aé", 2), "a");
    }
}
