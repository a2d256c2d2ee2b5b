//! `landfall status`, `pause`, `resume` and `rebalance`, which speak to running processes.

use std::num::NonZeroU16;
use std::time::Duration;

use clap::Args;
use landfall_core::error::{Error, Result};
use landfall_core::metrics::{Fault, whole_seconds};
use serde_json::json;

use super::terminal::{harmless_json, legible, or_dash, say, table};
use crate::web::Client;
use crate::web::status::Status;

#[derive(Args)]
pub struct Processes {
    /// A process's http.listen, or https://HOST:PORT; repeat it for more. LANDFALL_AUTH holds any name:password
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
    at: Vec<Client>,
}

#[derive(Args)]
pub struct Rebalance {
    #[command(flatten)]
    processes: Processes,
    /// Threads for each stage, in each of these processes
    #[arg(long, value_name = "N")]
    workers: NonZeroU16,
}

#[derive(Args)]
pub struct StatusOptions {
    #[command(flatten)]
    processes: Processes,
    /// Print a line of JSON for each process, as /api/status gives it
    #[arg(long)]
    json: bool,
}

pub fn status(StatusOptions { processes, json }: &StatusOptions) -> Result<()> {
    let (statuses, outcome) = processes.ask(|client| client.get(&["api", "status"], &[]));
    if *json {
        for (client, status) in &statuses {
            let mut object = json!(status);
            object["at"] = json!(client.to_string());
            say(harmless_json(&object.to_string()));
        }
        return outcome;
    }
    print_summaries(&statuses);
    if let [(_, status)] = statuses.as_slice() {
        print_sinks(status);
    }
    outcome
}

/// `verb` is `pause` or `resume`.
pub fn switch(processes: &Processes, verb: &str) -> Result<()> {
    processes.tell(|client| client.post(&["api", verb], &[]))
}

pub fn rebalance(Rebalance { processes, workers }: &Rebalance) -> Result<()> {
    processes.tell(|client| client.post(&["api", "rebalance"], &[("workers", &workers.to_string())]))
}

impl Processes {
    /// Prints a line for each that answers.
    fn tell(&self, call: impl Fn(&Client) -> Result<Status>) -> Result<()> {
        let (statuses, outcome) = self.ask(call);
        print_summaries(&statuses);
        outcome
    }

    /// One that fails does not keep the others from being asked.
    fn ask(&self, call: impl Fn(&Client) -> Result<Status>) -> (Vec<(&Client, Status)>, Result<()>) {
        let (mut statuses, mut failures) = (Vec::new(), Vec::new());
        for client in &self.at {
            match call(client) {
                Ok(status) => statuses.push((client, status)),
                Err(error) => failures.push(error.to_string()),
            }
        }
        (statuses, if failures.is_empty() { Ok(()) } else { Err(Error::outage(failures.join("\nerror: "))) })
    }
}

fn print_summaries(statuses: &[(&Client, Status)]) {
    if !statuses.is_empty() {
        let header = ["pipeline", "at", "state", "workers", "uptime", "records", "per second", "lag", "blocked"];
        table(&header, statuses.iter().map(|(client, status)| summary(client, status)));
    }
}

fn summary(client: &Client, status: &Status) -> Vec<String> {
    let (spout, blocked) = (status.components.first(), Vec::from_iter(blockages(status).map(|(name, _)| name)));
    vec![
        status.name.clone(),
        client.to_string(),
        word(status.state),
        status.workers.to_string(),
        since(status, status.started_at),
        or_dash(spout.map(|spout| spout.executed)),
        or_dash(spout.map(|spout| spout.rate.round())),
        or_dash(status.sinks.iter().filter_map(|sink| sink.lag).max()),
        or_dash((!blocked.is_empty()).then(|| blocked.join(", "))),
    ]
}

fn print_sinks(status: &Status) {
    say("");
    let rows = status.sinks.iter().map(|sink| {
        let age = sink.committed_at.map(|at| format!("{} ago", since(status, at)));
        vec![sink.name.clone(), word(sink.state), sink.written.to_string(), or_dash(sink.lag), or_dash(age)]
    });
    table(&["sink", "state", "written", "lag", "last commit"], rows);
    for (name, fault) in blockages(status) {
        say(format_args!("\n{name} has been blocked for {}: {}", since(status, fault.at), legible(&fault.message)));
    }
}

fn blockages(status: &Status) -> impl Iterator<Item = (&str, &Fault)> {
    status.blockable().filter_map(|(name, fault)| Some((name, fault?)))
}

fn word(state: impl std::fmt::Debug) -> String {
    format!("{state:?}").to_lowercase()
}

fn since(status: &Status, at: i64) -> String {
    whole_seconds(Duration::from_millis(status.now.saturating_sub(at).max(0) as u64)).to_string()
}
