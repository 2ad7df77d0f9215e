//! The bounds of the heap block or the mapping that contains an address of this process.
//!
//! Memory is read through the kernel, so a wrong guess or a concurrent `free` cannot fault.

use crate::cross_memory_attach;
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;

const WORD_BYTES: usize = size_of::<usize>();
/// A chunk of glibc's `malloc` starts with two words: the end of the previous block, and its own
/// size with flags in the low bits.
const CHUNK_HEADER_BYTES: usize = 2 * WORD_BYTES;
const MIN_CHUNK_BYTES: usize = 2 * CHUNK_HEADER_BYTES;
const FLAG_MASK: usize = 0b111;
const IS_MAPPED_FLAG: usize = 0b010;
const PREVIOUS_IN_USE_FLAG: usize = 0b001;
const READ_BYTES: usize = 16 * 1024;

/// Walks of the heap have a budget, so that they cost a large program little. A step visits one
/// chunk. The reserve is only for addresses that look like the start of a block that is too short.
const INITIAL_STEP_COUNT: usize = RESERVED_STEP_COUNT + (1 << 20);
const RESERVED_STEP_COUNT: usize = 1 << 24;
const STEPS_PER_LOOKUP: usize = 16;
const STEPS_PER_READ: usize = 256;

/// Returns whether all the bytes at `address` are readable.
pub fn read_own_memory(address: usize, bytes: &mut [u8]) -> bool {
    let (pid, destination) = (std::process::id(), bytes.as_mut_ptr());
    // SAFETY: `destination` is a slice of that length.
    unsafe { cross_memory_attach::read(pid, address as u64, destination, bytes.len()) }.is_ok()
}

/// The end of the readable memory that `bytes` starts in, if its last byte is not readable.
pub fn find_mapping_end(bytes: &Range<usize>) -> Option<usize> {
    let page_size = rustix::param::page_size();
    let is_readable = |page: usize| read_own_memory(page * page_size, &mut [0]);
    let (mut low, mut high) = (bytes.start / page_size, bytes.end.checked_sub(1)? / page_size);
    if low >= high || is_readable(high) || !is_readable(low) {
        return None;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        *if is_readable(middle) { &mut low } else { &mut high } = middle;
    }
    Some(high * page_size)
}

/// The main heap of glibc's `malloc`, and the blocks that it maps separately.
pub struct GlibcHeap {
    start: usize,
    remaining_step_count: usize,
}

