//! What an assignment settles with the group before any sink opens.

use std::rc::Rc;

use futures::future::try_join_all;
use landfall_api::claims::expired;
use landfall_api::kafka::Member;
use landfall_api::sink::Guarantee;
use landfall_api::topic_id;
use landfall_core::error::Result;

use super::assignment::Assignment;
use crate::group::Committer;
use crate::plan::TaskPlan;

impl Assignment<'_> {
    pub async fn open_committer(&self, member: Rc<dyn Member>) -> Result<Committer> {
        if self.stage.tasks.iter().any(|task| task.guarantee() == Guarantee::GroupTransaction) {
            self.abort_transactions().await?;
        }
        let committer = Committer::open(self.run.kafka.as_ref(), member, &self.stage.group, &self.partitions).await?;
        self.consult_other_stages(&committer).await?;
        if self.stage.group.reads_changes {
            self.run.key_partitions.follow(&self.run.kafka.topics(&self.stage.group.subscription).await?);
        }
        for orphan in committer.orphans(&self.stage.group) {
            tracing::warn!(
                "`{orphan}` is gone from the pipeline, but holds the group's offset back until `landfall offsets forget FILE... --sink {orphan}`"
            );
        }
        Ok(committer)
    }

    /// A sink without a store must not start over because offsets have expired. A store in this stage
    /// tells so as it opens, before anything is read; those of other stages have to be asked.
    async fn consult_other_stages(&self, committer: &Committer) -> Result<()> {
        let is_new =
            |task: &TaskPlan| committer.positions(&task.name).values().any(|position| position.next == position.start);
        if !self.stage.tasks.iter().any(|task| task.guarantee() != Guarantee::OwnStore && is_new(task)) {
            return Ok(());
        }
        for stage in self.run.topology.plan.siblings(self.stage).filter(|stage| !std::ptr::eq(*stage, self.stage)) {
            for task in stage.tasks.iter().filter(|task| task.guarantee() == Guarantee::OwnStore) {
                // One that is down will tell when it opens.
                let Some(stored) = self.run.topology.consult(&task.name).await else {
                    continue;
                };
                let records = stage.group.remembered(&*self.run.kafka, &self.partitions).await?;
                for (partition, stored) in
                    self.partitions.iter().filter_map(|partition| stored.get_key_value(partition))
                {
                    let record = records.get(partition);
                    let copy = record.and_then(|record| record.sinks.get(&task.name));
                    let is_lost = stored.outlived_group(copy, record.map_or(i64::MAX, |record| record.founded_at));
                    if is_lost
                        && committer.topic_id(partition).is_some_and(|id| topic_id::is_same(&id, &stored.topic_id))
                    {
                        return Err(expired(&task.name, stored, &self.storeless()).at(partition));
                    }
                }
            }
        }
        Ok(())
    }

    /// Those of dead owners would hold up the group's offsets, and the readers of their topics, until they time out.
    async fn abort_transactions(&self) -> Result<()> {
        let records = self.run.topology.group_metadata(&self.stage.group.id, &self.partitions).await?;
        let leads = records.iter().filter(|(_, record)| record.leads).map(|(partition, _)| partition);
        let sinks = self.stage.tasks.iter().map(|task| &self.run.topology.sinks[&task.name]);
        try_join_all(leads.flat_map(|lead| sinks.clone().map(move |sink| sink.abort_transaction(lead)))).await.map(drop)
    }

    /// The sinks, of any stage, whose positions are only in a group.
    pub fn storeless(&self) -> Vec<String> {
        let tasks = self
            .run
            .topology
            .plan
            .siblings(self.stage)
            .flat_map(|stage| &stage.tasks)
            .filter(|task| task.guarantee() != Guarantee::OwnStore);
        tasks.map(|task| task.name.clone()).collect()
    }
}
