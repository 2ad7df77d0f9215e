//! The prefix of an access that lies in a bounded file range.

use super::view::View;
use ferry_memory::layout::StridedBlock;
use std::ops::Range;

/// Strided blocks, with offsets relative to a base offset in the file.
#[derive(Default)]
pub struct Batch {
    pub blocks: Vec<StridedBlock>,
}

impl Batch {
    /// The longest prefix of `data` that lies in `window`, with offsets relative to `window.start`.
    pub fn from_window(view: &View, data: Range<usize>, window: Range<usize>) -> Self {
        let (mut blocks, window_len) = (Vec::new(), window.len());
        for block in view.iter_blocks(data).take_while(|block| window.contains(&block.offset)) {
            let block = StridedBlock { offset: block.offset - window.start, ..block };
            if block.end() <= window_len {
                blocks.push(block);
                continue;
            }
            let remaining_bytes = window_len.checked_sub(block.offset + block.len);
            let full_block_count =
                remaining_bytes.map_or(0, |remaining_bytes| remaining_bytes / block.stride + 1);
            let partial_offset = block.offset + full_block_count * block.stride;
            blocks.extend(match full_block_count {
                0 => None,
                1 => Some(StridedBlock::run(block.offset, block.len)),
                count => Some(StridedBlock { count, ..block }),
            });
            blocks.extend(
                (partial_offset < window_len)
                    .then(|| StridedBlock::run(partial_offset, window_len - partial_offset)),
            );
            break;
        }
        Self { blocks }
    }

    /// The data size in bytes, excluding gaps.
    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.size()).sum()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.iter().map(|block| block.count).sum()
    }

    pub fn end(&self) -> usize {
        self.blocks.iter().map(|block| block.end()).max().unwrap_or(0)
    }

    /// The contiguous blocks as absolute file extents, with adjacent ones coalesced.
    pub fn to_extents(&self, base_offset: usize) -> Vec<Range<usize>> {
        let mut extents = Vec::<Range<usize>>::with_capacity(self.block_count());
        for run in self.blocks.iter().flat_map(|block| block.runs()) {
            match extents.last_mut() {
                Some(last) if last.end == base_offset + run.start => last.end += run.len(),
                _ => extents.push(base_offset + run.start..base_offset + run.end),
            }
        }
        extents
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let fields = |block: &StridedBlock| [block.offset, block.len, block.count, block.stride];
        let encode = |block| fields(block).map(|field| (field as u32).to_ne_bytes());
        self.blocks.iter().map(encode).collect::<Vec<_>>().into_flattened().into_flattened()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let decode = |fields: &[[u8; 4]; 4]| {
            let [offset, len, count, stride] = fields.map(|it| u32::from_ne_bytes(it) as usize);
            StridedBlock { offset, len, count, stride }
        };
        Self { blocks: bytes.as_chunks().0.as_chunks().0.iter().map(decode).collect() }
    }
}
