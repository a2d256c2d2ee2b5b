//! Starts and ends what runs for one assignment: the dispatcher, the sink tasks, and the commits to the group.
//!
//! All of them are futures on the worker's one thread, so dropping the future of `serve` drops everything.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use landfall_api::kafka::Member;
use landfall_core::clock;
use landfall_core::error::Kind;
use landfall_core::record::Partition;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::assignment::Assignment;
use super::async_bolts::AsyncBolts;
use super::backoff::{persist, watch};
use super::dispatcher::{Dispatcher, Output};
use super::inbox::{Inbox, Pool};
use super::side_output::SideOutputs;
use super::sink_task::SinkTask;
use super::tables::Commons;
use super::write_ahead::WriteAhead;
use crate::group::{BackupWriter, Committer};
use crate::letters::rejects::Letters;
use crate::plan::{Routing, TaskPlan};

/// How long sinks get to commit while the group waits for this worker, and while the process stops.
const REVOKE_GRACE: Duration = Duration::from_secs(8);
const STOP_GRACE: Duration = Duration::from_secs(18);
/// And how long the group's offsets get after that.
const COMMIT_GRACE: Duration = Duration::from_secs(5);
const BACKUP_GRACE: Duration = Duration::from_secs(3);
const BACKUP_INTERVAL: Duration = Duration::from_secs(60);

/// Copies of one pipeline that start together each found the group in their own partitions, and see no other's at first.
const YOUNG_GROUP_MILLIS: i64 = 120_000;

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

