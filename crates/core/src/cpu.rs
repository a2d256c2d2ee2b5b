//! Hints for the processor, which change no result.

/// Starts to bring an item into the cache. The index may be out of range.
#[inline(always)]
pub fn prefetch<T: Copy>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(items.as_ptr().wrapping_add(index).cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(items.get(index).copied());
}