impl GlibcHeap {
    /// `None` if another allocator provides `malloc`.
    pub fn detect() -> Option<Self> {
        let mut info = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: the name is a C string, and `dladdr` fills `info` if it succeeds.
        let path = unsafe {
            let malloc: *mut c_void = libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr());
            (libc::dladdr(malloc, info.as_mut_ptr()) != 0).then_some(())?;
            CStr::from_ptr(info.assume_init().dli_fname.as_ref()?)
        };
        path.to_bytes().ends_with(b"/libc.so.6").then_some(())?;
        let start = procfs::process::Process::myself().ok()?.stat().ok()?.start_brk? as usize;
        let start = start.next_multiple_of(CHUNK_HEADER_BYTES);
        Some(Self { start, remaining_step_count: INITIAL_STEP_COUNT })
    }

    /// The usable bytes of the block that `bytes` starts in, if it certainly ends before they do.
    pub fn find_overrun_block(&mut self, bytes: &Range<usize>) -> Option<Range<usize>> {
        // SAFETY: an increment of zero only reads the end of the heap.
        let heap = self.start..unsafe { libc::sbrk(0) }.addr();
        let is_overrun = |block: &Range<usize>| block.end < bytes.end;
        let header = read_header(bytes.start);
        if !heap.contains(&bytes.start) {
            return get_mapped_block(bytes.start, header?).filter(is_overrun);
        }
        let has_short_header = header.is_some_and(|[_, size]| {
            get_chunk_size(size).is_some_and(|size| size - WORD_BYTES < bytes.len())
        });
        self.remaining_step_count += STEPS_PER_LOOKUP;
        if self.remaining_step_count
            <= if has_short_header {
                INITIAL_STEP_COUNT - RESERVED_STEP_COUNT
            } else {
                RESERVED_STEP_COUNT
            }
        {
            return None;
        }
        // Data can look like a header, so only a walk from the heap's start proves one. Another
        // thread may allocate meanwhile, so two whole walks must agree.
        let mut find_block = |end| self.walk_chunks(&heap, bytes.start, end).filter(is_overrun);
        let block = find_block(bytes.start)?;
        (0..2).all(|_| find_block(heap.end).as_ref() == Some(&block)).then_some(block)
    }

    /// Visits the chunks up to `end`. Returns the block in use that contains `address`, unless a
    /// chunk is malformed.
    fn walk_chunks(
        &mut self,
        heap: &Range<usize>,
        address: usize,
        end: usize,
    ) -> Option<Range<usize>> {
        let (mut chunk, mut found) = (heap.start, None::<Range<usize>>);
        let (mut buffer, mut buffer_start) = (Vec::new(), 0);
        while chunk < end {
            if chunk + CHUNK_HEADER_BYTES > buffer_start + buffer.len() {
                buffer.resize(READ_BYTES.min(heap.end - chunk), 0);
                buffer_start = chunk;
                self.remaining_step_count =
                    self.remaining_step_count.saturating_sub(STEPS_PER_READ);
                read_own_memory(chunk, &mut buffer).then_some(())?;
            }
            let size_bytes = buffer.get(chunk + WORD_BYTES - buffer_start..)?.first_chunk()?;
            let size_word = usize::from_ne_bytes(*size_bytes);
            let next = chunk.checked_add(get_chunk_size(size_word)?)?;
            let follows_found = found.as_ref().is_some_and(|it| it.end == chunk + WORD_BYTES);
            if next > heap.end || follows_found && size_word & PREVIOUS_IN_USE_FLAG == 0 {
                return None;
            }
            let block = chunk + CHUNK_HEADER_BYTES..next + WORD_BYTES;
            found = found.or(block.contains(&address).then_some(block));
            self.remaining_step_count = self.remaining_step_count.saturating_sub(1);
            chunk = next;
        }
        found
    }
}

/// The two words before `address`, if it is aligned as a block is.
fn read_header(address: usize) -> Option<[usize; 2]> {
    let mut words = [[0; WORD_BYTES]; 2];
    let start = address.checked_sub(CHUNK_HEADER_BYTES)?;
    (address.is_multiple_of(CHUNK_HEADER_BYTES) && read_own_memory(start, words.as_flattened_mut()))
        .then(|| words.map(usize::from_ne_bytes))
}

/// `None` unless `size_word` is valid in the main heap.
fn get_chunk_size(size_word: usize) -> Option<usize> {
    let size = size_word & !PREVIOUS_IN_USE_FLAG;
    (size >= MIN_CHUNK_BYTES && size.is_multiple_of(CHUNK_HEADER_BYTES)).then_some(size)
}

/// The block at `address`, if its `header` starts a page and describes whole, mapped pages.
fn get_mapped_block(
    address: usize,
    [previous_size, size_word]: [usize; 2],
) -> Option<Range<usize>> {
    /// The default of `M_MMAP_THRESHOLD`. Data is more likely to resemble a smaller size.
    const MIN_MAPPED_BYTES: usize = 128 * 1024;
    let (chunk, size) = (address - CHUNK_HEADER_BYTES, size_word & !FLAG_MASK);
    let is_mapped_chunk = (previous_size, size_word & FLAG_MASK) == (0, IS_MAPPED_FLAG)
        && (chunk | size).is_multiple_of(rustix::param::page_size())
        && size >= MIN_MAPPED_BYTES;
    is_mapped_chunk.then_some(address..chunk.checked_add(size)?)
}