impl Assignment<'_> {
    /// Returns once closed or at the end, and says whether the group's offsets are surely as this worker has them.
    /// An error that ends the run is reported to it, and that closes the assignment.
    pub async fn serve(&self, member: Rc<dyn Member>) -> bool {
        if !self.partitions.is_empty() {
            let opening = persist(&self.run.kafka_meter, async || self.open_committer(member.clone()).await);
            let committer = match self.closing.run_until_cancelled(opening).await {
                Some(Ok(committer)) => Rc::new(committer),
                Some(Err(error)) => return self.run.fail(error, false),
                None => return true,
            };
            let mut backup =
                self.stage.group.backup.as_ref().map(|backup| backup.writer(&*self.run.kafka, &self.stage.group.id));
            if !self.work(&committer, backup.as_mut()).await {
                return false;
            }
            if let Some(backup) = &mut backup {
                // Its producer may have been idle for days, and Kafka may have fenced or forgotten it meanwhile.
                let signing = persist(&self.run.kafka_meter, async || backup.sign(&committer.committed().await).await);
                if !matches!(timeout(BACKUP_GRACE, signing).await, Ok(Ok(()))) {
                    tracing::debug!("the backup of the group's offsets lacks the last commit");
                }
            }
        }
        true
    }

    async fn work(&self, committer: &Rc<Committer>, mut backup: Option<&mut BackupWriter<'_>>) -> bool {
        let tasks_done = CancellationToken::new();
        let tasks = async {
            // Each start is recorded before anything is written.
            let starting = async { self.commit_offsets(committer).await && self.back_up(committer, &mut backup).await };
            if self.closing.run_until_cancelled(starting).await == Some(true) {
                self.run.kafka_meter.recovered();
                let backing_up = async {
                    loop {
                        sleep(BACKUP_INTERVAL).await;
                        self.back_up(committer, &mut backup).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = self.run_tasks(committer) => {}
                    () = backing_up => {}
                }
            }
            committer.close();
            tasks_done.cancel();
        };
        let committing = async {
            while tasks_done.run_until_cancelled(committer.changed()).await.is_some()
                && self.commit_offsets(committer).await
            {
                tasks_done.run_until_cancelled(sleep(COMMIT_INTERVAL)).await;
            }
            self.commit_offsets(committer).await
        };
        let time_is_up = async {
            tasks_done.cancelled().await;
            self.closing.cancelled().await;
            sleep(COMMIT_GRACE).await;
        };
        let watching = async {
            committer.in_doubt().await;
            self.closing.cancel();
            std::future::pending::<Infallible>().await
        };
        tokio::select! { biased;
            ((), committed) = async { tokio::join!(tasks, committing) } => committed,
            () = time_is_up => false,
            never = watching => match never {},
        }
    }

    async fn back_up(&self, committer: &Committer, backup: &mut Option<&mut BackupWriter<'_>>) -> bool {
        let Some(backup) = backup else { return true };
        let saving = persist(&self.run.kafka_meter, async || backup.save(&committer.committed().await).await);
        saving.await.map_or_else(|error| self.run.fail(error, false), |()| true)
    }

    async fn commit_offsets(&self, committer: &Committer) -> bool {
        tokio::select! { biased;
            () = committer.in_doubt() => false,
            committed = committer.commit() => committed.map_err(|error| self.run.kafka_meter.blocked(&error)).is_ok(),
        }
    }

    async fn run_tasks(&self, committer: &Rc<Committer>) {
        let demand_changed = Rc::new(Notify::new());
        let inboxes = self.inboxes(&demand_changed);
        let commons = Vec::from_iter(self.stage.tasks.iter().map(|_| Commons::default()));
        let tasks = inboxes.iter().map(|inbox| (&self.stage.tasks[inbox.task], inbox));
        let outputs = Vec::from_iter(tasks.clone().map(|(task, inbox)| Output {
            task,
            inbox,
            async_bolts: AsyncBolts::of(self, task, inbox),
        }));
        let async_bolts = outputs.iter().filter_map(|output| Some(output.async_bolts.as_ref()?.run()));
        let mut async_bolts = FuturesUnordered::from_iter(async_bolts);
        let letters = &Letters::new(&self.run.topology.plan, self.stage, committer);
        let mut side_outputs = SideOutputs::connect(self.stage);
        let tasks = FuturesUnordered::from_iter(tasks.map(|(plan, inbox)| {
            let (side_output, write_ahead) = (side_outputs.take(&plan.name), WriteAhead::new(&inboxes));
            let task = SinkTask::new(self, committer, inbox, &commons[inbox.task], letters, side_output, write_ahead);
            self.run_task(task, plan, inbox, committer)
        }));
        // The tasks of letters end only when every sender has.
        drop(side_outputs);
        let feeding = async {
            let dispatcher = Dispatcher::new(self, committer, letters, &inboxes, &outputs, &demand_changed);
            // Nothing else notices a lost topic or an unreachable broker while no records come.
            let watching = watch(&self.run.kafka_meter, async || {
                if clock::now() - committer.founded_at() < YOUNG_GROUP_MILLIS {
                    let partitions = self.run.kafka.topics(&self.stage.group.subscription).await?.partitions();
                    self.stage
                        .group
                        .check_outputs(&self.run.topology.group_metadata(&self.stage.group.id, &partitions).await?)?;
                }
                self.check_topics(committer).await?;
                // A topic that is now set aside may be all that a run to the end waits for.
                inboxes.iter().for_each(Inbox::wake);
                Ok(())
            });
            tokio::select! { biased;
                () = self.closing.cancelled() => {}
                Err(error) = dispatcher.run() => self.run.fail(error, ()),
                Some(Err(error)) = async_bolts.next() => self.run.fail(error, ()),
                Err(error) = watching => self.run.fail(error, ()),
            }
            std::future::pending::<Infallible>().await
        };
        tokio::select! { biased;
            () = tasks.collect() => {}
            never = feeding => match never {},
        }
    }

    /// One for each task, or for each of its topics.
    fn inboxes(&self, demand_changed: &Rc<Notify>) -> Vec<Inbox> {
        let (topics, mut inboxes) =
            (BTreeSet::from_iter(self.partitions.iter().map(|own| Some(&own.topic))), Vec::new());
        for (index, task) in self.stage.tasks.iter().enumerate() {
            let (pool, topics) =
                (Rc::<Pool>::default(), if task.routing == Routing::ByTable { &topics } else { &[None].into() });
            inboxes.extend(
                topics.iter().map(|topic| Inbox::new(index, topic.cloned(), pool.clone(), demand_changed.clone())),
            );
        }
        inboxes
    }

    async fn run_task(&self, task: SinkTask<'_>, plan: &TaskPlan, inbox: &Inbox, committer: &Committer) {
        let time_is_up = async {
            self.closing.cancelled().await;
            self.closing_since.get_or_init(Instant::now);
            sleep(if self.run.stopping(self.stage).is_cancelled() { STOP_GRACE } else { REVOKE_GRACE }).await;
        };
        *self.unsaved.borrow_mut().entry(plan.name.clone()).or_default() += 1;
        let saved = tokio::select! { biased;
            outcome = task.run() => outcome.unwrap_or_else(|error| self.run.fail(error, true)),
            () = time_is_up => false,
        };
        // A stop may come while this task, with nothing to do, is still opening.
        if saved || self.is_at_end(&committer.positions_in(&plan.name, inbox.topic.as_ref())) {
            self.unsaved.borrow_mut().entry(plan.name.clone()).and_modify(|count| *count -= 1);
        }
    }

    /// With an end to reach: stops the stage once every partition has, in whichever process.
    pub async fn await_stage_end(&self) {
        let Some(ends) = self.run.ends(self.stage) else { return std::future::pending().await };
        let partitions: Vec<Partition> = ends.keys().cloned().collect();
        loop {
            match self.run.topology.group_metadata(&self.stage.group.id, &partitions).await {
                Ok(records) => {
                    let is_done = |partition: &Partition, end: i64, task: &TaskPlan| {
                        let position = records.get(partition).and_then(|record| record.sinks.get(&task.name));
                        position.is_some_and(|position| position.next >= end)
                            || self.run.has_abandoned(&task.name, &partition.topic)
                    };
                    if ends
                        .iter()
                        .all(|(partition, &end)| self.stage.tasks.iter().all(|task| is_done(partition, end, task)))
                    {
                        self.run.busy(self.stage).closed().await;
                        return self.run.stopping(self.stage).cancel();
                    }
                }
                Err(error) if error.kind() == Kind::Outage => tracing::debug!("{error}"),
                Err(error) => return self.run.fail(error, ()),
            }
            sleep(COMMIT_INTERVAL).await;
        }
    }
}
