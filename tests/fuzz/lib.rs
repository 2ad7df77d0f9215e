//! Runs a parser on mutated and oversized forms of valid input, under memory and CPU time limits.

pub mod meter;

use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

const MAX_MEMORY_BYTES: usize = 64 << 20;
const MAX_CPU_TIME: Duration = Duration::from_secs(2);
const MAX_ERROR_BYTES: usize = 600;

/// Inputs for each parser, unless `FERRY_TEST_FUZZ_ROUNDS` says otherwise.
const DEFAULT_ROUND_COUNT: u64 = 2000;
const LARGE_INPUT_INTERVAL: u64 = 200;

const EDGE_CASE_TOKENS: [&[u8]; 14] = [
    b"0",
    b"-1",
    b"16384",
    b"65535",
    b"4294967295",
    b"9223372036854775807",
    b"99999999999999999999",
    b"1e308",
    b"nan",
    b"\0",
    b"\xff\xff\xff\xff",
    b"\x1b[2J",
    b"\n",
    "\u{feff}é".as_bytes(),
];

/// `parse` must accept each of `examples`, and reject invalid input with a short one-line error.
/// Some inputs have `max_input_bytes` bytes.
pub fn fuzz(
    examples: &[impl AsRef<[u8]>],
    max_input_bytes: usize,
    mut parse: impl FnMut(&[u8]) -> Result<(), String>,
) {
    let examples: Vec<&[u8]> = examples.iter().map(AsRef::as_ref).collect();
    for example in &examples {
        assert_eq!(check_input(example, &mut parse), Ok(()), "{}", format_input(example));
    }
    let rounds = std::env::var("FERRY_TEST_FUZZ_ROUNDS")
        .map_or(DEFAULT_ROUND_COUNT, |text| text.parse().expect("a count"));
    let rejected = (0..rounds).filter(|&seed| {
        let size = (seed % LARGE_INPUT_INTERVAL == 0).then_some(max_input_bytes);
        check_input(&mutate_input(&examples, size, &mut Rng::with_seed(seed)), &mut parse).is_err()
    });
    assert!(rejected.count() > 0, "no mutated input was rejected");
}

/// Runs `parse` on one input under the same limits.
pub fn check_input(
    input: &[u8],
    parse: impl FnOnce(&[u8]) -> Result<(), String>,
) -> Result<(), String> {
    let (result, memory, time) =
        meter::measure_usage(|| catch_unwind(AssertUnwindSafe(|| parse(input))));
    let result = result.unwrap_or_else(|_| panic!("a panic on {}", format_input(input)));
    assert!(memory <= MAX_MEMORY_BYTES, "{memory} bytes of memory for {}", format_input(input));
    assert!(time <= MAX_CPU_TIME, "{time:?} for {}", format_input(input));
    result.inspect_err(|error| {
        let is_valid_message =
            (1..=MAX_ERROR_BYTES).contains(&error.len()) && !error.contains(char::is_control);
        assert!(
            is_valid_message,
            "invalid error {} for {}",
            format_input(error.as_bytes()),
            format_input(input)
        );
    })
}

fn mutate_input(examples: &[&[u8]], size: Option<usize>, random: &mut Rng) -> Vec<u8> {
    let random_range = |bytes: &[u8], max_len: usize, random: &mut Rng| {
        let start = random.usize(..=bytes.len());
        start..random.usize(start..=bytes.len().min(start.saturating_add(max_len)))
    };
    let mut input = examples[random.usize(..examples.len())].to_vec();
    for _ in 0..random.usize(usize::from(size.is_none())..4) {
        let range = random_range(&input, 4, random);
        let other = examples[random.usize(..examples.len())];
        let new = match random.u8(..4) {
            0 => range.clone().map(|_| random.u8(..)).collect(),
            1 => EDGE_CASE_TOKENS[random.usize(..EDGE_CASE_TOKENS.len())].to_vec(),
            2 => other[random_range(other, usize::MAX, random)].to_vec(),
            _ => Vec::new(),
        };
        input.splice(range, new);
    }
    if let Some(size) = size {
        let range = random_range(&input, [2, usize::MAX][random.usize(..2)], random);
        let part = if range.is_empty() { b"9" } else { &input[range.clone()] };
        let padding = part.repeat(size.saturating_sub(input.len()) / part.len());
        input.splice(range.start..range.start, padding);
    }
    input
}

fn format_input(bytes: &[u8]) -> String {
    let (start, rest) = bytes.split_at(bytes.len().min(150));
    let end = &rest[rest.len().saturating_sub(50)..];
    format!("\"{}\" .. \"{}\" ({} bytes)", start.escape_ascii(), end.escape_ascii(), bytes.len())
}
