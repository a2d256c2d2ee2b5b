//! Finds what the brokers can do, from the versions of each request that they take.
//!
//! librdkafka has no call for those, but logs them as it connects. The fetcher could ask, though not with every kind of
//! TLS settings.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
use landfall_api::brokers::Abilities;
use landfall_core::error::Result;
use landfall_core::sync::lock;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};

use super::describe;
use crate::refusals::{Refusals, report_time};
use crate::settings::{ClientSettings, discard, unbuildable};

/// A broker that has died is listed for some seconds yet, and must not hold up a start.
const STRAGGLERS: Duration = Duration::from_secs(2);

/// Releases, newest first, each with a version of a request that no earlier one takes.
const RELEASES: [(&str, ApiKey, i16); 15] = [
    ("4.1 or later", ApiKey::Fetch, 18),
    ("4.0", ApiKey::Metadata, 13),
    ("3.9", ApiKey::Fetch, 17),
    ("3.7 or 3.8", ApiKey::Fetch, 16),
    ("3.5 or 3.6", ApiKey::Fetch, 15),
    ("3.1 to 3.4", ApiKey::Fetch, 13),
    ("3.0", ApiKey::ListOffsets, 7),
    ("2.8", ApiKey::Metadata, 10),
    ("2.7", ApiKey::Fetch, 12),
    ("2.5 or 2.6", ApiKey::TxnOffsetCommit, 3),
    ("2.4", ApiKey::Metadata, 9),
    ("2.3", ApiKey::Fetch, 11),
    ("2.2", ApiKey::ListOffsets, 5),
    ("2.1", ApiKey::Fetch, 10),
    ("2.0", ApiKey::Fetch, 8),
];

/// The newest version that a broker takes, by the number of the request.
type Versions = BTreeMap<i16, i16>;

#[derive(Default)]
struct Heard {
    /// By librdkafka's name for the broker, which ends with its id.
    partly: BTreeMap<String, Versions>,
    wholly: BTreeMap<String, Versions>,
}

impl Heard {
    /// A broker's lines `ApiKey Fetch (1) Versions 0..10` are followed by some that start with `Feature`.
    fn read(&mut self, line: &str) -> Option<()> {
        let name = |start: &str| start.trim_end_matches([' ', ':']).to_owned();
        if let Some((broker, request)) = line.split_once(" ApiKey ") {
            let (key, versions) = request.split_once('(')?.1.split_once(')')?;
            let newest = versions.split_once("..")?.1.parse().ok()?;
            self.partly.entry(name(broker)).or_default().insert(key.parse().ok()?, newest);
        } else {
            self.wholly.extend(self.partly.remove_entry(&name(line.split_once(" Feature ")?.0)));
        }
        Some(())
    }

    fn abilities(&self) -> Option<Abilities> {
        let all_take = |key: ApiKey, version: i16| {
            self.wholly.values().all(|versions| versions.get(&(key as i16)) >= Some(&version))
        };
        let release = RELEASES.iter().find(|(_, key, version)| all_take(*key, *version));
        (!self.wholly.is_empty()).then(|| Abilities {
            version: release.map_or("1.1 or earlier", |(name, ..)| name).to_owned(),
            fences_transactions: all_take(ApiKey::TxnOffsetCommit, 3),
            has_static_members: all_take(ApiKey::JoinGroup, 5),
        })
    }
}

struct Listener(Mutex<Heard>, Refusals);

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        if facility == "APIVERSION" {
            lock(&self.0).read(line);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.1.error(error, reason);
    }
}

impl ConsumerContext for Listener {}

pub async fn ask(settings: &ClientSettings) -> Result<Abilities> {
    settings.log_in().await?;
    let mut config = settings.client();
    config.set("debug", "feature").set("enable.sparse.connections", "false").set_log_level(RDKafkaLogLevel::Debug);
    // Without this request, librdkafka would only assume.
    config.remove("api.version.request");
    let listener = Listener(Mutex::default(), settings.refusals.clone());
    let client: BaseConsumer<Listener> = config.create_with_context(listener).map_err(unbuildable)?;
    let listening = move || {
        let outcome = listen(&client);
        while client.poll(report_time(&outcome)).is_some() {}
        discard(client);
        outcome
    };
    settings.call(listening).await?.ok_or_else(|| settings.outage("no broker has said which requests it takes"))
}

fn listen(client: &BaseConsumer<Listener>) -> KafkaResult<Option<Abilities>> {
    let metadata = describe::brokers(client)?;
    let (began, heard) = (Instant::now(), &client.context().0);
    let has_answered = |id: i32| lock(heard).wholly.keys().any(|name| name.ends_with(&format!("/{id}")));
    while began.elapsed() < STRAGGLERS && !metadata.brokers().iter().all(|broker| has_answered(broker.id())) {
        client.poll(Duration::from_millis(10));
    }
    Ok(lock(heard).abilities())
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::RDKafkaApiKey;

    use super::*;

    #[tokio::test]
    async fn librdkafkas_log_tells_whether_transactions_are_fenced() {
        let mock = MockCluster::new(2).unwrap();
        let config = landfall_core::config::parse(&format!("brokers = ['{}']", mock.bootstrap_servers())).unwrap();
        for (newest, fences) in [(3, true), (2, false)] {
            mock.apiversion(RDKafkaApiKey::TxnOffsetCommit, Some(0), Some(newest)).unwrap();
            assert_eq!(ask(&ClientSettings::new(&config).unwrap()).await.unwrap().fences_transactions, fences);
        }
    }

    #[test]
    fn the_oldest_broker_counts_once_all_its_lines_are_in() {
        let mut heard = Heard::default();
        let mut hear = |lines: &[&str]| {
            for line in lines {
                heard.read(line);
            }
            heard.abilities().map(|found| (found.version, found.fences_transactions))
        };
        assert_eq!(hear(&["a/1:   ApiKey Fetch (1) Versions 0..12"]), None);
        let new = ["a/1:   ApiKey TxnOffsetCommit (28) Versions 0..3", "a/1:  Feature MsgVer1"];
        assert_eq!(hear(&new), Some(("2.7".into(), true)));
        let old = ["b/2:   ApiKey Fetch (1) Versions 0..8", "b/2:  Feature MsgVer1"];
        assert_eq!(hear(&old), Some(("2.0".into(), false)));
    }
}
