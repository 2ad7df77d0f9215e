//! The bytes of one element as a loop nest, kept in normal form as it is built.
//!
//! Offsets wrap, as addresses do. The caller has checked that sizes fit.

use super::order::Monotonicity;
use std::mem;
use std::rc::Rc;

/// A list of up to this many parts is spliced into a short list that contains it.
const MAX_SPLICED_PARTS: usize = 16;

/// Fewer evenly spaced parts than this are not worth a loop of their own.
const MIN_LOOP_COUNT: usize = 4;

/// Runs of mixed sizes are split into equal ones if that yields at most this many per run.
const MAX_MOVES_PER_RUN: usize = 6;

/// Some bytes of memory, in the order in which they are packed.
#[derive(Clone, Default)]
pub struct Shape {
    /// The offset of the first packed byte. Offsets inside `node` are relative to it.
    pub(super) offset: isize,
    pub(super) size: usize,
    /// `None` for one run of adjacent bytes.
    pub(super) node: Option<Rc<Node>>,
}

pub(super) struct Node {
    pub form: Form,
    /// How many runs of adjacent bytes there are in all.
    pub run_count: usize,
    pub monotonicity: Monotonicity,
}

/// Each form has at least two copies or parts, none of them empty. A `body` is at offset 0.
pub(super) enum Form {
    Loop {
        body: Shape,
        count: usize,
        stride: isize,
    },
    Gather {
        body: Shape,
        offsets: Vec<isize>,
    },
    List {
        parts: Vec<Shape>,
        /// Where each part starts in the packed bytes.
        starts: Vec<usize>,
        largest_index: usize,
    },
}

impl Shape {
    /// `size` adjacent bytes at offset 0.
    pub fn run(size: usize) -> Self {
        Self { offset: 0, size, node: None }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_run(&self) -> bool {
        self.node.is_none()
    }

    pub fn shifted(&self, offset: isize) -> Self {
        self.with_offset(self.offset.wrapping_add(offset))
    }

    /// `count` copies, each `stride` bytes after the one before.
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        if size == 0 {
            return Self::default();
        }
        if count == 1 || (self.is_run() && stride == self.size as isize) {
            return Self { size, ..self.clone() };
        }
        let (body, stride) = self.get_continued_loop(stride).unwrap_or((self.clone(), stride));
        let count = size / body.size;
        let run_count = body.run_count() * count;
        Self::from_form(
            self.offset,
            size,
            run_count,
            Form::Loop { body: body.with_offset(0), count, stride },
        )
    }

