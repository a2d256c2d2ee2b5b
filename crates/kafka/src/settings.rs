//! What every librdkafka client is told, and how its blocking calls are awaited.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use landfall_api::kafka::is_topic_name;
use landfall_core::error::{Error, Result};
use landfall_net::kerberos;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

use crate::config::{KafkaConfig, Mechanism};
use crate::refusals::Refusals;
use crate::security;

/// How long one request may take.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Users may change these.
const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "landfall"),
    ("session.timeout.ms", "20000"),
    // A member learns of a rebalance from its next heartbeat.
    ("heartbeat.interval.ms", "500"),
    ("reconnect.backoff.max.ms", "2000"),
    // New partitions are noticed at this pace.
    ("topic.metadata.refresh.interval.ms", "10000"),
    ("check.crcs", "true"),
    // A short prefetch queue keeps memory low, provided that it is refilled promptly.
    ("queued.min.messages", "30000"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.max.bytes", "8388608"),
    ("fetch.queue.backoff.ms", "5"),
    // Java's producer picks the same partition for a key.
    ("partitioner", "murmur2_random"),
    // A dead producer's transaction holds up the group's offsets for this long.
    ("transaction.timeout.ms", "15000"),
    ("compression.type", "lz4"),
];

/// The guarantees rest on these.
const FIXED: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("fetch.error.backoff.ms", "500"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "roundrobin,range"),
    ("allow.auto.create.topics", "false"),
    ("enable.idempotence", "true"),
    ("acks", "all"),
];

/// Settings that landfall fills in, and other names of the fixed ones.
const RESERVED: &[&str] = &[
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "transactional.id",
    "auto.commit.enable",
    "request.required.acks",
    "delivery.report.only.error",
    "queue.buffering.max.kbytes",
];

#[derive(Clone)]
pub struct ClientSettings {
    brokers: Arc<str>,
    instance: Option<String>,
    base: ClientConfig,
    is_kerberized: bool,
    pub refusals: Refusals,
}

impl ClientSettings {
    pub fn new(config: &KafkaConfig) -> Result<Self> {
        let brokers = config.brokers.join(",");
        if brokers.is_empty() {
            return Err(Error::setup("kafka.brokers: name at least one broker, as host:port"));
        }
        // Kafka's rule for a topic's name holds for a member's too, and each worker adds to it.
        if config.instance.as_ref().is_some_and(|name| !is_topic_name(name) || name.len() > 200) {
            return Err(Error::setup("kafka.instance: it must be 1 to 200 letters, digits and `._-`"));
        }
        let mut base = ClientConfig::new();
        base.set("bootstrap.servers", &brokers).set_log_level(RDKafkaLogLevel::Emerg);
        for (name, value) in DEFAULTS.iter().chain(FIXED) {
            base.set(*name, *value);
        }
        let is_kerberized = config.sasl.as_ref().is_some_and(|sasl| sasl.mechanism == Mechanism::Gssapi);
        // librdkafka refuses a smaller fetch, and would raise only its own default.
        if let Some(largest) = config.properties.get("message.max.bytes")
            && largest.parse::<u64>().ok() > base.get("fetch.max.bytes").and_then(|usual| usual.parse().ok())
        {
            base.set("fetch.max.bytes", largest);
        }
        for (name, value) in &config.properties {
            set_property(&mut base, name, value)?;
        }
        security::configure(&mut base, config).map_err(|error| error.within("kafka"))?;
        // A forgotten property must not seem to switch off what `tls` asks for, or be ignored in silence.
        for (name, value) in &config.properties {
            if base.get(name).is_some_and(|set| !set.eq_ignore_ascii_case(value)) {
                return Err(Error::setup(format_args!(
                    "kafka.properties.{name}: it contradicts `kafka.tls` or `kafka.sasl`; remove it"
                )));
            }
        }
        match base.create_native_config() {
            Ok(_) => Ok(Self {
                brokers: brokers.into(),
                instance: config.instance.clone(),
                base,
                is_kerberized,
                refusals: Refusals::default(),
            }),
            // Not the error's own text, which repeats the value, and that may be a password.
            Err(KafkaError::ClientConfig(_, cause, name, _)) => {
                Err(Error::setup(format_args!("kafka.properties.{name}: {cause}")))
            }
            Err(error) => Err(Error::setup(error).at("kafka.properties")),
        }
    }

