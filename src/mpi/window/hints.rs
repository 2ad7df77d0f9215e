//! A window's info hints. Ferry provides the strongest guarantees regardless of their values.

use super::Window;
use crate::info::{Info, get_memory_kinds_entry};
use crate::{Mpi, Result};
use std::cell::RefCell;
use std::rc::Rc;

/// Open MPI's key for the promise that each accumulate has one element.
pub const SINGLE_ELEMENT_KEY: &str = "acc_single_intrinsic";
pub const NONCONTIGUOUS_KEY: &str = "alloc_shared_noncontig";

struct Hint {
    key: &'static str,
    default: &'static str,
    is_valid: fn(&str) -> bool,
    /// It describes the window's creation, so `MPI_Win_set_info` does not change it.
    is_immutable: bool,
}

const fn make_boolean_hint(key: &'static str, is_immutable: bool) -> Hint {
    Hint { key, default: "false", is_valid: |value| value.parse::<bool>().is_ok(), is_immutable }
}

const HINTS: [Hint; 7] = [
    make_boolean_hint("no_locks", false),
    Hint {
        key: "accumulate_ordering",
        default: "rar,raw,war,waw",
        is_valid: |value| {
            let is_ordering = |token: &str| ["rar", "raw", "war", "waw"].contains(&token.trim());
            value == "none" || value.split(',').all(is_ordering)
        },
        is_immutable: false,
    },
    Hint {
        key: "accumulate_ops",
        default: "same_op_no_op",
        is_valid: |value| ["same_op", "same_op_no_op"].contains(&value),
        is_immutable: false,
    },
    Hint {
        key: "mpi_accumulate_granularity",
        default: "0",
        is_valid: |value| value.parse::<usize>().is_ok(),
        is_immutable: false,
    },
    make_boolean_hint("same_size", false),
    make_boolean_hint("same_disp_unit", false),
    make_boolean_hint(NONCONTIGUOUS_KEY, true),
];

/// The values that the application set, in the order of [`HINTS`].
#[derive(Default)]
pub struct Hints([RefCell<Option<String>>; HINTS.len()]);

impl Hints {
    pub fn new(info: Option<&Rc<Info>>) -> Self {
        let hints = Self::default();
        hints.update(info, true);
        hints
    }

    fn update(&self, info: Option<&Rc<Info>>, is_creation: bool) {
        for (hint, stored) in
            HINTS.iter().zip(&self.0).filter(|(hint, _)| is_creation || !hint.is_immutable)
        {
            let requested = info.and_then(|info| info.parse_value::<String>(hint.key));
            if let Some(value) = requested.filter(|value| (hint.is_valid)(value)) {
                stored.replace(Some(value));
            }
        }
    }
}

pub fn set_info(_: &Mpi, window: &Rc<Window>, info: Option<&Rc<Info>>) -> Result<()> {
    window.hints.update(info, false);
    Ok(())
}

pub fn get_info(_: &Mpi, window: &Rc<Window>) -> Result<Rc<Info>> {
    let info = Info::from_entries([get_memory_kinds_entry()]);
    for (hint, stored) in HINTS.iter().zip(&window.hints.0) {
        info.insert(hint.key, stored.borrow().as_deref().unwrap_or(hint.default));
    }
    if window.has_rdma_atomics() {
        info.insert(SINGLE_ELEMENT_KEY, "true");
    }
    Ok(info)
}
