//! A thread's floating-point control state: rounding, flushing to zero, precision and traps.

use serde::{Deserialize, Serialize};
use std::future::poll_fn;
use std::pin::Pin;

/// The control registers, without the exception flags. Packed, to fit in a transfer's padding.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[repr(Rust, packed)]
pub struct FloatMode(u32);

impl FloatMode {
    #[inline(always)]
    pub fn get_current() -> Self {
        Self(registers::read_mode())
    }

    #[inline(always)]
    pub fn without_traps(self) -> Self {
        Self(registers::disable_traps(self.0))
    }

    /// Runs `compute` in this mode. A thread in another mode computes on behalf of another thread,
    /// so traps are disabled, and its own mode and exception flags are restored afterwards.
    #[inline(always)]
    pub fn run<T>(self, compute: impl FnOnce() -> T) -> T {
        let _saved = (self != Self::get_current())
            .then(|| registers::SavedState::replace(self.without_traps().0));
        compute()
    }

    /// Polls `future` in this mode, on any thread.
    #[inline(always)]
    pub fn run_future<F: Future>(self, mut future: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |context| self.run(|| future.as_mut().poll(context)))
    }
}

/// A mode has MXCSR in its low half, and the x87 control word in its high half.
#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    const MXCSR_CONTROL_BITS: u32 = 0xffc0;
    const TRAP_MASK_BITS: u32 = 0x3f << 16 | 0x1f80;

    #[inline(always)]
    pub(crate) fn read_mode() -> u32 {
        let (mut mxcsr, mut x87_control) = (0u32, 0u16);
        // SAFETY: each instruction stores to a local of its operand's size.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut mxcsr, in(reg) &raw mut x87_control,
                options(nostack, preserves_flags));
        }
        u32::from(x87_control) << 16 | mxcsr & MXCSR_CONTROL_BITS
    }

    #[inline(always)]
    pub(crate) fn disable_traps(mode: u32) -> u32 {
        mode | TRAP_MASK_BITS
    }

    /// Restored on drop. A new x87 flag would trap as soon as the old control word is loaded, so
    /// the whole x87 environment is saved.
    #[derive(Default)]
    pub struct SavedState {
        mxcsr: u32,
        x87_environment: [u32; 7],
    }

    impl SavedState {
        #[cold]
        pub fn replace(mode: u32) -> Self {
            let mut saved = Self::default();
            let (mxcsr, x87_control) = (mode & MXCSR_CONTROL_BITS, (mode >> 16) as u16);
            // SAFETY: each operand has its instruction's size, and no reserved bit of MXCSR is set.
            unsafe {
                asm!("stmxcsr [{}]", "fnstenv [{}]", "ldmxcsr [{}]", "fldcw [{}]",
                    in(reg) &raw mut saved.mxcsr, in(reg) &raw mut saved.x87_environment,
                    in(reg) &raw const mxcsr, in(reg) &raw const x87_control, options(nostack));
            }
            saved
        }
    }

    impl Drop for SavedState {
        #[cold]
        fn drop(&mut self) {
            // SAFETY: `replace` stored both values on this thread.
            unsafe {
                asm!("ldmxcsr [{}]", "fldenv [{}]", in(reg) &raw const self.mxcsr,
                    in(reg) &raw const self.x87_environment, options(nostack));
            }
        }
    }
}

/// A mode is FPCR.
#[cfg(target_arch = "aarch64")]
mod registers {
    use std::arch::asm;

    const TRAP_ENABLE_BITS: u32 = 0x9f00;

    #[inline(always)]
    pub(crate) fn read_mode() -> u32 {
        let fpcr: u64;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack, preserves_flags)) };
        fpcr as u32
    }

    #[inline(always)]
    pub(crate) fn disable_traps(mode: u32) -> u32 {
        mode & !TRAP_ENABLE_BITS
    }

    /// Restored on drop.
    pub struct SavedState {
        fpcr: u64,
        fpsr: u64,
    }

    impl SavedState {
        #[cold]
        pub fn replace(mode: u32) -> Self {
            let (fpcr, fpsr);
            // SAFETY: the registers affect only this thread's floating-point arithmetic.
            unsafe {
                asm!("mrs {}, fpcr", "mrs {}, fpsr", "msr fpcr, {}", out(reg) fpcr, out(reg) fpsr,
                    in(reg) u64::from(mode), options(nostack));
            }
            Self { fpcr, fpsr }
        }
    }

    impl Drop for SavedState {
        #[cold]
        fn drop(&mut self) {
            // SAFETY: `replace` read both values on this thread.
            unsafe {
                asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.fpcr, in(reg) self.fpsr, options(nostack));
            }
        }
    }
}
