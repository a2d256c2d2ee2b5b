//! What a sink is: a place where rows land.
//!
//! A sink comes in three steps. Its [`SinkPlan`] is pure and needs no server. Its [`Sink`] is shared
//! by a process's workers. A [`Writer`] belongs to one worker, and lasts until its first error.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::{Field, SchemaRef};
use async_trait::async_trait;
use indexmap::IndexMap;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::changes::{holds_changes, key_name, may_be_mirrored, primary_key};
use landfall_core::record::{Account, FieldSource, Partition, Positions, Reads, Rows};
use landfall_expr::{Expression, Selection, Template};

use crate::access::Access;
use crate::changes::{Mirror, with_op};
use crate::claims::Claim;
use crate::kafka::{Producer, Subscription};
use crate::limits::Limits;
use crate::rights::{InKafka, Rights};
use crate::writer::Writer;

/// The rows that reach a sink, and its `fields`.
pub struct Input<'a> {
    pub schema: &'a SchemaRef,
    pub fields: Option<&'a [String]>,
    /// What the spout reads, which no sink may write.
    pub subscription: &'a Subscription,
    pub limits: Limits,
}

impl Input<'_> {
    /// Of changes, this is their log, which by default ends with `_op`.
    pub fn selection(&self) -> Result<Selection> {
        let lacks_op = !self.schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case("_op"));
        self.select(if holds_changes(self.schema) && lacks_op { &["*", "_op"] } else { &["*"] })
    }

    /// Instead of the `selection`, for a sink that can update and delete. `None` if the rows are not changes.
    pub fn mirror(&self) -> Result<Option<Mirror>> {
        if !self.is_mirrored() {
            return Ok(None);
        }
        primary_key(self.schema, self.schema).at("input")?;
        let selection = self.values()?;
        Ok(Some(Mirror { key: primary_key(self.schema, selection.schema()).at("fields")?, selection }))
    }

    /// Whether a sink that can update and delete is to do so.
    pub fn is_mirrored(&self) -> bool {
        may_be_mirrored(self.schema)
    }

    /// The fields of a sink that can update and delete, and names its rows apart from those.
    pub fn values(&self) -> Result<Selection> {
        if self.is_mirrored() { self.select(&["*"]) } else { self.selection() }
    }

    /// Plans the SQL that names a sink's row. In a mirror, that must be the same for all changes to one row of the source.
    pub fn row_name(&self, sql: &str) -> Result<Expression> {
        let name = Expression::plan(sql, self.schema)?;
        if !self.is_mirrored() {
            return Ok(name);
        }
        let (key, read) = (primary_key(self.schema, self.schema)?, name.fields());
        for (source, field) in FieldSource::all(self.schema) {
            let is_needed = matches!(source, FieldSource::Column(column) if key.contains(&column));
            let fault = match read.contains(&source) {
                true if !is_stable(source, &field) => {
                    "is not in the primary key, so a change could not find the row that it replaces"
                }
                false if is_needed && !read.contains(&FieldSource::PrimaryKey) => {
                    "is in the primary key, and without it several rows would have one name"
                }
                _ => continue,
            };
            return Err(Error::setup(format_args!("`{}` {fault}", field.name())));
        }
        Ok(name)
    }

    /// In a mirror: a field of `template` that two changes to one row need not agree in.
    pub fn unstable_field<'t>(&self, template: &'t Template) -> Option<&'t str> {
        let can_change =
            |name: &&str| !FieldSource::find(name, self.schema).is_ok_and(|(source, field)| is_stable(source, &field));
        template.fields().find(can_change).filter(|_| self.is_mirrored())
    }

    fn select(&self, default: &[&str]) -> Result<Selection> {
        let default = Vec::from_iter(default.iter().map(|&item| item.to_owned()));
        Selection::plan(self.fields.unwrap_or(&default), self.schema).at("fields")
    }

    /// Plans the table of names and SQL under `key`.
    pub fn expressions(&self, key: &str, table: &IndexMap<String, String>) -> Result<Vec<(String, Expression)>> {
        let plan = |(name, sql): (&String, &String)| {
            Ok((name.clone(), Expression::plan(sql, self.schema).at(format_args!("{key}.{name}"))?))
        };
        table.iter().map(plan).collect()
    }
}

/// Whether all changes to one row of the source agree in the field.
fn is_stable(source: FieldSource, field: &Field) -> bool {
    key_name(field).is_some() || matches!(source, FieldSource::Topic | FieldSource::Type | FieldSource::PrimaryKey)
}

