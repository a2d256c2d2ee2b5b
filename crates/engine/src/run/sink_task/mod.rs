//! Drives one sink for one worker: open, write, commit.
//!
//! There is one recovery path. After a crash, a lost race, a lost reply, an outage or a time-out,
//! the writer is dropped with all that it has not committed, the sink is opened again, and reading
//! goes back to the positions that it then reports.

mod crossings;
mod growth;
mod stop;
mod truncates;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use landfall_api::writer::{CommitKind, Due, Duty, Sent};
use landfall_core::clock;
use landfall_core::error::{Kind, Locate, Result};
use landfall_core::metrics::Meter;
use landfall_core::record::{Partition, Positions, Totals};
use tokio::time::{Instant, sleep, sleep_until};

use super::assignment::Assignment;
use super::backoff::{Backoff, PATIENT};
use super::inbox::{Delivery, Inbox};
use super::opener::Opener;
use super::outlet::Outlet;
use super::side_output::SideOutput;
use super::tables::{Commons, Tables};
use super::write_ahead::WriteAhead;
use crate::flow::by_table::Target;
use crate::group::Committer;
use crate::letters::rejects::{self, Letters};
use crate::plan::{Feed, Routing, TaskPlan};

/// A sink that holds nothing still commits this soon after its position moves, so that lag reaches 0.
const IDLE_COMMIT: Duration = Duration::from_secs(10);
/// Each time a sink that opens and then fails is tried again, the others wait while it catches up.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// An abandoned claim may hold others up, so one that is under way gets a moment to finish.
const OPENING_GRACE: Duration = Duration::from_secs(3);
/// Zombies and late requests leave things behind after a claim has swept, and no commit need follow.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Once the assignment closes, what is queued gets this long. The rest is left to the next owner, so that a slow sink
/// still has time to commit.
const DRAIN_GRACE: Duration = Duration::from_secs(2);

pub struct SinkTask<'a> {
    assignment: &'a Assignment<'a>,
    plan: &'a TaskPlan,
    committer: &'a Rc<Committer>,
    inbox: &'a Inbox,
    commons: &'a Commons,
    letters: &'a Letters<'a>,
    side_output: SideOutput,
    write_ahead: WriteAhead<'a>,
    /// That of the whole sink.
    meter: &'a Meter,
    backoff: Backoff,
    committed: Option<Positions>,
    /// The table that an outage kept from opening. It is tried first, since to read its rows again costs the others time.
    unreached: Option<Target>,
}

/// The open writers, and how far they have been fed.
struct Open<'a> {
    outlet: Outlet<'a>,
    positions: Positions,
    moved_at: Option<Instant>,
    /// The refused rows that `positions` do not show yet.
    refused: BTreeMap<Partition, u64>,
    /// The new partitions whose keys have been looked for in the others.
    compared: BTreeSet<Partition>,
}

impl<'a> SinkTask<'a> {
    pub fn new(
        assignment: &'a Assignment<'a>,
        committer: &'a Rc<Committer>,
        inbox: &'a Inbox,
        commons: &'a Commons,
        letters: &'a Letters<'a>,
        side_output: SideOutput,
        write_ahead: WriteAhead<'a>,
    ) -> Self {
        let plan = &assignment.stage.tasks[inbox.task];
        let meter = assignment.run.meter(&plan.name);
        Self {
            assignment,
            plan,
            committer,
            inbox,
            commons,
            letters,
            side_output,
            write_ahead,
            meter,
            backoff: Backoff::default(),
            committed: None,
            unreached: None,
        }
    }

