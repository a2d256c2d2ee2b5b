//! The latest rows of each component, and the latest rejects, as text for an operator to see.
//!
//! Each second, only the first few are kept. So a trickle is seen whole, and a flood costs no more.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use landfall_core::clock;
use landfall_core::error::Result;
use landfall_core::record::{Partition, RawBatch, Rows};
use landfall_core::sync::lock;
use landfall_formats::encode::as_bytes;
use serde::{Deserialize, Serialize};

use crate::flow::Flow;
use crate::plan::{Plan, Work};

const PER_SECOND: usize = 20;
const KEPT: usize = 100;
/// In bytes.
const LONGEST_TEXT: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    /// Counts up within its list.
    pub number: u64,
    /// When it passed, in Unix milliseconds.
    pub at: i64,
    pub component: String,
    pub partition: Partition,
    pub offset: i64,
    /// A row's fields, or a rejected record's key and value.
    pub fields: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

type Fields = IndexMap<String, Option<String>>;

pub struct Samples {
    is_enabled: AtomicBool,
    /// By node of the plan.
    rows: Vec<Mutex<Recent>>,
    rejects: Mutex<Recent>,
}

#[derive(Default)]
struct Recent(VecDeque<Sample>);

impl Samples {
    pub fn new(plan: &Plan) -> Self {
        let rows = plan.nodes.iter().map(|_| Mutex::default()).collect();
        Self { is_enabled: AtomicBool::new(false), rows, rejects: Mutex::default() }
    }

    /// Nothing is kept until there is a way to see it.
    pub fn enable(&self) {
        self.is_enabled.store(true, Ordering::Relaxed);
    }

    pub fn rows(&self, node: usize, after: u64) -> Vec<Sample> {
        lock(&self.rows[node]).after(after)
    }

    pub fn rejects(&self, after: u64) -> Vec<Sample> {
        lock(&self.rejects).after(after)
    }

    /// Keeps some of what `node` made of the records in `span`.
    pub(super) fn take(&self, plan: &Plan, flow: &Flow, node: usize, span: &Range<i64>) {
        if !self.is_enabled.load(Ordering::Relaxed) {
            return;
        }
        let (name, source, now) = (&plan.nodes[node].name, &flow.source, clock::now());
        let mut recent = lock(&self.rows[node]);
        for (place, rows) in flow.step(node).rows.iter().enumerate() {
            let room @ 1.. = recent.room(now) else { break };
            let rows = rows.within(span);
            let rows = rows.slice(0..rows.len().min(room));
            // A row that cannot be shown is no reason to stop a run.
            let shown = spell(flow.work_of(plan, place, node), &rows).inspect_err(|error| tracing::debug!("{error}"));
            for (record, fields) in shown.unwrap_or_default() {
                recent.push(now, name, source, record, fields, None);
            }
        }
        drop(recent);
        if !flow.step(node).account.rejected.is_empty() {
            let mut recent = lock(&self.rejects);
            for (_, reject) in flow.rejects(&[node], span).take(recent.room(now)) {
                let fields = record_fields(source.key(reject.record), source.value(reject.record));
                recent.push(now, name, source, reject.record, fields, Some(shorten(reject.reason.as_bytes())));
            }
        }
    }
}

impl Recent {
    fn room(&self, now: i64) -> usize {
        let this_second = self.0.iter().rev().take(PER_SECOND).take_while(|sample| sample.at / 1000 == now / 1000);
        PER_SECOND - this_second.count()
    }

    fn push(&mut self, at: i64, name: &str, source: &RawBatch, record: u32, fields: Fields, reason: Option<String>) {
        let ((partition, offset), number) = (source.address(record), self.0.back().map_or(1, |last| last.number + 1));
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        let (component, partition) = (name.to_owned(), partition.clone());
        self.0.push_back(Sample { number, at, component, partition, offset, fields, reason });
    }

    fn after(&self, number: u64) -> Vec<Sample> {
        self.0.iter().filter(|sample| sample.number > number).cloned().collect()
    }
}

/// Each row's record and fields. A sink's are as it would store them. Those that `split` has not copied are left out.
fn spell(work: &Work, rows: &Rows) -> Result<Vec<(u32, Fields)>> {
    let rows = if let Work::Sink { sink, .. } = work { sink.preview(rows)? } else { rows.clone() };
    let mut spelled = Vec::from_iter((0..rows.len()).map(|row| (rows.origin(row), Fields::new())));
    let columns = rows.columns.schema_ref().fields().iter().zip(rows.columns.columns());
    for (field, column) in columns.filter(|(field, _)| *field.data_type() != DataType::Null) {
        for ((_, fields), bytes) in spelled.iter_mut().zip(&as_bytes(column)?) {
            // A Kafka header may be named `key` too.
            fields.entry(field.name().clone()).or_insert(bytes.map(shorten));
        }
    }
    Ok(spelled)
}

pub(super) fn record_fields(key: Option<&[u8]>, value: Option<&[u8]>) -> Fields {
    [("key", key), ("value", value)].map(|(name, bytes)| (name.to_owned(), bytes.map(shorten))).into()
}

/// Bytes that are not UTF-8 become `\xNN`.
pub(super) fn shorten(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(LONGEST_TEXT)].utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text.extend((bytes.len() > LONGEST_TEXT).then_some('…'));
    text
}