/// What a sink's stores are named after.
#[derive(Clone)]
pub struct Identity {
    pub pipeline: String,
    pub sink: String,
    pub part: Option<Part>,
}

/// One of the tables or folders of a sink that has many. Each has a writer and claims of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub topic: Arc<str>,
    /// Empty if the records have none.
    pub record_type: Arc<str>,
    /// The rows' value in [`SinkPlan::route_column`], or nothing.
    pub route: String,
}

impl Part {
    /// The topic, and after a dot any type.
    pub fn source(&self) -> String {
        format!("{}{}{}", self.topic, if self.record_type.is_empty() { "" } else { "." }, self.record_type)
    }
}

impl Identity {
    pub fn new(pipeline: &str, sink: &str) -> Self {
        Self { pipeline: pipeline.to_owned(), sink: sink.to_owned(), part: None }
    }

    /// What one backfill calls a pipeline's name or group.
    pub fn backfill_of(live: &str, id: u32) -> String {
        format!("{live}.backfill-{id:08x}")
    }

    /// In a backfill: the name of the pipeline beside which it runs.
    pub fn backfilled(&self) -> Option<&str> {
        let (live, id) = self.pipeline.rsplit_once(".backfill-")?;
        (id.len() == 8 && u32::from_str_radix(id, 16).is_ok()).then_some(live)
    }

    /// That of a worker whose first partition is `lead`.
    pub fn transactional_id(&self, lead: &Partition) -> String {
        format!("{}.{}.{}-{}", self.pipeline, self.sink, lead.topic, lead.number)
    }

    /// The rights of one who writes `topic` in transactions.
    pub fn list_producer_rights(&self, topic: &str, creates: bool, rights: &mut Rights) {
        let writing = [Access::Publish, Access::Describe];
        rights.need_in_kafka(
            InKafka::Topic(topic.to_owned()),
            writing.into_iter().chain(creates.then_some(Access::Create)),
        );
        rights.need_in_kafka(InKafka::TransactionalIds(format!("{}.", self.pipeline)), writing);
    }
}

pub trait SinkPlan: Send + Sync {
    /// Where the rows go, for people.
    fn describe(&self) -> String;

    fn guarantee(&self) -> Guarantee;

    /// What tells its output from any other. A checksum of this is stored, so its wording must not change.
    fn output(&self) -> Option<String> {
        None
    }

    /// The Kafka topic that it writes, if that is always the same.
    fn topic(&self) -> Option<&str> {
        None
    }

    /// The folder that it writes.
    fn folder(&self) -> Option<&str> {
        None
    }

    /// The key of a setting that rests on the watermarks of the spout's own partitions, if one is set.
    fn watermark_key(&self) -> Option<&'static str> {
        None
    }

    /// If a writer takes only the rows that agree in a STRING of their `routing`: the name of that column.
    fn route_column(&self) -> Option<&'static str> {
        None
    }

    /// Whether that column depends on the input's fields, and not only on Kafka's own.
    fn routes_by_fields(&self) -> bool {
        false
    }

    /// The fields that `prepare` needs.
    fn reads(&self) -> Reads {
        Reads::All
    }

    /// Shapes rows for the writer, and rejects those that the server would refuse. It depends on
    /// nothing but each row, so that reading it again finds the same rejects.
    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows>;

    /// If a row replaces the earlier ones with its key: the BINARY column of prepared rows that holds the key. A replay
    /// then leaves out the rows that later records have replaced. It gives the others one `routing` column, with the Unix
    /// milliseconds from which on the pipeline's own writes must win over them.
    fn key_column(&self) -> Option<usize> {
        None
    }

    /// The columns of prepared rows in which a null leaves the earlier row's value. A replay then leaves out only the
    /// values that later records have replaced.
    fn partial_columns(&self) -> Range<usize> {
        0..0
    }

    /// If it [mirrors changes](crate::changes): the columns of prepared rows that tell which stored row each changes.
    fn primary_key(&self) -> Option<&[usize]> {
        None
    }

    /// Whether its writer takes the values that a row under a new key lacks from the row under the old one.
    fn moves_values(&self) -> bool {
        false
    }

    /// Whether what the pipeline writes during a replay wins over the replay's rows, by the time in their `routing`.
    fn is_fenced_by_time(&self) -> bool {
        false
    }

    /// Prepared rows as the writer would store them, for people to see.
    fn preview(&self, prepared: &Rows) -> Result<Rows> {
        with_op(prepared.clone())
    }

    /// Adds those that it needs on servers whose rights Ranger can manage.
    fn list_rights(&self, _identity: &Identity, _rights: &mut Rights) {}

    /// Does no I/O. It fails if the section for its server is missing.
    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// The sink stores its positions atomically with its data.
    OwnStore,
    /// The positions reach the consumer group in the transaction that holds the data.
    GroupTransaction,
    /// The positions reach the consumer group after the data, and writing again changes nothing.
    Repeatable,
    /// The same, but the receiver gets again what is written again, with the same ids.
    AtLeastOnce,
}