    /// Returns when the assignment closes or the end is reached, and says whether all was committed.
    pub async fn run(mut self) -> Result<bool> {
        loop {
            let gives_up = async {
                self.assignment.closing.cancelled().await;
                sleep(OPENING_GRACE).await;
                // A stop holds up no one else, so a sink that has not failed gets all the time there is.
                if self.assignment.run.stopping(self.assignment.stage).is_cancelled() && !self.backoff.has_paused() {
                    std::future::pending::<()>().await;
                }
            };
            let opened = tokio::select! { biased;
                opened = self.open() => opened,
                () = gives_up => return Ok(false),
            };
            let (outcome, longest_pause) = match opened {
                Ok(mut open) => {
                    let outcome = self.drive(&mut open).await;
                    self.unreached =
                        if let Outlet::Tables(tables) = &mut open.outlet { tables.opening.take() } else { None };
                    (outcome, LONGEST_PAUSE)
                }
                Err(error) => (Err(error), PATIENT),
            };
            self.inbox.reset(None);
            if let (Some(sender), Feed::Rows { path }) = (&mut self.side_output.sender, &self.plan.feed) {
                sender.take();
                sender
                    .ahead
                    .drain(..)
                    .for_each(|(record, parts)| self.letters.change().let_stand(path[0], record, parts));
            }
            self.write_ahead.clear();
            let Err(error) = outcome else { return Ok(true) };
            self.unreached.take_if(|_| error.kind() != Kind::Outage);
            if let Some(topic) = self.inbox.topic.as_ref().filter(|_| error.kind() != Kind::Halt) {
                if self.assignment.run.abandons(&self.plan.name, topic, error.at(&self.plan.key)) {
                    return Ok(true);
                }
            } else if self.assignment.run.gives_up(self.meter, &error) {
                return Err(error).at(&self.plan.key);
            }
            tokio::select! { biased;
                () = self.assignment.closing.cancelled() => return Ok(false),
                () = self.backoff.pause(longest_pause) => {}
            }
        }
    }

