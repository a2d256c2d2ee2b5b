//! The wall clock.

use std::cell::Cell;

thread_local! {
    static SUBSTITUTE: Cell<Option<fn() -> i64>> = const { Cell::new(None) };
}

/// Unix milliseconds.
pub fn now() -> i64 {
    SUBSTITUTE.get().map_or_else(|| chrono::Utc::now().timestamp_millis(), |now| now())
}

/// Gives this thread another clock, so that a seed can decide a whole simulated run.
pub fn substitute(now: fn() -> i64) {
    SUBSTITUTE.set(Some(now));
}
