//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the run anyway, and the counts are still worth showing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
