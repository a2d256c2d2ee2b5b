//! A bolt in any language: a child process that speaks Storm's multilang protocol.
//!
//! A row's emits count only once the child has acked it. So a child that dies or hangs is replaced,
//! and given the other rows again, without loss or repeats.

mod child;
mod conversation;

use std::collections::VecDeque;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, Once};
use std::time::Duration;

use arrow::array::{Array, AsArray, UInt32Array};
use arrow::compute::{take, take_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use landfall_api::bolt::AsyncBolt;
use landfall_core::config::Interval;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Rows};
use landfall_core::sync::lock;
use landfall_expr::Selection;
use landfall_formats::decode::Objects;
use landfall_formats::encode::as_json;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::child::Child;
use self::conversation::{Answer, Break, Conversation};

/// Before the rows that a child has failed are offered again.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
    /// The folder that it runs in. It has landfall's environment.
    #[serde(default = "default_dir")]
    dir: PathBuf,
    /// SQL for each value of the tuples that it is sent, spelled as in JSON output; by default, all of the input's
    /// fields.
    send: Option<Vec<String>>,
    /// A Hive column list: the values of the tuples that it emits, which are read like JSON input and replace the
    /// input's fields.
    schema: String,
    /// The stream whose tuples go on. Those of others are dropped, with one warning.
    #[serde(default = "default_stream")]
    stream: String,
    /// What it is given as Storm's configuration.
    #[serde(default)]
    conf: Map<String, Value>,
    /// How long it may take to start, and over one tuple.
    #[serde(default = "default_timeout")]
    timeout: Interval,
    /// A row becomes a dead letter when the bolt has failed it, or died or hung on it, this often.
    #[serde(default = "default_attempts")]
    attempts: NonZeroU8,
    /// Set it to false for a bolt that never acks. A tuple is then done when the bolt reads on.
    #[serde(default = "default_acks")]
    acks: bool,
}

fn default_dir() -> PathBuf {
    ".".into()
}

fn default_stream() -> String {
    "default".to_owned()
}

fn default_timeout() -> Interval {
    Interval::secs(30)
}

fn default_attempts() -> NonZeroU8 {
    NonZeroU8::MIN.saturating_add(2)
}

