//! Merges many streams into one, line by line. No I/O and no clock.
//!
//! A partial line that must be flushed, because it is a prompt or exceeds its buffer, is written in
//! fragments, and its source owns the output until the newline. If the owner stalls while other
//! sources wait, a newline is inserted: the owner may be blocked on one of them.

use std::time::{Duration, Instant};

/// Divided among all sources, within the per-source bounds below.
const TOTAL_BUFFER_BYTES: usize = 16 << 20;
const MIN_SOURCE_BUFFER_BYTES: usize = 64 << 10;
const MAX_SOURCE_BUFFER_BYTES: usize = 4 << 20;

/// The C library writes to a pipe in blocks of this size, wherever lines end.
const STDIO_BLOCK_BYTES: usize = 4096;
const PROMPT_DELAY: Duration = Duration::from_millis(100);

/// How long a stalled owner may block other sources.
const PARTIAL_LINE_TIMEOUT: Duration = Duration::from_secs(5);
const BLOCKED_PARTIAL_LINE_TIMEOUT: Duration = Duration::from_secs(2);
const TERMINAL_PARTIAL_LINE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Terminal,
    Pipe,
    File,
}

#[derive(Default)]
struct Source {
    tag: String,
    reads_stdin: bool,
    pending: Vec<u8>,
    /// The length of the prefix of `pending` that consists of complete lines.
    complete_bytes: usize,
    /// When to flush the partial line, if it may be a prompt.
    prompt_deadline: Option<Instant>,
    /// A newline was inserted after its last line, so its own newline would add an empty line.
    was_terminated: bool,
    is_closed: bool,
}

struct OutputOwner {
    source_index: usize,
    /// Since when other sources have waited while the owner wrote less than a block.
    contended_since: Option<Instant>,
    written_bytes: usize,
}

pub struct LineMerger {
    destination: Destination,
    sources: Vec<Source>,
    owner: Option<OutputOwner>,
    last_owner: usize,
}

impl LineMerger {
    pub fn new(destination: Destination) -> Self {
        Self { destination, sources: Vec::new(), owner: None, last_owner: 0 }
    }

    /// Returns the source's index.
    pub fn add_source(&mut self, tag: String, reads_stdin: bool) -> usize {
        self.sources.push(Source { tag, reads_stdin, ..Source::default() });
        self.sources.len() - 1
    }

    pub fn set_tag(&mut self, source: usize, tag: String) {
        self.sources[source].tag = tag;
    }

    pub fn has_capacity(&self, source: usize) -> bool {
        let capacity_bytes = (TOTAL_BUFFER_BYTES / self.sources.len())
            .clamp(MIN_SOURCE_BUFFER_BYTES, MAX_SOURCE_BUFFER_BYTES);
        self.sources[source].pending.len() < capacity_bytes
    }

    pub fn is_mid_line(&self) -> bool {
        self.owner.is_some()
    }

