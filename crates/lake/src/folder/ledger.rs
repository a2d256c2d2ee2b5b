//! A sink's positions and unfinished files, which all its workers change by compare-and-set.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use landfall_api::claims::{Claims, Owner};
use landfall_api::versioned::{parse_versioned, refuse_newer, to_json};
use landfall_core::error::{Error, Kind, Locate, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::completion::{Awaited, Completion};
use crate::store::{Cell, Contents, Store};

/// Since 2, staged files have names that start with a dot. A binary of format 1 would take those for no one's.
const FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerState {
    landfall: u32,
    /// The numbers given to owners so far, which they put into their files' names.
    pub tasks: Range<u64>,
    pub claims: Claims,
    pub files: Vec<ListedFile>,
    #[serde(default)]
    pub completion: Completion,
}

/// A file whose first `length` bytes are committed, and that may still be open, unpublished or unknown to Hive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedFile {
    /// Who is to finish it.
    pub owner: Owner,
    /// Its name in the staging folder, where every file is created.
    pub staged: String,
    /// Its final path below the sink's root, with a slash in front.
    pub name: String,
    pub length: u64,
    pub rows: u64,
    /// The Hive table that is to have its folder as a partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}

impl ListedFile {
    /// Below the sink's root, as `name` is.
    pub fn folder(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

/// Impala looks into `_landfall`, unlike other engines, and would read as rows any file whose own name is not hidden.
pub fn staged_name(owner: &Owner, suffix: impl Display) -> String {
    format!(".{}", owner.name(suffix))
}

pub fn owner_of_staged(name: &str) -> Owner {
    Owner::of(name.trim_start_matches('.'))
}

impl LedgerState {
    /// The awaited folders that have ended by `time`, and whose files are all closed, in place and known to Hive.
    pub fn complete_folders(&self, time: i64) -> Vec<(String, Awaited)> {
        let mut complete = self.completion.awaited.clone();
        complete.retain(|_, awaited| awaited.end <= time);
        for file in &self.files {
            complete.remove(file.folder());
        }
        complete.into_iter().collect()
    }

    /// Takes off an owner's files, which are all finished. A zombie may have inherited the last of them, `settled`, and
    /// died. On a quiet topic no claim would follow, and their folders would never be complete.
    pub fn unlist(&mut self, owner: &Owner, settled: &[ListedFile]) {
        let settled: HashSet<&String> = settled.iter().map(|file| &file.staged).collect();
        self.files.retain(|listed| listed.owner != *owner && !settled.contains(&listed.staged));
    }

    /// The first is drawn at random, which keeps apart the files of sinks that share a folder and a
    /// prefix, and those that Storm left there.
    pub fn next_task(&mut self) -> u64 {
        if self.tasks.is_empty() {
            let first = fastrand::u64(10_000..2_000_000_000);
            self.tasks = first..first;
        }
        self.tasks.end += 1;
        self.tasks.end - 1
    }
}

pub struct Ledger {
    cell: Box<dyn Cell>,
    folder: String,
    /// The last head seen. Holding the lock makes a process's workers queue instead of clash.
    head: Mutex<Option<Head>>,
}

struct Head {
    version: Option<String>,
    state: LedgerState,
}

impl Ledger {
    pub fn new(store: Arc<dyn Store>, folder: String) -> Self {
        Self { cell: store.cell(folder.clone()), folder, head: Mutex::default() }
    }

    pub async fn check(&self) -> Result<()> {
        self.cell.check().await
    }

    pub async fn read(&self) -> Result<LedgerState> {
        Ok(self.read_head().await?.state)
    }

    /// Commits `change`, which is applied anew after each clash. After an error it may have been committed.
    pub async fn update<T>(&self, mut change: impl FnMut(&mut LedgerState) -> Result<T>) -> Result<T> {
        let mut last_seen = self.head.lock().await;
        let mut clashes: u32 = 0;
        loop {
            let remembered = last_seen.is_some();
            let Head { version, mut state } = match last_seen.take() {
                Some(head) => head,
                None => self.read_head().await?,
            };
            let outcome = match change(&mut state) {
                // A refusal counts only if it rests on the current state.
                Err(_) if remembered => continue,
                outcome => outcome?,
            };
            state.landfall = FORMAT;
            let version = self.cell.compare_and_set(version.as_deref(), to_json(&state)?.into()).await;
            if let version @ Some(_) = version.map_err(|error| explain(&self.folder, error))? {
                *last_seen = Some(Head { version, state });
                return Ok(outcome);
            }
            if !remembered {
                clashes += 1;
                tracing::debug!(clashes, "{}: another process committed first", self.folder);
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..50 << clashes.min(4)))).await;
            }
        }
    }

    async fn read_head(&self) -> Result<Head> {
        let Contents { version, value } = self.cell.read().await.map_err(|error| explain(&self.folder, error))?;
        let state = value.map(|(path, json)| parse(&self.folder, &path, &json)).transpose()?;
        Ok(Head { version, state: state.unwrap_or_default() })
    }

    pub async fn sweep(&self) -> Result<()> {
        self.cell.sweep().await
    }
}

