//! The options for the ranks' stdin, stdout and stderr.

use super::options::{OptionSpec, define_hidden_option};
use super::{Parser, UsageError};
use crate::streams::pattern::{Field, Pattern};
use std::ffi::OsString;
use std::ops::Range;

/// Open MPI numbers its jobs from 1.
const JOB_NUMBER: &str = "1";

pub const OPTIONS: &[OptionSpec] = &[
    OptionSpec {
        names: &["--tag-output", "-l", "-prepend-rank", "--label"],
        value: "",
        help: "start each line of output with [RANK]",
        apply: |parser| {
            parser.enable_tags();
            Ok(())
        },
    },
    OptionSpec {
        names: &["-prepend-pattern"],
        value: "PATTERN",
        help: "start each line with PATTERN: %r is the rank, %h the host",
        apply: |parser| {
            let expected = "text with the fields %r, %h, %p, %g, %t and %%";
            parser.command_line.streams.tag = parser.parse_value(expected, Pattern::parse)?;
            Ok(())
        },
    },
    OptionSpec {
        names: &["--timestamp-output", "-prepend-timestamp"],
        value: "",
        help: "start each line with the date and time",
        apply: |parser| {
            parser.command_line.streams.has_timestamps = true;
            Ok(())
        },
    },
    OptionSpec {
        names: &["--merge-stderr-to-stdout"],
        value: "",
        help: "send each rank's stderr to its stdout",
        apply: |parser| {
            parser.command_line.streams.is_stderr_merged = true;
            Ok(())
        },
    },
    OptionSpec {
        names: &["-outfile-pattern"],
        value: "PATTERN",
        help: "write stdout to these files instead",
        apply: |parser| parser.read_file_pattern(0),
    },
    OptionSpec {
        names: &["-errfile-pattern"],
        value: "PATTERN",
        help: "write stderr to these files instead",
        apply: |parser| parser.read_file_pattern(1),
    },
    OptionSpec {
        names: &["--output-filename"],
        value: "DIR",
        help: "copy the output to DIR/1/rank.RANK/stdout and stderr",
        apply: |parser| parser.read_output_directory(),
    },
    OptionSpec {
        names: &["--stdin", "-s"],
        value: "RANKS",
        help: "give stdin to these ranks, all or none (default: 0)",
        apply: |parser| {
            let expected = "all, none, or ranks such as 0,2-4";
            parser.command_line.streams.stdin_ranks = parser.parse_value(expected, parse_ranks)?;
            Ok(())
        },
    },
    define_hidden_option(&["--output-directory"], |parser| parser.read_output_directory()),
    define_hidden_option(&["--output"], |parser| parser.read_output_directives()),
    // PALS's names.
    define_hidden_option(&["-o"], |parser| parser.read_file_pattern(0)),
    define_hidden_option(&["-e"], |parser| parser.read_file_pattern(1)),
];

impl Parser<'_> {
    fn enable_tags(&mut self) {
        self.command_line.streams.tag = Pattern::parse("[%r] ").expect("it is valid");
    }

    fn make_invalid_value_error(&self, expected: &str, value: impl Into<OsString>) -> UsageError {
        let (option, expected) = (self.option.clone(), expected.into());
        UsageError::InvalidValue { option, expected, value: value.into() }
    }

    /// `stream_index` is 0 for stdout and 1 for stderr.
    fn read_file_pattern(&mut self, stream_index: usize) -> Result<(), UsageError> {
        let expected = "a path with the fields %r, %h, %p, %g and %%";
        let (is_absolute, Pattern(fields)) = self.parse_value(expected, |text| {
            let pattern = Pattern::parse(text).filter(|it| !it.0.contains(&Field::ElapsedSeconds));
            Some((text.starts_with('/'), pattern.filter(|_| !text.is_empty())?))
        })?;
        let directory = if is_absolute { OsString::new() } else { make_absolute("./")? };
        let fields = [Field::Text(directory)].into_iter().chain(fields).collect();
        self.command_line.streams.files[stream_index] = Some(Pattern(fields));
        Ok(())
    }

    fn read_output_directory(&mut self) -> Result<(), UsageError> {
        let value = self.read_value()?.to_string_lossy().into_owned();
        self.set_output_files(&value, true)
    }

    /// Open MPI 5's list, such as `tag,dir=out:nocopy`.
    fn read_output_directives(&mut self) -> Result<(), UsageError> {
        let list = self.read_value()?.to_string_lossy().into_owned();
        for directive in list.split(',') {
            let (name, path) = directive.split_once('=').unzip();
            match (name.unwrap_or(directive).to_ascii_lowercase().as_str(), path) {
                ("tag" | "tag-detailed" | "tag-fullname" | "rank", None) => self.enable_tags(),
                ("timestamp", None) => self.command_line.streams.has_timestamps = true,
                ("merge" | "merge-stderr-to-stdout", None) => {
                    self.command_line.streams.is_stderr_merged = true;
                }
                ("dir" | "directory", Some(path)) => self.set_output_files(path, true)?,
                ("file" | "filename", Some(path)) => self.set_output_files(path, false)?,
                _ => {
                    let expected = "tag, timestamp, merge, dir=DIR or file=PREFIX";
                    return Err(self.make_invalid_value_error(expected, directive));
                }
            }
        }
        Ok(())
    }

    /// `value` is a path, and then any of the qualifiers `nocopy`, `copy` and `nojobid`.
    fn set_output_files(&mut self, value: &str, is_directory: bool) -> Result<(), UsageError> {
        let (mut path, mut is_copied, mut has_job_number) = (value, true, true);
        while let Some((rest, qualifier)) = path.rsplit_once([':', ',']) {
            match qualifier.to_ascii_lowercase().as_str() {
                "nocopy" => is_copied = false,
                "copy" => is_copied = true,
                "nojobid" => has_job_number = false,
                _ => break,
            }
            path = rest;
        }
        if path.is_empty() {
            return Err(self.make_invalid_value_error("a path", value));
        }
        let (separator, rank_prefix, suffixes) = match is_directory {
            true => ("/", "rank.", ["/stdout", "/stderr"]),
            false => (".", "", [".out", ".err"]),
        };
        let mut prefix = make_absolute(path)?;
        if has_job_number {
            prefix.push(format!("{separator}{JOB_NUMBER}"));
        }
        prefix.push(format!("{separator}{rank_prefix}"));
        self.command_line.streams.is_copied = is_copied;
        self.command_line.streams.files = suffixes.map(|suffix| {
            Some(Pattern(vec![
                Field::from_text(&prefix),
                Field::PaddedRank,
                Field::from_text(suffix),
            ]))
        });
        Ok(())
    }
}

/// Keeps a trailing slash.
fn make_absolute(path: &str) -> Result<OsString, UsageError> {
    std::path::absolute(path).map(Into::into).map_err(UsageError::WorkingDirectory)
}

fn parse_ranks(text: &str) -> Option<Vec<Range<u32>>> {
    let parse_range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.parse().ok()?..last.parse::<u32>().ok()?.checked_add(1)?;
        (!range.is_empty()).then_some(range)
    };
    match text.to_ascii_lowercase().as_str() {
        "all" => Some(std::iter::once(0..u32::MAX).collect()),
        "none" => Some(Vec::new()),
        list => list.split(',').map(parse_range).collect(),
    }
}
