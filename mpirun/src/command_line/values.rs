//! Parses option values.

use super::{Parser, UsageError};
use crate::hosts::{Host, MAX_RANK_COUNT, parse_count};
use crate::report_file::Destination;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

pub fn split_at_equals(argument: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default().into(), parts.next().map(Into::into))
}

impl Parser<'_> {
    pub fn read_value(&mut self) -> Result<OsString, UsageError> {
        let value = self
            .attached_value
            .take()
            .or_else(|| self.remaining_arguments.split_off_first().cloned());
        value.ok_or_else(|| UsageError::MissingValue { option: self.option.clone() })
    }

    pub fn parse_value<T>(
        &mut self,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, UsageError> {
        let value = self.read_value()?;
        let parsed = value.to_str().and_then(parse);
        parsed.ok_or_else(|| UsageError::InvalidValue {
            option: self.option.clone(),
            expected: expected.into(),
            value,
        })
    }

    pub fn read_count(&mut self) -> Result<u32, UsageError> {
        self.parse_value(&format!("a number from 1 to {MAX_RANK_COUNT}"), parse_count)
    }

    /// Zero means no limit.
    pub fn read_seconds(&mut self) -> Result<Option<Duration>, UsageError> {
        let time = self.parse_value("a number of seconds from 0 to 1e9", |text| {
            let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds))?;
            Some(Duration::from_secs_f64(seconds))
        })?;
        Ok((!time.is_zero()).then_some(time))
    }

    /// Only `=` gives it a value, since the next argument may be the program.
    pub fn read_destination(
        &mut self,
        option: &'static str,
        extension: &'static str,
    ) -> Result<Destination, UsageError> {
        let has_extension =
            |path: &OsStr| path.to_ascii_lowercase().as_bytes().ends_with(extension.as_bytes());
        match (self.attached_value.take(), self.remaining_arguments.first()) {
            (Some(path), _) if has_extension(&path) => Ok(Destination::File(path.into())),
            (Some(path), _) => Err(UsageError::WrongExtension { option, extension, path }),
            (None, Some(next)) if has_extension(next) => {
                Err(UsageError::MissingEquals { option, path: next.clone() })
            }
            (None, _) => Ok(Destination::Stderr),
        }
    }

    /// `NAME` or `NAME=VALUE`.
    pub fn read_variable(&mut self) -> Result<(OsString, Option<OsString>), UsageError> {
        let argument = self.read_value()?;
        match split_at_equals(&argument) {
            (name, _) if name.is_empty() => Err(UsageError::InvalidValue {
                option: self.option.clone(),
                expected: "the name of a variable".into(),
                value: argument,
            }),
            variable => Ok(variable),
        }
    }

    /// For every program if none has been named yet, and otherwise for the next one.
    pub fn set_variable(&mut self, name: OsString, value: OsString) {
        match self.command_line.programs.is_empty() {
            true => self.command_line.variables.push((name, value)),
            false => self.program.variables.push((name, value)),
        }
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    pub fn read_assignment(&mut self) -> Result<(OsString, OsString), UsageError> {
        let (name, value) = self.read_variable()?;
        Ok((name, value.map_or_else(|| self.read_value(), Ok)?))
    }

    /// A list such as `a:4,b`.
    pub fn read_hosts(&mut self) -> Result<Vec<Host>, UsageError> {
        let list = self.read_value()?.to_string_lossy().into_owned();
        Host::parse_list(&list)
            .map_err(|source| UsageError::InvalidHost { option: self.option.clone(), source })
    }

    pub fn ignore_option(&mut self, value_count: usize) -> Result<(), UsageError> {
        for _ in 0..value_count {
            self.read_value()?;
        }
        self.command_line
            .notices
            .push(format!("{} has no meaning in Ferry and is ignored", self.option));
        Ok(())
    }
}
