//! Growing pauses between attempts.

use std::convert::Infallible;
use std::time::Duration;

use landfall_core::error::{Kind, Result};
use landfall_core::metrics::Meter;

const FIRST: Duration = Duration::from_millis(100);
/// A server that is back is noticed within this time.
pub const PATIENT: Duration = Duration::from_secs(4);
const WATCH_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn has_paused(&self) -> bool {
        self.failures > 0
    }

    /// At random, so that workers that failed together do not return together.
    pub async fn pause(&mut self, longest: Duration) {
        let pause = FIRST.saturating_mul(1 << self.failures.min(16)).min(longest);
        self.failures += 1;
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

/// Repeats `attempt` through any outage.
pub async fn persist<T>(meter: &Meter, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    persist_for(Duration::MAX, meter, attempt).await
}

/// Repeats `attempt` through an outage, until that has lasted for `patience`.
pub async fn persist_for<T>(
    patience: Duration,
    meter: &Meter,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let (began, mut backoff) = (tokio::time::Instant::now(), Backoff::default());
    loop {
        match attempt().await {
            Err(error) if error.kind() == Kind::Outage && began.elapsed() < patience => meter.blocked(&error),
            outcome => {
                if backoff.has_paused() && outcome.is_ok() {
                    meter.recovered();
                }
                return outcome;
            }
        };
        backoff.pause(PATIENT).await;
    }
}

/// Repeats `check` for ever, at leisure, until it finds something worse than an outage.
pub async fn watch(meter: &Meter, mut check: impl AsyncFnMut() -> Result<()>) -> Result<Infallible> {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        persist(meter, &mut check).await?;
    }
}
