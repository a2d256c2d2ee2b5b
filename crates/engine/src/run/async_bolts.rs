//! Runs a bolt that waits for something outside, and all that is behind it, between the dispatcher and one sink task.
//!
//! Batches that wait here count towards that task's inbox. So the bolt's outage looks like a slow sink to the
//! dispatcher, which leaves that one behind, and the task still commits what it holds.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;

use landfall_core::error::{Locate, Result};
use tokio::sync::Notify;

use super::assignment::Assignment;
use super::backoff::{Backoff, PATIENT};
use super::inbox::{Delivery, Inbox};
use crate::letters::rejects;
use crate::plan::{Feed, TaskPlan};

pub struct AsyncBolts<'a> {
    assignment: &'a Assignment<'a>,
    /// From the first async bolt down to the sink.
    nodes: Vec<usize>,
    sink: usize,
    inbox: &'a Inbox,
    queue: RefCell<VecDeque<Delivery>>,
    queued: Notify,
}

impl<'a> AsyncBolts<'a> {
    /// `None` if the task's rows pass no async bolt.
    pub fn of(assignment: &'a Assignment<'a>, task: &TaskPlan, inbox: &'a Inbox) -> Option<Self> {
        let Feed::Rows { path } = &task.feed else { return None };
        let nodes = Vec::from_iter(assignment.run.topology.plan.async_part(path).iter().rev().copied());
        Some(Self { assignment, sink: *nodes.last()?, nodes, inbox, queue: RefCell::default(), queued: Notify::new() })
    }

    pub fn push(&self, delivery: Delivery) {
        let mut queue = self.queue.borrow_mut();
        // They count towards the inbox no longer, so they must not pile up behind a bolt that is down.
        while queue.pop_front_if(|queued| !self.inbox.awaits(queued)).is_some() {}
        queue.push_back(delivery);
        self.queued.notify_one();
    }

    async fn next(&self) -> Delivery {
        loop {
            let first = self.queue.borrow_mut().pop_front();
            match first {
                Some(delivery) if self.inbox.awaits(&delivery) => return delivery,
                Some(_) => {}
                None => self.queued.notified().await,
            }
        }
    }

    pub async fn run(&self) -> Result<Infallible> {
        let Assignment { run, stage, .. } = self.assignment;
        let (plan, nodes) = (&run.topology.plan, &self.nodes);
        for &node in nodes {
            if let Some(bolt) = plan.nodes[node].async_bolt() {
                self.persist(node, async || bolt.probe().await.at(&plan.nodes[node].name)).await?;
                let meter = run.meter(&plan.nodes[node].name);
                meter.opened();
                // An earlier assignment may have left it blocked.
                meter.recovered();
            }
        }
        loop {
            let delivery = self.next().await;
            let Delivery { flow, span, .. } = &delivery;
            for &node in nodes {
                self.persist(node, async || flow.run_node(plan, stage, node).await).await?;
            }
            let first_reject = flow.rejects(nodes, span).min_by_key(|(_, reject)| reject.record);
            if let (Some((node, reject)), None) = (first_reject, &plan.dead_letters) {
                return Err(rejects::missing(plan, &flow.source, node, reject));
            }
            run.count(stage, nodes, flow, span.clone())?;
            let rows = flow.step(self.sink).rows.clone();
            self.inbox.deliver(delivery, rows);
            // The other tasks share this thread.
            tokio::task::yield_now().await;
        }
    }

    /// Repeats `attempt` through the failures that a sink would be retried through.
    async fn persist<T>(&self, node: usize, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let run = self.assignment.run;
        let (meter, mut backoff) = (run.meter(&run.topology.plan.nodes[node].name), Backoff::default());
        loop {
            match attempt().await {
                Ok(value) => {
                    if backoff.has_paused() {
                        meter.recovered();
                    }
                    return Ok(value);
                }
                Err(error) if run.gives_up(meter, &error) => return Err(error),
                Err(_) => backoff.pause(PATIENT).await,
            }
        }
    }
}
