//! The file of `--app` and `-configfile`, in which each line is one part of `prog1 : prog2`.

use super::UsageError;
use crate::text_file;
use std::ffi::OsString;
use std::path::Path;

/// Returns the equivalent arguments.
pub fn read_arguments(path: &Path) -> Result<Vec<OsString>, UsageError> {
    let to_error = |reason| UsageError::AppFile { path: path.into(), reason };
    let bytes = text_file::read(path).map_err(|error| to_error(error.to_string()))?;
    let text = text_file::decode(&bytes).replace("\\\n", " ");
    let mut arguments = Vec::new();
    for line in text.lines() {
        let words = shlex::split(line).ok_or_else(|| {
            to_error(format!("the line {} has an unterminated quote", ferry_config::quoted(line)))
        })?;
        let words = words.strip_prefix(&[":".into()]).unwrap_or(&words);
        let words = words.strip_suffix(&[":".into()]).unwrap_or(words);
        if !arguments.is_empty() && !words.is_empty() {
            arguments.push(":".into());
        }
        arguments.extend(words.iter().map(OsString::from));
    }
    Ok(arguments)
}
