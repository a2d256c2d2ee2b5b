//! When a broker is asked for records again. A fetch costs much the same however few it brings.

use std::time::{Duration, Instant};

/// Half of it shows in the median latency of HBase.
pub const USUAL_LEAST_GATHER: Duration = Duration::from_millis(10);
/// After an answer without records, which a broker may give at once.
const IDLE_PAUSE: Duration = Duration::from_millis(5);
/// Nothing ends a nap early, so it holds up the fetch that follows the start of a burst.
const LONGEST_NAP: Duration = USUAL_LEAST_GATHER;

/// What an answer says of the reader.
#[derive(Clone, Copy)]
pub enum Progress {
    Idle,
    Behind,
    /// It has reached the end of the log, where fetches start so far apart.
    Gathering(Duration),
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub not_before: Instant,
    /// For so long from the start of this fetch, the next is unlikely to be due. The broker's thread sleeps meanwhile,
    /// which spares waking it only to have it wait.
    pub nap: Duration,
}

impl Pace {
    pub fn at(not_before: Instant) -> Self {
        Self { not_before, nap: Duration::ZERO }
    }

    /// Of the fetch that follows one which was asked at `asked_at`, and whose answer is taken `now`.
    pub fn after(progress: Progress, throttle: Duration, asked_at: Instant, now: Instant) -> Self {
        match progress {
            Progress::Idle => Self::at(now + IDLE_PAUSE.max(throttle)),
            Progress::Behind => Self::at(now + throttle),
            Progress::Gathering(gather) => Self {
                not_before: (asked_at + gather).max(now + throttle),
                nap: if gather <= LONGEST_NAP { gather } else { Duration::ZERO },
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start of the next fetch and its nap, in milliseconds, after one from 0 to `took`.
    fn next(progress: Progress, throttle: u64, took: u64) -> [u128; 2] {
        let (asked_at, [throttle, took]) = (Instant::now(), [throttle, took].map(Duration::from_millis));
        let pace = Pace::after(progress, throttle, asked_at, asked_at + took);
        [pace.not_before - asked_at, pace.nap].map(|time| time.as_millis())
    }

    #[test]
    fn the_time_that_a_fetch_took_counts_as_gathering() {
        let gathering = |millis| Progress::Gathering(Duration::from_millis(millis));
        assert_eq!([next(gathering(10), 0, 3), next(gathering(10), 0, 400)], [[10, 10], [400, 10]]);
        assert_eq!(next(gathering(250), 0, 3), [250, 0]);
    }

    #[test]
    fn only_a_quota_holds_up_a_reader_that_is_behind_and_an_idle_one_never_spins() {
        assert_eq!([next(Progress::Behind, 0, 3), next(Progress::Idle, 0, 0)], [[3, 0], [5, 0]]);
        for progress in [Progress::Behind, Progress::Idle, Progress::Gathering(USUAL_LEAST_GATHER)] {
            assert_eq!(next(progress, 900, 3)[0], 903);
        }
    }
}
