//! Event time: which windows a row falls in, and when a window is over.
//!
//! Each source partition vouches for the latest time that it has shown, and the watermark follows the
//! least of those, so a partition that is read late costs no row. One that has nothing to say is
//! moved up by idle checks: if it is drained a whole check after others showed a time, it has come as far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arrow::datatypes::{DataType, SchemaRef};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Partition;
use landfall_core::record::schema::{TIMESTAMP, hive_type};
use landfall_expr::Expression;
use serde::{Deserialize, Serialize};

/// In milliseconds. Windows start at the multiples of `slide` since 1970.
pub struct Timing {
    /// The TOML key of `time`.
    pub key: &'static str,
    /// SQL.
    pub time: String,
    pub size: i64,
    pub slide: i64,
    pub lateness: i64,
    /// The length of an idle check.
    pub idle: Duration,
}

impl Timing {
    pub const TIME: &str = "_timestamp";
    pub const IDLE: Duration = Duration::from_secs(5);

    pub fn plan(&self, input: &SchemaRef) -> Result<Expression> {
        let time = Expression::plan(&self.time, input).at(self.key)?;
        if ![TIMESTAMP, DataType::Date32].contains(time.data_type()) {
            let (key, found) = (self.key, hive_type(time.data_type()).to_uppercase());
            return Err(Error::setup(format_args!(
                "{key}: expected a TIMESTAMP, but this is of type {found}; CAST it"
            )));
        }
        Ok(time)
    }

    /// The ends of the windows that hold `time`, from the last one back.
    pub(super) fn windows(&self, time: i64) -> impl Iterator<Item = i64> + use<> {
        let (last, slide) = (time - time.rem_euclid(self.slide) + self.size, self.slide);
        (0..).map(move |back| last - back * slide).take_while(move |&end| end > time)
    }

    /// Two times with the same step close the same windows.
    pub(super) fn step(&self, time: i64) -> i64 {
        time.saturating_sub(self.lateness + self.size).div_euclid(self.slide)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct EventClock {
    /// How far each source partition has come. `None` holds the watermark.
    reached: BTreeMap<Partition, Option<i64>>,
    /// The latest time that any has shown.
    frontier: Option<i64>,
    /// For how long all of them have been drained.
    drift: i64,
    /// Windows that end at this time or before are over. It never goes back.
    pub watermark: i64,
    /// The frontier when this idle check began, and who has shown a time since.
    #[serde(skip)]
    idle_check: (Option<i64>, BTreeSet<Partition>),
}

impl Default for EventClock {
    fn default() -> Self {
        Self { reached: BTreeMap::new(), frontier: None, drift: 0, watermark: i64::MIN, idle_check: Default::default() }
    }
}

impl EventClock {
    pub fn show(&mut self, timing: &Timing, source: Partition, time: i64) {
        let reached = self.reached.entry(source.clone()).or_default();
        *reached = Some(time).max(*reached);
        (self.frontier, self.drift) = (Some(time).max(self.frontier), 0);
        self.idle_check.1.insert(source);
        self.advance(timing);
    }

    /// `sources` are all the partitions that there are now.
    pub fn begin_idle_check<'a>(&mut self, sources: impl Iterator<Item = &'a Partition>) {
        self.reached = sources.map(|source| (source.clone(), self.reached.get(source).copied().flatten())).collect();
        self.idle_check = (self.frontier, BTreeSet::new());
    }

    /// `sources` says of each whether all that it held at the idle check's end has been merged.
    pub fn end_idle_check(&mut self, timing: &Timing, sources: &BTreeMap<Partition, bool>, lasted: Duration) {
        let (frontier, heard) = std::mem::take(&mut self.idle_check);
        self.begin_idle_check(sources.keys());
        let is_idle = |source: &Partition| sources[source] && !heard.contains(source);
        for (_, reached) in self.reached.iter_mut().filter(|(source, _)| is_idle(source)) {
            *reached = frontier.max(*reached);
        }
        if heard.is_empty() && sources.keys().all(is_idle) {
            self.drift += lasted.as_millis() as i64;
        }
        self.advance(timing);
    }

    fn advance(&mut self, timing: &Timing) {
        if let Some(least) = self.reached.values().copied().min().flatten() {
            self.watermark = self.watermark.max(least + self.drift - timing.lateness);
        }
    }
}
