//! Hashes of type signatures, by which two processes compare their datatypes.
//!
//! The hash is a polynomial in the sequence of basic datatypes, so it does not depend on how a
//! datatype was constructed, and that of `n` copies takes `log n` steps.

use super::{Datatype, ElementKind, Predefined};
use serde::{Deserialize, Serialize};

const MODULUS: u64 = (1 << 61) - 1;
const BASE: u64 = 0x1A2B_3C4D_5E6F_7081;

/// The length after which a description omits further components.
const MAX_DESCRIPTION_BYTES: usize = 100;

/// Of the basic datatypes, and of their representations in memory.
type HashPair = [u64; 2];

#[derive(Clone, Copy)]
struct SequenceHash {
    value: HashPair,
    /// [`BASE`] to the power of the sequence's length.
    power: u64,
}

impl SequenceHash {
    const EMPTY: Self = Self { value: [0; 2], power: 1 };

    fn from_basic(basic: Predefined) -> Self {
        let normalize = |datatype: Predefined| match datatype.element_kind() {
            ElementKind::Integer(scalar) if scalar.size() == 1 => ElementKind::Bits,
            kind => kind,
        };
        let equivalent =
            Predefined::ALL.iter().find(|&&other| normalize(other) == normalize(basic));
        Self { value: [basic as u64, *equivalent.unwrap_or(&basic) as u64], power: BASE }
    }

    fn concatenate(self, next: Self) -> Self {
        let multiply_add = |factor: u64, addend: u64| {
            let sum = u128::from(factor) * u128::from(next.power) + u128::from(addend);
            ((sum as u64 & MODULUS) + (sum >> 61) as u64) % MODULUS
        };
        let value = [0, 1].map(|index| multiply_add(self.value[index], next.value[index]));
        Self { value, power: multiply_add(self.power, 0) }
    }

    fn repeat(mut self, mut count: usize) -> Self {
        let mut result = Self::EMPTY;
        while count > 0 {
            if count % 2 == 1 {
                result = result.concatenate(self);
            }
            (self, count) = (self.concatenate(self), count / 2);
        }
        result
    }
}

/// The signature of one element of a datatype.
pub struct Summary {
    hash: SequenceHash,
    has_packed: bool,
    description: String,
}

impl Summary {
    /// Each component of `datatype` has its summary.
    fn new(datatype: &Datatype) -> Self {
        if let Some(basic) = datatype.signature.basic {
            let hash = if datatype.size == 0 {
                SequenceHash::EMPTY
            } else {
                SequenceHash::from_basic(basic)
            };
            let has_packed = basic == Predefined::Packed;
            return Self { hash, has_packed, description: basic.name().into() };
        }
        let (mut hash, mut has_packed, mut list) = (SequenceHash::EMPTY, false, String::new());
        for (count, component) in &datatype.signature.components {
            let summary = component.get_summary();
            hash = hash.concatenate(summary.hash.repeat(*count));
            has_packed |= summary.has_packed;
            if list.len() <= MAX_DESCRIPTION_BYTES {
                let separator = if list.is_empty() { "" } else { ", " };
                list += &format!("{separator}{count} x {}", summary.description);
            }
        }
        if list.len() > MAX_DESCRIPTION_BYTES {
            list.replace_range(list.floor_char_boundary(MAX_DESCRIPTION_BYTES).., "...");
        }
        let name = datatype.name.borrow();
        let is_named = datatype.is_predefined() && !name.is_empty();
        let description = if is_named { name.to_string() } else { format!("{{{list}}}") };
        Self { hash, has_packed, description }
    }
}

impl Datatype {
    /// Iterative, because recursion over deeply nested datatypes could overflow the stack.
    fn get_summary(&self) -> &Summary {
        if let Some(summary) = self.signature.summary.get() {
            return summary;
        }
        let mut stack = vec![(self, self.signature.components.iter())];
        while let Some((datatype, components)) = stack.last_mut() {
            match components.find(|(_, component)| component.signature.summary.get().is_none()) {
                Some((_, next)) => stack.push((next, next.signature.components.iter())),
                None => {
                    datatype.signature.summary.get_or_init(|| Box::new(Summary::new(datatype)));
                    stack.pop();
                }
            }
        }
        self.get_summary()
    }

