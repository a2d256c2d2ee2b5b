//! Answers questions about an aggregate from a copy of its changelog, so that any process knows any key.
//!
//! The copy is made for the first question, and catches up with what is committed before each answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use landfall_api::kafka::Kafka;
use landfall_core::clock;
use landfall_core::config::{Size, Start};
use landfall_core::error::{Error, Result};
use landfall_core::memory::BUDGET;
use landfall_core::record::Rows;
use tokio::sync::{mpsc, oneshot};

use crate::changelog::ChangelogReader;
use crate::query::Query;
use crate::table::Table;
use crate::topics::StateTopics;

/// A copy that no one asks for is dropped, long before Kafka would drop a tombstone that it has not seen.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MOST_WAITING: usize = 64;

pub struct Replica {
    kafka: Arc<dyn Kafka>,
    topics: Arc<StateTopics>,
    copy: Option<(ChangelogReader, Table)>,
}

impl Replica {
    pub fn new(kafka: Arc<dyn Kafka>, topics: Arc<StateTopics>) -> Self {
        Self { kafka, topics, copy: None }
    }

    pub async fn answer(&mut self, query: &Query) -> Result<Rows> {
        let (kafka, StateTopics { state, changelog, name, .. }) = (self.kafka.as_ref(), &*self.topics);
        let partitions = self.topics.partitions(changelog);
        let (mut reader, mut table) = match self.copy.take() {
            Some(copy) => copy,
            None if kafka.has_topic(changelog).await? => {
                (ChangelogReader::open(kafka, &partitions).await?, Table::default())
            }
            None => return Err(Error::outage(format_args!("`{name}` has no state, since it has never run"))),
        };
        let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
        while let Some(batch) = reader.next(&ends).await? {
            for (key, value) in batch.keys.iter().zip(&batch.values) {
                table.restore(state, key.unwrap_or_default(), value).map_err(|error| error.at(name))?;
            }
            check_size(name, table.memory_size(), state.settings.max_memory, BUDGET.left_by_keys())?;
        }
        query.answer(&self.copy.insert((reader, table)).1, clock::now())
    }
}

/// A copy is not counted among the process's keys, so that it fails the query and never the run.
fn check_size(name: &str, bytes: usize, max_memory: Size, room: usize) -> Result<()> {
    if bytes as u64 > max_memory.0 {
        return Err(Error::halt(format_args!(
            "a copy of all of `{name}` takes more than `max_memory`, which is {max_memory}"
        )));
    }
    // To scan it takes about as much again.
    (bytes <= room / 2).then_some(()).ok_or_else(|| {
        Error::halt(format_args!(
            "a copy of all of `{name}` does not fit in the process's `memory`; raise that, or ask with `landfall query`"
        ))
    })
}

type Question = (Query, oneshot::Sender<Result<Rows>>);

/// A thread for each aggregate, since Kafka's readers stay on the one that made them.
pub struct Queries(BTreeMap<String, mpsc::Sender<Question>>);

impl Queries {
    pub fn start<'a>(aggregates: impl Iterator<Item = &'a Arc<StateTopics>>, kafka: &Arc<dyn Kafka>) -> Result<Self> {
        let start = |topics: &Arc<StateTopics>| {
            let ((asker, questions), kafka, topics) = (mpsc::channel(MOST_WAITING), kafka.clone(), topics.clone());
            let (name, runtime) =
                (topics.name.clone(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
            std::thread::Builder::new()
                .name("queries".to_owned())
                .spawn(move || runtime.block_on(serve(Replica::new(kafka, topics), questions)))?;
            Ok((name, asker))
        };
        aggregates.map(start).collect::<std::io::Result<_>>().map(Self).map_err(Error::halt)
    }

    pub async fn ask(&self, topics: &StateTopics, query: Query) -> Result<Rows> {
        let (reply, answer) = oneshot::channel();
        let sent = self.0[&topics.name].try_send((query, reply));
        sent.map_err(|_| Error::outage("too many queries are waiting; ask again"))?;
        answer.await.map_err(|_| Error::halt("internal error: the query was not answered"))?
    }
}

async fn serve(mut replica: Replica, mut questions: mpsc::Receiver<Question>) {
    loop {
        match tokio::time::timeout(KEPT_FOR, questions.recv()).await {
            Ok(Some((_, reply))) if reply.is_closed() => {}
            Ok(Some((query, reply))) => drop(reply.send(replica.answer(&query).await)),
            Ok(None) => return,
            Err(_) => replica.copy = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_must_fit_in_its_own_limit_and_twice_in_the_budget() {
        let refusal = |limit, room| check_size("counts", 100, Size(limit), room).err().map(|error| error.to_string());
        assert_eq!(refusal(100, 200), None);
        assert!(refusal(99, usize::MAX).unwrap().contains("`max_memory`"));
        assert!(refusal(100, 199).unwrap().contains("the process's `memory`"));
    }
}