    fn opener(&self) -> Opener<'a> {
        let meter = self.inbox.topic.as_ref().map(|topic| self.meter.part(topic));
        Opener { assignment: self.assignment, committer: self.committer, task: &self.plan.name, meter }
    }

    async fn open(&self) -> Result<Open<'a>> {
        let mut positions = self.committer.positions_in(&self.plan.name, self.inbox.topic.as_ref());
        let outlet = match self.plan.routing {
            Routing::Direct => {
                let writer;
                (writer, positions) = self.opener().open_bound(positions).await?;
                Outlet::One(Some(writer), None)
            }
            Routing::InOrder => Outlet::One(None, None),
            Routing::ByTable => {
                let mut tables = Tables::new(self.opener(), self.commons, positions.clone());
                if let Some(target) = &self.unreached {
                    tables.open(target).await?;
                }
                Outlet::Tables(Box::new(tables))
            }
        };
        Ok(Open { outlet, positions, moved_at: None, refused: BTreeMap::new(), compared: BTreeSet::new() })
    }

    async fn drive(&mut self, open: &mut Open<'a>) -> Result<()> {
        self.note(&open.positions);
        open.positions.keys().for_each(|partition| self.report_stopped_tables(partition));
        self.inbox.reset(Some(
            open.positions.iter().map(|(partition, position)| (partition.clone(), position.next)).collect(),
        ));
        let mut sweep_at = Instant::now() + SWEEP_INTERVAL;
        let run = self.assignment.run;
        let activity = run.activities.enter(&self.plan.name, self.inbox.topic.clone());
        loop {
            let (closing, woke_at) = (self.assignment.closing.is_cancelled(), Instant::now());
            // Only what is queued now, so that a steady stream cannot put off what is due.
            for _ in 0..self.inbox.len() {
                let Some((Delivery { flow, span, .. }, rows)) = self.inbox.pop() else { break };
                if !self.is_out_of_time() {
                    self.write(open, &flow, span, &rows).await?;
                }
            }
            let is_at_end = self.assignment.is_at_end(&open.positions);
            if (closing || is_at_end) && self.side_output.receiver.is_none() {
                if open.moved_at.is_some() || open.outlet.due().is_some() {
                    let kind = if is_at_end { CommitKind::EndOfInput } else { CommitKind::Closing };
                    self.commit(open, kind).await?;
                    // All is saved by now, and the next owner sweeps too.
                    open.outlet.sweep().await.unwrap_or_else(|error| tracing::debug!("{error}"));
                }
                if is_at_end {
                    self.assignment.closing.run_until_cancelled(open.outlet.close(CommitKind::EndOfInput)).await;
                }
                open.outlet.close(CommitKind::Closing).await;
                return Ok(());
            }
            if open.moved_at.is_some() && self.inbox.is_hurried.take() {
                self.commit(open, CommitKind::Regular).await?;
            }
            while let Some(due) = open.due().filter(|due| due.at <= Instant::now()) {
                match due.duty {
                    Duty::Commit => self.commit(open, CommitKind::Regular).await?,
                    Duty::Upkeep => open.outlet.upkeep().await?,
                }
            }
            if sweep_at <= Instant::now() {
                open.outlet.sweep().await?;
                sweep_at = Instant::now() + SWEEP_INTERVAL;
                if open.moved_at.is_none() {
                    self.recovered();
                }
            }
            // Another topic may have come to need its memory.
            if !open.outlet.is_clean() && open.outlet.is_full() {
                self.commit(open, CommitKind::Regular).await?;
            }
            // No one waits for dead letters.
            self.inbox.pace(open.outlet.interval().filter(|_| matches!(self.plan.feed, Feed::Rows { .. })));
            self.meter.worked(woke_at.elapsed());
            activity.update(open.outlet.table_names(), open.outlet.waits());
            tokio::select! { biased;
                batch = self.side_output.receive() => if let Some(batch) = batch {
                    self.save(open, batch).await?;
                },
                () = self.inbox.turn() => {}
                () = self.commons.wanted.notified() => {}
                () = self.assignment.closing.cancelled(), if !closing => {}
                () = sleep_until(open.due().map_or(sweep_at, |due| due.at.min(sweep_at))) => {}
            }
        }
    }

    fn recovered(&self) {
        self.inbox.topic.as_ref().map_or_else(|| self.meter.recovered(), |topic| self.meter.part(topic).recovered());
    }

    /// Once it is, it stays so.
    fn is_out_of_time(&self) -> bool {
        self.assignment.closing_since.get().is_some_and(|since| since.elapsed() > DRAIN_GRACE)
    }

    /// Turns the rows that the server of `sink` has refused into letters, and takes them out of those written.
    async fn set_aside(
        &mut self,
        open: &mut Open<'a>,
        sink: usize,
        Sent { rows, refused, offered }: Sent,
    ) -> Result<()> {
        let (Assignment { run, stage, .. }, count) = (self.assignment, refused.len() as u64);
        run.count_refused(stage, sink, offered as u64, count)?;
        *open.refused.entry(rows.source.partition.clone()).or_default() += count;
        let (plan, rejects) = (&run.topology.plan, refused.iter().map(|reject| (sink, reject)));
        match (&mut self.side_output.sender, refused.first()) {
            (_, None) => Ok(()),
            (Some(sender), _) => sender.hold(rejects::side_output(plan, &rows.source, sink, rejects)?).await,
            (None, Some(reject)) => Err(rejects::missing(plan, &rows.source, sink, reject)),
        }
    }

    async fn commit(&mut self, open: &mut Open<'a>, kind: CommitKind) -> Result<()> {
        if let Feed::Rows { path } = &self.plan.feed {
            self.assignment.run.repeats.check_alone(&self.assignment.run.topology, path[0]).await?;
            for sent in open.outlet.send().await? {
                self.set_aside(open, path[0], sent).await?;
            }
            open.count_refused();
        }
        if let Some(sender) = &mut self.side_output.sender {
            sender.send().await?;
        }
        self.write_ahead.wait(self.assignment, self.committer).await?;
        let now = clock::now();
        open.positions.values_mut().for_each(|position| position.committed_at = now);
        let held_rows = !open.outlet.is_clean();
        open.outlet.commit(&open.positions, kind).await?;
        self.side_output.sender.iter_mut().for_each(|sender| sender.ahead.clear());
        if let Some(since) = open.moved_at.take().filter(|_| held_rows) {
            self.meter.committed(since.elapsed());
        }
        self.note(&open.positions);
        self.backoff = Backoff::default();
        self.recovered();
        Ok(())
    }

    /// Rows count as written once they are known to be committed, which may be only on reopening.
    fn note(&mut self, positions: &Positions) {
        self.committer.note(&self.plan.name, positions);
        self.inbox.progressed.notify_waiters();
        let written = |positions: &Positions| positions.values().map(|position| position.totals.written).sum::<u64>();
        let before = self.committed.replace(positions.clone());
        let written = before.map_or(0, |before| written(positions).saturating_sub(written(&before)));
        self.meter.count(Totals { written, ..Totals::default() });
    }
}

impl Open<'_> {
    /// One of many tables may be ahead of the task, and have refused rows that are not yet among those written.
    fn count_refused(&mut self) {
        for (partition, refused) in &mut self.refused {
            let Some(position) = self.positions.get_mut(partition) else { continue };
            let count = position.totals.written.min(*refused);
            position.totals.written -= count;
            position.totals.rejected += count;
            *refused -= count;
        }
    }

    fn due(&self) -> Option<Due> {
        let idle = self
            .moved_at
            .filter(|_| self.outlet.is_clean())
            .map(|since| Due { at: since + IDLE_COMMIT, duty: Duty::Commit });
        [self.outlet.due(), idle].into_iter().flatten().min()
    }
}
