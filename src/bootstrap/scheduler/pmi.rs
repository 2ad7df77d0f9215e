//! The PMI-1 wire protocol, which MPICH's `mpiexec` and Slurm's `pmi2` plugin both implement.
//!
//! Each request and each reply is one line of `name=value` words, on the socket in `PMI_FD`.

use super::{KeyValueStore, ProcessInfo};
use crate::error::{BootstrapError, PmiError};
use crate::notices;
use ferry_config::Environment;
use ferry_sys::process;
use parking_lot::Mutex;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

/// In bytes, each sent as two hex digits. A whole line may have 1024 characters.
const FRAGMENT_BYTES: usize = 320;
/// Suffixes of a fragment: more fragments follow, or this is the last.
const MORE_MARKER: char = '+';
const LAST_MARKER: char = '.';

/// In bytes, for one reply and for all the fragments of a value.
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_RANK_COUNT: u32 = 1 << 20;

pub struct Pmi {
    socket: UnixStream,
    reader: Mutex<BufReader<UnixStream>>,
    rank: u32,
    store_name: String,
}

impl Pmi {
    pub(super) fn connect(
        environment: &Environment,
    ) -> Result<(Self, ProcessInfo), BootstrapError> {
        let number = |name| {
            let number = environment.get(name).and_then(|text| text.parse::<u32>().ok());
            number.ok_or(PmiError::InvalidVariable(name))
        };
        let (descriptor, rank, size) =
            (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
        if size > MAX_RANK_COUNT {
            return Err(PmiError::TooManyRanks { size, limit: MAX_RANK_COUNT }.into());
        }
        if rank >= size {
            return Err(PmiError::RankOutOfRange { rank, size }.into());
        }
        let to_socket_error = |source| PmiError::InvalidSocket { descriptor, source };
        let socket =
            process::duplicate_inherited_socket(descriptor as i32).map_err(to_socket_error)?;
        let reader = Mutex::new(BufReader::new(socket.try_clone().map_err(to_socket_error)?));
        let mut pmi = Self { socket, reader, rank, store_name: String::new() };
        pmi.send_request("init pmi_version=1 pmi_subversion=1", "")?;
        pmi.store_name = pmi.send_request("get_my_kvsname", "kvsname")?;
        // Slurm replies -1 to the first, and `mpiexec` to the second.
        let app_number = pmi.send_request("get_appnum", "appnum")?.parse().unwrap_or(0);
        let universe_size = pmi.send_request("get_universe_size", "size")?.parse().unwrap_or(size);
        let mapping = pmi.get_text("PMI_process_mapping").ok();
        let nodes = mapping.and_then(|text| parse_mapping(&text, size)).unwrap_or_else(|| {
            if rank == 0 && size > 1 {
                notices::print_notice(
                    "the launcher does not say which ranks share a node, so none share memory",
                );
            }
            (0..size).collect()
        });
        let local_ranks =
            (0..size).filter(|&other| nodes[other as usize] == nodes[rank as usize]).collect();
        Ok((pmi, ProcessInfo { rank, size, app_number, universe_size, local_ranks }))
    }

    fn send(&self, request: &str) -> std::io::Result<()> {
        (&self.socket).write_all(format!("cmd={request}\n").as_bytes())
    }

    /// The value of `field_name` in the reply; empty if it has none.
    fn send_request(&self, request: &str, field_name: &str) -> Result<String, BootstrapError> {
        let command = request.split(' ').next().unwrap_or_default().to_owned();
        let (mut reader, mut reply) = (self.reader.lock(), String::new());
        let mut line = reader.by_ref().take(MAX_REPLY_BYTES as u64);
        match self.send(request).and_then(|()| line.read_line(&mut reply)) {
            Ok(_) if reply.ends_with('\n') => {}
            Ok(MAX_REPLY_BYTES) => {
                return Err(PmiError::ReplyTooLong { command, limit: MAX_REPLY_BYTES }.into());
            }
            Ok(_) => return Err(PmiError::Closed { command }.into()),
            Err(source) => {
                return Err(PmiError::ConnectionLost { command, source }.into());
            }
        }
        let field = |name| {
            reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        if field("cmd").is_none() || field("rc").is_some_and(|code| code != "0") {
            return Err(PmiError::Refused { command, reply: reply.trim().into() }.into());
        }
        Ok(field(field_name).unwrap_or_default().into())
    }

    fn get_text(&self, key: &str) -> Result<String, BootstrapError> {
        self.send_request(&format!("get kvsname={} key={key}", self.store_name), "value")
    }
}

fn format_fragment_key(rank: u32, key: &str, index: usize) -> String {
    format!("ferry-{key}-{rank}-{index}")
}

impl KeyValueStore for Pmi {
    fn put(&self, key: &str, value: &[u8]) -> Result<(), BootstrapError> {
        let count = value.len().div_ceil(FRAGMENT_BYTES).max(1);
        for index in 0..count {
            let digits = hex::encode(value.chunks(FRAGMENT_BYTES).nth(index).unwrap_or_default());
            let end = if index + 1 < count { MORE_MARKER } else { LAST_MARKER };
            let key = format_fragment_key(self.rank, key, index);
            self.send_request(
                &format!("put kvsname={} key={key} value={digits}{end}", self.store_name),
                "",
            )?;
        }
        Ok(())
    }

    fn fence(&self) -> Result<(), BootstrapError> {
        self.send_request("barrier_in", "").map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>, BootstrapError> {
        let (mut value, make_malformed_error) =
            (Vec::new(), || PmiError::MalformedValue { key: key.into() });
        for index in 0..MAX_REPLY_BYTES.div_ceil(FRAGMENT_BYTES) {
            let mut text = self.get_text(&format_fragment_key(rank, key, index))?;
            let end = text.pop();
            value.extend(hex::decode(text).map_err(|_| make_malformed_error())?);
            match end {
                Some(LAST_MARKER) => return Ok(value),
                Some(MORE_MARKER) => {}
                _ => return Err(make_malformed_error().into()),
            }
        }
        Err(PmiError::ValueTooLong { key: key.into(), limit: MAX_REPLY_BYTES }.into())
    }

    fn finalize(&self) {
        // The application has finished, so an error here is ignored.
        let _ = self.send_request("finalize", "");
    }

    fn abort(&self, code: i32) {
        // It has no reply, and acquires no lock, since another thread may be waiting in a fence.
        let _ = self.send(&format!("abort exitcode={code}"));
    }
}

/// `(vector,BLOCK,...)`, repeated until every rank has a node. A block is the node of one rank,
/// `(FIRST_NODE,NODES,RANKS_EACH)`, or `[STDIO_BLOCK_BYTES,...]xTIMES`.
fn parse_mapping(text: &str, size: u32) -> Option<Vec<u32>> {
    let nodes = parse_blocks(text.strip_prefix("(vector,")?.strip_suffix(')')?, size as usize)?;
    (!nodes.is_empty()).then(|| nodes.into_iter().cycle().take(size as usize).collect())
}

fn parse_blocks(mut rest: &str, max_ranks: usize) -> Option<Vec<u32>> {
    let mut nodes = Vec::new();
    while !rest.is_empty() {
        let (remaining_ranks, number) =
            (max_ranks - nodes.len(), |text: &str| text.parse::<u32>().ok());
        let (block, after) = if let Some(inside) = rest.strip_prefix('[') {
            inside.split_once("]x")?
        } else if let Some(inside) = rest.strip_prefix('(') {
            inside.split_once(')')?
        } else {
            ("", rest)
        };
        let (count, after) = after.split_once(',').unwrap_or((after, ""));
        if rest.starts_with('[') {
            let repeat_count = number(count).filter(|&repeat_count| repeat_count > 0)? as usize;
            let pattern = parse_blocks(block, remaining_ranks)?;
            nodes.extend(
                pattern.iter().cycle().take(remaining_ranks.min(pattern.len() * repeat_count)),
            );
        } else if rest.starts_with('(') {
            let numbers: Vec<u32> = block.split(',').map(number).collect::<Option<_>>()?;
            let [first, count, ranks_per_node @ 1..=u32::MAX] = numbers[..] else { return None };
            let ranks = (first..first.checked_add(count)?)
                .flat_map(|node| std::iter::repeat_n(node, ranks_per_node as usize));
            nodes.extend(ranks.take(remaining_ranks));
        } else {
            nodes.extend([number(count)?].into_iter().take(remaining_ranks));
        }
        rest = after;
    }
    Some(nodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mappings_assign_a_node_to_each_rank() {
        assert_eq!(parse_mapping("(vector,(0,2,2),(2,1,1))", 5).unwrap(), [0, 0, 1, 1, 2]);
        assert_eq!(parse_mapping("(vector,(0,2,1))", 5).unwrap(), [0, 1, 0, 1, 0]);
        assert_eq!(parse_mapping("(vector,[(0,1,2),1]x2,3)", 7).unwrap(), [0, 0, 1, 0, 0, 1, 3]);
        for text in ["", "(vector,)", "(vector,(0,1))", "(vector,(0,0,1))", "(vector,(0,x,1))"] {
            assert_eq!(parse_mapping(text, 2), None, "{text}");
        }
    }

    const HANDSHAKE_REPLIES: &str = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=a\n\
        cmd=appnum appnum=0\ncmd=universe_size size=4\ncmd=get_result rc=0 value=(vector,(0,2,2))\n";

    /// Joins a mock launcher that sends `replies`, and gets one value.
    fn run_against_mock_launcher(size: &str, replies: &[u8]) -> Result<(), BootstrapError> {
        use std::os::fd::AsRawFd;
        let (client, server) = UnixStream::pair().unwrap();
        let descriptor = client.as_raw_fd().to_string();
        let variables = [("PMI_FD", &*descriptor), ("PMI_RANK", "1"), ("PMI_SIZE", size)];
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut requests = BufReader::new(&server).lines();
                for reply in replies.split_inclusive(|&byte| byte == b'\n') {
                    if requests.next().is_none() || (&server).write_all(reply).is_err() {
                        break;
                    }
                }
                server.shutdown(std::net::Shutdown::Both)
            });
            let _closed_first = client;
            let (pmi, process_info) = Pmi::connect(&variables.into_iter().collect())?;
            assert_eq!(process_info.size.to_string(), size);
            assert!(process_info.local_ranks.contains(&process_info.rank));
            pmi.get(0, "addresses").map(drop)
        })
    }

