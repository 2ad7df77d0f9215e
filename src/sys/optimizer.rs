//! Optimization barriers.

use std::mem::MaybeUninit;

/// Returns `value`, as if computed at run time. Unlike `black_box`, it lets a loop be vectorised.
#[inline(always)]
pub fn hide_constant(mut value: u64) -> u64 {
    // SAFETY: the template has no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// Gives each uninitialized byte of `bytes` an arbitrary value, at no cost.
///
/// # Safety
/// A store or a copy has written each byte, if only with an uninitialized value. A page that is
/// not written since its allocation may change by itself, if the allocator uses `MADV_FREE`.
#[inline(always)]
pub unsafe fn freeze(bytes: &mut [MaybeUninit<u8>]) -> &mut [u8] {
    clobber(bytes.as_mut_ptr().cast());
    // SAFETY: the compiler must assume that `clobber` has initialized the bytes.
    unsafe { bytes.assume_init_mut() }
}

/// Makes the compiler assume that the allocation at `address` is read and written.
#[inline(always)]
pub fn clobber(address: *mut u8) {
    // SAFETY: the template has no instruction.
    unsafe { std::arch::asm!("/* {0} */", in(reg) address, options(nostack, preserves_flags)) };
}
