//! The process's budget of memory.
//!
//! What is used is measured and not added up, so that nothing is left out: not the allocator's waste, nor librdkafka's
//! queues. The parts that can do with less go by what is free. Writers send their rows on sooner, and large batches
//! take turns. Those that cannot, which hold keys, stop the run before they together outgrow the budget.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::config::Size;
use crate::error::{Error, Result};
use crate::sync::lock;

/// That of this process. It has no limit until a run sets one.
pub static BUDGET: Budget = Budget::new(resident);

/// A batch or a buffer beyond this is not kept for long, and is not worked on without room.
pub const LARGE: usize = 4 << 20;
/// A writer may always hold this much, or its files would be tiny.
const LEAST_ALLOWANCE: usize = 16 << 20;
/// The process is measured each time that it has read so much.
const MEASURE_AFTER: usize = 1 << 20;
/// An older reservation holds no one up, since it may be in the queue of a sink that hangs.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const TRIM_INTERVAL: Duration = Duration::from_millis(200);
const WARNING_INTERVAL: Duration = Duration::from_secs(600);

pub struct Budget {
    gauge: fn() -> usize,
    limit: AtomicUsize,
    /// As last measured.
    used: AtomicUsize,
    read_since: AtomicUsize,
    /// The sum of all [`KeyMemory`].
    keys: AtomicUsize,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    /// By ticket: each reservation's bytes, and when it was admitted, unless it still waits.
    reservations: BTreeMap<u64, (usize, Option<Instant>)>,
    tickets: u64,
    trimmed_at: Option<Instant>,
    warned_at: Option<Instant>,
}

/// Room for the work on one large batch, until this is dropped.
pub struct Reservation {
    budget: &'static Budget,
    ticket: u64,
}

/// What a bolt or an index holds of keys, which cannot be sent on as rows can. It counts until this is dropped.
pub struct KeyMemory {
    budget: &'static Budget,
    own: usize,
    /// The sum of this and its siblings.
    together: Arc<AtomicUsize>,
}

impl Budget {
    const fn new(gauge: fn() -> usize) -> Self {
        Self {
            gauge,
            limit: AtomicUsize::new(usize::MAX),
            used: AtomicUsize::new(0),
            read_since: AtomicUsize::new(0),
            keys: AtomicUsize::new(0),
            ledger: Mutex::new(Ledger { reservations: BTreeMap::new(), tickets: 0, trimmed_at: None, warned_at: None }),
        }
    }

    pub fn set_limit(&self, limit: Size) {
        self.limit.store(usize::try_from(limit.0).unwrap_or(usize::MAX), Relaxed);
    }

    /// How much of its own `limit` a writer may use now. Writers hold about half of what they may use, so those that
    /// share a small budget settle at even parts of it, with room left to end their files.
    pub fn allowance(&self, limit: usize) -> usize {
        limit.min(self.free().max(LEAST_ALLOWANCE))
    }

    pub fn key_memory(&'static self) -> KeyMemory {
        KeyMemory { budget: self, own: 0, together: Arc::default() }
    }

    /// What the process's keys leave of the budget.
    pub fn left_by_keys(&self) -> usize {
        self.limit.load(Relaxed).saturating_sub(self.keys.load(Relaxed))
    }

    /// Comes before the work on a batch of `bytes`, which may take so many `copies` of it. A large one waits until that
    /// fits, or until no other is being worked on.
    pub async fn admit(&'static self, bytes: usize, copies: usize) -> Option<Reservation> {
        if self.limit.load(Relaxed) == usize::MAX {
            return None;
        } else if self.read_since.fetch_add(bytes, Relaxed) + bytes >= MEASURE_AFTER {
            self.measure();
        }
        if bytes < LARGE {
            return None;
        }
        let reservation = self.queue(bytes * copies);
        while !self.try_admit(reservation.ticket) {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.measure();
        }
        Some(reservation)
    }

    fn queue(&'static self, bytes: usize) -> Reservation {
        let Ledger { reservations, tickets, .. } = &mut *lock(&self.ledger);
        *tickets += 1;
        reservations.insert(*tickets, (bytes, None));
        Reservation { budget: self, ticket: *tickets }
    }

    /// In the order of the tickets, so that small ones cannot starve a large one.
    fn try_admit(&self, ticket: u64) -> bool {
        let (reservations, mut reserved) = (&mut lock(&self.ledger).reservations, 0);
        for (&own, (bytes, admitted_at)) in reservations {
            match admitted_at {
                Some(at) if at.elapsed() > PATIENCE => {}
                Some(_) => reserved += *bytes,
                None if own == ticket && (reserved == 0 || reserved + *bytes <= self.free()) => {
                    *admitted_at = Some(Instant::now());
                    return true;
                }
                None => break,
            }
        }
        false
    }

    fn free(&self) -> usize {
        self.limit.load(Relaxed).saturating_sub(self.used.load(Relaxed))
    }

