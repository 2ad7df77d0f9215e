//! Capturing and formatting the frames of the crashed thread.

use super::fault::Fault;
use super::registers;
use super::symbolizer::{self, MAX_ADDRESS_COUNT as MAX_FRAME_COUNT};
use super::text_buffer::TextBuffer;
use parking_lot::Mutex;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Bounds the walk of a deep recursion or of a cyclic stack.
const MAX_VISITED_FRAME_COUNT: usize = 1 << 20;

/// An address within each frame's current instruction. They outlive a fault of the unwinder.
static FRAMES: [AtomicUsize; MAX_FRAME_COUNT] = [const { AtomicUsize::new(0) }; _];
static FRAME_COUNT: AtomicUsize = AtomicUsize::new(0);

// glibc's `backtrace` allocates, since it loads another copy of this unwinder.
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: *mut c_int) -> usize;
}

/// Receives an address within a frame's current instruction, and whether a signal interrupted it.
/// Returns whether to continue.
type FrameVisitor<'a> = &'a mut dyn FnMut(usize, bool) -> bool;

/// Visits this thread's frames, from the innermost.
pub fn walk_stack(mut visit: FrameVisitor) {
    /// # Safety
    /// `frame` is from the unwinder, and `visit` points to a [`FrameVisitor`].
    unsafe extern "C" fn visit_frame(frame: *mut c_void, visit: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: the caller's contract.
        let (address, visit) = unsafe {
            (_Unwind_GetIPInfo(frame, &mut is_interrupted), &mut *visit.cast::<FrameVisitor>())
        };
        // A return address may already belong to the next line.
        let address = address.saturating_sub((is_interrupted == 0).into());
        (!visit(address, is_interrupted != 0)).into()
    }
    // SAFETY: the argument is the closure that `visit_frame` expects.
    unsafe { _Unwind_Backtrace(visit_frame, (&raw mut visit).cast()) };
}

/// Call it from the handler of `fault`, which must also handle a fault in here.
pub fn capture(registers: Option<&mut libc::mcontext_t>, fault: &Fault) {
    let unwind = || {
        let mut visited_count = 0;
        walk_stack(&mut |address, is_interrupted| {
            visited_count += 1;
            record_frame(address, is_interrupted);
            FRAME_COUNT.load(SeqCst) < MAX_FRAME_COUNT && visited_count < MAX_VISITED_FRAME_COUNT
        })
    };
    match registers {
        // A call through an invalid pointer has no unwind information.
        Some(registers)
            if fault.signal == libc::SIGSEGV
                && fault.address == Some(registers::get_program_counter(registers)) =>
        {
            // SAFETY: the handler of a nested fault does not return.
            unsafe { registers::with_caller_registers(registers, unwind) }
        }
        _ => unwind(),
    }
}

/// Skips the handler's own frames, and the repeated ones of a recursion.
fn record_frame(address: usize, is_interrupted: bool) {
    let count = FRAME_COUNT.load(SeqCst);
    let is_new = match count {
        0 => is_interrupted,
        _ => address != 0 && address != FRAMES[count - 1].load(SeqCst),
    };
    if is_new {
        FRAMES[count].store(address, SeqCst);
        FRAME_COUNT.store(count + 1, SeqCst);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// `None` if no loaded file contains the address, and empty for the executable.
    pub module: Option<&'static CStr>,
    /// The address as linked.
    pub offset: usize,
    pub exported_name: Option<&'static CStr>,
}

pub fn locate_frame(address: usize) -> Frame {
    const RTLD_DL_LINKMAP: c_int = 2;
    /// The first fields of `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        load_bias: usize,
        name: *const c_char,
    }
    // SAFETY: on success the loader returns its own records, and a module is not unloaded while it
    // has a frame on the stack.
    unsafe {
        let (mut info, mut map): (libc::Dl_info, _) = (std::mem::zeroed(), null_mut());
        if libc::dladdr1(address as *const c_void, &mut info, &mut map, RTLD_DL_LINKMAP) == 0 {
            return Frame { offset: address, ..Frame::default() };
        }
        let map = &*map.cast::<LinkMap>();
        Frame {
            module: Some(CStr::from_ptr(map.name)),
            offset: address.wrapping_sub(map.load_bias),
            exported_name: (!info.dli_sname.is_null()).then(|| CStr::from_ptr(info.dli_sname)),
        }
    }
}

fn iter_frames() -> impl Iterator<Item = Frame> {
    FRAMES[..FRAME_COUNT.load(SeqCst)].iter().map(|address| locate_frame(address.load(SeqCst)))
}

/// The innermost MPI function on the stack.
pub fn find_mpi_function() -> Option<&'static str> {
    let mut names = iter_frames().filter_map(|frame| frame.exported_name?.to_str().ok());
    names.find_map(|name| Some(name.trim_start_matches('P')).filter(|it| it.starts_with("MPI_")))
}

/// Appends one line for each frame, and for each function that is inlined into it.
pub fn format_frames<const CAPACITY: usize>(text: &mut TextBuffer<CAPACITY>) {
    // They are too large for a small thread stack.
    type Buffers = (TextBuffer<4097>, TextBuffer<{ 64 << 10 }>);
    static BUFFERS: Mutex<Buffers> = Mutex::new((TextBuffer::new(), TextBuffer::new()));
    let Some(mut buffers) = BUFFERS.try_lock() else { return };
    let (executable, symbols) = &mut *buffers;
    executable.append_with(|unused| {
        rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", unused).unwrap_or(0)
    });
    executable.append(b"\0");
    let mut frames = [Frame::default(); MAX_FRAME_COUNT];
    frames.iter_mut().zip(iter_frames()).for_each(|(slot, frame)| *slot = frame);
    let frames = &frames[..FRAME_COUNT.load(SeqCst)];
    let (mut line_index, mut has_source_line) = (0.., false);
    for frames in frames.chunk_by(|left, right| left.module == right.module) {
        let path = frames[0].module.and_then(|module| match module.is_empty() {
            true => executable.as_c_str(),
            false => Some(module),
        });
        symbols.clear();
        if let Some(path) = path {
            symbolizer::run_addr2line(path, frames.iter().map(|frame| frame.offset), symbols);
        }
        for (index, frame) in frames.iter().enumerate() {
            let mut locations = symbolizer::parse_locations(symbols.as_bytes(), index);
            for (function, source_line) in
                [locations.next().unwrap_or_default()].into_iter().chain(locations)
            {
                write!(text, "\n  #{:<2} ", line_index.next().unwrap_or(0));
                let exported_name = frame.exported_name.map(CStr::to_bytes);
                text.append(function.or(exported_name).unwrap_or(b"??"));
                text.append(b" at ");
                text.append(source_line.or(path.map(CStr::to_bytes)).unwrap_or(b"??"));
                match source_line {
                    Some(_) => has_source_line = true,
                    None => write!(text, "+{:#x}", frame.offset),
                }
            }
        }
    }
    if !has_source_line {
        write!(text, "\n  For files and lines, compile with -g and put addr2line on the PATH.");
    }
}
