//! One worker's puts.

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use futures::future::try_join_all;
use landfall_api::sink::ConsumerGroup;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Writer};
use landfall_core::error::Result;
use landfall_core::record::{Positions, Rows};
use tokio::time::Instant;

use super::cells::Layout;
use super::config::Config;
use super::pending::Pending;
use crate::client::{HBase, Puts, Refusal};

pub struct TableSettings {
    pub config: Config,
    pub layout: Layout,
}

pub struct PutWriter {
    hbase: Arc<dyn HBase>,
    settings: Arc<TableSettings>,
    group: Rc<dyn ConsumerGroup>,
    /// How many of a key's rows the table keeps.
    versions: usize,
    pending: Pending,
    /// The timestamp that a replay has given them.
    as_of: Option<i64>,
    refusals: Refusals,
    uncommitted_since: Option<Instant>,
}

impl PutWriter {
    pub fn new(
        hbase: Arc<dyn HBase>,
        settings: Arc<TableSettings>,
        group: Rc<dyn ConsumerGroup>,
        versions: usize,
    ) -> Self {
        let (pending, as_of, refusals, uncommitted_since) = Default::default();
        Self { hbase, settings, group, versions, pending, as_of, refusals, uncommitted_since }
    }

    /// Holds back the rows that no call can carry.
    fn fitting(&mut self, rows: &Rows) -> Result<Rows> {
        let Some(limit) = self.hbase.max_call() else { return self.refusals.screen(rows, |_| None) };
        let row_bytes = self.settings.layout.row_bytes(rows);
        self.refusals.screen(rows, |row| {
            let bytes = row_bytes(row) + Puts::CALL_OVERHEAD;
            (bytes as u64 > limit.0)
                .then(|| format!("the row needs a call of {bytes} bytes, and `hbase.max_frame_size` is {limit}"))
        })
    }

    /// Each round waits for every answer to the one before, and gets a higher timestamp. Returns how many rows HBase
    /// has refused.
    async fn put_rounds(&mut self, pending: &mut Pending) -> Result<usize> {
        let mut refused = 0;
        for round in pending.rounds(&self.settings.layout, self.versions) {
            // Asked even if the rows have a timestamp, since that stops a zombie.
            let timestamp = self.as_of.unwrap_or(self.group.fencing_timestamp().await?);
            let calls = pending.calls(&round).into_iter().map(|call| self.put(pending, call, timestamp));
            let refusals = try_join_all(calls).await?;
            pending.mark_put(&round);
            for Refusal { row, reason } in refusals.into_iter().flatten() {
                self.refusals.screen(&pending.mark_refused(row), |_| Some(reason.clone()))?;
                refused += 1;
            }
        }
        Ok(refused)
    }

    /// Rows that HBase refuses together are put again in halves, until those at fault stand alone.
    async fn put(&self, pending: &Pending, call: &[usize], timestamp: i64) -> Result<Vec<Refusal>> {
        let TableSettings { config, layout } = &*self.settings;
        let (mut unsent, mut at_fault) = (vec![call.to_vec()], Vec::new());
        while let Some(call) = unsent.pop() {
            let refusals = self.hbase.put(&config.table, pending.puts(layout, &call, timestamp)?).await?;
            if refusals.len() > 1 {
                let suspects = Vec::from_iter(refusals.iter().map(|refusal| call[refusal.row]));
                unsent.extend(suspects.chunks(suspects.len().div_ceil(2)).map(<[usize]>::to_vec));
            } else {
                at_fault.extend(refusals.into_iter().map(|refusal| Refusal { row: call[refusal.row], ..refusal }));
            }
        }
        Ok(at_fault)
    }
}

#[async_trait(?Send)]
impl Writer for PutWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        self.uncommitted_since.get_or_insert_with(Instant::now);
        let (fitting, mut taken) = (self.fitting(rows)?, 0);
        let times = fitting.routing.as_ref().map(|routing| routing.column(0).as_primitive::<Int64Type>().values());
        while taken < fitting.len() {
            let mut alike = fitting.len() - taken;
            if let Some(times) = times {
                alike = times[taken..].iter().take_while(|&&time| time == times[taken]).count();
                if self.as_of != Some(times[taken]) {
                    self.upkeep().await?;
                    self.as_of = Some(times[taken]);
                }
            }
            taken += self.pending.add(&self.settings.layout, &fitting.slice(taken..taken + alike));
            if self.pending.is_full() {
                self.upkeep().await?;
            }
        }
        Ok(rows.len())
    }

    fn is_full(&self) -> bool {
        self.refusals.is_full()
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        self.upkeep().await?;
        Ok(self.refusals.take())
    }

    fn due(&self) -> Option<Due> {
        let since = self.uncommitted_since?;
        let commit = Due::commit(since + self.settings.config.commit_interval.0);
        // No lingering: rows that arrive during one put make the next one larger.
        Some(if self.pending.is_empty() { commit } else { Due::upkeep(since) })
    }

    /// Puts all that is pending.
    async fn upkeep(&mut self) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        while self.put_rounds(&mut pending).await? > 0 {}
        pending.clear();
        self.pending = pending;
        Ok(())
    }

    async fn commit(&mut self, _: &Positions, _: CommitKind) -> Result<()> {
        self.uncommitted_since = None;
        self.upkeep().await
    }
}
