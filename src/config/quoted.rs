//! Quotes invalid input for an error message.

/// The bytes kept at each end of a long text.
const KEPT_BYTES: usize = 40;

/// In quotes, with control characters escaped, and without its middle if it is long.
pub fn quoted(text: impl AsRef<std::ffi::OsStr>) -> String {
    let text = format!("{:?}", text.as_ref());
    if text.len() <= 4 * KEPT_BYTES {
        return text;
    }
    let (start, end) =
        (text.floor_char_boundary(KEPT_BYTES), text.ceil_char_boundary(text.len() - KEPT_BYTES));
    format!("{}...{}", &text[..start], &text[end..])
}
