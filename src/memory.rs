//! Fits a run to the memory that its process has.

use landfall_core::config::Size;
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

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

/// `configured` is the TOML's `memory`.
pub fn budget(configured: Option<Size>) -> Option<Size> {
    let limit = limit();
    if let Some((budget, limit)) = configured.zip(limit).filter(|(budget, limit)| budget.0 > limit.0) {
        tracing::warn!("`memory` is {budget}, but the process may be killed at {limit}; lower it, or leave it out");
    }
    // The rest is for the program's own file, the kernel's buffers and any `exec` bolts.
    configured.or(limit.map(|limit| Size(limit.0 / 10 * 9)))
}

/// That of the process's container or service, or else the machine's memory.
fn limit() -> Option<Size> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    // A cgroup without the memory controller tells nothing, though the container around it has a limit.
    let limits = system.process(own).and_then(Process::cgroup_limits).or_else(|| system.cgroup_limits());
    Some(Size(limits.map_or(system.total_memory(), |limits| limits.total_memory))).filter(|size| size.0 > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_below_the_limit_and_a_configured_budget_stands() {
        assert!(budget(None).unwrap().0 < limit().unwrap().0);
        assert_eq!(budget(Some(Size(u64::MAX))), Some(Size(u64::MAX)));
    }
}
