//! What the latest records of each topic make of a pipeline whose columns or tables only the records tell.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use landfall_api::rights::Rights;
use landfall_api::sink::{Identity, Part, SinkPlan};
use landfall_core::error::{Error, Kind, Locate, Result};

use crate::flow::by_table::{Share, shares};
use crate::flow::{Flow, Omissions};
use crate::plan::{Feed, Routing, Stage, Variant, Work};
use crate::topology::{Topology, read_ahead};

const PROBES_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Survey {
    /// By topic and type of record.
    pub variants: BTreeMap<[Arc<str>; 2], Arc<Variant>>,
    pub misfits: BTreeMap<Arc<str>, Error>,
    /// By the name of their sink.
    targets: BTreeMap<(String, Part), Arc<dyn SinkPlan>>,
}

impl Survey {
    pub async fn take(topology: &Topology) -> Result<Self> {
        let (plan, mut survey) = (&topology.plan, Self::default());
        let is_routed = |stage: &&Stage| stage.tasks.iter().any(|task| task.routing != Routing::Direct);
        let stages =
            Vec::from_iter(plan.stages.iter().filter(|stage| stage.source.written_by().is_none()).filter(is_routed));
        if stages.is_empty() {
            return Ok(survey);
        }
        topology.recall_columns().await?;
        let mut batches = read_ahead::latest(&*topology.kafka, &topology.topics().await?.partitions()).await?;
        while let Some((batch, _)) = batches.next().await? {
            for stage in &stages {
                match Flow::run(plan, stage, batch.clone(), Omissions::default()).await {
                    Err(error) if error.kind() == Kind::Setup => {
                        drop(survey.misfits.insert(batch.partition.topic.clone(), error))
                    }
                    flow => survey.add(topology, stage, &flow?)?,
                }
            }
        }
        Ok(survey)
    }

    fn add(&mut self, Topology { plan, .. }: &Topology, stage: &Stage, flow: &Flow) -> Result<()> {
        for variant in flow.variants().iter().flatten() {
            self.variants.insert([variant.topic.clone(), variant.record_type.clone()], variant.clone());
        }
        for task in stage.tasks.iter().filter(|task| task.routing != Routing::Direct) {
            // An async bolt is not run, since it may act on what it is given.
            if let Feed::Rows { path } = &task.feed
                && !plan.is_async(path[0])
            {
                let shares =
                    shares(flow, path[0], &flow.step(path[0]).rows, &task.sink, &flow.source.span)?.into_iter();
                self.targets.extend(shares.map(|Share { target, .. }| ((task.name.clone(), target.part), target.plan)));
            }
        }
        Ok(())
    }

    fn targets<'a>(&'a self, topology: &'a Topology) -> impl Iterator<Item = (Identity, &'a dyn SinkPlan)> {
        self.targets.iter().map(|((sink, part), plan)| {
            (Identity { part: Some(part.clone()), ..Identity::new(&topology.plan.identity, sink) }, &**plan)
        })
    }

    pub fn list_rights(&self, topology: &Topology, rights: &mut Rights) {
        self.targets(topology).for_each(|(identity, plan)| plan.list_rights(&identity, rights));
        for work in self.variants.values().flat_map(|variant| &variant.works) {
            if let Work::AsyncBolt { bolt, .. } = work {
                bolt.list_rights(rights);
            }
        }
    }

    /// What each sink's server says of each topic's rows.
    pub async fn probe(&self, topology: &Topology) -> Vec<Result<String>> {
        let probes = self.targets(topology).map(async |(identity, plan)| {
            let source = identity.part.as_ref().map(Part::source).unwrap_or_default();
            let place = format!("sinks.{}, for {source}", identity.sink);
            let found = async { plan.bind(identity)?.probe().await };
            found.await.at(&place).map(|found| format!("{place}: {found}"))
        });
        let found: Vec<_> = futures::stream::iter(probes).buffered(PROBES_AT_ONCE).collect().await;
        self.misfits.values().cloned().map(Err).chain(found).collect()
    }
}
