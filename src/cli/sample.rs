//! The options by which commands choose records of a topic, and times as they are typed.

use std::num::NonZeroUsize;

use clap::Args;
use landfall_api::kafka::{Subscription, is_topic_name};
use landfall_core::clock;
use landfall_core::config::{Interval, Start};
use landfall_core::error::{Error, Result};
use landfall_engine::excerpt::TimeRange;
use landfall_engine::operate::sample::Choice;

#[derive(Args, Default)]
pub struct Whence {
    /// Only in this partition
    #[arg(long, value_name = "NUMBER")]
    pub partition: Option<i32>,
    /// From this offset on, instead of the latest records
    #[arg(long, value_name = "NUMBER", conflicts_with = "from")]
    pub offset: Option<i64>,
    /// From this time on: `earliest`, a time such as 2026-03-01T12:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = time_or_age, allow_hyphen_values = true)]
    pub from: Option<i64>,
}

impl Whence {
    pub fn is_given(&self) -> bool {
        self.partition.is_some() || self.offset.is_some() || self.from.is_some()
    }

    pub fn choice(&self, topics: Subscription, count: NonZeroUsize) -> Choice {
        let from = self.from.map(|from| TimeRange { from, ..TimeRange::ALL }.start());
        Choice { topics, partition: self.partition, from, offset: self.offset, key: None, count: count.get() }
    }
}

/// The topic that `--topic` names, or else the spout's.
pub fn topics(topic: Option<&str>, spout: &Subscription) -> Result<Subscription> {
    topic.map_or_else(|| Ok(spout.clone()), one_topic)
}

pub fn one_topic(topic: &str) -> Result<Subscription> {
    if !is_topic_name(topic) {
        return Err(Error::setup(format_args!("--topic: {topic:?} is not a topic's name")));
    }
    Ok(Subscription::one(topic))
}

/// In Unix milliseconds.
pub fn time(text: &str) -> Result<i64, String> {
    text.parse::<Start>().map(|start| match start {
        Start::Earliest => i64::MIN,
        Start::Latest => i64::MAX,
        Start::Time(time) => time.timestamp_millis(),
    })
}

/// As [`time`], or so long before now.
pub fn time_or_age(text: &str) -> Result<i64, String> {
    let age =
        text.trim().trim_start_matches('-').trim_end_matches("ago").trim_end_matches("AGO").trim().parse::<Interval>();
    time(text).or_else(|error| match age {
        Ok(age) => Ok(clock::now() - age.0.as_millis() as i64),
        Err(_) if text.trim().eq_ignore_ascii_case("now") => Ok(clock::now()),
        Err(_) => Err(format!("{error}, nor an age such as 24h")),
    })
}

pub fn range(from: i64, until: i64) -> Result<TimeRange> {
    let range = TimeRange { from, until };
    if from >= until {
        return Err(Error::setup(format_args!("--until must be later than --from, but the range is {range}")));
    }
    Ok(range)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        for text in ["2026-03-01T09:00:00Z", "2026-03-01 09:00", "2026-03-01t09:00z", "2026-03-01T10:00+01:00"] {
            assert_eq!(time(text), Ok(1_772_355_600_000), "{text}");
        }
        for text in ["24h", "1 day ago", "-1d"] {
            let age = clock::now() - time_or_age(text).unwrap();
            assert!((86_399_000..86_460_000).contains(&age) && time(text).is_err(), "{text}");
        }
        assert!(time_or_age("03/01/2026").unwrap_err().contains("such as"));
    }
}
