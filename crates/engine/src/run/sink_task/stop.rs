//! The changes that no mirror can apply. Its task commits all before the first, and then fails with the reason. In a topic
//! with many tables, a truncate stops only its own table, whose later changes become dead letters.
//!
//! A stop that reading again might not find is entered in the group's metadata, where only `offsets set` takes it out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use chrono::{DateTime, SecondsFormat};
use landfall_api::offset_metadata::Stop;
use landfall_api::sink::SinkPlan;
use landfall_api::task_name::remedy;
use landfall_api::writer::{Refusals, Sent};
use landfall_core::error::{Error, Result};
use landfall_core::record::text::excerpt;
use landfall_core::record::{Partition, Rows};
use landfall_formats::encode::as_text;

use super::{Open, SinkTask};
use crate::excerpt::timestamp;
use crate::flow::Flow;
use crate::flow::changes::row_keys;
use crate::plan::{Feed, Routing, Source};

impl SinkTask<'_> {
    /// The offset of the first change in `span` that stops the whole task, and the error.
    pub(super) async fn find_stop(
        &self,
        open: &mut Open<'_>,
        flow: &Flow,
        span: &Range<i64>,
    ) -> Result<Option<(i64, Error)>> {
        let (Feed::Rows { path }, true) = (&self.plan.feed, self.assignment.run.topology.plan.spout.reads_changes())
        else {
            return Ok(None);
        };
        let mut stop = self.find_truncate(flow, path[0], span).await?;
        // A replay reads one topic of letters, and has looked at what followed each.
        if matches!(self.assignment.stage.source, Source::Spout) {
            let span = span.start..stop.as_ref().map_or(span.end, |(offset, _)| *offset);
            stop = self.find_crossing(open, flow, path, &span).await?.or(stop);
        }
        // With many tables, the other topics go on.
        let error = if self.plan.routing == Routing::Direct { Error::halt } else { Error::setup };
        Ok(stop.map(|(offset, reason)| (offset, error(reason))))
    }

    /// Stops the truncated tables that can stop alone, up to the first that cannot.
    async fn find_truncate(&self, flow: &Flow, sink: usize, span: &Range<i64>) -> Result<Option<(i64, String)>> {
        let (source, name, records) = (&flow.source, &self.plan.name, flow.source.records_in(span));
        for &(record, place) in flow.step(sink).truncates.iter().filter(|(record, _)| records.contains(record)) {
            let (table, (partition, offset)) = (flow.record_type(place), source.address(record));
            let time = timestamp(source, record);
            let can_stop_alone = !table.is_empty()
                && self.side_output.sender.is_some()
                && matches!(self.assignment.stage.source, Source::Spout);
            if self.stopped_table(flow, table).is_some() {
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

    /// The offset of the truncate at which the table has stopped in the flow's partition, and the reason.
    fn stopped_table(&self, flow: &Flow, name: &str) -> Option<(i64, String)> {
        self.stopped_tables(&flow.source.partition)
            .find(|(table, ..)| table == name)
            .map(|(_, offset, why)| (offset, why))
    }

    fn stopped_tables(&self, partition: &Partition) -> impl Iterator<Item = (String, i64, String)> {
        self.committer.stops(&self.plan.name, partition).into_iter().filter_map(move |stop| {
            let Stop::Truncated { table, offset, time } = stop else { return None };
            let reason = format!(
                "{}. Empty the sink's table unless you want to keep its rows, run `landfall offsets resume FILE... --sink {} \
                 --table {table}`, and replay the dead letters. If the table has changes in other partitions or got its \
                 rows by a rename, take a new snapshot of it too",
                truncated(&table, partition, offset, time),
                self.plan.name
            );
            Some((table, offset, reason))
        })
    }

    /// Shows each as blocked, and has a run to the end fail.
    pub(super) fn report_stopped_tables(&self, partition: &Partition) {
        for (table, _, reason) in self.stopped_tables(partition) {
            let part = Arc::from(format!("{} ({table})", partition.topic));
            self.assignment.run.abandons(&self.plan.name, &part, Error::setup(reason).at(&self.plan.key));
        }
    }

    /// Those of a table's rows that it is to get.
    pub(super) fn before_stop(&self, flow: &Flow, table: &str, rows: &Rows) -> Rows {
        self.stopped_table(flow, table).map_or_else(|| rows.clone(), |(offset, _)| rows.within(&(0..offset)))
    }

    /// The changes in `span` that stopped tables do not get.
    pub(super) fn withheld(&self, flow: &Flow, rows: &[Rows], span: &Range<i64>) -> Result<Vec<Sent>> {
        let mut refusals = Refusals::default();
        for (place, rows) in rows.iter().enumerate() {
            let (stop, rows) = (self.stopped_table(flow, flow.record_type(place)), rows.within(span));
            refusals
                .screen(&rows, |row| Some(stop.as_ref().filter(|(offset, _)| rows.offset(row) > *offset)?.1.clone()))?;
        }
        Ok(refusals.take())
    }

    /// The first key that has also come from another partition, now or in an earlier run.
    async fn find_crossing(
        &self,
        open: &mut Open<'_>,
        flow: &Flow,
        path: &[usize],
        span: &Range<i64>,
    ) -> Result<Option<(i64, String)>> {
        let (name, partition) = (&self.plan.name, &flow.source.partition);
        let known = self.committer.stops(name, partition).into_iter().find_map(|stop| match stop {
            Stop::Crossed(offset) if offset < span.end => Some(offset.max(span.start)),
            _ => None,
        });
        let found = match self.note_older_keys(open, flow, path, span).await? {
            Some(reason) => Some((span.start, reason)),
            None => self.note_keys(flow, path[0], &(span.start..known.map_or(span.end, |offset| offset + 1)))?,
        };
        let earlier = |offset| {
            (offset, format!("a key has come from two partitions, as was found at offset {offset} of {partition}"))
        };
        let Some((offset, reason)) = found.or(known.map(earlier)) else { return Ok(None) };
        self.committer.edit_stops(name, partition, |stops| {
            stops.retain(|stop| stop.table().is_some());
            stops.push(Stop::Crossed(offset));
        });
        self.committer.commit().await?;
        Ok(Some((
            offset,
            format!(
                "{reason}, and nothing tells which change is the later. Have the source partition its changes by primary key, \
                 empty the sink's table, take a new snapshot, and move the sink to its start with `landfall offsets set`; or to \
                 apply the changes in any order, run {}",
                remedy(name, &format!("--topic {} --to group", partition.topic))
            ),
        )))
    }

    /// Shows the process the keys in `span`. Returns the offset of the first that it has from another partition, and says so.
    pub(super) fn note_keys(&self, flow: &Flow, sink: usize, span: &Range<i64>) -> Result<Option<(i64, String)>> {
        let (partition, mut crossings) = (&flow.source.partition, Vec::new());
        for (plan, rows) in self.mirrored(flow, sink, span) {
            let Some(keys) = row_keys(plan, &rows)? else { continue };
            if let Some((row, other)) = self.assignment.run.key_partitions.note(sink, partition, &keys) {
                let (key, offset) = (spell_key(&rows, plan.primary_key().unwrap_or_default(), row)?, rows.offset(row));
                crossings.push((
                    offset,
                    format!("the key `{key}` at offset {offset} of {partition} has also come from {other}"),
                ));
            }
        }
        Ok(crossings.into_iter().min())
    }

    /// The rows in `span` of each table that has some and that the sink mirrors.
    pub(super) fn mirrored<'f>(
        &'f self,
        flow: &'f Flow,
        sink: usize,
        span: &'f Range<i64>,
    ) -> impl Iterator<Item = (&'f dyn SinkPlan, Rows)> {
        let plan = &self.assignment.run.topology.plan;
        flow.step(sink).rows.iter().enumerate().filter_map(move |(place, rows)| {
            let mirror = flow.work_of(plan, place, sink).sink().filter(|own| own.primary_key().is_some())?;
            Some((&**mirror, rows.within(span))).filter(|(_, rows)| !rows.is_empty())
        })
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
