//! Finds every copy of the sentinels that a process can pass.
//!
//! A common block has one copy for each name mangling. A shared library that is loaded with
//! `RTLD_LOCAL` also uses its own copy, unless the global scope has one. So this loads
//! `libferry_sentinels.so` into that scope, and later libraries bind to it. That library holds
//! nothing else: global MPI functions would replace the stubs of a sequential solver.

use super::Reference;
use super::sentinel::Sentinel;
use crate::abi;
use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Each copy's address, in ascending order.
static COPIES: OnceLock<Vec<(usize, Sentinel)>> = OnceLock::new();

/// Whether no sentinel's address has this hash, so that most arguments need no comparison.
static IS_UNUSED_HASH: [AtomicBool; 2048] = [const { AtomicBool::new(false) }; _];

#[inline(always)]
fn hash_address(address: usize) -> usize {
    address / 4 % IS_UNUSED_HASH.len()
}

/// If true, `argument` is not a sentinel.
#[inline(always)]
pub fn is_ruled_out(argument: Reference) -> bool {
    IS_UNUSED_HASH[hash_address(argument.addr())].load(Relaxed)
}

#[cold]
#[inline(never)]
pub fn find_sentinel(argument: Reference) -> Option<Sentinel> {
    let copies = COPIES.get()?;
    let index = copies.binary_search_by_key(&argument.addr(), |copy| copy.0).ok()?;
    Some(copies[index].1)
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = register_copies;

extern "C" fn register_copies() {
    // Libraries that are loaded already have the first set, and later ones get the second.
    let mut copies = resolve_symbols();
    // SAFETY: the name is terminated, and the library has no code.
    unsafe { libc::dlopen(c"libferry_sentinels.so".as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    copies.extend(resolve_symbols());
    // SAFETY: this only clears the error of a failed lookup, as in a statically linked executable.
    unsafe { libc::dlerror() };
    for &(sentinel, ..) in abi::SENTINEL_SYMBOLS {
        copies.extend(abi::addresses(sentinel).map(|address| (address.addr(), sentinel)));
    }
    copies.sort_by_key(|copy| copy.0);
    copies.dedup();
    let mut is_unused = vec![true; IS_UNUSED_HASH.len()];
    for &(address, _) in COPIES.get_or_init(|| copies) {
        is_unused[hash_address(address)] = false;
    }
    IS_UNUSED_HASH.iter().zip(is_unused).for_each(|(entry, value)| entry.store(value, Relaxed));
}

/// The addresses that the sentinels' symbols have in this library's lookup scope.
fn resolve_symbols() -> Vec<(usize, Sentinel)> {
    let mut copies = Vec::new();
    for &(sentinel, symbol, offset) in abi::SENTINEL_SYMBOLS {
        for name in list_manglings(symbol) {
            let name = CString::new(name).expect("a symbol has no NUL");
            // SAFETY: `name` is terminated.
            let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
            if !address.is_null() {
                copies.push((address.addr() + offset, sentinel));
            }
        }
    }
    copies
}

/// Only a common block's symbol ends with an underscore.
fn list_manglings(symbol: &str) -> Vec<String> {
    match symbol.strip_suffix('_') {
        Some(name) => vec![symbol.into(), format!("{symbol}_"), name.into(), name.to_uppercase()],
        None => vec![symbol.into()],
    }
}
