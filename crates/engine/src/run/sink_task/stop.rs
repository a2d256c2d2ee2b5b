//! The changes that no mirror can apply. Its task commits all before the first, and then fails with the reason.

use std::ops::Range;

use arrow::array::AsArray;
use chrono::{DateTime, SecondsFormat};
use landfall_core::error::{Error, Result};
use landfall_core::record::text::excerpt;
use landfall_core::record::{RawBatch, Rows};
use landfall_formats::encode::as_text;

use super::SinkTask;
use crate::changes::row_keys;
use crate::flow::Flow;
use crate::plan::{Feed, Routing, Source};

impl SinkTask<'_> {
    /// The offset of the first such change in `span`, and the error.
    pub(super) fn find_stop(&self, flow: &Flow, span: &Range<i64>) -> Result<Option<(i64, Error)>> {
        let (run, source) = (self.assignment.run, &flow.source);
        let (Feed::Rows { path }, true) = (&self.plan.feed, run.topology.plan.spout.reads_changes()) else {
            return Ok(None);
        };
        let (step, records) = (flow.step(path[0]), source.records_in(span));
        let truncate = step.account.barriers.iter().filter(|record| records.contains(record)).min();
        let mut stop = truncate.map(|&record| {
            // With many tables, the others go on.
            let error = if self.plan.routing == Routing::Direct { Error::halt } else { Error::setup };
            (source.offsets[record as usize], error(truncated(source, record)))
        });
        // A replay reads one topic of letters, and has looked at what followed each.
        for (place, rows) in
            step.rows.iter().enumerate().filter(|_| matches!(self.assignment.stage.source, Source::Spout))
        {
            let rows = rows.within(&(span.start..stop.as_ref().map_or(span.end, |(offset, _)| *offset)));
            let Some(sink) = flow.work_of(&run.topology.plan, place, path[0]).sink() else { continue };
            let Some(keys) = row_keys(&**sink, &rows)? else { continue };
            if let Some((row, other)) = run.key_partitions.note(path[0], &source.partition, &keys) {
                let key = spell_key(&rows, sink.primary_key().unwrap_or_default(), row)?;
                // No halt: a restart forgets the other partition, so a person must decide on it.
                let error = Error::setup(format_args!(
                    "the key `{key}` at offset {} of {} has also come from {other}, and nothing tells which change is the \
                     later. Have the source partition its changes by primary key, and then take a new snapshot",
                    rows.offset(row),
                    source.partition
                ));
                stop = Some((rows.offset(row), error));
            }
        }
        Ok(stop)
    }
}

fn truncated(source: &RawBatch, record: u32) -> String {
    let (partition, offset) = source.address(record);
    let time = source.timestamps.iter().nth(record as usize).flatten().and_then(DateTime::from_timestamp_millis);
    let time = time.map(|time| format!(", of {},", time.to_rfc3339_opts(SecondsFormat::Millis, true)));
    format!(
        "the record at offset {offset} of {partition}{} truncates the table, and has no place among the changes in other \
         partitions. Empty the sink's table, and move the sink to just after that time with `landfall offsets set`; or to \
         keep the rows, set `spout.changes.truncates = \"skip\"`. If it is about another table in the topic, name \
         yours in `spout.changes.tables`",
        time.unwrap_or_default()
    )
}

fn spell_key(rows: &Rows, key: &[usize], row: usize) -> Result<String> {
    let spell = |&column: &usize| {
        let value = rows.columns.column(column).slice(row, 1);
        Ok(match value.as_binary_opt::<i32>() {
            Some(bytes) => bytes.value(0).escape_ascii().to_string(),
            None => as_text(&value)?.value(0).to_owned(),
        })
    };
    Ok(excerpt(&key.iter().map(spell).collect::<Result<Vec<_>>>()?.join(", ")).to_string())
}
