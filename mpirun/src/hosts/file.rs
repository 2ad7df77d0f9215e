//! Host files, in the styles of Open MPI (`h slots=4`), MPICH (`h:4`) and Grid Engine.

use super::error::{ContentError, EntryError, HostListError};
use super::{Host, parse_slots};
use crate::text_file;
use std::path::Path;

const MAX_LINE_BYTES: usize = 1024;
/// A scheduler writes a line for each core.
const MAX_ENTRY_COUNT: usize = 1 << 17;

pub fn read(path: &Path) -> Result<Vec<Host>, HostListError> {
    let bytes = text_file::read(path)
        .map_err(|source| HostListError::UnreadableFile { path: path.into(), source })?;
    parse(&bytes).map_err(|source| HostListError::InvalidFile { path: path.into(), source })
}

fn parse(bytes: &[u8]) -> Result<Vec<Host>, ContentError> {
    let text = text_file::decode(bytes);
    let mut hosts = Vec::new();
    for (line_number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        hosts.extend(
            parse_line(line).map_err(|source| ContentError::InvalidLine { line_number, source })?,
        );
        if hosts.len() > MAX_ENTRY_COUNT {
            return Err(ContentError::TooManyEntries { limit: MAX_ENTRY_COUNT });
        }
    }
    if hosts.is_empty() { Err(ContentError::Empty) } else { Ok(hosts) }
}

fn parse_line(line: &str) -> Result<Option<Host>, EntryError> {
    if line.len() > MAX_LINE_BYTES {
        return Err(EntryError::TooLong { limit: MAX_LINE_BYTES });
    }
    let trim_around = |text: &str, separator| {
        text.split(separator).map(str::trim).collect::<Vec<_>>().join(separator)
    };
    let line = trim_around(&trim_around(line, "="), ":");
    let mut tokens = line.split_whitespace();
    let Some(first) = tokens.next() else { return Ok(None) };
    let mut host = Host::parse(first)?;
    for token in tokens {
        // Grid Engine's queue instance and binding follow the slot count.
        if host.slots.is_some() && token.contains('@') && !token.contains('=') {
            break;
        }
        let is_count = token.starts_with(|first: char| first.is_ascii_digit());
        let (key, value) =
            if is_count { ("slots", token) } else { token.split_once('=').unwrap_or_default() };
        let count = match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "cpu" | "count" => &mut host.slots,
            "max_slots" => &mut host.max_slots,
            "port" => {
                let port = value.parse().ok().filter(|&port| port > 0);
                host.port = Some(port.ok_or_else(|| EntryError::InvalidPort(value.into()))?);
                continue;
            }
            "user" | "username" | "user_name" => {
                host.name = Host::parse(&format!("{value}@{}", host.name))?.name;
                continue;
            }
            // MPICH's hint, for a choice that Ferry makes itself.
            "ifhn" => continue,
            "binding" => return Err(EntryError::HostBinding),
            _ => return Err(EntryError::InvalidField(token.into())),
        };
        if count.replace(parse_slots(value)?).is_some() {
            return Err(EntryError::RepeatedCount(token.into()));
        }
    }
    host.slots = host.slots.or(host.max_slots);
    Ok(Some(host))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_host_slots(bytes: &[u8]) -> Vec<(String, Option<u32>)> {
        parse(bytes).unwrap().into_iter().map(|host| (host.key(), host.slots)).collect()
    }

    #[test]
    fn parsing_is_independent_of_encoding_and_line_endings() {
        let expected = [("a1".into(), Some(4)), ("b2".into(), None)];
        for text in [
            "a1:4\nb2\n",
            "a1 slots=4\r\nb2",
            "\u{feff}A1\tSlots = 4  # big\r\r  B2 \r",
            "# hosts\n\na1 : 4 ifhn=x\n#c3\nb2#last\n\n",
            "a1\u{a0}max-slots=4\nb2",
            "a1 4\nb2",
            "a1 4 all.q@a1 0,1:0,2\nb2 port=22",
        ] {
            assert_eq!(parse_host_slots(text.as_bytes()), expected, "{text:?}");
        }
        let utf16 = "\u{feff}a1:4\r\nb2\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        assert_eq!(parse_host_slots(&utf16.collect::<Vec<_>>()), expected);
        assert_eq!(parse_host_slots(b"[fd00::1]:2\n2001:db8::2")[1], ("2001:db8::2".into(), None));
    }

    #[test]
    fn errors_include_the_line_number() {
        for (text, expected_message) in [
            ("a\nb slots=x", "line 2: \"x\" is not a slot count"),
            ("a:-1", "\"-1\" is not a slot count"),
            ("a slot=2", "\"slot=2\" is not a valid field"),
            ("a port=65536", "\"65536\" is not a port"),
            ("a b", "\"b\" is not a valid field"),
            ("a:2 slots=3", "second time"),
            ("-oProxyCommand=x", "not a valid host name"),
            ("me@-x", "not a valid host name"),
            ("a;b", "not a valid host name"),
            ("# nothing\n", "names no host"),
        ] {
            let error = parse(text.as_bytes()).expect_err(text);
            assert!(error.to_string().contains(expected_message), "{text}: {error}");
        }
    }

    #[test]
    fn fuzzed_files_are_rejected_clearly() {
        let examples = [
            "a1:4\nb2\n",
            "a slots=4 max-slots=8 user=me # c\r\n[fd00::1]:2",
            "\u{feff}a 4 ifhn=x",
        ];
        ferry_fuzz::fuzz(&examples, text_file::MAX_FILE_BYTES as usize, |bytes| {
            parse(bytes).map(drop).map_err(|error| error.to_string())
        });
    }

    #[test]
    fn errors_name_the_exceeded_limit() {
        let get_error = |text: String| {
            ferry_fuzz::check_input(text.as_bytes(), |bytes| {
                parse(bytes).map(drop).map_err(|error| error.to_string())
            })
            .unwrap_err()
        };
        assert!(get_error("a\n".repeat(2 << 20)).contains("more than 131072 times"));
        assert!(get_error("=".repeat(4 << 20)).contains("longer than 1024 bytes"));
        assert!(read("/dev/zero".as_ref()).unwrap_err().to_string().contains("larger than 4 MB"));
    }
}