    pub fn client(&self) -> ClientConfig {
        self.base.clone()
    }

    pub fn consumer(&self, group: &str) -> ClientConfig {
        let mut config = self.client();
        config.set("group.id", group);
        config
    }

    /// A static member that returns gets a new member id, so the broker refuses its predecessor's commits as ever.
    pub fn member(&self, group: &str, seat: &str) -> ClientConfig {
        let mut config = self.consumer(group);
        if let Some(instance) = &self.instance {
            config.set("group.instance.id", format!("{instance}-{seat}"));
        }
        config
    }

    /// Due before the first client is made, which connects at once.
    pub async fn log_in(&self) -> Result<()> {
        if self.is_kerberized {
            tokio::task::spawn_blocking(kerberos::log_in).await.map_err(Error::outage)?
        } else {
            Ok(())
        }
    }

    pub fn outage(&self, cause: impl Display) -> Error {
        match self.refusals.latest() {
            Some(refusal) => Error::outage(format_args!("Kafka at {}: {refusal}. Then: {cause}", self.brokers)),
            None => Error::outage(format_args!("Kafka at {}: {cause}", self.brokers)),
        }
    }

    /// Runs a blocking call off the worker's thread. Some of librdkafka's take no deadline of their own.
    pub async fn call<T: Send + 'static>(&self, call: impl FnOnce() -> KafkaResult<T> + Send + 'static) -> Result<T> {
        match tokio::time::timeout(2 * TIMEOUT, tokio::task::spawn_blocking(call)).await {
            // A broker just hangs up on a client that speaks another protocol, and librdkafka does not report that.
            Ok(Ok(Err(error))) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown) => {
                Err(self.outage(format_args!("{error}; if they are up, check kafka.tls and kafka.sasl")))
            }
            Ok(Ok(Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut)))) => {
                Err(self.outage(format_args!("it has not confirmed all records within {} s", TIMEOUT.as_secs())))
            }
            Ok(Ok(outcome)) => outcome.map_err(|error| self.outage(error)),
            Ok(Err(panic)) => Err(Error::halt(format_args!("internal error: {panic}"))),
            Err(_) => Err(self.outage("no answer in time")),
        }
    }
}

/// A client that librdkafka would not build: its settings contradict each other.
pub fn unbuildable(error: KafkaError) -> Error {
    Error::setup(error).at("kafka.properties")
}

fn set_property(config: &mut ClientConfig, name: &str, value: &str) -> Result<()> {
    let plain = name.trim_start_matches("topic.");
    if plain == "group.instance.id" {
        return Err(Error::setup(
            "kafka.properties.group.instance.id: each worker needs its own; set kafka.instance instead",
        ));
    }
    if RESERVED.contains(&plain) || FIXED.iter().any(|(fixed, _)| *fixed == plain) {
        return Err(Error::setup(format_args!(
            "kafka.properties.{name}: landfall sets this itself, since its guarantees rest on it"
        )));
    }
    config.set(name, value);
    Ok(())
}

/// Destroying a client waits for its brokers, so that happens on a thread of its own.
pub fn discard(client: impl Send + 'static) {
    std::thread::spawn(move || drop(client));
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::BaseConsumer;

    use super::*;

    #[test]
    fn a_fetch_holds_the_largest_message() {
        for (largest, fetch) in [(30_000_000, "30000000"), (2_000_000, "8388608")] {
            let toml = format!("brokers = ['127.0.0.1:1']\nproperties = {{ 'message.max.bytes' = {largest} }}");
            let mut config = ClientSettings::new(&landfall_core::config::parse(&toml).unwrap()).unwrap().client();
            assert_eq!(config.get("fetch.max.bytes"), Some(fetch));
            config.remove("bootstrap.servers").create::<BaseConsumer>().unwrap();
        }
    }
}
