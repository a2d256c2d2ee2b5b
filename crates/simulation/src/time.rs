//! The wall clock and the tokens of a simulated run, so that its seed decides all of it.

use std::cell::Cell;

use tokio::time::Instant;

const EPOCH: i64 = 1_700_000_000_000;

thread_local! {
    static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    static SKEW: Cell<i64> = const { Cell::new(0) };
}

/// From now on, this thread's clock follows Tokio's and its chance follows `seed`.
pub fn begin(seed: u64) {
    fastrand::seed(seed);
    BEGAN.set(Some(Instant::now()));
    SKEW.set(0);
    landfall_core::clock::substitute(|| EPOCH + SKEW.get() + BEGAN.get().unwrap().elapsed().as_millis() as i64);
    landfall_core::token::substitute(|| fastrand::u128(..));
}

/// Runs `step` on a machine whose clock is `millis` ahead.
pub fn skewed<T>(millis: i64, step: impl FnOnce() -> T) -> T {
    SKEW.set(millis);
    let outcome = step();
    SKEW.set(0);
    outcome
}