    fn measure(&self) {
        self.read_since.store(0, Relaxed);
        let (limit, mut used) = (self.limit.load(Relaxed), (self.gauge)());
        if used > limit / 4 * 3 && is_time(&mut lock(&self.ledger).trimmed_at, TRIM_INTERVAL) {
            trim();
            used = (self.gauge)();
            if used > limit && is_time(&mut lock(&self.ledger).warned_at, WARNING_INTERVAL) {
                tracing::warn!(
                    "the process takes {}, and `memory` is {}. It writes smaller files meanwhile; raise that, or run \
                     fewer `workers`",
                    Size(used as u64),
                    Size(limit as u64),
                );
            }
        }
        self.used.store(used, Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.budget.ledger).reservations.remove(&self.ticket);
    }
}

impl KeyMemory {
    /// For another worker's part of the same bolt.
    pub fn sibling(&self) -> Self {
        Self { budget: self.budget, own: 0, together: self.together.clone() }
    }

    /// Returns what it and its siblings hold together. Fails if the process's keys are more than its whole budget.
    pub fn set(&mut self, bytes: usize) -> Result<usize> {
        let (limit, [together, all]) = (self.budget.limit.load(Relaxed), self.count(bytes));
        (all <= limit).then_some(together).ok_or_else(|| {
            Error::halt(format_args!(
                "the keys of the bolts and mirrors take more than the process's `memory`, which is {}. Raise that, and \
                 the container's limit if there is one; nothing is lost",
                Size(limit as u64)
            ))
        })
    }

    /// Returns the new sums of the siblings and of the process.
    fn count(&mut self, bytes: usize) -> [usize; 2] {
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.own, bytes));
        [&*self.together, &self.budget.keys].map(|sum| sum.fetch_add(growth, Relaxed).wrapping_add(growth))
    }
}

impl Drop for KeyMemory {
    fn drop(&mut self) {
        self.count(0);
    }
}

fn is_time(last: &mut Option<Instant>, interval: Duration) -> bool {
    last.take_if(|last| last.elapsed() > interval);
    last.is_none() && last.replace(Instant::now()).is_none()
}

/// The bytes that the kernel cannot take back, which leaves out the program's own file.
fn resident() -> usize {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages = |field: usize| statm.split(' ').nth(field).and_then(|pages| pages.parse::<usize>().ok()).unwrap_or(0);
    // SAFETY: it takes a number.
    pages(1).saturating_sub(pages(2)) * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize
}

/// Has the allocator give back what is free in the midst of its heaps, which would count as used.
fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes a number, and any thread may call it.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    const MIB: usize = 1 << 20;

    /// Of a process that takes 100 MiB.
    fn budget(mib: u64) -> &'static Budget {
        let budget = Box::leak(Box::new(Budget::new(|| 100 * MIB)));
        budget.set_limit(Size::mib(mib));
        budget.measure();
        budget
    }

    #[test]
    fn a_writer_may_use_what_is_free_within_its_own_limit() {
        assert_eq!([1000, 150, 101, 50].map(|mib| budget(mib).allowance(256 * MIB) / MIB), [256, 50, 16, 16]);
        assert_eq!(budget(50).allowance(MIB), MIB);
    }

    #[test]
    fn keys_may_take_the_whole_budget_and_no_more() {
        let budget = budget(50);
        let (mut one, mut other) = (budget.key_memory(), budget.key_memory());
        assert!(one.set(40 * MIB).and(one.set(30 * MIB)).and(other.set(20 * MIB)).is_ok());
        assert!(other.set(21 * MIB).unwrap_err().to_string().contains("`memory`, which is 50.0 MiB"));
        drop(one);
        assert!(other.set(50 * MIB).is_ok());
    }

    #[test]
    fn siblings_count_together_and_apart_from_other_keys() {
        let budget = budget(50);
        let (mut one, mut other) = (budget.key_memory(), budget.key_memory());
        let mut sibling = one.sibling();
        assert_eq!([one.set(1), other.set(10), sibling.set(100)].map(Result::unwrap), [1, 10, 101]);
        drop(one);
        assert_eq!(sibling.set(50).unwrap(), 50);
        assert_eq!(budget.left_by_keys(), 50 * MIB - 60);
    }

    #[tokio::test(start_paused = true)]
    async fn large_batches_take_turns_where_they_do_not_fit_together() {
        let budget = budget(300);
        let admit = |mib| timeout(PATIENCE / 4, budget.admit(mib * MIB, 4));
        let first = (admit(20).await.unwrap(), admit(20).await.unwrap());
        assert!(admit(20).await.is_err());
        assert!(admit(1).await.unwrap().is_none());
        drop(first.0);
        let (larger, smaller) = tokio::join!(admit(40), timeout(PATIENCE / 8, budget.admit(5 * MIB, 4)));
        assert!(larger.is_err() && smaller.is_err(), "the one that fits waits behind the one that does not");
        drop(first.1);
        let _beyond_the_budget = admit(500).await.unwrap();
        // Its sink hangs.
        assert!(timeout(2 * PATIENCE, budget.admit(20 * MIB, 4)).await.is_ok());
    }

    #[test]
    fn what_is_written_to_is_resident() {
        let block = std::hint::black_box(vec![1u8; 64 * MIB]);
        assert!((block.len()..1024 * MIB).contains(&resident()));
    }
}
