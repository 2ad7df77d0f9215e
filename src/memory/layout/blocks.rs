//! Maps a range of packed bytes to strided blocks, for callers that cannot copy it directly.

use super::Layout;
use super::shape::{Form, Shape};
use smallvec::SmallVec;
use std::ops::Range;

/// `count` runs of `len` bytes, each `stride` bytes after the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedBlock {
    pub offset: usize,
    pub len: usize,
    pub count: usize,
    pub stride: usize,
}

impl StridedBlock {
    pub fn run(offset: usize, len: usize) -> Self {
        Self { offset, len, count: 1, stride: 0 }
    }

    pub fn size(self) -> usize {
        self.len * self.count
    }

    /// Just past the last run.
    pub fn end(self) -> usize {
        self.offset + (self.count - 1) * self.stride + self.len
    }

    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.count).map(move |index| self.offset + index * self.stride);
        starts.map(move |start| start..start + self.len)
    }

    pub fn shape(self) -> Shape {
        Shape::run(self.len)
            .repeated(self.count, self.stride as isize)
            .shifted(self.offset as isize)
    }
}

/// The remainder of one level of the loop nest.
enum LevelCursor<'a> {
    Loop { body: &'a Shape, count: usize, stride: isize },
    Gather { body: &'a Shape, offsets: &'a [isize] },
    List { parts: &'a [Shape], starts: &'a [usize] },
}

struct BlockIterator<'a> {
    /// Each with the base that its offsets are relative to.
    levels: SmallVec<(isize, LevelCursor<'a>), 4>,
    /// Bytes to skip in the innermost level, until the first run is reached.
    skip_bytes: usize,
    remaining_bytes: usize,
}

impl Layout {
    /// The blocks that contain the `packed` range. A negative offset or stride wraps around.
    /// Finding the first takes one step for each level of the nest.
    pub fn iter_blocks(&self, packed: Range<usize>) -> impl Iterator<Item = StridedBlock> {
        let outermost =
            LevelCursor::Loop { body: &self.element, count: usize::MAX, stride: self.stride };
        BlockIterator {
            levels: SmallVec::from([(0, outermost)]),
            skip_bytes: packed.start,
            remaining_bytes: packed.len(),
        }
    }

    /// The mean length of a run.
    pub fn mean_run_length(&self) -> usize {
        match self.element.is_run() && self.stride == self.element.size as isize {
            true => usize::MAX,
            false => self.element.size / self.element.run_count(),
        }
    }
}

impl<'a> BlockIterator<'a> {
    /// Returns the next part of the innermost level with its base, or pops that level. For a part
    /// that is a run, also returns the count and stride of the whole copies consumed with it.
    fn next_part(&mut self) -> Option<(&'a Shape, isize, usize, isize)> {
        let Self { levels, skip_bytes: skip, remaining_bytes } = self;
        let (base, cursor) = levels.last_mut().expect("the outermost level never ends");
        let mut skip_copies = |body: &Shape| {
            let skipped_count = if *skip == 0 { 0 } else { *skip / body.size };
            *skip -= skipped_count * body.size;
            let can_merge = body.is_run() && *skip == 0;
            (skipped_count, if can_merge { (*remaining_bytes / body.size).max(1) } else { 1 })
        };
        match cursor {
            LevelCursor::Loop { count: 0, .. }
            | LevelCursor::Gather { offsets: [], .. }
            | LevelCursor::List { parts: [], .. } => {
                levels.pop();
                None
            }
            LevelCursor::Loop { body, count, stride } => {
                let (skipped_count, max_count) = skip_copies(body);
                let first = base.wrapping_add(stride.wrapping_mul(skipped_count as isize));
                let taken_count = max_count.min(*count - skipped_count);
                *base = first.wrapping_add(stride.wrapping_mul(taken_count as isize));
                *count -= skipped_count + taken_count;
                Some((body, first, taken_count, *stride))
            }
            LevelCursor::Gather { body, offsets } => {
                let (skipped_count, max_count) = skip_copies(body);
                let (remaining_offsets, stride) = (&offsets[skipped_count..], body.size as isize);
                let is_adjacent = |pair: &&[isize]| pair[1].wrapping_sub(pair[0]) == stride;
                let taken_count = 1 + remaining_offsets
                    .windows(2)
                    .take(max_count - 1)
                    .take_while(is_adjacent)
                    .count();
                *offsets = &remaining_offsets[taken_count..];
                Some((body, base.wrapping_add(remaining_offsets[0]), taken_count, stride))
            }
            LevelCursor::List { parts, starts } => {
                let mut index = 0;
                if *skip > 0 {
                    index = starts.partition_point(|start| start <= skip) - 1;
                    *skip -= starts[index];
                }
                let part = &parts[index];
                *parts = &parts[index + 1..];
                Some((part, *base, 1, 0))
            }
        }
    }
}

impl Iterator for BlockIterator<'_> {
    type Item = StridedBlock;

    fn next(&mut self) -> Option<StridedBlock> {
        while self.remaining_bytes > 0 {
            let Some((part, base, count, stride)) = self.next_part() else { continue };
            let base = base.wrapping_add(part.offset);
            let cursor = match part.form() {
                Some(Form::Loop { body, count, stride }) => {
                    LevelCursor::Loop { body, count: *count, stride: *stride }
                }
                Some(Form::Gather { body, offsets }) => LevelCursor::Gather { body, offsets },
                Some(Form::List { parts, starts, .. }) => LevelCursor::List { parts, starts },
                None => {
                    let skip = std::mem::take(&mut self.skip_bytes);
                    let (offset, stride) = ((base as usize).wrapping_add(skip), stride as usize);
                    let len = self.remaining_bytes.min(part.size - skip);
                    self.remaining_bytes -= len * count;
                    return Some(match count == 1 || stride == len {
                        true => StridedBlock::run(offset, len * count),
                        false => StridedBlock { offset, len, count, stride },
                    });
                }
            };
            self.levels.push((base, cursor));
        }
        None
    }
}