fn default_acks() -> bool {
    true
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn AsyncBolt>> {
        let name = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
        // The program and its script. Further arguments may be secret.
        let label = match &self.command[..] {
            [] => return Err(Error::setup(r#"command: name a program, as in ["python3", "bolt.py"]"#)),
            [program, script, ..] if self.dir.join(script).is_file() => format!("{} {}", name(program), name(script)),
            [program, ..] => name(program),
        };
        Ok(Box::new(Exec {
            config: self.clone(),
            label,
            tuple: Selection::plan(self.send.as_deref().unwrap_or(&["*".to_owned()]), input).at("send")?,
            objects: Objects::plan(&self.schema)?,
            idle: Mutex::default(),
            next_id: AtomicU64::new(1),
            other_stream: Once::new(),
            takes_one: AtomicBool::new(false),
        }))
    }
}

struct Exec {
    config: Config,
    /// What messages call the child.
    label: String,
    tuple: Selection,
    objects: Objects,
    /// A worker takes one for a batch. If it is cancelled meanwhile, that one is killed.
    idle: Mutex<Vec<Child>>,
    next_id: AtomicU64,
    other_stream: Once,
    /// Whether only a lone tuple tells whose its emits are.
    takes_one: AtomicBool,
}

/// A JSON object for each tuple that a row has led to, or else why the row is rejected.
type Outcome = Result<Vec<String>, String>;

#[async_trait(?Send)]
impl AsyncBolt for Exec {
    fn schema(&self) -> &SchemaRef {
        self.objects.schema()
    }

    fn splits(&self) -> bool {
        true
    }

    async fn probe(&self) -> Result<String> {
        let child = self.child().await?;
        lock(&self.idle).push(child);
        Ok(format!("`{}` starts and answers", self.label))
    }

    async fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let rows = self.tuple.apply(rows, account)?;
        let outcomes = self.converse(&tuples(&rows)?).await?;
        let (columns, fits) = self.objects.decode(outcomes.iter().flatten().flatten().map(String::as_str)).await?;
        let (mut fits, mut picks, mut parents, mut numbers) = (fits.into_iter(), Vec::new(), Vec::new(), Vec::new());
        for (row, outcome) in outcomes.into_iter().enumerate() {
            let own = Vec::from_iter(fits.by_ref().take(outcome.as_ref().map_or(0, Vec::len)));
            match outcome.and_then(|_| own.into_iter().collect::<Result<Vec<u32>, _>>()) {
                Err(reason) => account.reject_row(&rows, row, reason),
                Ok(own) if own.is_empty() => account.filter([rows.origin(row)], "the bolt emitted nothing for it"),
                Ok(own) => {
                    account.added.push((rows.origin(row), own.len() - 1));
                    parents.resize(parents.len() + own.len(), row as u32);
                    numbers.extend(0..own.len() as u32);
                    picks.extend(own);
                }
            }
        }
        let (parents, columns) = (UInt32Array::from(parents), take_record_batch(&columns, &UInt32Array::from(picks))?);
        let inherit = |numbers: &UInt32Array| Ok(take(numbers, &parents, None)?.as_primitive().clone());
        let parts = rows.parts.iter().map(inherit).chain([Ok(numbers.into())]).collect::<Result<_>>()?;
        Ok(Rows {
            source: rows.source.clone(),
            origins: inherit(&rows.origins)?,
            parts,
            columns,
            routing: None,
            changes: None,
        })
    }
}

impl Exec {
    async fn child(&self) -> Result<Child> {
        let idle = lock(&self.idle).pop();
        match idle {
            Some(child) => Ok(child),
            None => Conversation::greet(self).await,
        }
    }

    /// Offers the tuples until each is acked or out of attempts. It fails if no child will start, or one emits too late.
    async fn converse(&self, tuples: &[String]) -> Result<Vec<Outcome>> {
        let (mut outcomes, mut attempts) = (vec![Ok(Vec::new()); tuples.len()], vec![0; tuples.len()]);
        let (mut waiting, mut is_suspect) = (VecDeque::from_iter(0..tuples.len()), false);
        while !waiting.is_empty() {
            // After a death, the first row that is left goes alone to a new child, so that the blame is sure.
            let is_alone = is_suspect || self.takes_one.load(Ordering::Relaxed);
            let rows = Vec::from_iter(waiting.drain(..if is_alone { 1 } else { waiting.len() }));
            let mut child = if is_suspect { Conversation::greet(self).await? } else { self.child().await? };
            let mut conversation = Conversation::new(self, rows.len());
            let death = match conversation.hold(&mut child, rows.iter().map(|&row| tuples[row].as_str())).await {
                Ok(()) => None,
                Err(Break::Death(what)) => Some(what),
                Err(Break::Ambiguous) => {
                    if !self.takes_one.swap(true, Ordering::Relaxed) {
                        tracing::warn!(
                            "{} reads on before it acks, and emits without an anchor, so it gets one tuple at a time. \
                             Anchors would make it faster",
                            self.label
                        );
                    }
                    rows.into_iter().rev().for_each(|row| waiting.push_front(row));
                    continue;
                }
                Err(Break::LateEmit) => {
                    return Err(Error::halt(format_args!(
                        "`{}` emitted a tuple after it was done with its input, whose row has gone on without it. Have \
                         it emit first and ack last, and leave `acks` on",
                        self.label
                    )));
                }
            };
            match &death {
                None => lock(&self.idle).push(child),
                Some(what) => tracing::warn!("{} {what}, and is restarted", self.label),
            }
            let has_failures = conversation.answers.iter().any(|answer| answer.is_failed);
            for (index, (row, answer)) in rows.into_iter().zip(conversation.answers).enumerate().rev() {
                let what = match &death {
                    Some(what) if index >= conversation.settled => is_suspect.then_some(what.as_str()),
                    _ if answer.is_failed => Some("failed it"),
                    _ => {
                        outcomes[row] = self.emitted(answer);
                        continue;
                    }
                };
                attempts[row] += u8::from(what.is_some());
                match what {
                    Some(what) if attempts[row] == self.config.attempts.get() => {
                        outcomes[row] = Err(format!("`{}` {}", self.label, answer.explain(what)));
                    }
                    _ => waiting.push_front(row),
                }
            }
            is_suspect = death.is_some();
            if has_failures && !waiting.is_empty() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        Ok(outcomes)
    }

    fn emitted(&self, answer: Answer) -> Outcome {
        let columns = self.objects.schema().fields().len();
        let object = |tuple: &Vec<Box<serde_json::value::RawValue>>| match tuple.len() {
            values if values == columns => Ok(self.objects.object(tuple.iter().map(|value| value.get()))),
            values => Err(format!("`{}` emitted a tuple of {values}, and `schema` has {columns} columns", self.label)),
        };
        answer.emits.iter().map(object).collect()
    }

    /// The first of `count` tuple ids in a row.
    fn take_ids(&self, count: usize) -> u64 {
        self.next_id.fetch_add(count as u64, Ordering::Relaxed)
    }

    /// The topology that the child is told of: task 0 feeds it, it is task 1, and task 2 takes what it emits.
    fn context(&self) -> Value {
        let names = |schema: &Schema| Value::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
        json!({
            "taskid": 1,
            "componentid": "exec",
            "task->component": { "0": "input", "1": "exec", "2": "output" },
            "streams": [self.config.stream],
            "stream->outputfields": { self.config.stream.as_str(): names(self.objects.schema()) },
            "source->stream->fields": { "input": { "default": names(self.tuple.schema()) } },
        })
    }
}

/// Each row as a JSON array.
fn tuples(rows: &Rows) -> Result<Vec<String>> {
    let columns: Vec<_> = rows.columns.columns().iter().map(|values| as_json(values)).collect::<Result<_>>()?;
    let tuple = |row: usize| {
        let values = columns.iter().map(|values| if values.is_null(row) { "null" } else { values.value(row) });
        format!("[{}]", Vec::from_iter(values).join(","))
    };
    Ok((0..rows.len()).map(tuple).collect())
}
