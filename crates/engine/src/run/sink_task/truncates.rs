//! A truncate stops a mirror. In a topic with many tables it stops only its own, whose later changes become dead letters.

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat};
use landfall_api::offset_metadata::Stop;
use landfall_api::writer::{Refusals, Sent};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Partition, Rows};

use super::SinkTask;
use crate::excerpt::timestamp;
use crate::flow::Flow;
use crate::plan::Source;

impl SinkTask<'_> {
    /// Stops the truncated tables that can stop alone, up to the first that cannot.
    pub(super) async fn find_truncate(
        &self,
        flow: &Flow,
        sink: usize,
        span: &Range<i64>,
    ) -> Result<Option<(i64, String)>> {
        let (source, name, records) = (&flow.source, &self.plan.name, flow.source.records_in(span));
        for &(record, place) in flow.step(sink).truncates.iter().filter(|(record, _)| records.contains(record)) {
            let (table, (partition, offset)) = (flow.record_type(place), source.address(record));
            let time = timestamp(source, record);
            let can_stop_alone = !table.is_empty()
                && self.side_output.sender.is_some()
                && matches!(self.assignment.stage.source, Source::Spout);
            if self.stopped_at(flow, place).is_some() {
                continue;
            }
            let stop = Stop::Truncated { table: table.to_owned(), offset, time };
            if can_stop_alone && self.committer.edit_stops(name, partition, |stops| stops.push(stop)) {
                self.committer.commit().await?;
                self.report_stopped_tables(partition);
            } else {
                let advice = match (table, &self.side_output.sender) {
                    ("", _) => ". If it is about another table in the topic, name yours in `spout.changes.tables`",
                    (_, None) => ". With [dead_letters], the other tables go on",
                    _ => "",
                };
                let reason = truncated(table, partition, offset, time);
                let reason = format!(
                    "{reason}. Empty the sink's table, and with `landfall offsets set` move the sink to offset {} in this \
                     partition, and to that time in any others; or to keep the rows, set \
                     `spout.changes.truncates = \"skip\"`{advice}",
                    offset + 1
                );
                return Ok(Some((source.offsets[record as usize], reason)));
            }
        }
        Ok(None)
    }

    /// The offset and the time of the truncate at which the table at `place` has stopped in the flow's partition.
    fn stopped_at(&self, flow: &Flow, place: usize) -> Option<(i64, Option<i64>)> {
        self.committer.stops(&self.plan.name, &flow.source.partition).iter().find_map(|stop| match stop {
            Stop::Truncated { table, offset, time } if table == flow.record_type(place) => Some((*offset, *time)),
            _ => None,
        })
    }

    fn why_stopped(&self, table: &str, partition: &Partition, offset: i64, time: Option<i64>) -> String {
        format!(
            "{}. Empty the sink's table unless you want to keep its rows, run `landfall offsets resume FILE... --sink {} \
             --table {table}`, and replay the dead letters. If the table has changes in other partitions or got its \
             rows by a rename, take a new snapshot of it too",
            truncated(table, partition, offset, time),
            self.plan.name
        )
    }

    /// Shows each as blocked, and has a run to the end fail.
    pub(super) fn report_stopped_tables(&self, partition: &Partition) {
        for stop in self.committer.stops(&self.plan.name, partition).iter() {
            let Stop::Truncated { table, offset, time } = stop else { continue };
            let part = Arc::from(format!("{} ({table})", partition.topic));
            let error = Error::setup(self.why_stopped(table, partition, *offset, *time));
            self.assignment.run.abandons(&self.plan.name, &part, error.at(&self.plan.key));
        }
    }

    /// Those of each table's rows that it is to get, unless that is all because none has stopped.
    pub(super) fn before_stops(&self, flow: &Flow, rows: &[Rows]) -> Option<Vec<Rows>> {
        let has_stopped =
            self.committer.stops(&self.plan.name, &flow.source.partition).iter().any(|stop| stop.table().is_some());
        let before_stop = |(place, rows): (usize, &Rows)| {
            self.stopped_at(flow, place).map_or_else(|| rows.clone(), |(offset, _)| rows.within(&(0..offset)))
        };
        has_stopped.then(|| rows.iter().enumerate().map(before_stop).collect())
    }

    /// The changes in `span` that stopped tables do not get.
    pub(super) fn withheld(&self, flow: &Flow, rows: &[Rows], span: &Range<i64>) -> Result<Vec<Sent>> {
        let mut refusals = Refusals::default();
        for (place, rows) in rows.iter().enumerate() {
            let (table, stop, rows) = (flow.record_type(place), self.stopped_at(flow, place), rows.within(span));
            refusals.screen(&rows, |row| {
                let (offset, time) = stop.filter(|&(offset, _)| rows.offset(row) > offset)?;
                Some(self.why_stopped(table, &flow.source.partition, offset, time))
            })?;
        }
        Ok(refusals.take())
    }
}

fn truncated(table: &str, partition: &Partition, offset: i64, time: Option<i64>) -> String {
    let time = time.and_then(DateTime::from_timestamp_millis);
    let time = time.map(|time| format!(", of {},", time.to_rfc3339_opts(SecondsFormat::Millis, true)));
    format!(
        "the record at offset {offset} of {partition}{} truncates the table{}{table}, and has no place among the changes in \
         other partitions",
        time.unwrap_or_default(),
        if table.is_empty() { "" } else { " " }
    )
}
