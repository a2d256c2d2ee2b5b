//! A key whose changes come from two partitions stops a mirror, since nothing tells which of them is the later.

use std::ops::Range;

use arrow::array::AsArray;
use landfall_api::offset_metadata::Stop;
use landfall_api::sink::SinkPlan;
use landfall_api::task_name::remedy;
use landfall_core::error::Result;
use landfall_core::record::Rows;
use landfall_core::record::text::excerpt;
use landfall_formats::encode::as_text;

use super::{Open, SinkTask};
use crate::flow::Flow;
use crate::flow::changes::row_keys;

impl SinkTask<'_> {
    /// The first key that has also come from another partition, now or in an earlier run.
    pub(super) async fn find_crossing(
        &self,
        open: &mut Open<'_>,
        flow: &Flow,
        path: &[usize],
        span: &Range<i64>,
    ) -> Result<Option<(i64, String)>> {
        let (name, partition) = (&self.plan.name, &flow.source.partition);
        let known = self.committer.stops(name, partition).iter().find_map(|stop| match *stop {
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

fn spell_key(rows: &Rows, key: &[usize], row: usize) -> Result<String> {
    let spell = |&column: &usize| {
        let value = rows.columns.column(column).slice(row, 1);
        Ok(match value.as_binary_opt::<i32>() {
            Some(bytes) => bytes.value(0).escape_ascii().to_string(),
            None => as_text(&value)?.value(0).to_owned(),
        })
    };
    Ok(excerpt(&key.iter().map(spell).collect::<Result<Vec<_>>>()?.join(", ")))
}
