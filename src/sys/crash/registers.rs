//! The registers of an interrupted thread.

use libc::mcontext_t;

#[cfg(target_arch = "x86_64")]
mod architecture {
    use libc::{REG_RIP, REG_RSP, mcontext_t};

    pub fn get_program_counter(registers: &mcontext_t) -> usize {
        registers.gregs[REG_RIP as usize] as usize
    }

    pub fn get_stack_pointer(registers: &mcontext_t) -> usize {
        registers.gregs[REG_RSP as usize] as usize
    }

    /// # Safety
    /// The stack pointer is readable.
    pub unsafe fn return_to_caller(registers: &mut mcontext_t) {
        // SAFETY: the caller's contract.
        let return_address =
            unsafe { (get_stack_pointer(registers) as *const i64).read_unaligned() };
        registers.gregs[REG_RIP as usize] = return_address.wrapping_sub(1);
        registers.gregs[REG_RSP as usize] += 8;
    }
}

#[cfg(target_arch = "aarch64")]
mod architecture {
    use libc::mcontext_t;

    pub fn get_program_counter(registers: &mcontext_t) -> usize {
        registers.pc as usize
    }

    pub fn get_stack_pointer(registers: &mcontext_t) -> usize {
        registers.sp as usize
    }

    /// # Safety
    /// None on this architecture, where the return address is in a register.
    pub unsafe fn return_to_caller(registers: &mut mcontext_t) {
        registers.pc = registers.regs[30].wrapping_sub(4);
    }
}

/// Elsewhere, a report does not recognize a stack overflow or a call through an invalid pointer.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod architecture {
    pub use get_program_counter as get_stack_pointer;
    use libc::mcontext_t;

    pub fn get_program_counter(_: &mcontext_t) -> usize {
        usize::MAX
    }

    /// # Safety
    /// It has no precondition.
    pub unsafe fn return_to_caller(_: &mut mcontext_t) {}
}

pub use architecture::{get_program_counter, get_stack_pointer};

/// Runs `action` with `registers` as they were in the call instruction that led to them.
///
/// # Safety
/// The stack pointer is readable, or a fault in this function ends the process.
pub unsafe fn with_caller_registers(registers: &mut mcontext_t, action: impl FnOnce()) {
    // SAFETY: the registers are plain data, and the caller's contract covers the stack.
    unsafe {
        let original = std::ptr::read(registers);
        architecture::return_to_caller(registers);
        // The unwinder reads the registers through the signal frame.
        std::hint::black_box(&mut *registers);
        action();
        std::ptr::write_volatile(registers, original);
    }
}
