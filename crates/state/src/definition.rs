//! A stateful bolt as planned: its keys, its measures, and the kind of state that it keeps.

use std::num::{NonZeroU16, NonZeroU64};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Date32Type, Field, Schema, SchemaRef};
use landfall_api::bolt::Bolt;
use landfall_api::counters::{CounterTable, Counters};
use landfall_core::config::{Interval, Size};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{TIMESTAMP, hive_type, per_record};
use landfall_core::record::timestamp::MILLI;
use landfall_core::record::{Account, Reads, Rows, Timestamp};
use landfall_expr::{AggregateCall, Expression, Selection};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::event_time::Timing;
use crate::keys::Keys;
use crate::measure::Measure;
use crate::original;
use crate::wire::Seal;

/// Of a row with its record, so that a message stays below [`MAX_RECORD`].
const MAX_ROW: usize = 16 << 20;

/// The keys that both bolts take.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StateSettings {
    /// Of the bolt's topics, and so the most workers that can share its keys. It cannot change later. By default 8.
    pub partitions: Option<NonZeroU16>,
    /// The run stops, with nothing lost, when the bolt's keys take more than this in one process. A key with one count
    /// takes about 170 bytes. The keys must also fit in the process's `memory`.
    pub max_memory: Size,
    /// How long Kafka keeps the bolt's input and results, and so the longest outage. It is read when the topics are
    /// made.
    pub retention: Interval,
    /// How often the state is committed, and with it the results.
    pub commit_interval: Interval,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self {
            partitions: None,
            max_memory: Size::mib(1024),
            retention: Interval::secs(7 * 86_400),
            commit_interval: Interval::secs(1),
        }
    }
}

/// All times and spans are in milliseconds.
pub enum Kind {
    Totals {
        ttl: Option<i64>,
    },
    Snapshots {
        ttl: Option<i64>,
        records: Option<NonZeroU64>,
        interval: Option<i64>,
    },
    Windows(Timing),
    /// Its windows are as long as the span, so each holds at most one passed row of a key.
    Dedupe(Timing),
}

/// A stateful bolt, checked against its input.
pub struct State {
    pub kind: Kind,
    pub settings: StateSettings,
    pub partitions: NonZeroU16,
    pub start_from: Option<StartFrom>,
    /// The keys, the argument of each measure, and then the time if there is one.
    inputs: Selection,
    pub(crate) keys: Keys,
    pub(crate) measures: Vec<Measure>,
    /// The keys, the measures, and then the two fields of a window or a snapshot.
    pub(crate) schema: SchemaRef,
    pub(crate) seal: Seal,
}

/// What an `aggregate` or a `dedupe` is planned into.
pub struct StatefulBolt {
    pub state: Arc<State>,
    /// Runs in the stage that reads the results.
    pub output: Box<dyn Bolt>,
}

/// The counters that totals go on from.
pub struct StartFrom {
    pub counters: Arc<dyn Counters>,
    pub table: CounterTable,
    /// Over the keys.
    pub row_key: Selection,
    /// The measure of each of the table's names.
    pub measures: Vec<usize>,
}

impl State {
    /// `meaning` is the part of the configuration on which stored values depend.
    pub fn new(
        kind: Kind,
        settings: &StateSettings,
        keys: Vec<(String, Expression)>,
        calls: Vec<AggregateCall>,
        meaning: &[String],
        input: &SchemaRef,
    ) -> Result<Self> {
        let partitions = match (&kind, settings.partitions.map(NonZeroU16::get)) {
            (Kind::Snapshots { .. }, None | Some(1)) => 1,
            (Kind::Snapshots { .. }, _) => return Err(Error::setup("partitions: a snapshot goes through one")),
            (_, Some(1001..)) => return Err(Error::setup("partitions: at most 1000")),
            (_, count) => count.unwrap_or(8),
        };
        let field = |name: &str, data_type: &DataType| Field::new(name, data_type.clone(), true);
        let mut fields = Vec::from_iter(keys.iter().map(|(name, key)| field(name, key.data_type())));
        let codec = Keys::new(fields.clone())?;
        let (mut inputs, mut measures) = (Vec::from_iter(keys.into_iter().map(|(_, key)| key)), Vec::new());
        for AggregateCall { name, function, argument } in calls {
            let measure = Measure::plan(&function, argument.data_type()).at(&name).at("compute")?;
            fields.push(field(&name, &measure.output));
            measures.push(measure);
            inputs.push(argument);
        }
        let stores_times = fields.iter().any(|field| field.data_type() == &TIMESTAMP);
        match &kind {
            Kind::Windows(_) => fields.extend([field("window_start", &TIMESTAMP), field("window_end", &TIMESTAMP)]),
            Kind::Snapshots { .. } => {
                fields.extend([per_record(field("snapshot", &DataType::Int64)), field("snapshot_at", &TIMESTAMP)])
            }
            Kind::Totals { .. } | Kind::Dedupe(_) => {}
        }
        let mut names = std::collections::HashSet::new();
        if let Some(again) = fields.iter().find(|field| !names.insert(field.name().to_lowercase())) {
            return Err(Error::setup(format_args!("compute: two fields are named `{}`; rename one", again.name())));
        }
        let types = inputs.iter().map(|input| hive_type(input.stored_type()));
        let seal = Seal::of(meaning.iter().cloned().chain(types).chain([partitions.to_string()]), stores_times);
        inputs.extend(kind.timing().map(|timing| timing.plan(input)).transpose()?);
        Ok(Self {
            kind,
            settings: settings.clone(),
            partitions: NonZeroU16::new(partitions).unwrap_or(NonZeroU16::MIN),
            start_from: None,
            inputs: Selection::of((0..).map(|index: usize| index.to_string()).zip(inputs))?,
            keys: codec,
            measures,
            schema: Arc::new(Schema::new(fields)),
            seal,
        })
    }

