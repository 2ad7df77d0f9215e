//! The types that settings have, and their text forms.

use std::path::PathBuf;
use std::time::Duration;

/// How the tool interface presents a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    Flag,
    Number,
    Bytes,
    Seconds,
    Text,
}

pub trait Value: Sized {
    const KIND: ValueKind = ValueKind::Text;
    /// Completes "expected ...".
    const ACCEPTS: &'static str;

    fn parse(text: &str) -> Option<Self>;

    fn to_text(&self) -> String;

    /// Completes "expected ..." in the error for the invalid `text`.
    fn describe_expected(_text: &str) -> &'static str {
        Self::ACCEPTS
    }
}

/// A size in bytes. Every unit is a power of 1024, as in the other MPIs.
impl Value for usize {
    const KIND: ValueKind = ValueKind::Bytes;
    const ACCEPTS: &'static str = "a whole number of bytes, such as 4096, 64k, 10M or 1GiB";

    fn parse(text: &str) -> Option<Self> {
        let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
        let (number, unit) = text.split_at(digits);
        let shift = match unit.trim_start().to_ascii_lowercase().as_str() {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            "t" | "tb" | "tib" => 40,
            _ => return None,
        };
        // No object is larger than `isize::MAX`, and the sum of two such sizes cannot wrap.
        number.parse::<isize>().ok()?.checked_mul(1 << shift)?.try_into().ok()
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl Value for bool {
    const KIND: ValueKind = ValueKind::Flag;
    const ACCEPTS: &'static str = "1 or 0 (also true or false, yes or no, on or off)";

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Some(true),
            "0" | "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl Value for std::num::NonZeroU32 {
    const KIND: ValueKind = ValueKind::Number;
    const ACCEPTS: &'static str = "a whole number above 0";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

/// A command.
impl Value for String {
    const ACCEPTS: &'static str = "a command, with any arguments separated by spaces";

    fn parse(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| text.to_owned())
    }

    fn to_text(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    const ACCEPTS: &'static str = "a path";

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn to_text(&self) -> String {
        self.display().to_string()
    }
}

impl Value for Duration {
    const KIND: ValueKind = ValueKind::Seconds;
    const ACCEPTS: &'static str = "a number of seconds";

    fn parse(text: &str) -> Option<Self> {
        Self::try_from_secs_f64(text.parse().ok()?).ok()
    }

    fn to_text(&self) -> String {
        self.as_secs_f64().to_string()
    }
}

/// Declares an enumerated setting type.
macro_rules! choice {
    ($name:ident: $($word:ident),*; $accepts:literal) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($word,)* }

        impl Value for $name {
            const ACCEPTS: &'static str = $accepts;

            fn parse(text: &str) -> Option<Self> {
                [$(Self::$word,)*].into_iter().find(|choice| choice.to_text().eq_ignore_ascii_case(text))
            }

            fn to_text(&self) -> String {
                format!("{self:?}").to_ascii_lowercase()
            }
        }
    };
}

choice!(SingleCopy: Auto, Always, Never; "auto, always or never");
choice!(OnDeadlock: Abort, Report, Off; "abort, report or off");
choice!(AbiChoice: Auto, Mpich, OpenMpi, Standard; "auto, mpich, openmpi or standard");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InitialErrhandler {
    AreFatal,
    Abort,
    Return,
}

impl Value for InitialErrhandler {
    const ACCEPTS: &'static str = "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return";

    fn parse(text: &str) -> Option<Self> {
        let all = [Self::AreFatal, Self::Abort, Self::Return];
        all.into_iter().find(|handler| handler.to_text().eq_ignore_ascii_case(text))
    }

    fn to_text(&self) -> String {
        ["mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"][*self as usize].to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_accept_binary_units() {
        let valid_cases =
            [("0", 0), ("64k", 65536), ("10M", 10 << 20), ("1GiB", 1 << 30), ("2 kB", 2048)];
        for (text, bytes) in valid_cases {
            assert_eq!(usize::parse(text), Some(bytes), "{text}");
        }
        assert_eq!(usize::parse("2000000000"), Some(2_000_000_000));
    }

    #[test]
    fn malformed_and_overflowing_sizes_are_rejected() {
        for text in ["", "k", "-1", "1.5M", "1e6", "12q", "1kk", "9223372036854775808", "8388608T"]
        {
            assert_eq!(usize::parse(text), None, "{text}");
        }
    }
}
