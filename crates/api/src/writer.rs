//! What one worker holds of a sink, from `Sink::open` until its first error.

use std::time::Duration;

use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::{Account, Positions, Reject, Rows};
use tokio::time::Instant;

#[async_trait(?Send)]
pub trait Writer {
    /// Takes the rows of whole records, and returns how many rows. It takes none only when it is then full.
    async fn write(&mut self, rows: &Rows) -> Result<usize>;

    /// For a sink that keeps event time: sees the rows that tell it, before those of the same records are written.
    fn observe_time(&mut self, _rows: &Rows) -> Result<()> {
        Ok(())
    }

    /// Whether it must commit before it takes more.
    fn is_full(&self) -> bool {
        false
    }

    /// How much of the memory that its sink allows it holds, where 1 is all.
    fn memory_share(&self) -> f64 {
        0.0
    }

    /// Whether all that it took is committed.
    fn is_clean(&self) -> bool {
        self.due().is_none()
    }

    /// How long it lets a row wait before others can read it. A steady stream is gathered for a [small part](GATHER_SHARE)
    /// of that, since a batch costs much the same however few rows it has.
    fn interval(&self) -> Duration {
        Duration::ZERO
    }

    /// What it wants done next, and when.
    fn due(&self) -> Option<Due>;

    /// For people: what the rows that it has not committed wait for. A writer with upkeep must say so itself.
    fn wait(&self) -> Option<Wait> {
        self.due().filter(|due| due.duty == Duty::Commit).map(|due| Wait::Interval(due.at))
    }

    /// Does what was `Duty::Upkeep`.
    async fn upkeep(&mut self) -> Result<()> {
        Ok(())
    }

    /// Comes once before each commit. A sink whose server may refuse rows sends here what it has taken.
    async fn send(&mut self) -> Result<Vec<Sent>> {
        Ok(Vec::new())
    }

    /// Commits all rows taken, which are those before `positions`.
    async fn commit(&mut self, positions: &Positions, kind: CommitKind) -> Result<()>;

    /// Clears away what deposed owners have left since `open` did so.
    async fn sweep(&self) -> Result<()> {
        Ok(())
    }

    /// Comes last, once all is committed, for work that goes on beside the writer. At the end of the input it may finish
    /// that, and can be cancelled; it is then called again, to stop it soon.
    async fn close(&self, _kind: CommitKind) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    /// More rows may follow.
    Regular,
    /// The writer's last, after which nothing stays open.
    Closing,
    /// The same, when a run to the end has given it all there is.
    EndOfInput,
}

impl CommitKind {
    pub fn is_last(self) -> bool {
        self != Self::Regular
    }
}

/// Records gather for at most this part of a writer's interval.
pub const GATHER_SHARE: f64 = 0.05;

/// Rejected rows wait for a commit with their whole batches, until those take this much memory.
pub const MOST_HELD_BYTES: usize = 12 << 20;

/// Rows that a server has been offered, and those of them that it would not have.
pub struct Sent {
    pub rows: Rows,
    pub refused: Vec<Reject>,
    /// How many rows it was offered since those of the `Sent` before, these included.
    pub offered: usize,
}

/// For a writer that can tell which rows its server would refuse, and holds them back until [`Writer::send`].
#[derive(Default)]
pub struct Refusals {
    sent: Vec<Sent>,
    offered: usize,
}

impl Refusals {
    /// Returns the rows for which `fault` gives no reason.
    pub fn screen(&mut self, rows: &Rows, fault: impl FnMut(usize) -> Option<String>) -> Result<Rows> {
        let mut account = Account::default();
        let passed = rows.screen(&mut account, fault)?;
        self.offered += rows.len();
        if !account.rejected.is_empty() {
            let offered = std::mem::take(&mut self.offered);
            self.sent.push(Sent { rows: rows.clone(), refused: account.rejected, offered });
        }
        Ok(passed)
    }

    /// Whether the writer should commit, since it holds the whole batch of each refused row.
    pub fn is_full(&self) -> bool {
        self.sent.iter().map(|sent| sent.rows.source.memory_size()).sum::<usize>() >= MOST_HELD_BYTES
    }

    pub fn take(&mut self) -> Vec<Sent> {
        std::mem::take(&mut self.sent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    pub at: Instant,
    pub duty: Duty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Commit,
    /// A sync or a heartbeat.
    Upkeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// For the next regular commit.
    Interval(Instant),
    /// For their files to end, which may have no time set.
    Rotation(Option<Instant>),
}

impl Due {
    pub fn commit(at: Instant) -> Self {
        Self { at, duty: Duty::Commit }
    }

    pub fn upkeep(at: Instant) -> Self {
        Self { at, duty: Duty::Upkeep }
    }
}
