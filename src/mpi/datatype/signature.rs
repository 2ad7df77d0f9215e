//! The sequence of basic datatypes that a datatype contains.

use super::signature_hash::Summary;
use super::{Datatype, ElementKind, Predefined};
use std::cell::OnceCell;
use std::rc::Rc;

/// Totals cannot overflow: none is above the datatype's size.
#[derive(Default)]
pub struct Signature {
    /// Set for a basic datatype, which has no components.
    pub basic: Option<Predefined>,
    /// Pairs of a repeat count and a datatype, which is basic or has several components itself.
    pub components: Vec<(usize, Rc<Datatype>)>,
    pub element_count: usize,
    pub external_size: usize,
    /// Set if it contains copies of one predefined datatype and nothing else.
    pub element_kind: Option<ElementKind>,
    /// Computed when a check first needs it.
    pub summary: OnceCell<Box<Summary>>,
}

impl Signature {
    pub fn basic(basic_type: Predefined) -> Self {
        Self {
            basic: Some(basic_type),
            components: Vec::new(),
            element_count: usize::from(basic_type.element_kind() != ElementKind::Marker),
            external_size: basic_type.external_size(),
            element_kind: Some(basic_type.element_kind()),
            summary: OnceCell::new(),
        }
    }

    pub fn from_blocks<'a>(blocks: impl IntoIterator<Item = (usize, &'a Rc<Datatype>)>) -> Self {
        let mut signature = Self::default();
        for (copy_count, datatype) in blocks {
            let block = &datatype.signature;
            if signature.components.is_empty() {
                signature.element_kind = block.element_kind;
            }
            if copy_count == 0 || datatype.size == 0 {
                continue;
            }
            signature.element_kind =
                signature.element_kind.filter(|_| signature.element_kind == block.element_kind);
            signature.element_count += copy_count * block.element_count;
            signature.external_size += copy_count * block.external_size;
            let (copy_count, component) = match &block.components[..] {
                [(inner_count, single)] => (copy_count * inner_count, single),
                _ => (copy_count, datatype),
            };
            match signature.components.last_mut() {
                Some((count, last)) if Rc::ptr_eq(last, component) => *count += copy_count,
                _ => signature.components.push((copy_count, component.clone())),
            }
        }
        signature
    }
}

impl Datatype {
    /// The number of basic elements in the first `bytes` packed bytes. `None` if they end inside
    /// one.
    pub fn count_elements(&self, bytes: usize) -> Option<usize> {
        self.convert_prefix_len(
            bytes,
            |component| component.size,
            |component| component.signature.element_count,
        )
    }

    /// The packed size of the first `element_count` basic elements, if defined and representable.
    pub fn get_packed_size(&self, element_count: usize) -> Option<usize> {
        self.convert_prefix_len(
            element_count,
            |component| component.signature.element_count,
            |component| component.size,
        )
    }

    /// Converts the length `amount` of a signature prefix from `source_measure` to
    /// `target_measure`.
    fn convert_prefix_len(
        &self,
        mut amount: usize,
        source_measure: fn(&Self) -> usize,
        target_measure: fn(&Self) -> usize,
    ) -> Option<usize> {
        let mut converted = 0usize;
        // Consumes up to `max_count` whole copies. Returns whether it consumed that many.
        let mut consume = |max_count: usize, component: &Self, amount: &mut usize| {
            let copy_count =
                max_count.min(amount.checked_div(source_measure(component)).unwrap_or(0));
            *amount -= copy_count * source_measure(component);
            converted =
                converted.checked_add(copy_count.checked_mul(target_measure(component))?)?;
            Some(copy_count == max_count)
        };
        consume(usize::MAX, self, &mut amount)?;
        let mut components = self.signature.components.iter();
        while amount > 0 {
            let (copy_count, component) = components.next()?;
            if !consume(*copy_count, component, &mut amount)? {
                components = component.signature.components.iter();
            }
        }
        Some(converted)
    }

    /// Visits the runs of one basic datatype in `count` elements, in order, with their lengths.
    pub fn for_each_basic(&self, count: usize, mut visit: impl FnMut(Predefined, usize)) {
        // One frame per nesting level: the datatype, the remaining copies, and the next component's
        // index.
        let mut stack = vec![(self, count, 0)];
        while let Some((datatype, copy_count, next_index)) = stack.pop() {
            match (datatype.signature.basic, &datatype.signature.components[..]) {
                _ if copy_count == 0 || datatype.size == 0 => {}
                (Some(basic_type), _) => visit(basic_type, copy_count),
                (_, [(inner_count, single)]) => stack.push((single, copy_count * inner_count, 0)),
                (_, components) => {
                    let is_last = next_index + 1 == components.len();
                    stack.push((
                        datatype,
                        copy_count - usize::from(is_last),
                        (next_index + 1) % components.len(),
                    ));
                    stack.push((&components[next_index].1, components[next_index].0, 0));
                }
            }
        }
    }
}

impl Predefined {
    /// The size in "external32". It is never above the native one.
    pub(crate) fn external_size(self) -> usize {
        match self {
            Predefined::Long | Predefined::UnsignedLong => 4,
            Predefined::Wchar => 2,
            _ => self.element_kind().size(),
        }
    }
}

impl Datatype {
    pub(crate) fn external_size(&self) -> usize {
        self.signature.external_size
    }
}
