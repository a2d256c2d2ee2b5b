//! Reads through librdkafka's batch call, which costs far less per record than `poll`.

use std::collections::VecDeque;
use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Fetched, Reader};
use landfall_core::error::Result;
use landfall_core::record::{Offsets, Partition, RawBatch, RawBatchBuilder, RawRecord};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, bindings as sys};
use tokio::sync::Notify;

use crate::partition_lists::list;
use crate::settings::{ClientSettings, discard, unbuildable};

pub struct BatchReader {
    settings: ClientSettings,
    /// `None` only while dropping.
    consumer: Option<BaseConsumer>,
    queue: *mut sys::rd_kafka_queue_t,
    news: Arc<Notify>,
    next: Offsets,
    messages: VecDeque<Message>,
}

impl BatchReader {
    pub fn open(settings: &ClientSettings, group: &str, offsets: &Offsets) -> Result<Self> {
        let mut consumer: BaseConsumer = settings.consumer(group).create().map_err(unbuildable)?;
        let news = Arc::new(Notify::new());
        let notifier = news.clone();
        consumer.set_nonempty_callback(move || notifier.notify_one());
        list(offsets.iter().map(|(partition, &offset)| (partition, Offset::Offset(offset))))
            .and_then(|assignment| consumer.assign(&assignment))
            .map_err(|error| settings.outage(error))?;
        // SAFETY: the consumer has a group, and so a queue. `drop` releases it before the consumer.
        let queue = unsafe { sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr()) };
        Ok(Self {
            settings: settings.clone(),
            consumer: Some(consumer),
            queue,
            news,
            next: offsets.clone(),
            messages: VecDeque::new(),
        })
    }

    fn take_messages(&mut self) {
        let mut pointers = [ptr::null_mut(); RawBatch::MAX_RECORDS];
        // SAFETY: the queue is live, and the array has the stated length.
        let count = unsafe { sys::rd_kafka_consume_batch_queue(self.queue, 0, pointers.as_mut_ptr(), pointers.len()) };
        self.messages.extend(pointers.into_iter().take(count.max(0) as usize).filter_map(NonNull::new).map(Message));
    }

    /// Turns the leading messages of one partition into a batch.
    fn cut_batch(&mut self) -> Result<Option<Fetched>> {
        let Some(first) = self.messages.front() else { return Ok(None) };
        let (status, offset) = (first.status(), first.fields().offset);
        let Some((partition, next)) = first.partition().and_then(|partition| self.next.get_key_value(&partition))
        else {
            return Err(self.settings.outage(status));
        };
        let (partition, from) = (partition.clone(), *next);
        let batch = match status {
            RDKafkaErrorCode::NoError if offset >= from => self.cut_records(partition, from),
            // Only this tells of transaction markers and aborted records at the end of the log.
            RDKafkaErrorCode::PartitionEOF => {
                self.messages.pop_front();
                if offset <= from {
                    return Ok(None);
                }
                RawBatch::gap(partition, from..offset)
            }
            RDKafkaErrorCode::NoError | RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation => {
                return Ok(Some(Fetched::OutOfRange(partition)));
            }
            // librdkafka would go on behind a batch that it cannot read, and that would pass for a gap.
            error => return Err(self.settings.outage(format_args!("{partition} at offset {from}: {error}"))),
        };
        self.next.insert(batch.partition.clone(), batch.span.end);
        Ok(Some(Fetched::Batch(Arc::new(batch))))
    }

    fn cut_records(&mut self, partition: Partition, from: i64) -> RawBatch {
        let first = self.messages[0].fields();
        let (mut count, mut key_bytes, mut value_bytes, mut end) = (0, 0, 0, from);
        for message in &self.messages {
            let fields = message.fields();
            let continues = (fields.rkt, fields.partition, fields.err) == (first.rkt, first.partition, first.err)
                && fields.offset >= end;
            if !continues || key_bytes + value_bytes >= RawBatch::FULL_BYTES {
                break;
            }
            count += 1;
            key_bytes += fields.key_len;
            value_bytes += fields.len;
            end = fields.offset + 1;
        }
        let mut batch = RawBatchBuilder::with_capacity(count, key_bytes, value_bytes);
        self.messages.drain(..count).for_each(|message| message.copy_into(&mut batch));
        batch.finish(partition, from..end)
    }
}

#[async_trait(?Send)]
impl Reader for BatchReader {
    async fn next(&mut self) -> Result<Fetched> {
        loop {
            if self.messages.is_empty() {
                self.take_messages();
            }
            if self.messages.is_empty() {
                let _ = tokio::time::timeout(Duration::from_secs(1), self.news.notified()).await;
            } else if let Some(fetched) = self.cut_batch()? {
                return Ok(fetched);
            }
        }
    }
}

impl Drop for BatchReader {
    fn drop(&mut self) {
        self.messages.clear();
        // SAFETY: this is the reference taken in `open`, and it is not used again.
        unsafe { sys::rd_kafka_queue_destroy(self.queue) };
        discard(self.consumer.take());
    }
}

/// A record or an error that librdkafka has handed over.
struct Message(NonNull<sys::rd_kafka_message_t>);

impl Message {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is ours until `drop`.
        unsafe { self.0.as_ref() }
    }

    fn status(&self) -> RDKafkaErrorCode {
        self.fields().err.into()
    }

    fn partition(&self) -> Option<Partition> {
        let topic = NonNull::new(self.fields().rkt)?;
        // SAFETY: the message holds a reference to its topic.
        let name = unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(topic.as_ptr())) };
        Some(Partition::new(name.to_string_lossy(), self.fields().partition))
    }

    fn copy_into(&self, batch: &mut RawBatchBuilder) {
        let (message, fields) = (self.0.as_ptr(), self.fields());
        // SAFETY: every pointer and length comes from the message, and is copied before it is destroyed.
        unsafe {
            let bytes = |start: *const c_void, length: usize| {
                (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast::<u8>(), length))
            };
            batch.push(RawRecord {
                offset: fields.offset,
                timestamp: Some(sys::rd_kafka_message_timestamp(message, ptr::null_mut())).filter(|&time| time >= 0),
                key: bytes(fields.key, fields.key_len),
                value: bytes(fields.payload, fields.len),
            });
            let mut headers = ptr::null_mut();
            if sys::rd_kafka_message_headers(message, &mut headers) as i32 != 0 {
                return;
            }
            for index in 0..sys::rd_kafka_header_cnt(headers) {
                let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
                sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut length);
                batch.push_header(&CStr::from_ptr(name).to_string_lossy(), bytes(value, length));
            }
        }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: nothing borrowed from the message outlives it.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) };
    }
}
