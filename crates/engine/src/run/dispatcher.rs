//! Passes each batch through the flow, and hands each task what is new to it.
//!
//! It waits for a task that is full, but leaves one behind that is detached or stuck. When that is
//! ready again, the `readers` go back for it, and the others skip what they already have.

use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use landfall_api::task_name::TaskName;
use landfall_core::error::{Kind, Locate, Result};
use landfall_core::memory::BUDGET;
use landfall_core::record::RawBatch;
use landfall_state::unwrap_records;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::assignment::Assignment;
use super::async_bolts::AsyncBolts;
use super::backoff::{Backoff, PATIENT, persist};
use super::flows::Flows;
use super::inbox::{Demand, Inbox};
use super::readers::Readers;
use crate::backfilling::Backfilling;
use crate::flow::{Flow, Omissions};
use crate::group::Committer;
use crate::lettered::RecordId;
use crate::letters::change::Change;
use crate::letters::pointers;
use crate::letters::rejects::{self, Letters};
use crate::letters::unwrap::unwrap;
use crate::plan::{Feed, Source, TaskPlan};

/// Longer than a reader takes to report an outage. One that is silent for this long has a quiet topic.
const QUIET: Duration = Duration::from_secs(35);

/// How long the sinks wait for their dead letters to open.
const LETTERS_PATIENCE: Duration = Duration::from_secs(3);

const SMALL_BATCHES: usize = 64 << 10;

/// The way to one task.
pub struct Output<'a> {
    pub task: &'a TaskPlan,
    pub inbox: &'a Inbox,
    pub async_bolts: Option<AsyncBolts<'a>>,
}

