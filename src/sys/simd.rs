//! SIMD feature detection.

/// Whether the CPU runs AVX-512 at full speed. CPUs without VBMI2 lower their clock for it.
#[inline(always)]
pub fn has_fast_avx512() -> bool {
    is_x86_feature_detected!("avx512vbmi2")
}

/// Whether a vector loop is faster than `rep movsb` on lines that another core has used. That is so
/// on AMD's processors before Zen 5.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_slow_string_copy() -> bool {
    use std::arch::x86_64::__cpuid;
    const ZEN_5_FAMILY: u32 = 0x1a;
    // A hypervisor traps `cpuid`, so it runs once.
    static IS_SLOW: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let (vendor, signature) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        vendor == *b"Auth" && family < ZEN_5_FAMILY
    });
    *IS_SLOW
}
