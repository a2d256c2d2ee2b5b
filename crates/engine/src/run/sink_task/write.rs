//! Feeds a task's writers, and moves its positions along.

use std::ops::Range;

use landfall_api::writer::CommitKind;
use landfall_core::error::Result;
use landfall_core::record::{Rows, Totals};
use tokio::time::Instant;

use super::{Open, SinkTask};
use crate::flow::Flow;
use crate::flow::by_table::{Share, shares};
use crate::letters::rejects::Owed;
use crate::plan::{Feed, Routing};
use crate::run::outlet::{Outlet, first_run};
use crate::run::side_output::LetterBatch;

impl<'a> SinkTask<'a> {
    pub(super) async fn write(
        &mut self,
        open: &mut Open<'a>,
        flow: &Flow,
        span: Range<i64>,
        rows: &[Rows],
    ) -> Result<()> {
        let Some((offset, error)) = self.find_stop(open, flow, &span).await? else {
            return self.write_all(open, flow, span, rows).await;
        };
        self.write_all(open, flow, span.start..offset, rows).await?;
        if open.moved_at.is_some() {
            self.commit(open, CommitKind::Closing).await?;
        }
        Err(error)
    }

    async fn write_all(&mut self, open: &mut Open<'a>, flow: &Flow, span: Range<i64>, rows: &[Rows]) -> Result<()> {
        if let Feed::Rows { path } = &self.plan.feed {
            self.assignment.run.count_given(self.assignment.stage, path[0], flow, span.clone());
        }
        if let (Some(node), Outlet::One(Some(writer), _)) = (self.plan.event_time, &mut open.outlet) {
            writer.observe_time(&flow.step(node).rows[0].within(&span))?;
        }
        let before_stops = self.before_stops(flow, rows);
        let allowed = before_stops.as_deref().unwrap_or(rows);
        let shares = self.share_out(open, flow, &span, allowed).await?;
        let mut rest = span;
        while !rest.is_empty() {
            let done = rest.start..match &mut open.outlet {
                Outlet::Tables(tables) => tables.write(&shares, &rest).await?,
                Outlet::One(..) => self.write_run(open, flow, &rest, allowed).await?,
            };
            if let (Feed::Rows { path }, Some(_)) = (&self.plan.feed, &before_stops) {
                for sent in self.withheld(flow, rows, &done)? {
                    self.set_aside(open, path[0], sent).await?;
                }
            }
            if self.plan.routing != Routing::ByTable {
                self.owe_letters(flow, &done).await?;
            }
            let totals = match &self.plan.feed {
                Feed::Rows { path } => flow.totals(path, &done),
                _ => {
                    let letters = rows.first().map_or(0, |letters| letters.range_within(&done).len() as u64);
                    Totals { read: letters, written: letters, ..Totals::default() }
                }
            };
            if let Some(position) = open.positions.get_mut(&flow.source.partition) {
                position.next = done.end;
                position.totals += totals;
            }
            open.moved_at.get_or_insert_with(Instant::now);
            if open.outlet.is_full() {
                self.commit(open, CommitKind::Regular).await?;
            }
            rest.start = if self.is_out_of_time() { rest.end } else { done.end };
        }
        Ok(())
    }

    /// In a sink with many tables: the rows of each, which may all be written now.
    async fn share_out(
        &mut self,
        open: &mut Open<'a>,
        flow: &Flow,
        span: &Range<i64>,
        rows: &[Rows],
    ) -> Result<Vec<Share>> {
        let (Outlet::Tables(tables), Feed::Rows { path }) = (&mut open.outlet, &self.plan.feed) else {
            return Ok(Vec::new());
        };
        let shares = shares(flow, path[0], rows, &self.plan.sink, span)?;
        if tables.outdate(&shares) {
            self.commit(open, CommitKind::Regular).await?;
        }
        // For the whole span, since one table may get ahead of another.
        self.owe_letters(flow, span).await.map(|()| shares)
    }

    /// Writes rows of the type of record that comes first in `span`, and returns the offset before which all are taken.
    async fn write_run(&mut self, open: &mut Open<'a>, flow: &Flow, span: &Range<i64>, rows: &[Rows]) -> Result<i64> {
        let Some((place, end)) = first_run(rows, span) else { return Ok(span.end) };
        let rows = rows[place].within(&(span.start..end));
        if let (Routing::InOrder, Feed::Rows { path }) = (self.plan.routing, &self.plan.feed)
            && let Some(sink) = flow.work_of(&self.assignment.run.topology.plan, place, path[0]).sink()
            && !matches!(&open.outlet, Outlet::One(_, Some(columns)) if columns == rows.columns.schema_ref())
        {
            if !open.outlet.is_clean() {
                self.commit(open, CommitKind::Closing).await?;
            }
            let opener = self.opener();
            let (writer, _) = opener.open(&**sink, None, open.positions.clone(), opener.usual_trust()).await?;
            open.outlet = Outlet::One(Some(writer), Some(rows.columns.schema()));
        }
        let taken = open.outlet.write(&rows).await?;
        Ok(if taken < rows.len() { rows.offset(taken) } else { end })
    }

    /// Notes the letters that must be committed before the sink may pass `span`.
    async fn owe_letters(&mut self, flow: &Flow, span: &Range<i64>) -> Result<()> {
        let Feed::Rows { path } = &self.plan.feed else { return Ok(()) };
        let Some(Owed { side_output, awaited }) = self.letters.owed(flow, path, span)? else { return Ok(()) };
        for (task, offset) in awaited {
            self.write_ahead.expect(task, &flow.source.partition, offset);
        }
        let Some(sender) = &mut self.side_output.sender else { return Ok(()) };
        sender.hold(side_output).await
    }

    /// Writes and commits letters that have nothing to do with this task's own position.
    pub(super) async fn save(&mut self, open: &mut Open<'a>, LetterBatch { letters, ack }: LetterBatch) -> Result<()> {
        for mut rest in letters {
            while !rest.is_empty() {
                let taken = open.outlet.write(&rest).await?;
                if let Some(position) = open.positions.get_mut(&rest.source.partition) {
                    position.totals += Totals { read: taken as u64, written: taken as u64, ..Totals::default() };
                }
                if open.outlet.is_full() {
                    self.commit(open, CommitKind::Regular).await?;
                }
                rest = rest.slice(taken..rest.len());
            }
        }
        self.commit(open, CommitKind::Regular).await?;
        // The sink's task may have been stopped meanwhile.
        let _ = ack.send(());
        Ok(())
    }
}
