//! One batch's way through the spout, the bolts and each sink's checks. It writes nothing.
//!
//! All of this happens before any sink skips what it already has, so reading a batch again finds the same rejects.
//! The exception is the part from an async bolt on, which runs later, for the sinks that need it.

pub(crate) mod by_table;
pub(crate) mod changes;
mod outdated_changes;
pub(crate) mod replaced_rows;
mod replayed_parts;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use landfall_core::error::{Locate, Result};
use landfall_core::memory::Reservation;
use landfall_core::record::{Account, RawBatch, Reject, Rows, Totals};
use tokio::sync::OnceCell;

use self::replaced_rows::Replaced;
use crate::lettered::Lettered;
use crate::plan::{Plan, Source, Stage, Variant, Work};

pub struct Flow {
    pub source: Arc<RawBatch>,
    /// By node of the plan; empty for those that have not run.
    steps: Vec<OnceCell<Step>>,
    /// Those of the types of record that the spout has found. `None` is the plan itself.
    variants: OnceLock<Vec<Option<Arc<Variant>>>>,
    omissions: Omissions,
    _reservation: Option<Reservation>,
}

/// The rows that sinks are not to get, though they pass.
#[derive(Clone, Default)]
pub struct Omissions {
    pub(crate) lettered: Arc<Lettered>,
    /// By the sink's node.
    pub(crate) replaced: Arc<BTreeMap<usize, Replaced>>,
}

pub struct Step {
    /// For each of the flow's variants.
    pub rows: Vec<Rows>,
    pub account: Account,
    /// In a mirror: each record that truncates a table, with the place of that table's variant. They ascend.
    pub truncates: Vec<(u32, usize)>,
    /// Taken by the first who counts it, since sinks behind one async bolt share its step.
    pub took: Cell<Duration>,
}

impl Flow {
    /// Runs the stage's nodes up to its async bolts.
    pub async fn run(plan: &Plan, stage: &Stage, source: Arc<RawBatch>, omissions: Omissions) -> Result<Self> {
        let flow = Self { omissions, ..Self::new(plan, source) };
        for &node in stage.nodes.iter().filter(|&&node| !plan.is_async(node)) {
            flow.run_node(plan, stage, node).await?;
        }
        Ok(flow)
    }

    /// Runs all of `nodes`, and has each say why it filters a row. They ascend, and include each one's input.
    pub async fn trial(plan: &Plan, nodes: &[usize], source: Arc<RawBatch>) -> Result<Self> {
        Self::new(plan, source).try_nodes(plan, nodes, true).await
    }

    /// As `trial`, but a mirror also gets the changed keys that it cannot apply, since later changes may make up for that.
    pub(crate) async fn history(plan: &Plan, nodes: &[usize], source: Arc<RawBatch>) -> Result<Self> {
        Self::new(plan, source).try_nodes(plan, nodes, false).await
    }

    async fn try_nodes(self, plan: &Plan, nodes: &[usize], settles_keys: bool) -> Result<Self> {
        for &node in nodes {
            let account = Account { why_filtered: Some(Vec::new()), ..Account::default() };
            let work = async || {
                let step = self.work(plan, node, account).await?;
                if settles_keys { self.settle_new_keys(plan, node, step) } else { Ok(step) }
            };
            self.steps[node].get_or_try_init(work).await?;
        }
        Ok(self)
    }

    fn new(plan: &Plan, source: Arc<RawBatch>) -> Self {
        Self {
            source,
            steps: plan.nodes.iter().map(|_| OnceCell::new()).collect(),
            variants: OnceLock::new(),
            omissions: Omissions::default(),
            _reservation: None,
        }
    }

    /// Keeps the room that was made for its batch until the last sink has written that.
    pub fn holding(self, reservation: Option<Reservation>) -> Self {
        Self { _reservation: reservation, ..self }
    }

