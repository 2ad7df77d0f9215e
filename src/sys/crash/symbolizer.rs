//! Translating addresses with binutils' `addr2line`, so that no rank loads debugging information.

use super::text_buffer::TextBuffer;
use parking_lot::Mutex;
use rustix::pipe::{PipeFlags, pipe_with};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null;

pub const MAX_ADDRESS_COUNT: usize = 64;
const OPTIONS: [&CStr; 3] = [c"addr2line", c"-aCfi", c"-e"];
const TIMEOUT_SECONDS: u32 = 12;

struct Launch {
    /// It ends with a null pointer.
    argv: [*const c_char; OPTIONS.len() + MAX_ADDRESS_COUNT + 2],
    stdout: c_int,
}

struct Workspace {
    arguments: [TextBuffer<20>; MAX_ADDRESS_COUNT],
    child_stack: [u128; 4096],
}

/// Appends the program's output, which is empty if it cannot run.
pub fn run_addr2line<const CAPACITY: usize>(
    module: &CStr,
    offsets: impl Iterator<Item = usize>,
    output: &mut TextBuffer<CAPACITY>,
) {
    static WORKSPACE: Mutex<Workspace> =
        Mutex::new(Workspace { arguments: [const { TextBuffer::new() }; _], child_stack: [0; _] });
    let (Some(mut workspace), Ok((reader, writer))) =
        (WORKSPACE.try_lock(), pipe_with(PipeFlags::CLOEXEC))
    else {
        return;
    };
    let Workspace { arguments, child_stack } = &mut *workspace;
    let offsets = arguments.iter_mut().zip(offsets).filter_map(|(argument, offset)| {
        argument.clear();
        write!(argument, "{offset:#x}\0");
        argument.as_c_str()
    });
    let mut launch = Launch { argv: [null(); _], stdout: writer.as_raw_fd() };
    let words = OPTIONS.into_iter().chain([module]).chain(offsets);
    launch.argv.iter_mut().zip(words).for_each(|(pointer, word)| *pointer = word.as_ptr());
    // `fork` would copy the page tables, and `posix_spawn` allocates.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let stack_top = child_stack.as_mut_ptr_range().end.cast();
    // SAFETY: this thread is suspended until the child no longer uses its stack or `launch`.
    let pid = unsafe { libc::clone(exec_child, stack_top, flags, (&raw mut launch).cast()) };
    drop(writer);
    while output.append_with(|unused| rustix::io::read(&reader, unused).unwrap_or(0)) > 0 {}
    drop(reader);
    if let Some(pid) = rustix::process::Pid::from_raw(pid.max(0)) {
        let _ = rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty());
    }
}

extern "C" fn exec_child(launch: *mut c_void) -> c_int {
    // SAFETY: `run_addr2line` passes a `Launch`, and each call is async-signal-safe in glibc.
    unsafe {
        let launch = &*launch.cast::<Launch>();
        libc::dup2(launch.stdout, libc::STDOUT_FILENO);
        libc::dup2(libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY), libc::STDERR_FILENO);
        super::set_default_action(libc::SIGALRM);
        super::change_mask(libc::SIG_UNBLOCK, libc::SIGALRM);
        libc::alarm(TIMEOUT_SECONDS);
        libc::execvp(launch.argv[0], launch.argv.as_ptr())
    }
}

/// A function's name, and its "file:line".
pub type Location<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

/// The locations of the address with `index`, from the innermost inlined function outward. In
/// `output`, a line with each address is followed by two lines for each location.
pub fn parse_locations(output: &[u8], index: usize) -> impl Iterator<Item = Location<'_>> {
    let is_address = |line: &&[u8]| line.starts_with(b"0x");
    let mut lines = output.split(|&byte| byte == b'\n');
    lines.by_ref().filter(is_address).nth(index);
    let mut lines = lines.take_while(move |line| !is_address(line));
    std::iter::from_fn(move || {
        let (function, source_line) = (lines.next()?, lines.next()?);
        let discriminator = source_line.windows(4).position(|text| text == b" (di");
        let source_line = &source_line[..discriminator.unwrap_or(source_line.len())];
        let has_line = !source_line.ends_with(b":?") && !source_line.starts_with(b"??");
        Some(((function != b"??").then_some(function), has_line.then_some(source_line)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_own_locations() {
        let output =
            b"0x01\ninner\na.c:3 (discriminator 2)\nouter\na.c:9\n0x02\n??\n??:0\n0x03\nf\nb.c:?\n";
        let parse = |index| parse_locations(output, index).collect::<Vec<_>>();
        let known = |text: &'static str| Some(text.as_bytes());
        assert_eq!(parse(0), [(known("inner"), known("a.c:3")), (known("outer"), known("a.c:9"))]);
        assert_eq!(parse(1), [(None, None)]);
        assert_eq!(parse(2), [(known("f"), None)]);
        assert_eq!(parse(3), []);
    }
}
