//! The destination of a receive.

use super::{Buffer, Kernel, SendBuffer, copy};
use ferry_sys::float_mode::FloatMode;

/// A buffer that stores incoming bytes unchanged, or reduces them with local elements. Reducing on
/// arrival saves one pass over the data.
pub struct Sink {
    buffer: Buffer,
    mode: Mode,
}

enum Mode {
    Store,
    Reduce(Reduction),
    /// The buffer is the source of a send, and must not be written.
    ReadOnly,
}

struct Reduction {
    kernel: Kernel,
    local: *const u8,
    local_is_left: bool,
    /// Set once any thread may deliver the bytes.
    float_mode: Option<FloatMode>,
}

impl From<Buffer> for Sink {
    #[inline(always)]
    fn from(buffer: Buffer) -> Self {
        Self { buffer, mode: Mode::Store }
    }
}

impl Sink {
    /// Holds the source of a send, so that sends and receives share one transfer record. Writing to
    /// the result panics.
    #[inline(always)]
    pub fn from_source(source: SendBuffer) -> Self {
        Self { buffer: Buffer(source), mode: Mode::ReadOnly }
    }

    #[inline(always)]
    pub fn as_source(&self) -> &SendBuffer {
        &self.buffer
    }

    /// Whether a message of any length can be reduced on arrival, if the kernel's elements have
    /// `element_size` bytes. Transports fragment messages at multiples of 4 kB.
    #[inline(always)]
    pub fn can_reduce(element_size: usize) -> bool {
        element_size.is_power_of_two()
    }

    /// Stores `local op incoming` in `out`, or the reverse. Both buffers are contiguous. Unless
    /// [`Self::can_reduce`] holds, the message must be short enough for one fragment.
    #[inline(always)]
    pub fn with_reduction(
        kernel: Kernel,
        local: &SendBuffer,
        local_is_left: bool,
        out: Buffer,
    ) -> Self {
        assert!(local.len() == out.len());
        let out = out.retain_memory_of(local);
        let local = local.as_contiguous().expect("kernels work on contiguous elements");
        Self {
            buffer: out,
            mode: Mode::Reduce(Reduction { kernel, local, local_is_left, float_mode: None }),
        }
    }

    /// Runs the kernel in this thread's floating-point mode, whichever thread delivers the bytes.
    #[inline(always)]
    pub fn with_current_float_mode(mut self) -> Self {
        if let Mode::Reduce(reduction) = &mut self.mode {
            reduction.float_mode = Some(FloatMode::get_current());
        }
        self
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// The buffer, if bytes may be written directly to it.
    #[inline(always)]
    pub fn as_direct_buffer(&self) -> Option<&Buffer> {
        matches!(self.mode, Mode::Store).then_some(&self.buffer)
    }

    /// Whether dropping it releases a layout or memory.
    #[inline(always)]
    pub fn has_backing(&self) -> bool {
        self.buffer.has_backing()
    }

    /// Stores a single-fragment message.
    #[inline(always)]
    pub fn write_message(&self, bytes: &[u8]) {
        match self.as_direct_buffer().and_then(Buffer::as_receive_span) {
            Some(span) => span.fill(bytes),
            None => self.write_fragment(0, bytes),
        }
    }

    /// Stores the fragment at `offset`. Bytes beyond the capacity are discarded.
    pub fn write_fragment(&self, offset: usize, bytes: &[u8]) {
        let Some(free_bytes) = self.capacity().checked_sub(offset) else { return };
        let bytes = &bytes[..bytes.len().min(free_bytes)];
        let reduction = match &self.mode {
            Mode::Store => return self.store(offset, bytes),
            Mode::Reduce(reduction) => reduction,
            Mode::ReadOnly => unreachable!("the source of a send is not writable"),
        };
        let out =
            self.buffer.as_contiguous().expect("checked by the constructor").wrapping_add(offset);
        let (local, incoming) = (reduction.local.wrapping_add(offset), bytes.as_ptr());
        let (left, right) =
            if reduction.local_is_left { (local, incoming) } else { (incoming, local) };
        // SAFETY: the range lies within both buffers, which have one length.
        let run_kernel = || unsafe { (reduction.kernel)(left, right, out, bytes.len()) };
        match reduction.float_mode {
            Some(mode) => mode.run(run_kernel),
            None => run_kernel(),
        }
    }

    /// Uses non-temporal stores for bytes that would be evicted before they are read. The
    /// application reads in ascending order, so those are the ones at a large `offset`.
    fn store(&self, offset: usize, bytes: &[u8]) {
        self.buffer.write_span(offset, bytes.into(), copy::should_stream_after(offset))
    }

    /// Stores a whole message from this process's own memory.
    pub fn write_from_buffer(&self, message: &SendBuffer) {
        let truncated = message.slice(0..message.len().min(self.capacity()));
        let store = |offset, fragment: &[u8]| self.write_fragment(offset, fragment);
        match self.as_direct_buffer() {
            Some(buffer) => buffer.fill_from(&truncated),
            None if self.buffer.may_alias(message) => truncated.for_each_copied_fragment(store),
            // SAFETY: `store` writes only this sink's buffer, which does not overlap `message`.
            None => unsafe { truncated.for_each_fragment(store) },
        }
    }
}