    /// Has each count and each sum of whole numbers start from the counter of its name.
    pub fn start_from(&mut self, counters: Arc<dyn Counters>, table: &str, row_key: &str, family: &str) -> Result<()> {
        let measures = Vec::from_iter((0..self.measures.len()).filter(|&index| self.measures[index].is_counter()));
        let names = measures.iter().map(|index| self.schema.field(self.keys.len() + index).name().clone());
        let table = CounterTable { table: table.to_owned(), family: family.to_owned(), names: names.collect() };
        counters.validate(&table)?;
        let row_key = Expression::plan(row_key, self.keys.schema()).at("row_key")?;
        if measures.is_empty() {
            return Err(Error::setup("table: only a count or a sum of whole numbers can start from a counter"));
        }
        let row_key = Selection::of([("row_key".to_owned(), row_key)])?;
        self.start_from = Some(StartFrom { counters, table, row_key, measures });
        Ok(())
    }

    pub fn is_dedupe(&self) -> bool {
        matches!(self.kind, Kind::Dedupe(_))
    }

    /// The TOML key that lets time go on without a quiet partition.
    pub(crate) fn idle_key(&self) -> &'static str {
        if self.is_dedupe() { "idle" } else { "window.idle" }
    }

    /// Fails unless this bolt wrote the record.
    pub fn recognise(&self, sealed: &[u8]) -> Result<()> {
        self.seal.open(sealed).map(drop)
    }

    pub fn reads(&self) -> Reads {
        self.inputs.reads()
    }

    /// The rows as a `Sender` takes them: the key as bytes, a term for each measure, and the time if there is one.
    pub fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let mut rows = self.inputs.apply(rows, account)?;
        if let Some(parts) = rows.parts.first().filter(|_| self.is_dedupe()) {
            let reason = "`dedupe` drops whole records, and this one holds several rows; write the rows to a topic with \
                          a `kafka` sink, and dedupe that topic in another pipeline";
            rows = rows.screen(account, |row| (parts.value(row) != Rows::WHOLE).then(|| reason.to_owned()))?;
        }
        let (keys, rest) = rows.columns.columns().split_at(self.keys.len());
        let mut key = match self.kind {
            Kind::Totals { .. } => self.keys.abridge(keys, rows.len())?,
            _ => self.keys.encode(keys, rows.len())?,
        };
        if self.is_dedupe() {
            // Rows without a key are no repeats of each other.
            key = arrow::compute::nullif(&key, &arrow::compute::is_null(&keys[0])?)?.as_binary().clone();
        }
        let times = rest.get(self.measures.len()).map(millis);
        let mut columns: Vec<ArrayRef> = vec![Arc::new(key)];
        for (measure, argument) in self.measures.iter().zip(rest) {
            columns.push(measure.terms(argument)?);
        }
        columns.extend(times.clone().map(|times| Arc::new(times) as ArrayRef));
        let fields = (0..)
            .zip(&columns)
            .map(|(index, column): (usize, _)| Field::new(index.to_string(), column.data_type().clone(), true));
        let rows = rows.with_columns(Arc::new(Schema::new(Vec::from_iter(fields))), columns)?;
        let texts = Vec::from_iter(rows.columns.columns().iter().filter_map(|column| column.as_binary_opt::<i32>()));
        let all_bytes: usize = texts.iter().map(|column| column.value_data().len()).sum();
        if all_bytes <= MAX_ROW && times.is_none() {
            return Ok(rows);
        }
        let carried = |row: usize| self.kind.timing().map_or(0, |_| original::size(&rows.source, rows.origin(row)));
        rows.screen(account, |row| {
            let size = texts.iter().map(|column| column.value_length(row) as usize).sum::<usize>() + carried(row);
            match times.as_ref().is_some_and(|times| times.is_null(row)) {
                true => Some("its time is null".to_owned()),
                false => (size > MAX_ROW).then(|| format!("it has {size} bytes, and this bolt takes 16 MiB")),
            }
        })
    }
}

impl Kind {
    pub fn timing(&self) -> Option<&Timing> {
        match self {
            Self::Windows(timing) | Self::Dedupe(timing) => Some(timing),
            Self::Totals { .. } | Self::Snapshots { .. } => None,
        }
    }

    pub(crate) fn ttl(&self) -> Option<i64> {
        match self {
            Self::Totals { ttl } | Self::Snapshots { ttl, .. } => *ttl,
            Self::Windows(_) | Self::Dedupe(_) => None,
        }
    }

    /// Groups that were last changed at this time or before have expired.
    pub(crate) fn horizon(&self, now: i64) -> i64 {
        self.ttl().map_or(i64::MIN, |ttl| now - ttl)
    }
}

/// A span as the state counts it.
pub fn whole_millis(Interval(span): Interval) -> Result<i64> {
    let millis = span.as_millis() as u64;
    (Duration::from_millis(millis) == span)
        .then_some(millis as i64)
        .ok_or_else(|| Error::setup("it must be a whole number of milliseconds"))
}

/// Of DATEs or TIMESTAMPs.
pub fn millis(times: &ArrayRef) -> Int64Array {
    match times.as_primitive_opt::<Date32Type>() {
        Some(dates) => dates.unary(|days| Timestamp::midnight(days).count(MILLI)),
        None => Timestamp::map(times, |time| time.count(MILLI)),
    }
}