    /// Runs a node whose input has run, unless that is done or under way for another sink.
    pub async fn run_node(&self, plan: &Plan, stage: &Stage, node: usize) -> Result<()> {
        let work = async || {
            let mut step = self.work(plan, node, Account::default()).await?;
            for (place, mut rows) in std::mem::take(&mut step.rows).into_iter().enumerate() {
                if let Source::DeadLetters = stage.source {
                    rows = replayed_parts::keep(plan, &stage.nodes, node, rows, &mut step.account)?;
                }
                if let Some(replaced) = self.omissions.replaced.get(&node)
                    && let Some(sink) = self.work_of(plan, place, node).sink()
                {
                    rows = replaced.screen(&**sink, rows, &mut step.account)?;
                }
                step.rows.push(rows);
            }
            self.settle_new_keys(plan, node, step)
        };
        self.steps[node].get_or_try_init(work).await.map(drop)
    }

    fn settle_new_keys(&self, plan: &Plan, node: usize, mut step: Step) -> Result<Step> {
        let has_letter = |record: u32, part: u32| {
            let insert = Reject { record, parts: vec![part], reason: String::new() };
            let upstream = plan.path(node).into_iter().skip(1).flat_map(|node| &self.step(node).account.rejected);
            upstream.filter(|reject| reject.record == record).any(|reject| reject.parts == insert.parts)
                || self.omissions.lettered.covers(plan, node, &self.source, node, &insert)
        };
        for (place, rows) in step.rows.iter_mut().enumerate().filter(|(_, rows)| rows.changes.is_some()) {
            if let Some(sink) = self.work_of(plan, place, node).sink() {
                *rows = changes::settle_new_keys(&**sink, rows.clone(), &mut step.account, has_letter)?;
            }
        }
        Ok(step)
    }

    async fn work(&self, plan: &Plan, index: usize, mut account: Account) -> Result<Step> {
        let (node, began, mut rows) = (&plan.nodes[index], Instant::now(), Vec::new());
        let mut truncates = Vec::new();
        if let Work::Spout = node.work {
            rows = self.decode(plan, &mut account).await.at(&node.name)?;
        } else {
            for (place, input) in self.input(node.input)?.into_iter().enumerate() {
                let input = self.omissions.lettered.screen(plan, index, input, &mut account)?;
                rows.push(apply(self.work_of(plan, place, index), &input, &mut account).await.at(&node.name)?);
                truncates.extend(account.barriers.drain(..).map(|record| (record, place)));
            }
        }
        truncates.sort_unstable();
        Ok(Step { rows, account, truncates, took: began.elapsed().into() })
    }

    async fn decode(&self, plan: &Plan, account: &mut Account) -> Result<Vec<Rows>> {
        let (mut variants, mut all) = (Vec::new(), Vec::new());
        for (kind, rows) in plan.spout.rows(&self.source, account).await? {
            let variant = kind.map(|kind| plan.variant(kind, rows.columns.schema_ref())).transpose()?;
            all.push(match &variant {
                Some(variant) => rows.with_columns(variant.fields.clone(), rows.columns.columns().to_vec())?,
                None => rows,
            });
            variants.push(variant);
        }
        self.variants.get_or_init(|| variants);
        Ok(all)
    }

    /// A node that has no input reads the records themselves.
    fn input(&self, node: Option<usize>) -> Result<Vec<Rows>> {
        node.map_or_else(|| Ok(vec![Rows::of_records(self.source.clone())?]), |node| Ok(self.step(node).rows.clone()))
    }

    /// One for each of a step's `rows`.
    pub fn variants(&self) -> &[Option<Arc<Variant>>] {
        self.variants.get().map_or(&[None], Vec::as_slice)
    }

    /// That of the variant at `place`. It is empty if the records have none.
    pub fn record_type(&self, place: usize) -> &str {
        self.variants()[place].as_ref().map_or("", |variant| &variant.record_type)
    }

