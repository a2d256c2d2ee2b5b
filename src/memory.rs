//! Fits a run to the memory that its process has.

use landfall_core::config::Size;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Left to itself, glibc's gives freed batches back to the kernel and faults them in again a moment later, and it moves
/// buffers as large as a stripe onto the heap, where they leave holes. Each thread may keep what is below the trim
/// threshold, so that stays small.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)] {
        // SAFETY: it takes two numbers, and no other thread runs yet.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Of the limit of the process's container or service, or else of the machine. The rest is for the program's own file,
/// the kernel's buffers and any `exec` bolts.
pub fn default_budget() -> Option<Size> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let limit = system.process(own)?.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    Some(Size(limit / 10 * 9)).filter(|size| size.0 > 0)
}
