//! Suits glibc's allocator to a steady flow of batches.

/// Left to itself, it gives freed batches back to the kernel and faults them in again a moment later, and it moves
/// buffers as large as a stripe onto the heap, where they leave holes. Each thread may keep what is below the trim
/// threshold, so that stays small.
pub fn tune() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)] {
        // SAFETY: it takes two numbers, and no other thread runs yet.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
