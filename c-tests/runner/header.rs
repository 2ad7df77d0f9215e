//! Reads from a test's first comment how to run it and what to expect.

use std::num::ParseIntError;

#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    /// Built by Ferry's `mpicc`.
    Standard,
    /// Built against MPICH, as a user's existing binary was.
    Mpich,
    /// Built against Open MPI.
    OpenMpi,
}

impl Abi {
    pub const ALL: [Abi; 3] = [Abi::Standard, Abi::Mpich, Abi::OpenMpi];

    pub fn name(self) -> &'static str {
        match self {
            Abi::Standard => "standard",
            Abi::Mpich => "mpich",
            Abi::OpenMpi => "openmpi",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ranks {
    /// Started without `mpirun`.
    Alone,
    Count(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Status(i32),
    Failure,
}

/// One way to run a test.
#[derive(Clone)]
pub struct Variant {
    /// The text of its `variant:` line.
    pub label: String,
    pub environment: Vec<(String, String)>,
    pub launcher_options: Vec<String>,
    pub arguments: Vec<String>,
    /// `None` leaves the choice to the run.
    pub abis: Option<Vec<Abi>>,
    pub ranks: Vec<Ranks>,
    pub exit: Exit,
    pub output: Vec<String>,
    pub no_output: Vec<String>,
    pub timeout_seconds: u32,
    /// Whether any MPI should pass.
    pub portable: bool,
    /// Whether it would fail with other transports than the default ones.
    pub needs_default_transports: bool,
    pub is_slow: bool,
}

pub struct Header {
    pub compiler_flags: Vec<String>,
    pub variants: Vec<Variant>,
}

impl Header {
    /// A key before the first `variant:` applies to all variants, and after one only to that one.
    pub fn parse(source: &str) -> Result<Header, String> {
        let mut header = Header { compiler_flags: Vec::new(), variants: Vec::new() };
        let mut shared = Variant {
            label: String::new(),
            environment: Vec::new(),
            launcher_options: Vec::new(),
            arguments: Vec::new(),
            abis: None,
            ranks: vec![Ranks::Count(2)],
            exit: Exit::Status(0),
            output: Vec::new(),
            no_output: Vec::new(),
            timeout_seconds: 60,
            portable: true,
            needs_default_transports: false,
            is_slow: false,
        };
        for (key, value) in read_first_comment(source).filter_map(parse_key_value) {
            match key {
                "cflags" => split_words(value).map(|flags| header.compiler_flags.extend(flags)),
                "variant" => {
                    shared.parse_variant(value).map(|variant| header.variants.push(variant))
                }
                _ => header.variants.last_mut().unwrap_or(&mut shared).set_key(key, value),
            }
            .map_err(|error| format!("bad header line '{key}: {value}': {error}"))?;
        }
        if header.variants.is_empty() {
            header.variants.push(shared);
        }
        Ok(header)
    }
}

impl Variant {
    /// Adds `[NAME=value...] [mpirun options...] [-- arguments...]`.
    fn parse_variant(&self, text: &str) -> Result<Variant, String> {
        let mut variant = Variant { label: text.to_owned(), ..self.clone() };
        let mut words = split_words(text)?.into_iter().peekable();
        while let Some(word) = words.next_if(|word| !word.starts_with('-')) {
            let (name, value) = word.split_once('=').ok_or("expected NAME=value or an option")?;
            variant.environment.push((name.to_owned(), value.to_owned()));
        }
        variant.launcher_options.extend(words.by_ref().take_while(|word| word != "--"));
        variant.arguments.extend(words);
        Ok(variant)
    }

    fn set_key(&mut self, key: &str, value: &str) -> Result<(), String> {
        let format_parse_error = |error: ParseIntError| error.to_string();
        match (key, value) {
            ("ranks", _) => {
                let ranks = value.split(' ').map(|word| match word {
                    "alone" => Ok(Ranks::Alone),
                    _ => word.parse().map(Ranks::Count).map_err(format_parse_error),
                });
                self.ranks = ranks.collect::<Result<_, _>>()?;
            }
            ("abi", "all") => self.abis = Some(Abi::ALL.to_vec()),
            ("abi", _) => {
                let named = |word| Abi::ALL.into_iter().find(|abi| abi.name() == word);
                self.abis =
                    Some(value.split(' ').map(named).collect::<Option<_>>().ok_or("no such ABI")?);
            }
            ("exit", "failure") => self.exit = Exit::Failure,
            ("exit", _) => self.exit = Exit::Status(value.parse().map_err(format_parse_error)?),
            ("output", _) => self.output.push(value.to_owned()),
            ("no-output", _) => self.no_output.push(value.to_owned()),
            ("timeout", _) => self.timeout_seconds = value.parse().map_err(format_parse_error)?,
            ("transports", "default") => self.needs_default_transports = true,
            ("slow", "yes") => self.is_slow = true,
            ("portable", "no") => self.portable = false,
            _ => return Err("docs/testing.md lists the keys and their values".to_owned()),
        }
        Ok(())
    }
}

/// The text of the leading `/* */`, `//`, `#` or `!` comment, line by line.
fn read_first_comment(source: &str) -> impl Iterator<Item = &str> {
    let is_comment = |line: &&str| {
        *line == "#"
            || ["/*", " *", "//", "# ", "#!", "!"].iter().any(|mark| line.starts_with(mark))
    };
    let lines = source.lines().take_while(is_comment);
    lines.map(|line| {
        line.trim_end_matches("*/").trim_start_matches(['/', '*', '#', '!', ' ']).trim()
    })
}

/// Any lower-case word before a colon is a key, so that a misspelt one is an error.
fn parse_key_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    key.chars().all(|c| c.is_ascii_lowercase() || c == '-').then_some((key, value.trim()))
}

fn split_words(text: &str) -> Result<Vec<String>, String> {
    shlex::split(text).ok_or_else(|| "unbalanced quotes".to_owned())
}
