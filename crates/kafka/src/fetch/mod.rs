//! landfall's own fetcher, which decodes Kafka's record batches straight into columns. See `docs/internals/fetcher.md`.
//!
//! A `reading` has a `cursor` for each partition and a `broker_thread` to each leader. What the broker threads fetch waits
//! in the `backlog`, until `batches` takes it apart.

mod answers;
mod backlog;
mod batches;
mod broker_thread;
mod codecs;
mod connection;
mod cursor;
mod librdkafka;
mod oauth;
mod options;
mod pace;
mod reading;
mod sasl;
mod sockets;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Fetched, Fetcher, Reader};
use landfall_core::error::{Error, Kind, Result};
use landfall_core::record::{Offsets, Partition};
use landfall_core::sync::lock;

use self::answers::{Address, Metadata, NO_EPOCH};
use self::cursor::{Cursor, EpochOffset};
use self::librdkafka::BatchReader;
use self::options::Options;
use self::reading::Reading;
use crate::settings::ClientSettings;

/// Opens readers of the kind that was chosen.
pub struct Fetchers {
    choice: Fetcher,
    settings: ClientSettings,
    group: String,
    /// Or the setting that is beyond the fetcher.
    shared: Result<Arc<Shared>, String>,
    has_explained: Once,
}

impl Fetchers {
    pub fn new(choice: Fetcher, settings: &ClientSettings, group: &str) -> Result<Arc<Self>> {
        let shared = Options::new(&settings.client()).map(|options| Arc::new(Shared::new(options)));
        if let (Fetcher::Native, Err(obstacle)) = (choice, &shared) {
            return Err(beyond(obstacle));
        }
        let (settings, group) = (settings.clone(), group.to_owned());
        Ok(Arc::new(Self { choice, settings, group, shared, has_explained: Once::new() }))
    }

    pub fn open(self: &Arc<Self>, offsets: &Offsets) -> Result<Box<dyn Reader>> {
        Ok(match &self.shared {
            _ if self.choice == Fetcher::Librdkafka => {
                Box::new(BatchReader::open(&self.settings, &self.group, offsets)?)
            }
            Ok(shared) => Box::new(Either::Native(Box::new(Reading::new(shared.clone(), offsets)), self.clone())),
            Err(obstacle) => Box::new(self.fall_back(obstacle, offsets)?),
        })
    }

    fn fall_back(&self, obstacle: &str, offsets: &Offsets) -> Result<BatchReader> {
        if self.choice == Fetcher::Native {
            return Err(beyond(obstacle));
        }
        self.has_explained.call_once(|| {
            tracing::info!("librdkafka reads, which takes more CPU, since {obstacle} is beyond landfall's own fetcher");
        });
        BatchReader::open(&self.settings, &self.group, offsets)
    }
}

fn beyond(obstacle: &str) -> Error {
    Error::setup(format_args!("spout.fetcher: {obstacle} is beyond the `native` fetcher; choose `auto`"))
}

/// The fetcher, until it meets what only librdkafka can read.
enum Either {
    Native(Box<Reading>, Arc<Fetchers>),
    Librdkafka(Box<BatchReader>),
}

#[async_trait(?Send)]
impl Reader for Either {
    async fn next(&mut self) -> Result<Fetched> {
        loop {
            let (reading, fetchers) = match self {
                Self::Native(reading, fetchers) => (reading, fetchers),
                Self::Librdkafka(reader) => return reader.next().await,
            };
            match reading.next().await {
                Err(error) if error.kind() == Kind::Setup => {
                    *self = Self::Librdkafka(Box::new(fetchers.fall_back(&error.to_string(), &reading.offsets())?));
                }
                Err(error) if error.kind() == Kind::Outage => return Err(fetchers.settings.outage(error)),
                outcome => return outcome,
            }
        }
    }

    fn gather_for(&mut self, time: Duration) {
        if let Self::Native(reading, _) = self {
            reading.gather_for(time);
        }
    }
}

/// What a process's readers have in common, and what each leaves to the next.
struct Shared {
    options: Arc<Options>,
    /// Whom to ask for the leaders, in this order. It is never empty.
    brokers: Mutex<Vec<Address>>,
    /// Where readers stopped. An outage ends a reader, and it is after outages that a log is found truncated.
    places: Mutex<BTreeMap<Partition, EpochOffset>>,
    has_been_throttled: Once,
}

impl Shared {
    fn new(options: Options) -> Self {
        let brokers = Mutex::new(options.bootstrap.clone());
        Self { options: Arc::new(options), brokers, places: Mutex::default(), has_been_throttled: Once::new() }
    }

    fn first_to_ask(&self) -> Address {
        lock(&self.brokers)[0].clone()
    }

    fn ask_last(&self, address: &Address) {
        lock(&self.brokers).sort_by_key(|known| known == address);
    }

    fn learn(&self, metadata: &Metadata) {
        let mut live = Vec::from_iter(metadata.brokers.values().cloned());
        let mut brokers = lock(&self.brokers);
        brokers.retain(|known| live.contains(known) || self.options.bootstrap.contains(known));
        live.retain(|address| !brokers.contains(address));
        brokers.append(&mut live);
    }

    fn remember<'a>(&self, cursors: impl Iterator<Item = &'a Cursor>) {
        lock(&self.places).extend(cursors.map(|cursor| (cursor.partition.clone(), cursor.place)));
    }

    fn recall(&self, partition: &Partition, offset: i64) -> EpochOffset {
        let place = lock(&self.places).get(partition).copied();
        place.filter(|place| place.offset == offset && place.epoch != NO_EPOCH).unwrap_or(EpochOffset::at(offset))
    }

    fn throttled(&self, broker: &Address) {
        self.has_been_throttled.call_once(|| tracing::info!("a quota slows the reading from Kafka at {broker}"));
    }
}