    #[test]
    fn fuzzed_replies_are_rejected_with_clear_errors() {
        let example = format!(
            "{HANDSHAKE_REPLIES}cmd=get_result value=00ff+\ncmd=get_result rc=0 value=12.\n"
        );
        ferry_fuzz::fuzz(&[example], 8 << 20, |replies| {
            run_against_mock_launcher("4", replies).map_err(|error| error.to_string())
        });
    }

    #[test]
    fn fuzzed_mappings_map_every_rank_or_none() {
        let examples =
            ["(vector,(0,2,2),(2,1,1))", "(vector,[(0,1,2),1]x2,3)", "(vector,[(0,9999,1)]x1,7)"];
        ferry_fuzz::fuzz(&examples, MAX_REPLY_BYTES, |text| {
            let nodes =
                parse_mapping(&String::from_utf8_lossy(text), 10_000).ok_or("unreadable")?;
            assert_eq!(nodes.len(), 10_000);
            Ok(())
        });
    }

    #[test]
    fn errors_name_the_exceeded_limit() {
        let unterminated =
            HANDSHAKE_REPLIES.to_owned() + &"cmd=get_result value=00+\n".repeat(1000);
        for (size, replies, expected_error) in [
            ("4000000000", "", "at most 1048576 ranks"),
            ("4", &*"x".repeat(1 << 20), "reply to PMI's init is longer than 64 kB"),
            ("4", &unterminated, "addresses is longer than 64 kB"),
        ] {
            let result = ferry_fuzz::check_input(replies.as_bytes(), |replies| {
                run_against_mock_launcher(size, replies).map_err(|error| error.to_string())
            });
            assert!(result.as_ref().is_err_and(|text| text.contains(expected_error)), "{result:?}");
        }
    }
}