    /// The last record whose meaning depends on what the topic's other partitions held before it.
    pub fn needs_history(&self) -> Option<u32> {
        self.steps[0].get()?.account.needs_history
    }

    /// What a node does in the variant at `place`.
    pub fn work_of<'a>(&'a self, plan: &'a Plan, place: usize, node: usize) -> &'a Work {
        self.variants()[place].as_ref().map_or(&plan.nodes[node].work, |variant| &variant.works[node])
    }

    /// How many rows a node passed on of the records in `span`.
    pub fn count(&self, node: usize, span: &Range<i64>) -> u64 {
        self.step(node).rows.iter().map(|rows| rows.range_within(span).len() as u64).sum()
    }

    pub fn step(&self, node: usize) -> &Step {
        self.steps[node].get().expect("a stage runs every node that it refers to")
    }

    /// What `nodes` rejected of the records in `span`, each with its node.
    pub fn rejects<'a>(
        &'a self,
        nodes: &'a [usize],
        span: &Range<i64>,
    ) -> impl Iterator<Item = (usize, &'a Reject)> + use<'a> {
        let records = self.source.records_in(span);
        let all =
            nodes.iter().flat_map(|&node| self.step(node).account.rejected.iter().map(move |reject| (node, reject)));
        all.filter(move |(_, reject)| records.contains(&reject.record))
    }

    /// Whether none of `nodes` has rejected anything, of those that have run.
    pub fn passes_all(&self, nodes: &[usize]) -> bool {
        nodes.iter().filter_map(|&node| self.steps[node].get()).all(|step| step.account.rejected.is_empty())
    }

    /// The first record in `span` after which the spout would misread the next ones.
    pub fn barrier(&self, span: &Range<i64>) -> Option<&Reject> {
        let (account, records) = (&self.steps[0].get()?.account, self.source.records_in(span));
        let first = account.barriers.iter().filter(|record| records.contains(record)).min()?;
        account.rejected.iter().find(|reject| reject.record == *first)
    }

    /// What became of the records in `span` on their way along `path`, which starts at its last node.
    pub fn totals(&self, path: &[usize], span: &Range<i64>) -> Totals {
        let records = self.source.records_in(span);
        let accounts = || path.iter().map(|&node| &self.step(node).account);
        let added = accounts().flat_map(|account| &account.added).filter(|(record, _)| records.contains(record));
        let filtered = accounts().flat_map(|account| &account.filtered).filter(|record| records.contains(record));
        Totals {
            read: records.len() as u64,
            added: added.map(|&(_, rows)| rows as u64).sum(),
            filtered: filtered.count() as u64,
            rejected: self.rejects(path, span).count() as u64,
            written: self.count(path[0], span),
            missed: if self.source.missed { (span.end - span.start) as u64 } else { 0 },
            ..Totals::default()
        }
    }

    /// An estimate: steps share most of their columns.
    pub fn memory_size(&self) -> usize {
        let size = |step: &Step| step.rows.iter().map(|rows| rows.columns.get_array_memory_size()).sum::<usize>();
        let largest = self.steps.iter().filter_map(OnceCell::get).map(size).max();
        self.source.memory_size() + largest.unwrap_or(0)
    }
}

async fn apply(work: &Work, input: &Rows, account: &mut Account) -> Result<Rows> {
    match work {
        Work::Spout => Ok(input.clone()),
        Work::Bolt { bolt, .. } => bolt.apply(input, account),
        Work::AsyncBolt { bolt, .. } => bolt.apply(input, account).await,
        Work::Sink { condition, sink, .. } if input.changes.is_some() => {
            changes::prepare(&**sink, condition.as_ref(), input, account)
        }
        Work::Sink { condition: None, sink, .. } => sink.prepare(input, account),
        Work::Sink { condition: Some(condition), sink, .. } => sink.prepare(&condition.apply(input, account)?, account),
    }
}
