//! A trial for programs: a line of JSON for each row, printed batch by batch.

use std::io::{self, Write};

use landfall_core::error::Result;
use landfall_engine::operate::trial::StageRun;
use landfall_engine::plan::Plan;
use serde_json::json;

use super::Input;
use crate::cli::outcomes::{Landed, Loss, Origin, landed, losses, origin, preview};
use crate::cli::rows::objects;
use crate::cli::terminal::harmless_json;

pub fn print(plan: &Plan, input: Input, stage_run: &StageRun) -> Result<()> {
    let mut out = String::new();
    let mut push = |origin: Origin<'_>, outcome: &str, component: &str, key: &str, json: &str| {
        let (partition, offset) = (origin.map(|(partition, _)| partition), json!(origin.map(|(_, offset)| offset)));
        out += &match input {
            Input::Lines => format!(r#"{{"line":{offset}"#),
            Input::Topic => {
                let (topic, number) = (json!(partition.map(|own| &*own.topic)), json!(partition.map(|own| own.number)));
                format!(r#"{{"topic":{topic},"partition":{number},"offset":{offset}"#)
            }
        };
        out += &format!(r#","outcome":"{outcome}","component":"{component}","{key}":"#);
        out += &harmless_json(json);
        out += "}\n";
    };
    for Landed { node, sink, rows, .. } in landed(plan, stage_run) {
        let shown = preview(sink, rows)?;
        for (row, object) in objects(&shown)?.iter().enumerate() {
            push(origin(plan, &shown.source, shown.origin(row)), "written", &plan.nodes[node].name, "row", object);
        }
    }
    for (outcome, losses) in losses(plan, stage_run) {
        for Loss { origin, component, reason } in losses {
            push(origin, outcome, component, "reason", &json!(reason).to_string());
        }
    }
    // The reader may have gone, as `head` does.
    let _ = io::stdout().write_all(out.as_bytes());
    Ok(())
}
