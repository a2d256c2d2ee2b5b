//! What one process tells the others of its pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::Uri;
use landfall_core::metrics::Fault;
use landfall_core::record::Partition;
use landfall_core::token;
use landfall_engine::plan::Routing;
use landfall_engine::run::Run;
use landfall_engine::run::controls::Phase;
use serde::{Deserialize, Serialize};

use super::App;
use super::config::Role;
use super::status::{HIDDEN_CAUSE, Status, Waiting};

pub const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub landfall: u32,
    pub process: Introduction,
    /// Without its `partitions`, which each process has from Kafka.
    pub status: Status,
    /// By consumer group.
    pub held: BTreeMap<String, Vec<Partition>>,
    pub topics: Vec<TopicReport>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Introduction {
    /// New for each run.
    pub id: String,
    /// `host:port`, which usually outlasts a restart.
    pub name: String,
    pub url: String,
}

/// One topic of a sink that has many tables.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TopicReport {
    pub sink: String,
    pub topic: Arc<str>,
    pub tables: BTreeSet<String>,
    pub waiting: Option<Waiting>,
    pub blocked: Option<Fault>,
}

impl Introduction {
    pub fn new(scheme: &str, address: SocketAddr, url: Option<String>) -> Self {
        let name = format!("{}:{}", whoami::hostname().unwrap_or_else(|_| "localhost".to_owned()), address.port());
        let place = if address.ip().is_unspecified() { name.clone() } else { address.to_string() };
        Self { id: token::fresh(), name, url: url.unwrap_or_else(|| format!("{scheme}://{place}/")) }
    }
}

/// Whether a page may link to it.
pub fn is_link(url: &str) -> bool {
    url.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|authority| !authority.as_str().contains('@'))
    })
}

impl Report {
    /// What goes to Kafka is a viewer's, since an error can quote records.
    pub(super) fn take(app: &App, role: Role) -> Self {
        let groups = app.run.topology.plan.stages.iter().map(|stage| &stage.group.id);
        let mut topics = topics(&app.run);
        if role < Role::Operator {
            let faults = topics.iter_mut().filter_map(|topic| topic.blocked.as_mut());
            faults.for_each(|fault| HIDDEN_CAUSE.clone_into(&mut fault.message));
        }
        Self {
            landfall: FORMAT,
            process: app.introduction.clone(),
            status: Status { partitions: Vec::new(), ..Status::take(app, role) },
            held: groups.map(|group| (group.clone(), app.run.controls.partitions(group))).collect(),
            topics,
        }
    }

    /// Makes another process's fit to be shown here.
    pub fn adopt(&mut self) {
        if !is_link(&self.process.url) {
            self.process.url.clear();
        }
        // Its last report lingers beside those of the processes that take over.
        if self.status.state == Phase::Stopping {
            self.status.components.iter_mut().for_each(|component| component.rate = 0.0);
        }
        let topics = self.topics.iter_mut().filter_map(|topic| topic.blocked.as_mut());
        for fault in self.status.faults().chain(topics) {
            fault.message = format!("{} has the cause, on its page and in its log", self.process.name);
        }
    }
}

fn topics(run: &Run) -> Vec<TopicReport> {
    let mut reports = BTreeMap::new();
    for stage in &run.topology.plan.stages {
        let held = BTreeSet::from_iter(run.controls.partitions(&stage.group.id).into_iter().map(|own| own.topic));
        for task in stage.tasks.iter().filter(|task| task.routing != Routing::Direct) {
            let meter = run.meter(&task.name);
            for topic in &held {
                let of_sink =
                    if task.routing == Routing::ByTable { meter.part(topic).reading() } else { meter.reading() };
                let blocked = run.meter("spout").part(topic).reading().blocked.or(of_sink.blocked);
                let report =
                    TopicReport { sink: task.name.clone(), topic: topic.clone(), blocked, ..Default::default() };
                reports.insert((task.name.clone(), topic.clone()), report);
            }
        }
    }
    for activity in run.activities.all() {
        if let Some(report) = activity.topic.and_then(|topic| reports.get_mut(&(activity.task, topic))) {
            report.tables.extend(activity.tables);
            report.waiting = Waiting::soonest(activity.waits.iter().map(Waiting::of).chain(report.waiting));
        }
    }
    reports.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_addresses_are_links() {
        for url in ["http://a:1/", "HTTPS://a.example/landfall/0/", "http://[::1]:80"] {
            assert!(is_link(url), "{url}");
        }
        for url in ["", "a:1", "javascript:alert(1)", "javascript://a/%0a1", "//a", "http://user:secret@a/"] {
            assert!(!is_link(url), "{url}");
        }
    }

    #[test]
    fn a_process_on_every_address_is_linked_by_its_host_name() {
        let introduce = |address: &str| Introduction::new("https", address.parse().unwrap(), None);
        assert_eq!(introduce("[::1]:81").url, "https://[::1]:81/");
        assert_eq!(introduce("0.0.0.0:81").url, format!("https://{}:81/", whoami::hostname().unwrap()));
    }
}
