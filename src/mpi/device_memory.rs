//! Host copies of buffer arguments that are in GPU memory.

use crate::buffers::TypedBuffer;
use ferry_memory::{Buffer, Scratch, cuda};

/// Host memory that replaces elements in GPU memory, in the same layout, for code that needs their
/// address: reduction kernels and the application's callbacks.
struct HostCopy {
    device: Buffer,
    host: Buffer,
    _memory: Scratch,
}

impl HostCopy {
    /// If `typed` is in GPU memory, redirects it to a copy that is not yet loaded.
    #[cold]
    fn create(typed: &mut TypedBuffer) -> Option<Self> {
        let device = Some(typed.buffer()).filter(|buffer| buffer.is_on_device())?;
        let (memory, address, _) = typed.datatype.allocate_arrays(typed.count, 1);
        typed.address = address;
        Some(Self { device, host: typed.buffer(), _memory: memory })
    }

    fn load(&self) {
        self.host.fill_from(&self.device);
    }

    /// Writes the first `len` packed bytes to the GPU.
    fn store(&self, len: usize) {
        self.device.fill_from(&self.host.slice(0..len));
    }
}

/// Calls `body` with the address of `typed`, or of a copy in host memory.
pub(crate) fn with_host_address<R>(
    typed: &TypedBuffer,
    is_written: bool,
    body: impl FnOnce(*mut u8) -> R,
) -> R {
    let mut typed = typed.clone();
    let copy = cuda::may_be_present().then(|| HostCopy::create(&mut typed)).flatten();
    copy.iter().for_each(|copy| copy.load());
    let result = body(typed.address);
    copy.iter().filter(|_| is_written).for_each(|copy| copy.store(copy.host.len()));
    result
}

/// The host copies of a reduction's operands, if either is in GPU memory.
pub(crate) struct OperandCopies {
    input: Option<HostCopy>,
    output: Option<HostCopy>,
    is_in_place: bool,
    result_len: usize,
}

/// Writes the result to the GPU when it is dropped.
pub(crate) struct PendingResult<'a>(&'a OperandCopies);

impl OperandCopies {
    /// Redirects the operands that are in GPU memory. An `output` at the address of `input` is no
    /// longer than it. It is written only if `has_result`.
    ///
    /// # Safety
    /// The result outlives every use of the operands.
    #[inline(always)]
    pub unsafe fn substitute(
        input: &mut TypedBuffer,
        output: &mut TypedBuffer,
        has_result: bool,
    ) -> Option<Box<Self>> {
        cuda::may_be_present().then(|| Self::create(input, output, has_result))?
    }

    #[cold]
    fn create(
        input: &mut TypedBuffer,
        output: &mut TypedBuffer,
        has_result: bool,
    ) -> Option<Box<Self>> {
        let is_in_place = input.address == output.address && input.count >= output.count;
        let result_len = if has_result { output.count * output.datatype.size() } else { 0 };
        let mut copies =
            Self { input: HostCopy::create(input), output: None, is_in_place, result_len };
        match is_in_place {
            true => output.address = input.address,
            false => copies.output = HostCopy::create(output),
        }
        (copies.input.is_some() || copies.output.is_some()).then(|| Box::new(copies))
    }

    /// Reads the input from the GPU, for one execution of the reduction.
    #[cold]
    pub fn load(&self) -> PendingResult<'_> {
        self.input.iter().for_each(|input| input.load());
        PendingResult(self)
    }
}

impl Drop for PendingResult<'_> {
    #[cold]
    fn drop(&mut self) {
        let OperandCopies { input, output, is_in_place, result_len } = self.0;
        let copy = if *is_in_place { input } else { output };
        copy.iter().filter(|_| !std::thread::panicking()).for_each(|copy| copy.store(*result_len));
    }
}
