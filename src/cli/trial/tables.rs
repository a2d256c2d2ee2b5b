//! A trial for people: a table for each sink, one of the dropped and one of the rejected.

use indexmap::IndexMap;
use landfall_core::error::Result;
use landfall_engine::operate::trial::StageRun;
use landfall_engine::plan::Plan;

use super::Input;
use crate::cli::outcomes::{Landed, Origin, is_end, landed, losses, origin, preview};
use crate::cli::rows::{cells, counted, names};
use crate::cli::terminal::{legible, or_dash, say, table};

pub struct Tables<'a> {
    plan: &'a Plan,
    input: Input,
    most_rows: usize,
    /// By title.
    sections: IndexMap<String, Section>,
}

#[derive(Default)]
struct Section {
    header: Vec<String>,
    shown: Vec<Vec<String>>,
    count: usize,
}

impl<'a> Tables<'a> {
    pub fn new(plan: &'a Plan, input: Input, most_rows: usize) -> Self {
        let ends = (0..plan.nodes.len()).filter(|&node| is_end(plan, node));
        Self { plan, input, most_rows, sections: ends.map(|node| (title(plan, node), Section::default())).collect() }
    }

    pub fn add(&mut self, stage_run: &StageRun) -> Result<()> {
        let (plan, input) = (self.plan, self.input);
        let heading = if input == Input::Lines { "line" } else { "record" };
        let label = |origin: Origin<'_>| match input {
            Input::Lines => or_dash(origin.map(|(_, line)| line)),
            Input::Topic => or_dash(origin.map(|(partition, offset)| format!("{partition}:{offset}"))),
        };
        for Landed { node, record_type, sink, rows } in landed(plan, stage_run) {
            if rows.is_empty() {
                continue;
            }
            let mut title = title(plan, node);
            // Each topic may have columns of its own.
            let topic =
                if input == Input::Topic && plan.spout.follows_records() { &*rows.source.partition.topic } else { "" };
            for own in [topic, record_type].into_iter().filter(|own| !own.is_empty()) {
                self.sections.shift_remove(&self::title(plan, node));
                title += &format!(", {}", legible(own));
            }
            let (section, room) = self.count(title, rows.len());
            let rows = preview(sink, &rows.slice(0..room))?;
            section.header = [vec![heading.to_owned()], names(&rows)].concat();
            for (row, cells) in cells(&rows)?.into_iter().enumerate() {
                section.shown.push([vec![label(origin(plan, &rows.source, rows.origin(row)))], cells].concat());
            }
        }
        for (title, losses) in losses(plan, stage_run) {
            let (section, room) = self.count(title.to_owned(), losses.len());
            section.header = [heading, "component", "reason"].map(str::to_owned).into();
            for loss in &losses[..room] {
                section.shown.push(vec![label(loss.origin), loss.component.to_owned(), legible(loss.reason)]);
            }
        }
        Ok(())
    }

    /// Adds to a section's count, and says how many of those rows it can still show.
    fn count(&mut self, title: String, rows: usize) -> (&mut Section, usize) {
        let section = self.sections.entry(title).or_default();
        section.count += rows;
        let room = rows.min(self.most_rows - section.shown.len());
        (section, room)
    }

    pub fn print(self) {
        let would_stop = self.plan.dead_letters.is_none() && self.sections["rejected"].count > 0;
        let mut sections = Vec::from_iter(self.sections);
        sections.sort_by_key(|(title, _)| ["dropped", "rejected"].iter().position(|last| last == title));
        for (title, Section { header, shown, count }) in sections {
            say(format_args!("{title}: {}", counted(count, "row")));
            if !shown.is_empty() {
                let hidden = count - shown.len();
                table(&header, shown);
                if hidden > 0 {
                    say(format_args!("and {hidden} more; --rows or --json shows them"));
                }
                say("");
            }
        }
        if would_stop {
            say("a run would stop at the first rejected row; add a [dead_letters] section to set such rows aside");
        }
    }
}

fn title(plan: &Plan, node: usize) -> String {
    format!(
        "{} ({})",
        plan.nodes[node].name,
        plan.nodes[node].work.sink().map_or("aggregate".to_owned(), |sink| sink.describe())
    )
}
