//! Reads the text files that users write, in any encoding and with any line endings.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub const MAX_FILE_BYTES: u64 = 4 << 20;

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("it is larger than {} MB", MAX_FILE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// A byte order mark overrides UTF-8. Every line ending becomes a newline.
pub fn decode(bytes: &[u8]) -> String {
    let text = match bytes {
        [0xff, 0xfe, text @ ..] => String::from_utf16le_lossy(text),
        [0xfe, 0xff, text @ ..] => String::from_utf16be_lossy(text),
        [0xef, 0xbb, 0xbf, text @ ..] | text => String::from_utf8_lossy(text).into_owned(),
    };
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}
