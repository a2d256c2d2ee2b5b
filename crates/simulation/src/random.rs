//! Draws from the run's seed. Their order is part of the run, so one more draw changes what every seed does.

use std::ops::Range;
use std::time::Duration;

pub fn chance(probability: f64) -> bool {
    fastrand::f64() < probability
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

pub fn millis(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}