    pub fn push(&mut self, source: usize, mut bytes: &[u8], now: Instant) {
        let source = &mut self.sources[source];
        // A line split by a full stdio buffer is not a prompt: the next block completes it.
        let may_be_prompt = match self.destination {
            Destination::Terminal => true,
            Destination::Pipe => {
                source.reads_stdin && !bytes.len().is_multiple_of(STDIO_BLOCK_BYTES)
            }
            Destination::File => source.reads_stdin && bytes.len() < STDIO_BLOCK_BYTES,
        };
        if std::mem::take(&mut source.was_terminated) {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        if let Some(newline) = bytes.iter().rposition(|&byte| byte == b'\n') {
            source.complete_bytes = source.pending.len() + newline + 1;
            source.prompt_deadline = None;
        }
        source.pending.extend_from_slice(bytes);
        let is_prompt = may_be_prompt && source.pending.len() > source.complete_bytes;
        source.prompt_deadline =
            is_prompt.then(|| source.prompt_deadline.unwrap_or(now + PROMPT_DELAY));
    }

    pub fn close(&mut self, source: usize) {
        self.sources[source].is_closed = true;
    }

    /// Appends the writable bytes to `out`, and returns the deadline for the next call.
    pub fn drain(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Instant> {
        let count = self.sources.len();
        loop {
            self.continue_line(out);
            if let Some(OutputOwner { source_index, .. }) = self.owner {
                match self.update_ownership_deadline(now) {
                    Some(time) if time <= now => out.push(b'\n'),
                    later => return later,
                }
                self.sources[source_index].was_terminated = true;
                self.owner = None;
            }
            self.sources.iter_mut().for_each(|source| source.write_lines(out));
            let mut round_robin = (1..=count).map(|step| (self.last_owner + step) % count);
            let Some(source_index) = round_robin.find(|&source| self.must_flush(source, now))
            else {
                return self.get_next_prompt_deadline();
            };
            out.extend_from_slice(self.sources[source_index].tag.as_bytes());
            self.owner =
                Some(OutputOwner { source_index, contended_since: None, written_bytes: 0 });
            self.last_owner = source_index;
        }
    }

    fn continue_line(&mut self, out: &mut Vec<u8>) {
        let Some(owner) = &mut self.owner else { return };
        let source = &mut self.sources[owner.source_index];
        match source.pending[..source.complete_bytes].iter().position(|&byte| byte == b'\n') {
            Some(newline) => {
                out.extend(source.pending.drain(..=newline));
                source.complete_bytes -= newline + 1;
                self.owner = None;
            }
            None => {
                owner.written_bytes += source.pending.len();
                if owner.written_bytes >= STDIO_BLOCK_BYTES {
                    (owner.written_bytes, owner.contended_since) = (0, None);
                }
                out.append(&mut source.pending);
                source.prompt_deadline = None;
            }
        }
    }

    /// Returns when the ownership expires, or else when to check again.
    fn update_ownership_deadline(&mut self, now: Instant) -> Option<Instant> {
        let mut sources = 0..self.sources.len();
        if !sources
            .clone()
            .any(|index| self.sources[index].complete_bytes > 0 || self.must_flush(index, now))
        {
            return self.get_next_prompt_deadline();
        }
        let timeout = match self.destination {
            _ if self.sources[self.last_owner].is_closed => Duration::ZERO,
            Destination::Terminal => TERMINAL_PARTIAL_LINE_TIMEOUT,
            _ if sources.all(|index| self.has_capacity(index)) => PARTIAL_LINE_TIMEOUT,
            _ => BLOCKED_PARTIAL_LINE_TIMEOUT,
        };
        Some(*self.owner.as_mut()?.contended_since.get_or_insert(now) + timeout)
    }

    fn must_flush(&self, index: usize, now: Instant) -> bool {
        let source = &self.sources[index];
        let is_due = source.prompt_deadline.is_some_and(|time| time <= now);
        !source.pending.is_empty() && (source.is_closed || is_due || !self.has_capacity(index))
    }

    fn get_next_prompt_deadline(&self) -> Option<Instant> {
        self.sources.iter().filter_map(|source| source.prompt_deadline).min()
    }
}

impl Source {
    fn write_lines(&mut self, out: &mut Vec<u8>) {
        let length = std::mem::take(&mut self.complete_bytes);
        if self.tag.is_empty() {
            out.extend_from_slice(&self.pending[..length]);
        } else {
            for line in self.pending[..length].split_inclusive(|&byte| byte == b'\n') {
                out.extend_from_slice(self.tag.as_bytes());
                out.extend_from_slice(line);
            }
        }
        self.pending.drain(..length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_merger(destination: Destination, sources: usize) -> LineMerger {
        let mut merger = LineMerger::new(destination);
        (0..sources).for_each(|rank| _ = merger.add_source(format!("{rank}:"), rank == 0));
        merger
    }

    fn drain_to_string(merger: &mut LineMerger, now: Instant) -> String {
        let mut out = Vec::new();
        merger.drain(now, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn prompt_is_flushed_and_owns_output_until_timeout() {
        let (mut merger, start) = (create_merger(Destination::Pipe, 2), Instant::now());
        merger.push(0, b"name? ", start);
        assert_eq!(drain_to_string(&mut merger, start), "");
        let later = start + PROMPT_DELAY;
        assert_eq!(drain_to_string(&mut merger, later), "0:name? ");
        merger.push(1, b"hello\n", later);
        assert_eq!(drain_to_string(&mut merger, later), "");
        assert_eq!(drain_to_string(&mut merger, later + PARTIAL_LINE_TIMEOUT), "\n1:hello\n");
        merger.push(0, b"\nbye\n", later + PARTIAL_LINE_TIMEOUT);
        assert_eq!(drain_to_string(&mut merger, later + PARTIAL_LINE_TIMEOUT), "0:bye\n");
    }

    #[test]
    fn flushed_block_is_not_a_prompt() {
        let (mut merger, start) = (create_merger(Destination::Pipe, 2), Instant::now());
        merger.push(0, &[b'x'; STDIO_BLOCK_BYTES], start);
        merger.push(1, b"hello\n", start);
        assert_eq!(drain_to_string(&mut merger, start + 100 * PARTIAL_LINE_TIMEOUT), "1:hello\n");
    }

    #[test]
    fn final_partial_lines_are_separated() {
        let (mut merger, now) = (create_merger(Destination::File, 2), Instant::now());
        for source in 0..2 {
            merger.push(source, b"end", now);
            merger.close(source);
        }
        assert_eq!(drain_to_string(&mut merger, now), "1:end\n0:end");
    }

    #[test]
    fn random_fragments_merge_into_whole_lines_in_bounded_memory() {
        const SOURCE_COUNT: usize = 200;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut merger, now) =
            (create_merger(Destination::Terminal, SOURCE_COUNT), Instant::now());
        let mut line = || "x".repeat(random.choice([0, 9, 5000, 300_000]).unwrap()) + "\n";
        let texts: Vec<String> = (0..5).map(|_| (0..20).map(|_| line()).collect()).collect();
        let mut remaining: Vec<&[u8]> = texts.iter().map(|text| text.as_bytes()).collect();
        let mut out = Vec::new();
        while remaining.iter().any(|bytes| !bytes.is_empty()) {
            let source = random.usize(..remaining.len());
            let length = random.usize(1..20_000).min(remaining[source].len());
            if length > 0 && merger.has_capacity(source) {
                merger.push(source, remaining[source].split_off(..length).unwrap(), now);
                assert!(
                    merger.sources[source].pending.len()
                        < TOTAL_BUFFER_BYTES / SOURCE_COUNT + 20_000
                );
                merger.drain(now, &mut out);
            }
        }
        let mut received = vec![String::new(); texts.len()];
        for line in str::from_utf8(&out).unwrap().split_inclusive('\n') {
            let (source, text) = line.split_once(':').unwrap();
            received[source.parse::<usize>().unwrap()] += text;
        }
        assert!(received == texts);
    }
}
