//! The changes that no mirror can apply: `truncates`, and the `crossings` of keys between partitions. Its task commits all
//! before the first, and then fails with the reason.
//!
//! A stop that reading again might not find is entered in the group's metadata, where only `offsets set` takes it out.

use std::ops::Range;

use landfall_core::error::{Error, Result};

use super::{Open, SinkTask};
use crate::flow::Flow;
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
}
