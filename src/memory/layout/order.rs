//! Whether a shape's runs lie in the order in which they are packed.

use super::shape::{Form, Shape};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Ascending,
    /// No run starts before the one that precedes it, but some start inside it.
    Overlapping,
    Unordered,
}

/// The order of some runs, and where the last one lies.
#[derive(Clone, Copy)]
pub(super) struct Monotonicity {
    order: Order,
    last_start: isize,
    last_len: usize,
}

impl Monotonicity {
    pub(super) fn from_form(form: &Form) -> Self {
        let at_offset =
            |body: &Shape, offset: isize| (offset, body.get_monotonicity().shifted(offset));
        match form {
            Form::Loop { body, count, stride } => {
                let first_two = Self::concatenate([at_offset(body, 0), at_offset(body, *stride)]);
                first_two.shifted(stride.wrapping_mul(*count as isize - 2))
            }
            Form::Gather { body, offsets } => {
                Self::concatenate(offsets.iter().map(|&offset| at_offset(body, offset)))
            }
            Form::List { parts, .. } => {
                Self::concatenate(parts.iter().map(|part| at_offset(part, part.offset)))
            }
        }
    }

    /// Each part comes with the offset of its first run.
    fn concatenate(parts: impl IntoIterator<Item = (isize, Self)>) -> Self {
        let joined = parts.into_iter().reduce(|(first, previous), (start, next)| {
            let step = match usize::try_from(start.wrapping_sub(previous.last_start)) {
                Ok(distance) if distance >= previous.last_len => Order::Ascending,
                Ok(_) => Order::Overlapping,
                Err(_) => Order::Unordered,
            };
            (first, Self { order: previous.order.max(step).max(next.order), ..next })
        });
        joined.expect("a form has parts").1
    }

    fn shifted(self, offset: isize) -> Self {
        Self { last_start: self.last_start.wrapping_add(offset), ..self }
    }
}

impl Shape {
    pub fn order(&self) -> Order {
        self.get_monotonicity().order
    }

    /// Counted from the first run.
    fn get_monotonicity(&self) -> Monotonicity {
        let run = Monotonicity { order: Order::Ascending, last_start: 0, last_len: self.size };
        self.node.as_ref().map_or(run, |node| node.monotonicity)
    }
}