fn parse(folder: &str, path: &str, json: &[u8]) -> Result<LedgerState> {
    // A newer ledger is sound, so its refusal must not advise deleting it.
    refuse_newer(json, FORMAT).at(format_args!("the ledger {path}"))?;
    parse_versioned(json, FORMAT).map_err(|error| explain(folder, error.at(path)))
}

/// Says what to do about damage. An outage stays as it is.
fn explain(folder: &str, error: Error) -> Error {
    if error.kind() != Kind::Halt {
        return error;
    }
    Error::halt(format_args!(
        "cannot read the ledger {error}. If it cannot be restored, delete the folder {folder} and place the sink with \
         `landfall offsets set`; `--to group` uses the consumer group's copy"
    ))
}

#[cfg(test)]
mod tests {
    use landfall_core::record::{Partition, Position, Totals};

    use super::*;

    const FORMAT_1: &str = include_str!("../../../../tests/data/formats/1/ledger.json");

    #[test]
    fn format_1_opens_and_is_written_alike() {
        let (state, partition) = (parse("/l", "/l/1-a", FORMAT_1.as_bytes()).unwrap(), Partition::new("frozen", 0));
        let position = Position {
            next: 6,
            committed_at: 1798228716576,
            totals: Totals { read: 6, added: 1, rejected: 2, written: 5, ..Totals::default() },
            ..Position::starting(0, "b7yL4QC3SSmxy0-BfWEa_g".into(), 1798228655589)
        };
        assert_eq!(state.claims.positions()[&partition], position);
        assert_eq!(state.tasks, 960460463..960460465);
        let file = &state.files[1];
        assert_eq!((file.folder(), file.length, file.rows), ("/2026-03-01-09", 2, 1));
        assert_eq!(file.table.as_deref(), Some("default.frozen"));
        assert!(state.claims.is_live(&file.owner) && owner_of_staged(&file.staged) == file.owner);
        assert_eq!((state.completion.event_times[&partition].time, state.completion.awaited.len()), (1772359500000, 2));
        assert_eq!(to_json(&state).unwrap(), FORMAT_1);
    }

    #[test]
    fn format_2_opens_and_its_staged_files_have_owners() {
        let json = include_str!("../../../../tests/data/formats/2/ledger.json");
        let state = parse("/l", "/l/.1-a", json.as_bytes()).unwrap();
        let (file, position) = (&state.files[0], &state.claims.positions()[&Partition::new("frozen2", 0)]);
        assert_eq!((position.next, file.length, file.rows), (3, 6, 3));
        assert_eq!(file.staged, staged_name(&file.owner, 0));
        assert!(state.claims.is_live(&owner_of_staged(&file.staged)));
        assert_eq!(to_json(&state).unwrap(), json);
    }

    #[test]
    fn a_settled_file_leaves_the_ledger_though_a_zombie_has_inherited_it() {
        let mut state = parse("/l", "/l/1-a", FORMAT_1.as_bytes()).unwrap();
        let (settled, zombie) = (state.files[1].clone(), Owner::fresh());
        state.files.iter_mut().for_each(|file| file.owner = zombie.clone());
        let unsettled = state.files[0].clone();

        state.unlist(&settled.owner, std::slice::from_ref(&settled));
        assert_eq!(state.files, [unsettled]);
    }

    #[test]
    fn a_newer_format_is_refused_and_not_called_damaged() {
        let refusal = |json: &str| parse("/l", "/l/1-a", json.as_bytes()).unwrap_err().to_string();
        let newer = refusal(&FORMAT_1.replace(r#""landfall":1"#, r#""landfall":3"#));
        assert_eq!(newer, "the ledger /l/1-a: a newer landfall wrote it (format 3); upgrade this one");
        assert!(refusal(&FORMAT_1[..100]).contains("delete the folder /l "));
    }
}