    /// The parts, one after the other.
    pub fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = merge_adjacent(parts);
        while let Some(folded_parts) = fold_into_loops(&parts) {
            parts = folded_parts;
        }
        if parts.len() <= 1 {
            return parts.pop().unwrap_or_default();
        }
        if let Some(gather) = try_build_gather(&parts) {
            return gather;
        }
        if parts.len() <= MAX_SPLICED_PARTS {
            parts = merge_adjacent(parts.iter().flat_map(Self::flatten_list));
        }
        build_list(parts)
    }

    /// The body and stride of this loop, if a copy `distance` bytes on would just continue it.
    pub(super) fn get_continued_loop(&self, distance: isize) -> Option<(Self, isize)> {
        match self.form()? {
            Form::Loop { body, count, stride }
                if stride.wrapping_mul(*count as isize) == distance =>
            {
                Some((body.with_offset(self.offset), *stride))
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn form(&self) -> Option<&Form> {
        self.node.as_ref().map(|node| &node.form)
    }

    #[inline(always)]
    pub(super) fn run_count(&self) -> usize {
        self.node.as_ref().map_or(1, |node| node.run_count)
    }

    fn from_form(offset: isize, size: usize, run_count: usize, form: Form) -> Self {
        Self {
            offset,
            size,
            node: Some(Rc::new(Node {
                monotonicity: Monotonicity::from_form(&form),
                form,
                run_count,
            })),
        }
    }

    fn with_offset(&self, offset: isize) -> Self {
        Self { offset, ..self.clone() }
    }

    fn flatten_list(&self) -> Vec<Self> {
        match self.form() {
            Some(Form::List { parts, .. }) if parts.len() <= MAX_SPLICED_PARTS => {
                parts.iter().map(|part| part.shifted(self.offset)).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Whether the two are trivially equal except for their offsets.
    fn is_congruent(&self, other: &Self) -> bool {
        self.size == other.size
            && match (self.form(), other.form()) {
                (None, None) => true,
                (Some(one), Some(other)) if std::ptr::eq(one, other) => true,
                (
                    Some(Form::Loop { body, stride, .. }),
                    Some(Form::Loop { body: other_body, stride: other_stride, .. }),
                ) => stride == other_stride && body.is_congruent(other_body),
                _ => false,
            }
    }
}

/// Drops empty parts and merges adjacent runs.
fn merge_adjacent(parts: impl IntoIterator<Item = Shape>) -> Vec<Shape> {
    let mut joined: Vec<Shape> = Vec::new();
    for part in parts.into_iter().filter(|part| part.size > 0) {
        match joined.last_mut() {
            Some(last)
                if last.is_run()
                    && part.is_run()
                    && last.offset.wrapping_add_unsigned(last.size) == part.offset =>
            {
                last.size += part.size
            }
            _ => joined.push(part),
        }
    }
    joined
}

/// Folds each sequence of congruent, evenly spaced parts into a loop, if that leaves far fewer
/// parts.
fn fold_into_loops(parts: &[Shape]) -> Option<Vec<Shape>> {
    if parts.len() < 2 {
        return None;
    }
    let max_part_count = (parts.len() / MIN_LOOP_COUNT).max(1);
    let mut folded = Vec::new();
    let mut remaining = parts;
    while let [first, others @ ..] = remaining {
        if folded.len() == max_part_count {
            return None;
        }
        let stride = others.first().map_or(0, |next| next.offset.wrapping_sub(first.offset));
        let continues_loop = |pair: &&[Shape]| {
            pair[1].is_congruent(first) && pair[1].offset.wrapping_sub(pair[0].offset) == stride
        };
        let sequence_len = 1 + remaining.windows(2).take_while(continues_loop).count();
        let count = if sequence_len >= MIN_LOOP_COUNT.min(parts.len()) { sequence_len } else { 1 };
        folded.push(first.repeated(count, stride));
        remaining = &remaining[count..];
    }
    Some(folded)
}

/// One body at a list of offsets, if the parts are congruent or each a few copies of one short run.
/// Moves of one size are faster than fewer moves whose sizes the processor cannot predict.
fn try_build_gather(parts: &[Shape]) -> Option<Shape> {
    let size: usize = parts.iter().map(|part| part.size).sum();
    let body = if parts.iter().all(|part| part.is_congruent(&parts[0])) {
        parts[0].with_offset(0)
    } else if parts.len() > MAX_SPLICED_PARTS && parts.iter().all(Shape::is_run) {
        Shape::run(parts.iter().map(|part| part.size).fold(0, greatest_common_divisor))
    } else {
        return None;
    };
    if size / body.size > MAX_MOVES_PER_RUN * parts.len() {
        return None;
    }
    let origin = parts[0].offset;
    let copies = |part: &Shape| {
        let first = part.offset.wrapping_sub(origin);
        (0..part.size).step_by(body.size).map(move |step| first.wrapping_add_unsigned(step))
    };
    let offsets: Vec<isize> = parts.iter().flat_map(copies).collect();
    Some(Shape::from_form(
        origin,
        size,
        body.run_count() * offsets.len(),
        Form::Gather { body, offsets },
    ))
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn build_list(mut parts: Vec<Shape>) -> Shape {
    let origin = parts[0].offset;
    let (mut size, mut run_count) = (0, 0);
    let mut starts = Vec::with_capacity(parts.len());
    for part in &mut parts {
        part.offset = part.offset.wrapping_sub(origin);
        starts.push(size);
        size += part.size;
        run_count += part.run_count();
    }
    let largest = (0..parts.len()).max_by_key(|&index| parts[index].size).unwrap_or(0);
    Shape::from_form(origin, size, run_count, Form::List { parts, starts, largest_index: largest })
}

impl Node {
    fn detach_children(&mut self, detached_nodes: &mut Vec<Rc<Node>>) {
        match &mut self.form {
            Form::Loop { body, .. } | Form::Gather { body, .. } => {
                detached_nodes.extend(body.node.take())
            }
            Form::List { parts, .. } => {
                detached_nodes.extend(mem::take(parts).into_iter().filter_map(|part| part.node))
            }
        }
    }
}

impl Drop for Node {
    /// Lists can nest deeper than the stack allows.
    fn drop(&mut self) {
        let mut detached_nodes = Vec::new();
        self.detach_children(&mut detached_nodes);
        while let Some(detached_node) = detached_nodes.pop() {
            if let Some(mut node) = Rc::into_inner(detached_node) {
                node.detach_children(&mut detached_nodes);
            }
        }
    }
}
