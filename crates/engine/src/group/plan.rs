//! Who keeps a position in a stage's consumer group.

use std::num::NonZeroU16;

use landfall_api::kafka::Subscription;
use landfall_api::offset_metadata::GroupMetadata;
use landfall_api::sink::Guarantee;
use landfall_api::task_name::remedy;
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};

use super::backup::Backup;

#[derive(Clone, Debug)]
pub struct GroupPlan {
    pub id: String,
    pub subscription: Subscription,
    /// What the stages on the other side of a stateful bolt read.
    pub others_read: Vec<Subscription>,
    pub start: Start,
    /// Changes with anything that may change which records are rejected.
    pub checks: u32,
    /// Sinks come before their dead letters.
    pub entries: Vec<Entry>,
    /// In the main stage: the sinks that have stages of their own.
    pub isolated: Vec<String>,
    /// In the stage of an isolated sink: the main stage's group.
    pub main_group: Option<String>,
    pub backup: Option<Backup>,
    /// Whether a topic that was made again is left to the worker, which sets it aside.
    pub topics_fail_alone: bool,
    pub reads_changes: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub role: Role,
    pub guarantee: Guarantee,
    /// A checksum of where a sink writes.
    pub output: Option<NonZeroU16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Sink {
        start: Option<Start>,
    },
    /// The dead letters of one sink, or with `None` those of the spout and the bolts.
    DeadLetters {
        of: Option<String>,
    },
}

impl GroupPlan {
    pub fn lists(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.name == name)
    }

    /// The names of the entries that are not dead letters.
    pub(super) fn sinks(&self) -> impl Iterator<Item = &String> + Clone {
        self.entries.iter().filter(|entry| matches!(entry.role, Role::Sink { .. })).map(|entry| &entry.name)
    }

    /// Fails if a sink has written elsewhere under this group, since neither output would then get all records.
    pub fn check_outputs(&self, records: &GroupMetadata) -> Result<()> {
        let has_moved = |Entry { name, output, .. }: &&Entry| {
            records.values().any(|record| output.zip(record.outputs.get(name)).is_some_and(|(own, old)| own != *old))
        };
        self.entries.iter().find(has_moved).map_or(Ok(()), |Entry { name, .. }| {
            Err(Error::halt(format_args!(
                "in the consumer group `{}`, the sink `{name}` has written to another output. If this file is a copy of \
                 another pipeline's, give it a `name` of its own, and any `spout.group` too. If the sink has moved, go on \
                 where it stands after {}, or fill the new output after the same with `--to earliest`",
                self.id,
                remedy(name, "--to group"),
            )))
        })
    }
}
