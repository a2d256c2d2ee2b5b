//! Producing, plainly or in transactions that carry the group's offsets.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use landfall_api::kafka::{Commits, Generation, Outgoing, Producer};
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use rdkafka::ClientContext;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use crate::partition_lists::commit_lists;
use crate::refusals::{Refusals, report_time};
use crate::settings::{ClientSettings, TIMEOUT, unbuildable};

const QUEUE_BYTES: usize = 16 << 20;

pub struct KafkaProducer {
    settings: ClientSettings,
    client: Arc<BaseProducer<FirstFailure>>,
}

struct FirstFailure(Mutex<Option<String>>, Refusals);

impl ClientContext for FirstFailure {
    fn error(&self, error: KafkaError, reason: &str) {
        self.1.error(error, reason);
    }
}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = outcome {
            lock(&self.0).get_or_insert_with(|| format!("topic {}: {error}", message.topic()));
        }
    }
}

impl KafkaProducer {
    pub(super) async fn open(
        settings: &ClientSettings,
        transactional_id: Option<&str>,
        max_record: usize,
    ) -> Result<Self> {
        let mut config = settings.client();
        config.set("delivery.report.only.error", "true").set("message.max.bytes", max_record.to_string());
        config.set("queue.buffering.max.kbytes", (QUEUE_BYTES.max(max_record) / 1024 + 1).to_string());
        if let Some(id) = transactional_id {
            config.set("transactional.id", id);
        }
        settings.log_in().await?;
        let context = FirstFailure(Mutex::default(), settings.refusals.clone());
        let client = Arc::new(config.create_with_context(context).map_err(unbuildable)?);
        let producer = Self { settings: settings.clone(), client };
        if transactional_id.is_some() {
            producer.call(|client| client.init_transactions(TIMEOUT)).await?;
        }
        Ok(producer)
    }

    async fn call(
        &self,
        call: impl FnOnce(&BaseProducer<FirstFailure>) -> KafkaResult<()> + Send + 'static,
    ) -> Result<()> {
        let client = self.client.clone();
        let call = move || {
            let outcome = call(&client);
            client.poll(report_time(&outcome));
            outcome
        };
        self.settings.call(call).await
    }
}

#[async_trait(?Send)]
impl Producer for KafkaProducer {
    fn begin(&self) -> Result<()> {
        self.client.begin_transaction().map_err(|error| self.settings.outage(error))
    }

    fn offer(&self, outgoing: &Outgoing<'_>) -> Result<()> {
        let headers = (!outgoing.headers.is_empty()).then(|| {
            outgoing
                .headers
                .iter()
                .fold(OwnedHeaders::new(), |headers, &(key, value)| headers.insert(Header { key, value }))
        });
        let &Outgoing { topic, partition, key, value: payload, .. } = outgoing;
        let record = BaseRecord { partition, key, payload, headers, ..BaseRecord::to(topic) };
        self.client.send(record).map_err(|(error, _)| self.settings.outage(format_args!("topic {topic}: {error}")))
    }

    async fn flush(&self) -> Result<()> {
        self.call(|client| {
            let deadline = Instant::now() + TIMEOUT;
            loop {
                // The crate's own flush waits in whole steps of 100 ms.
                // SAFETY: the client is alive.
                let code: RDKafkaErrorCode =
                    unsafe { rdkafka::bindings::rd_kafka_flush(client.client().native_ptr(), 20) }.into();
                client.poll(Duration::ZERO);
                if code == RDKafkaErrorCode::NoError {
                    return Ok(());
                } else if Instant::now() > deadline {
                    return Err(KafkaError::Flush(code));
                }
            }
        })
        .await?;
        let failure = lock(&self.client.context().0).clone();
        failure.map_or(Ok(()), |failure| Err(self.settings.outage(failure)))
    }

    async fn commit(&self, commits: &Commits, generation: Generation) -> Result<()> {
        let generation = generation.downcast::<ConsumerGroupMetadata>().map_err(|_| Error::fenced())?;
        for list in commit_lists(commits).map_err(|error| self.settings.outage(error))? {
            let generation = generation.clone();
            self.call(move |client| client.send_offsets_to_transaction(&list, &generation, TIMEOUT)).await?;
        }
        self.commit_records().await
    }

    async fn commit_records(&self) -> Result<()> {
        self.call(|client| client.commit_transaction(TIMEOUT)).await
    }
}

impl Drop for KafkaProducer {
    fn drop(&mut self) {
        let client = self.client.clone();
        // Readers of committed records would otherwise wait for the time-out. It fails if none is open.
        std::thread::spawn(move || client.abort_transaction(TIMEOUT));
    }
}
