//! One entry of `--help`, of a manual page and of shell completion.

/// An option, or a command of `ferry`.
#[derive(Clone, Copy)]
pub struct HelpItem {
    pub names: &'static [&'static str],
    /// One that starts with `=`, `:` or `[=` is joined to the name.
    pub value: &'static str,
    pub help: &'static str,
}
