//! A file's info hints. Unknown or malformed hints are ignored.

use super::striping::{self, STRIPE_COUNT_KEY, STRIPE_SIZE_KEY};
use super::{Direction, File};
use crate::info::{Info, get_memory_kinds_entry};
use crate::{Mpi, Result};
use ferry_sys::lustre::Striping;
use std::rc::Rc;

const MIN_BUFFER_BYTES: usize = 64;
/// Offsets within a buffer are serialized as 32 bits.
const MAX_BUFFER_BYTES: usize = 1 << 30;

/// A local file's buffers fit in the CPU cache. Other file systems need large requests.
const LOCAL_BUFFER_BYTES: usize = 1 << 20;
const REMOTE_BUFFER_BYTES: usize = 16 << 20;

const MIN_AGGREGATOR_COUNT: usize = 8;

const AGGREGATION_KEYS: [&str; 2] = ["romio_cb_read", "romio_cb_write"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HintSwitch {
    Automatic,
    Enable,
    Disable,
}

impl HintSwitch {
    const NAMES: [(&str, Self); 5] = [
        ("automatic", Self::Automatic),
        ("enable", Self::Enable),
        ("disable", Self::Disable),
        ("true", Self::Automatic),
        ("false", Self::Disable),
    ];

    fn from_info(info: &Info, key: &str) -> Option<Self> {
        let value = info.get_value(key)?;
        Self::NAMES.iter().find(|it| it.0.eq_ignore_ascii_case(value.trim())).map(|it| it.1)
    }

    fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Copy)]
pub struct Hints {
    pub collective_buffer_size: usize,
    pub aggregator_count: usize,
    /// Indexed by direction.
    aggregation: [HintSwitch; 2],
    pub sieve_buffer_size: usize,
    pub sieving: HintSwitch,
    /// As the file system reports it.
    file_striping: Option<Striping>,
    /// The stripe size to align to if the file system reports none.
    hinted_stripe_size: Option<usize>,
}

impl Hints {
    pub fn new(
        is_local: bool,
        file_striping: Option<Striping>,
        rank_count: usize,
        node_count: usize,
    ) -> Self {
        let buffer_size = if is_local { LOCAL_BUFFER_BYTES } else { REMOTE_BUFFER_BYTES };
        let stripe_size = file_striping.map_or(0, |striping| striping.stripe_size);
        Self {
            collective_buffer_size: stripe_size.clamp(buffer_size, MAX_BUFFER_BYTES),
            aggregator_count: match file_striping.and_then(|striping| striping.stripe_count) {
                Some(stripe_count) => striping::select_aggregator_count(stripe_count, rank_count),
                None => rank_count.min(node_count.max(MIN_AGGREGATOR_COUNT)),
            },
            aggregation: [HintSwitch::Automatic; 2],
            sieve_buffer_size: buffer_size / 4,
            sieving: HintSwitch::Automatic,
            file_striping,
            hinted_stripe_size: None,
        }
    }

    pub fn get_striping(&self) -> Option<Striping> {
        let from_hint = |stripe_size| Striping { stripe_size, stripe_count: None };
        self.file_striping.or(self.hinted_stripe_size.map(from_hint))
    }

    pub fn aggregation(&self, direction: Direction) -> HintSwitch {
        self.aggregation[direction as usize]
    }
}

pub fn set_info(_: &Mpi, file: &Rc<File>, info: Option<&Rc<Info>>) -> Result<()> {
    let Some(info) = info else { return Ok(()) };
    let parse_positive = |key| info.parse_value(key).filter(|&number: &usize| number > 0);
    let parse_buffer_size =
        |key| parse_positive(key).map(|size| size.clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES));
    file.hints.update(|old| Hints {
        collective_buffer_size: parse_buffer_size("cb_buffer_size")
            .unwrap_or(old.collective_buffer_size),
        aggregator_count: parse_positive("cb_nodes")
            .unwrap_or(old.aggregator_count)
            .min(file.comm.size()),
        aggregation: [0, 1].map(|direction| {
            let parse_common_switch = || HintSwitch::from_info(info, "collective_buffering");
            let switch = HintSwitch::from_info(info, AGGREGATION_KEYS[direction])
                .or_else(parse_common_switch);
            switch.unwrap_or(old.aggregation[direction])
        }),
        sieve_buffer_size: parse_buffer_size("ind_rd_buffer_size").unwrap_or(old.sieve_buffer_size),
        sieving: HintSwitch::from_info(info, "romio_ds_read").unwrap_or(old.sieving),
        file_striping: old.file_striping,
        hinted_stripe_size: parse_buffer_size(STRIPE_SIZE_KEY).or(old.hinted_stripe_size),
    });
    Ok(())
}

pub fn get_info(_: &Mpi, file: &Rc<File>) -> Result<Rc<Info>> {
    let hints = file.hints.get();
    let info = Info::from_entries(
        AGGREGATION_KEYS.into_iter().zip(hints.aggregation.map(HintSwitch::name)),
    );
    info.insert("collective_buffering", hints.aggregation != [HintSwitch::Disable; 2]);
    info.insert("cb_buffer_size", hints.collective_buffer_size);
    info.insert("cb_nodes", hints.aggregator_count);
    info.insert("romio_ds_read", hints.sieving.name());
    info.insert("ind_rd_buffer_size", hints.sieve_buffer_size);
    if let Some(Striping { stripe_size, stripe_count }) = hints.get_striping() {
        info.insert(STRIPE_SIZE_KEY, stripe_size);
        stripe_count.inspect(|count| info.insert(STRIPE_COUNT_KEY, count));
    }
    info.insert(
        "filename",
        ferry_sys::c_string::decode(file.storage.name().as_os_str().as_encoded_bytes()),
    );
    let (key, memory_kinds) = get_memory_kinds_entry();
    info.insert(key, memory_kinds);
    Ok(info)
}
