//! Sends each row's action to the server of its region, all servers side by side, and follows regions that move.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use landfall_core::record::Headed;
use prost::encoding::message;
use tokio::time::{Instant, sleep};

use super::Cluster;
use super::actions::{Actions, write_long_field};
use super::connection::Call;
use super::failure::{Failure, Remedy};
use super::messages::{MultiResponse, Pair, RegionSpecifier, RowResult};
use super::regions::Region;
use super::servers::Service;

/// Each call holds its request in memory until it is answered.
const SERVERS_AT_ONCE: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Rows by the region that holds them, all on one server.
pub type Batch = Vec<(Arc<Region>, Vec<usize>)>;

/// A failure is shared, since it is often that of thousands of rows.
pub type Outcome = Result<RowResult, Arc<Failure>>;

impl Cluster {
    /// What became of each row, in any order. A row's failure is one that sending it again cannot mend. The whole fails
    /// if no row gets through for as long as the timeout.
    pub(super) async fn multi(&self, table: &str, actions: &impl Actions) -> Result<Vec<(usize, Outcome)>, Failure> {
        let (mut waiting, mut settled) = (Vec::from_iter(0..actions.len()), Vec::with_capacity(actions.len()));
        let (mut since, mut pause, mut most) = (Instant::now(), FIRST_PAUSE, usize::MAX);
        while !waiting.is_empty() {
            let (count, mut last_failure) = (waiting.len(), None);
            for (row, outcome) in self.attempt(table, actions, waiting.split_off(count.saturating_sub(most))).await? {
                match outcome {
                    Err(failure) if failure.remedy != Remedy::None => {
                        waiting.push(row);
                        last_failure = Some(failure);
                    }
                    outcome => settled.push((row, outcome)),
                }
            }
            if waiting.len() < count {
                (since, pause) = (Instant::now(), FIRST_PAUSE);
            }
            let Some(failure) = last_failure else { continue };
            if waiting.len() == count && since.elapsed() + pause >= self.servers.timeout.0 {
                return Err(Arc::unwrap_or_clone(failure));
            }
            // Older servers never pass a batch that is larger than the whole quota.
            if failure.is("RpcThrottlingException") {
                most = most.min(count).div_ceil(2);
            }
            tracing::debug!("{} rows wait: {:.400}", waiting.len(), failure.message);
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        Ok(settled)
    }

    async fn attempt(
        &self,
        table: &str,
        actions: &impl Actions,
        rows: Vec<usize>,
    ) -> Result<Vec<(usize, Outcome)>, Failure> {
        // A region takes neighbouring keys faster. The stable sort gains from keys that arrive partly in order.
        let mut keyed = Vec::from_iter(rows.into_iter().map(|row| (Headed::new(actions.key(row)), row)));
        keyed.sort_by_key(|&(key, _)| key);
        let mut unlocated = match self.locate(table, &keyed).await {
            Err(failure) if failure.remedy == Remedy::None => return Err(failure),
            located => located.err().map(Arc::new),
        };
        let unserved = || {
            Arc::new(Failure::new(
                Remedy::Relocate,
                format_args!("no server has a region of the HBase table `{table}`"),
            ))
        };
        let (map, mut outcomes) = (self.regions.of(table), Vec::new());
        let mut by_server = BTreeMap::<&str, Batch>::new();
        for (region, run) in map.runs(&keyed, |(key, _)| key.bytes) {
            let rows = run.iter().map(|&(_, row)| row);
            match region {
                Some(region) => by_server.entry(&region.server).or_default().push((region.clone(), rows.collect())),
                None => outcomes.extend(rows.map(|row| (row, Err(unlocated.get_or_insert_with(unserved).clone())))),
            }
        }
        let calls = stream::iter(by_server).map(|(server, batch)| self.send(table, server, batch, actions));
        let answers: Vec<_> = calls.buffer_unordered(SERVERS_AT_ONCE).collect().await;
        answers.into_iter().for_each(|mut answers| outcomes.append(&mut answers));
        Ok(outcomes)
    }

    /// Asks for the regions that are unknown, the last first, since each answer has those before it too.
    async fn locate(&self, table: &str, mut sorted: &[(Headed<'_>, usize)]) -> Result<(), Failure> {
        let mut map = self.regions.of(table);
        while let [others @ .., (key, _)] = sorted {
            let before = |first: &[u8]| &others[..others.partition_point(|(key, _)| key.bytes < first)];
            if let Some(region) = map.find(key.bytes) {
                sorted = before(&region.start);
                continue;
            }
            let gone = || Failure::new(Remedy::None, format_args!("the HBase table `{table}` is gone"));
            sorted = before(&self.regions.learn(&self.roles, table, key.bytes).await?.ok_or_else(gone)?);
            map = self.regions.of(table);
        }
        Ok(())
    }

    /// Has an outcome for each row, and forgets the regions that may have left the server.
    async fn send(&self, table: &str, server: &str, batch: Batch, actions: &impl Actions) -> Vec<(usize, Outcome)> {
        let mut answers = self.call_multi(server, &batch, actions).await.map(|response| response.regions.into_iter());
        let place = |failure: Failure| Arc::new(failure.at(format_args!("{} {server}", Service::Regions.server())));
        let unanswered = LazyCell::new(|| place(Failure::new(Remedy::Relocate, "its answer leaves out a row")));
        let mut outcomes = Vec::with_capacity(batch.iter().map(|(_, rows)| rows.len()).sum());
        for (region, rows) in batch {
            let answer = answers.as_mut().map(|answers| answers.next().unwrap_or_default());
            let failure = match &answer {
                Ok(answer) => answer.exception.as_ref().map(|thrown| place(Failure::thrown(thrown))),
                Err(failure) => Some(Arc::new(Failure::clone(failure))),
            };
            let mut answered = vec![false; rows.len()];
            let first = outcomes.len();
            // A busy region throws the same for each row.
            let mut last: Option<(Box<Pair>, Arc<Failure>)> = None;
            let mut refusal = |thrown: Box<Pair>| {
                last.take_if(|(known, _)| *known != thrown);
                last.get_or_insert_with(|| (thrown.clone(), place(Failure::thrown(&thrown)))).1.clone()
            };
            // They come in any order.
            for outcome in answer.map(|answer| answer.outcomes).unwrap_or_default() {
                let Some(index) = outcome.index.map(|index| index as usize) else { continue };
                if answered.get_mut(index).is_some_and(|is_answered| !std::mem::replace(is_answered, true)) {
                    let refusal = outcome.exception.map(&mut refusal);
                    outcomes.push((rows[index], refusal.map_or(Ok(outcome.result.unwrap_or_default()), Err)));
                }
            }
            let others = rows.iter().zip(answered).filter(|(_, is_answered)| !is_answered);
            outcomes
                .extend(others.map(|(&row, _)| (row, Err(failure.clone().unwrap_or_else(|| Arc::clone(&unanswered))))));
            let mut failures = outcomes[first..].iter().filter_map(|(_, outcome)| outcome.as_ref().err());
            if failures.any(|failure| failure.remedy != Remedy::Wait) {
                self.regions.forget(table, &region);
            }
        }
        outcomes
    }

    /// Each action has its place among those of its region for an index.
    pub(super) async fn call_multi<A: Actions>(
        &self,
        server: &str,
        batch: &Batch,
        actions: &A,
    ) -> Result<MultiResponse, Failure> {
        let count: usize = batch.iter().map(|(_, rows)| rows.len()).sum();
        let [mut request, mut cells] = actions.usual_sizes().map(|size| Vec::with_capacity(count * size));
        for (region, rows) in batch {
            write_long_field(1, &mut request, |request| {
                message::encode(1, &RegionSpecifier::named(&region.name), request);
                rows.iter().enumerate().for_each(|(index, &row)| actions.write(row, index, request, &mut cells));
            });
        }
        self.servers.call(server, A::SERVICE, Call { method: "Multi", request, cells, priority: 0 }).await
    }
}