    fn is_untyped(&self) -> bool {
        self.size > 0 && self.element_kind() == Some(ElementKind::Bits)
    }

    pub(crate) fn hash_signature(&self, count: usize) -> HashPair {
        self.get_summary().hash.repeat(count).value
    }

    /// The hash of the first `byte_count` packed bytes. `None` if they end inside a basic element.
    fn hash_prefix(&self, mut byte_count: usize) -> Option<HashPair> {
        let mut hash = SequenceHash::EMPTY;
        let (mut next, mut components) = ((usize::MAX, self), [].iter());
        loop {
            let (max_count, datatype) = next;
            let count = max_count.min(byte_count.checked_div(datatype.size).unwrap_or(0));
            hash = hash.concatenate(datatype.get_summary().hash.repeat(count));
            byte_count -= count * datatype.size;
            if byte_count == 0 {
                return Some(hash.value);
            }
            if count < max_count {
                components = datatype.signature.components.iter();
            }
            next = components.next().map(|(count, component)| (*count, &**component))?;
        }
    }
}

/// How two type signatures differ.
#[derive(Clone, Copy, PartialEq)]
pub enum Mismatch {
    /// Only in datatypes that are equal in memory, as `MPI_LONG` and `MPI_INT64_T` are, or in
    /// that one side is `MPI_BYTE`.
    Names,
    Representations,
}

/// The type signature of a count and a datatype, in a form that another process can compare.
#[derive(Clone, Serialize, Deserialize)]
pub struct TypeSignature {
    pub byte_count: usize,
    hash: HashPair,
    /// `MPI_PACKED` matches any datatype.
    has_packed: bool,
    is_untyped: bool,
    count: usize,
    datatype: String,
}

impl TypeSignature {
    /// `count` elements of `datatype` have fewer than 2^63 bytes.
    pub fn new(datatype: &Datatype, count: usize) -> Self {
        let Summary { has_packed, description, .. } = datatype.get_summary();
        Self {
            byte_count: count * datatype.size,
            hash: datatype.hash_signature(count),
            has_packed: *has_packed,
            is_untyped: datatype.is_untyped(),
            count,
            datatype: description.clone(),
        }
    }

    /// `None` if it is a prefix of the signature of enough elements of `datatype`, as a receive
    /// requires.
    pub fn find_prefix_mismatch(&self, datatype: &Datatype) -> Option<Mismatch> {
        match datatype.hash_prefix(self.byte_count) {
            _ if self.has_packed || datatype.get_summary().has_packed => None,
            Some(hash) if hash == self.hash => None,
            Some([_, representations]) if representations == self.hash[1] => Some(Mismatch::Names),
            Some(_) if self.is_untyped || datatype.is_untyped() => Some(Mismatch::Names),
            _ => Some(Mismatch::Representations),
        }
    }
}

/// Such as "4 x MPI_INT" or "2 x {3 x MPI_INT, 1 x MPI_DOUBLE}".
impl std::fmt::Display for TypeSignature {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} x {}", self.count, self.datatype)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_sequence(elements: impl Iterator<Item = u64>) -> SequenceHash {
        let hashes = elements.map(|value| SequenceHash { value: [value; 2], power: BASE });
        hashes.fold(SequenceHash::EMPTY, SequenceHash::concatenate)
    }

    #[test]
    fn hash_depends_on_order_but_not_on_grouping() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let elements = Vec::from_iter((0..random.usize(1..9)).map(|_| random.u64(1..80)));
            let count = random.usize(..100);
            let hash = hash_sequence(elements.iter().copied());
            let expanded = hash_sequence(elements.repeat(count).into_iter());
            assert_eq!(hash.repeat(count).value, expanded.value);
            let is_palindrome = elements.iter().eq(elements.iter().rev());
            assert_eq!(
                hash_sequence(elements.into_iter().rev()).value == hash.value,
                is_palindrome
            );
        }
    }
}
