//! The writers that one task has open, which it drives as one.

use std::ops::Range;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use landfall_api::writer::{CommitKind, Due, Duty, Sent, Wait, Writer};
use landfall_core::error::Result;
use landfall_core::record::{Positions, Rows};
use tokio::time::Instant;

use super::tables::Tables;

pub enum Outlet<'a> {
    /// Where the columns follow the records, it is opened for the first rows, and has their schema beside it.
    One(Option<Box<dyn Writer>>, Option<SchemaRef>),
    Tables(Box<Tables<'a>>),
}

impl Outlet<'_> {
    fn writers(&self) -> impl Iterator<Item = &dyn Writer> {
        let (one, tables) = match self {
            Self::One(writer, _) => (writer.as_deref(), None),
            Self::Tables(tables) => (None, Some(tables.writers())),
        };
        one.into_iter().chain(tables.into_iter().flatten())
    }

    pub fn writers_mut(&mut self) -> Vec<&mut Box<dyn Writer>> {
        match self {
            Self::One(writer, _) => Vec::from_iter(writer),
            Self::Tables(tables) => tables.writers_mut().collect(),
        }
    }

    /// For the one writer. Returns how many rows it took.
    pub async fn write(&mut self, rows: &Rows) -> Result<usize> {
        match self {
            Self::One(Some(writer), _) if !rows.is_empty() => writer.write(rows).await,
            _ => Ok(0),
        }
    }

    pub fn is_full(&self) -> bool {
        matches!(self, Self::Tables(tables) if tables.holds_too_much()) || self.writers().any(Writer::is_full)
    }

    pub fn is_clean(&self) -> bool {
        self.writers().all(Writer::is_clean)
    }

    /// The shortest of its writers'.
    pub fn interval(&self) -> Option<Duration> {
        self.writers().map(Writer::interval).min()
    }

    pub fn due(&self) -> Option<Due> {
        self.writers().filter_map(Writer::due).min()
    }

    pub fn waits(&self) -> Vec<Wait> {
        self.writers().filter(|writer| !writer.is_clean()).filter_map(Writer::wait).collect()
    }

    pub fn table_names(&self) -> Vec<String> {
        if let Self::Tables(tables) = self { tables.names() } else { Vec::new() }
    }

    pub async fn upkeep(&mut self) -> Result<()> {
        for writer in self.writers_mut() {
            if writer.due().is_some_and(|due| due.duty == Duty::Upkeep && due.at <= Instant::now()) {
                writer.upkeep().await?;
            }
        }
        Ok(())
    }

    pub async fn send(&mut self) -> Result<Vec<Sent>> {
        let mut sent = Vec::new();
        for writer in self.writers_mut() {
            sent.extend(writer.send().await?);
        }
        Ok(sent)
    }

    pub async fn commit(&mut self, positions: &Positions, kind: CommitKind) -> Result<()> {
        match self {
            Self::One(None, _) => Ok(()),
            Self::One(Some(writer), _) => writer.commit(positions, kind).await,
            Self::Tables(tables) => tables.commit(positions, kind).await,
        }
    }

    pub async fn sweep(&mut self) -> Result<()> {
        match self {
            Self::One(None, _) => Ok(()),
            Self::One(Some(writer), _) => writer.sweep().await,
            Self::Tables(tables) => tables.sweep().await,
        }
    }

    /// All is saved by now, so a failure is only logged.
    pub async fn close(&self, kind: CommitKind) {
        let outcomes = futures::future::join_all(self.writers().map(|writer| writer.close(kind))).await;
        outcomes.into_iter().filter_map(Result::err).for_each(|error| tracing::debug!("{error}"));
    }
}

/// Of the rows of several types of record: the index of those that come first in `span`, and the offset at which any
/// others begin.
pub fn first_run(rows: &[Rows], span: &Range<i64>) -> Option<(usize, i64)> {
    let start = |(index, rows): (usize, &Rows)| rows.range_within(span).next().map(|first| (rows.offset(first), index));
    let mut starts = rows.iter().enumerate().filter_map(start);
    let least = (starts.next()?, span.end);
    let ((_, first), end) = starts.fold(least, |(first, end), other| (first.min(other), end.min(first.max(other).0)));
    Some((first, end))
}