pub struct Dispatcher<'a> {
    assignment: &'a Assignment<'a>,
    outputs: &'a [Output<'a>],
    demand_changed: &'a Notify,
    committer: &'a Committer,
    letters: &'a Letters<'a>,
    readers: Readers<'a>,
    flows: Flows<'a>,
    /// Since the tasks were last given a turn.
    handed_bytes: usize,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        assignment: &'a Assignment<'a>,
        committer: &'a Committer,
        letters: &'a Letters<'a>,
        inboxes: &'a [Inbox],
        outputs: &'a [Output<'a>],
        demand_changed: &'a Notify,
    ) -> Self {
        Self {
            assignment,
            outputs,
            demand_changed,
            committer,
            letters,
            readers: Readers::new(assignment, committer, inboxes),
            flows: Flows::new(assignment),
            handed_bytes: 0,
        }
    }

    pub async fn run(self) -> Result<Infallible> {
        let (stage, committer, letters) = (self.assignment.stage, self.committer, self.letters);
        if let Some(Backfilling { sink, lettered, .. }) = &self.assignment.run.topology.backfilling {
            lettered
                .iter()
                .for_each(|(record, parts)| letters.change().let_stand(*sink, record.clone(), parts.clone()));
        } else if let Some(change) = self.inherit().await? {
            letters.change.get_or_init(|| change);
        }
        let adopting = async {
            letters.change().passed(committer).await;
            committer.adopt_checks(&stage.group);
            Ok(())
        };
        tokio::try_join!(biased; adopting, self.dispatch()).map(|((), never)| never)
    }

    /// What the last assignment has left, if it matters. Dead letters that are down hold the sinks up only if some
    /// are known to be ahead of a sink, and the rejects are likely to differ from them.
    async fn inherit(&self) -> Result<Option<Change>> {
        let (Assignment { run, stage, .. }, committer) = (self.assignment, self.committer);
        let writers = Vec::from_iter(self.outputs.iter().filter(|output| TaskName::of(&output.task.name).is_letters()));
        let Some(meter) = writers.first().map(|first| run.meter(&first.task.name)) else { return Ok(None) };
        let opening = async || {
            for Output { inbox, .. } in &writers {
                while !inbox.has_attached() {
                    inbox.progressed.notified().await;
                }
            }
        };
        let have_opened = timeout(LETTERS_PATIENCE, opening()).await.is_ok();
        let examining = async || Change::examine(&run.topology, stage, committer).await;
        match (Change::may_have_letters_ahead(stage, committer), self.letters.may_differ) {
            (true, true) => {
                opening().await;
                persist(meter, examining).await.map(Some)
            }
            (false, true) => examining().await.map(Some),
            (true, false) if have_opened => Ok(examining().await.inspect_err(|error| tracing::debug!("{error}")).ok()),
            (_, false) => Ok(None),
        }
    }

    async fn dispatch(mut self) -> Result<Infallible> {
        let (meter, mut backoff) = (&self.assignment.run.kafka_meter, None);
        loop {
            let outcome = self.step(backoff.is_some()).await;
            let has_read = matches!(outcome, Ok(true));
            match outcome {
                Ok(true) if backoff.take().is_some() => meter.recovered(),
                Ok(_) => {}
                Err(error) if error.kind() == Kind::Outage => {
                    meter.blocked(&error);
                    self.readers.close();
                    backoff.get_or_insert_with(Backoff::default).pause(PATIENT).await;
                }
                Err(error) => return Err(error),
            }
            // The tasks share this thread. They get the small batches of one fetch together, when it next waits.
            if !has_read || self.handed_bytes >= SMALL_BATCHES {
                self.handed_bytes = 0;
                tokio::task::yield_now().await;
            }
        }
    }

    /// Says whether it has seen reading work.
    async fn step(&mut self, has_failed: bool) -> Result<bool> {
        let controls = &self.assignment.run.controls;
        if controls.is_paused() {
            self.readers.close();
            controls.until_paused_is(false).await;
        }
        if self.assignment.retry_topics() {
            self.readers.close();
        }
        let demands: Vec<Demand> = self.outputs.iter().map(|output| output.inbox.demand()).collect();
        if let Some(until) =
            demands.iter().find_map(|demand| if let Demand::Busy(until) = demand { Some(*until) } else { None })
        {
            let _ = timeout_at(until, self.demand_changed.notified()).await;
            return Ok(false);
        }
        self.readers.seek(demands)?;
        let retry_at = self.assignment.retry_at.get();
        let arrival = tokio::select! { biased;
            () = self.demand_changed.notified() => return Ok(false),
            () = controls.until_paused_is(true) => return Ok(false),
            arrival = self.readers.arrival() => arrival?,
            () = sleep(QUIET), if has_failed => return Ok(true),
            () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => return Ok(false),
        };
        let Some(batch) = self.readers.accept(arrival).await? else {
            self.wake_tasks();
            return Ok(false);
        };
        self.handed_bytes += batch.memory_size();
        self.hand_out(batch).await.map(|()| true)
    }

    /// In a run to the end, they may be at the end of a partition, or of a topic that has been set aside.
    fn wake_tasks(&self) {
        self.outputs.iter().for_each(|output| output.inbox.wake());
    }

    /// Keeps a backfill from repeating the letters that it could not read.
    fn presume_letters(&self, backfilling: &Backfilling, flow: &Flow, nodes: &[usize], span: &Range<i64>) {
        let (plan, change, sink) = (&self.assignment.run.topology.plan, self.letters.change(), backfilling.sink);
        for (node, reject) in flow.rejects(nodes, span) {
            let record = RecordId::of(&flow.source, reject.record);
            if backfilling.presumes_letter(node, &record)
                && !change.lettered().covers(plan, sink, &flow.source, node, reject)
            {
                tracing::warn!(
                    "offset {} of {} is rejected, and is taken to have a letter in the pipeline's open file: {:?}",
                    record.offset,
                    record.partition,
                    reject.reason
                );
                change.let_stand(sink, record, plan.parts(node, &reject.parts));
            }
        }
    }

    async fn hand_out(&mut self, batch: Arc<RawBatch>) -> Result<()> {
        let Assignment { run, stage, .. } = self.assignment;
        let plan = &run.topology.plan;
        let backfilling = run.topology.backfilling.as_ref();
        let batch = match &stage.source {
            Source::Spout if let Some(backfilling) = backfilling => backfilling.pick(&batch),
            Source::Spout | Source::StateInput { .. } => batch,
            Source::StateResults { state, .. } => unwrap_records(state, batch).at(&stage.group.subscription)?,
            Source::DeadLetters => {
                let (sink, end) = (&stage.tasks[0].name, self.assignment.end(&batch.partition));
                let pointed = pointers::follow(plan, &*run.kafka, sink, &batch).await?;
                if pointed.end < batch.span.end {
                    self.readers.close();
                }
                Arc::new(unwrap(plan, sink, &batch, end, pointed, &run.repeats, &run.left_alone)?)
            }
        };
        let omissions = match stage.source {
            Source::DeadLetters => run.repeats.omissions.clone(),
            _ => Omissions {
                lettered: self.letters.change().lettered(),
                replaced: backfilling.map(|backfilling| backfilling.replaced.clone()).unwrap_or_default(),
            },
        };
        // The flow's rows, and what each sink encodes, sends and keeps until its server has answered.
        let copies = 1 + 3 * stage.tasks.iter().filter(|task| matches!(task.feed, Feed::Rows { .. })).count();
        let reservation = BUDGET.admit(batch.memory_size(), copies).await;
        let Some(flow) = self.flows.run(&batch, omissions).await?.map(|flow| Rc::new(flow.holding(reservation))) else {
            self.wake_tasks();
            self.readers.close();
            return Ok(());
        };
        let (partition, from) = (&batch.partition, batch.span.start);
        let mut to = batch.span.end.min(self.assignment.end(partition));
        // A batch that starts beyond a task's cursor is not for it.
        let cursors =
            || self.outputs.iter().map(|output| output.inbox.cursor(partition).filter(|&cursor| cursor >= from));

        // A letter's record has no others behind it.
        let feeds_rows = |task: &TaskPlan| matches!((&task.feed, &stage.source), (Feed::Rows { .. }, Source::Spout));
        let least = self
            .outputs
            .iter()
            .map(|output| output.task)
            .zip(cursors())
            .filter_map(|(task, cursor)| cursor.filter(|_| feeds_rows(task)))
            .min();
        let barrier = least.and_then(|cursor| flow.barrier(&(cursor..to))).map(|reject| {
            to = batch.offsets[reject.record as usize];
            rejects::barred(&batch, reject)
        });
        let first_reject = self.outputs.iter().map(|output| output.task).zip(cursors()).filter_map(|(task, cursor)| {
            match &task.feed {
                Feed::Rows { path } if plan.dead_letters.is_none() => flow
                    .rejects(&path[plan.async_part(path).len()..], &(cursor?..to))
                    .min_by_key(|(_, reject)| reject.record),
                _ => None,
            }
        });
        let stop = first_reject.min_by_key(|(_, reject)| reject.record).map(|(node, reject)| {
            to = batch.offsets[reject.record as usize];
            rejects::missing(plan, &batch, node, reject)
        });
        let early = Vec::from_iter(stage.nodes.iter().copied().filter(|&node| !plan.is_async(node)));
        run.count(stage, &early, &flow, from..to)?;
        if let Some(backfilling) = backfilling {
            self.presume_letters(backfilling, &flow, &early, &(from..to));
        }

        for (Output { task, inbox, async_bolts }, cursor) in self.outputs.iter().zip(cursors()) {
            let Some(cursor) = cursor.filter(|&cursor| cursor < to) else { continue };
            let rows = match (&task.feed, async_bolts) {
                (_, Some(async_bolts)) => {
                    async_bolts.push(inbox.admit(flow.clone(), cursor..to));
                    continue;
                }
                (Feed::Rows { path }, None) => flow.step(path[0]).rows.clone(),
                (Feed::StageRejects { nodes } | Feed::SinkRejects { path: nodes }, None) if flow.passes_all(nodes) => {
                    Vec::new()
                }
                (Feed::StageRejects { nodes }, None) => vec![self.letters.of_stage(&flow, nodes, cursor..to)?],
                (Feed::SinkRejects { path }, None) => vec![self.letters.of_sink(&flow, path, cursor..to)?],
            };
            inbox.deliver(inbox.admit(flow.clone(), cursor..to), rows);
        }
        if to == self.assignment.end(partition) {
            self.wake_tasks();
        }
        stop.or(barrier).map_or(Ok(()), Err)
    }
}
