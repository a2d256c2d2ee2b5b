//! Lets a process's writers share a snapshot. Whoever gets the turn commits all requests that wait by then.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::BinaryArray;
use landfall_api::claims::{Claim, Owner};
use landfall_core::error::{Error, Result};
use landfall_core::record::Positions;
use landfall_core::sync::lock;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::catalog::Table;
use super::data::{Deletes, write_deletes};
use super::files::Author;
use super::mirror::{PrimaryKey, RowIndex};
use super::spec::{DataFile, Field, Tuple};
use super::table::{Committer, Draft, Ledger, LedgerKey};
use crate::concurrent::each;

pub struct Request {
    pub key: LedgerKey,
    pub action: Action,
    pub merges_manifests: bool,
}

pub enum Action {
    Claim(Claim),
    Commit(Commit),
}

pub struct Commit {
    pub author: Arc<Author>,
    pub positions: Positions,
    pub files: Vec<DataFile>,
    /// The version that they were written for.
    pub written_for: Arc<Table>,
    /// The version after its writer's last claim or commit.
    pub follows: Arc<Table>,
    /// The keys whose rows they replace.
    pub replaced: Option<(PrimaryKey, BinaryArray)>,
}

/// The positions to go on from, and the table after the commit.
type Answer = Result<(Positions, Arc<Table>)>;

pub struct GroupCommit {
    pub committer: Committer,
    /// Only for the holder of the turn.
    pub index: tokio::sync::Mutex<Option<RowIndex>>,
    queue: Mutex<Vec<(Request, oneshot::Sender<Answer>)>>,
    /// When each writer that holds rows is going to commit.
    expected: Mutex<BTreeMap<Owner, Instant>>,
}

impl GroupCommit {
    pub fn new(committer: Committer) -> Self {
        Self { committer, index: Default::default(), queue: Mutex::default(), expected: Mutex::default() }
    }

    pub fn expect(&self, owner: &Owner, at: Instant) {
        lock(&self.expected).insert(owner.clone(), at);
    }

    pub fn forget(&self, owner: &Owner) {
        lock(&self.expected).remove(owner);
    }

    /// It waits up to `patience` for the writers that are due by now. If it is cancelled, the request may still be committed.
    pub async fn submit(&self, request: Request, patience: Duration) -> Answer {
        let ((reply, mut answer), began) = (oneshot::channel(), Instant::now());
        let owner = if let Action::Commit(commit) = &request.action { Some(commit.author.owner.clone()) } else { None };
        lock(&self.queue).push((request, reply));
        owner.iter().for_each(|owner| self.forget(owner));
        let turn = async {
            while began.elapsed() < patience && lock(&self.expected).values().any(|&at| at <= began) {
                sleep(Duration::from_millis(5)).await;
            }
            self.committer.turn().await
        };
        let lost = |_| Err(Error::outage("the worker that was committing for this one has stopped"));
        let turn = tokio::select! { biased;
            answer = &mut answer => return answer.unwrap_or_else(lost),
            turn = turn => turn,
        };
        let waiting = std::mem::take(&mut *lock(&self.queue));
        let (requests, replies): (Vec<_>, Vec<_>) = waiting.into_iter().filter(|(_, reply)| !reply.is_closed()).unzip();
        if !requests.is_empty() {
            let committed = turn.commit(async |draft| self.build(&requests, draft).await).await;
            for (index, reply) in replies.into_iter().enumerate() {
                let own = committed
                    .as_ref()
                    .map_err(Error::clone)
                    .and_then(|(all, table)| Ok((all[index].clone()?, table.clone())));
                reply.send(own).ok();
            }
        }
        drop(turn);
        answer.await.unwrap_or_else(lost)
    }

    /// A request that is refused leaves the others to go on.
    async fn build(&self, requests: &[Request], draft: &mut Draft) -> Result<Vec<Result<Positions>>> {
        let (base, mut ledgers, mut outcomes) = (draft.base.clone(), BTreeMap::new(), Vec::new());
        let (mut deletes, mut deleter) = (BTreeMap::new(), None);
        for Request { key, action, merges_manifests } in requests {
            let (ledger, is_changed) = match ledgers.entry(&key.property) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert((Ledger::read(&base.metadata, &key.property)?, false)),
            };
            let outcome = match action {
                Action::Claim(claim) => ledger.claim(key, claim, draft),
                Action::Commit(commit) => {
                    match ledger.check_against(Ledger::read(&commit.follows.metadata, &key.property)?, key) {
                        Ok(()) => self
                            .add(key, commit, ledger, draft, &mut deletes)
                            .await
                            .inspect(|_| deleter = Some(&commit.author)),
                        Err((rollback, is_noted)) => {
                            *is_changed |= is_noted;
                            Err(rollback)
                        }
                    }
                }
            };
            *is_changed |= outcome.is_ok();
            draft.merges_manifests |= merges_manifests;
            outcomes.push(outcome);
        }
        if let Some(author) = deleter {
            let write = async |(partition, rows)| {
                write_deletes(&self.committer.contents.files, &base.metadata, author, &partition, rows).await
            };
            draft.add_once(each(deletes, write).await?.concat());
        }
        for (property, (ledger, _)) in ledgers.into_iter().filter(|(_, (_, is_changed))| *is_changed) {
            draft.properties.insert(property.clone(), ledger.to_json()?);
        }
        Ok(outcomes)
    }

    async fn add(
        &self,
        key: &LedgerKey,
        commit: &Commit,
        ledger: &mut Ledger,
        draft: &mut Draft,
        deletes: &mut BTreeMap<(i32, Tuple), Deletes>,
    ) -> Result<Positions> {
        let (base, owner) = (draft.base.clone(), &commit.author.owner);
        if !ledger.is_live(owner) {
            return Err(Error::fenced());
        }
        ledger.check_history(key, &base.metadata, draft.snapshot_id)?;
        if !commit.files.is_empty() {
            check_fit(&commit.written_for, &base)?;
        }
        let mut has_rows = !commit.files.is_empty();
        if let Some((primary_key, keys)) = &commit.replaced {
            let mut index = self.index.lock().await;
            has_rows |= RowIndex::of(&mut index, primary_key, &self.committer.contents, &base.metadata)
                .await?
                .find_rows(keys, deletes);
        }
        ledger.advance(key, owner, &commit.positions, has_rows, draft)?;
        draft.added.extend(commit.files.iter().cloned());
        Ok(commit.positions.clone())
    }
}

/// Files stay valid through most changes to a table, since readers go by ids.
fn check_fit(old: &Table, new: &Table) -> Result<()> {
    let (before, now) = (old.metadata.schema(), new.metadata.schema());
    let requires_more = before.schema_id != now.schema_id && requires_more(&before.fields, &now.fields);
    let spec = new.metadata.partitioning(old.metadata.default_spec_id)?.spec;
    let has_lost_source = spec.spec_id != new.metadata.default_spec_id
        && spec.fields.iter().any(|field| now.find(field.source_id).is_none());
    if requires_more || has_lost_source {
        return Err(Error::outage(
            "its schema was changed so that the files just written do not fit; they are written again",
        ));
    }
    Ok(())
}

fn requires_more(before: &[Field], now: &[Field]) -> bool {
    now.iter().any(|field| match before.iter().find(|old| old.id == field.id) {
        Some(old) => (field.required && !old.required) || requires_more(old.children(), field.children()),
        None => field.required,
    })
}