/// The contract, which `tests/servers/contract.rs` holds every sink to:
///
/// 1. `open` returns the positions of the last commit that took effect, for any owner, and first
///    undoes whatever was written after it. For a `Repeatable` or `AtLeastOnce` sink they may
///    be earlier, and nothing is undone.
/// 2. Once `open` has returned, no earlier owner of those partitions can change the outcome,
///    except that those of an `AtLeastOnce` sink may repeat rows.
/// 3. When `commit` has returned, every row written before it is durable and can be read.
/// 4. Any call may fail or be cancelled at any point. The writer is then dropped, and 1 holds.
#[async_trait(?Send)]
pub trait Sink: Send + Sync {
    /// Asks the server whether `open` could work, without changing anything. The first line says what it found, and each
    /// further one describes a server.
    async fn probe(&self) -> Result<String>;

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)>;

    /// Aborts any Kafka transaction of an earlier owner whose first partition was `lead`.
    async fn abort_transaction(&self, _lead: &Partition) -> Result<()> {
        Ok(())
    }

    /// Replaces the positions in the sink's own store, if it has one, while no worker runs.
    async fn place(&self, _claim: &Claim) -> Result<()> {
        Ok(())
    }

    /// What the sink's own store holds.
    async fn stored(&self) -> Result<Positions> {
        Ok(Positions::new())
    }

    /// The stored positions and, as of them, how many rows are really in the output, if it can count them.
    async fn row_count(&self) -> Result<(Positions, Option<RowCount>)> {
        Ok((self.stored().await?, None))
    }

    /// As `row_count`, for each *place*: a folder or a partition, which users may delete as a whole. It may leave out those
    /// that are not `wanted`. The rows that the sink has written under the names of `other_runs` count too.
    async fn count_places(
        &self,
        _other_runs: &[String],
        _wanted: Option<&BTreeSet<String>>,
    ) -> Result<Option<Counted>> {
        let (positions, rows) = self.row_count().await?;
        Ok(rows.map(|rows| Counted { positions, places: [(String::new(), rows)].into(), is_shared: true }))
    }

    /// `None` if the output is all one place, whose name is empty.
    async fn placer(&self) -> Result<Option<Placer>> {
        Ok(None)
    }

    /// For a backfill that has committed all its rows. It may be called again.
    async fn finish_backfill(&self) -> Result<()> {
        Ok(())
    }
}

/// A worker's consumer group, for as long as one assignment lasts.
#[async_trait(?Send)]
pub trait ConsumerGroup {
    /// What the whole group reads.
    fn subscription(&self) -> &Subscription;

    /// What any group of the pipeline reads. Their dead letters share a store.
    fn all_subscriptions(&self) -> &[Subscription];

    /// Unix milliseconds, above all that earlier owners of these partitions can ever get, whatever the clocks say.
    /// It rests on a commit to the group in the last two seconds, so a zombie soon fails to get one.
    async fn fencing_timestamp(&self) -> Result<i64>;

    /// Commits a sink's positions atomically with what its producer has sent.
    async fn commit_transaction(&self, producer: &dyn Producer, sink: &str, positions: &Positions) -> Result<()>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RowCount {
    pub counted: u64,
    /// Rows in files that are still open. Those cannot be read, so this is what the sink committed.
    pub open: u64,
}

/// What is really in a sink's output, as of its stored positions.
pub struct Counted {
    pub positions: Positions,
    pub places: BTreeMap<String, RowCount>,
    /// Whether these are all rows of a table, which others may write too.
    pub is_shared: bool,
}

/// Names the place of each prepared row.
pub type Placer = Box<dyn Fn(&Rows) -> Result<StringArray>>;
