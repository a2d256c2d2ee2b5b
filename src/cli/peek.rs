//! `landfall peek`

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use clap::Args;
use indexmap::IndexMap;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, FieldSource, RawBatch, Rows};
use landfall_engine::excerpt::{spell_time, timestamp};
use landfall_engine::operate::sample::take;
use landfall_engine::spout::Spout;
use serde_json::json;

use super::Pipeline;
use super::rows::{as_text, cells, counted, envelope, names, objects, or_null, with_member};
use super::sample::{Whence, topics};
use super::terminal::{harmless_json, legible, or_dash, say, table};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    /// How many records to show
    #[arg(long, short = 'n', value_name = "N", default_value = "10")]
    count: NonZeroUsize,
    /// By default, all that the spout reads
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    #[command(flatten)]
    whence: Whence,
    /// Show the values and headers as Kafka has them, and decode nothing
    #[arg(long)]
    raw: bool,
    /// Print a line of JSON for each row, and for each record that gives none
    #[arg(long)]
    json: bool,
}

/// One line of the output.
enum Shown {
    Row {
        record_type: String,
        rows: Rows,
    },
    /// With its outcome and the reason.
    Undecoded(&'static str, String),
    Raw,
}

pub async fn execute(Options { pipeline, count, topic, whence, raw, json }: Options) -> Result<()> {
    let config = pipeline.config()?;
    let within_spout = |error: Error| error.within("spout");
    let topics = topics(topic.as_deref(), &config.spout.subscription().map_err(within_spout)?)?;
    let batches = take(&*config.clients()?.kafka?, &whence.choice(topics.clone(), count)).await?;
    if batches.is_empty() {
        eprintln!("there are no records{} in {topics}", if whence.is_given() { " from there on" } else { "" });
        return Ok(());
    }
    // Only the spout is planned, so that a topic can be looked at while the rest of the file does not fit it.
    let spout =
        if raw { None } else { Some(config.spout.plan(config.registry.as_ref(), false).await.map_err(within_spout)?) };
    if let Some(spout) = &spout {
        learn_columns(spout, &batches).await?;
    }
    let has_keys = batches.iter().any(|batch| batch.keys.iter().any(|key| key.is_some()));
    let mut tables = IndexMap::<(String, Vec<String>), Vec<Vec<String>>>::new();
    for batch in &batches {
        for (record, shown) in decode(spout.as_ref(), batch).await? {
            if json {
                say(harmless_json(&as_json(batch, record, shown)?));
            } else {
                let (title, row) = as_cells(batch, record, shown, has_keys)?;
                let (header, row) = row.into_iter().unzip();
                tables.entry((title, header)).or_default().push(row);
            }
        }
    }
    for ((title, header), rows) in tables {
        say(format_args!("{title}: {}", counted(rows.len(), "row")));
        table(&header, rows);
        say("");
    }
    Ok(())
}

/// Where the columns follow the records, all rows then get those of the whole sample.
pub async fn learn_columns(spout: &Spout, batches: &[Arc<RawBatch>]) -> Result<()> {
    for batch in batches.iter().filter(|_| spout.follows_records()) {
        spout.rows(batch, &mut Account::default()).await?;
    }
    Ok(())
}

/// In the order of the records.
async fn decode(spout: Option<&Spout>, batch: &Arc<RawBatch>) -> Result<Vec<(u32, Shown)>> {
    let Some(spout) = spout else { return Ok((0..batch.len() as u32).map(|record| (record, Shown::Raw)).collect()) };
    let (mut account, mut shown) = (Account { why_filtered: Some(Vec::new()), ..Account::default() }, Vec::new());
    for (group, rows) in spout.rows(batch, &mut account).await? {
        let rows = with_operation(rows)?;
        let record_type = group.map(|group| group.record_type.to_string()).unwrap_or_default();
        let row =
            |row| (rows.origin(row), Shown::Row { record_type: record_type.clone(), rows: rows.slice(row..row + 1) });
        shown.extend((0..rows.len()).map(row));
    }
    let dropped = account.filtered.into_iter().zip(account.why_filtered.into_iter().flatten());
    shown.extend(dropped.map(|(record, reason)| (record, Shown::Undecoded("dropped", reason))));
    shown.extend(
        account.rejected.into_iter().map(|reject| (reject.record, Shown::Undecoded("rejected", reject.reason))),
    );
    shown.sort_by_key(|(record, _)| *record);
    Ok(shown)
}

/// A database's change says little without it.
fn with_operation(rows: Rows) -> Result<Rows> {
    if rows.changes.is_none() {
        return Ok(rows);
    }
    let field = Arc::new(Field::new("_op", DataType::Utf8, false));
    let schema = Schema::new([&[field], &rows.columns.schema_ref().fields()[..]].concat());
    let columns = [&[FieldSource::Op.values(&rows)?], rows.columns.columns()].concat();
    Rows::new(rows.source, rows.origins, Arc::new(schema), columns)
}

fn as_json(batch: &RawBatch, record: u32, shown: Shown) -> Result<String> {
    let mut object = envelope(batch, record);
    match shown {
        Shown::Row { rows, .. } => return Ok(with_member(&object, "row", &objects(&rows)?.concat())),
        Shown::Undecoded(outcome, reason) => object[outcome] = json!(reason),
        Shown::Raw => {}
    }
    object["value"] = json!(batch.value(record).map(as_text));
    Ok(object.to_string())
}

/// The title of its table, and each cell with its heading.
fn as_cells(batch: &RawBatch, record: u32, shown: Shown, has_keys: bool) -> Result<(String, Vec<(String, String)>)> {
    let cell = |heading: &str, text: String| (heading.to_owned(), text);
    let mut row = vec![
        cell("_partition", batch.partition.number.to_string()),
        cell("_offset", batch.offsets[record as usize].to_string()),
        cell("_timestamp", or_dash(timestamp(batch, record).map(spell_time))),
    ];
    row.extend(has_keys.then(|| cell("_key", or_null(batch.key(record)))));
    let (value, mut title) = (cell("_value", or_null(batch.value(record))), batch.partition.topic.to_string());
    match shown {
        Shown::Row { record_type, rows } => {
            let own = Vec::from_iter(names(&rows).into_iter().zip(cells(&rows)?.concat()));
            row.retain(|(heading, _)| heading != "_key" || own.iter().all(|(name, _)| name != "key"));
            row.extend(own);
            title.extend((!record_type.is_empty()).then(|| format!(", {}", legible(record_type))));
        }
        Shown::Undecoded(outcome, reason) => {
            title += &format!(", {outcome}");
            row.extend([cell("reason", legible(reason)), value]);
        }
        Shown::Raw => {
            let headers =
                batch.headers(record).map(|header| format!("{}={}", legible(header.name), or_null(header.value)));
            row.extend([value, cell("_headers", Vec::from_iter(headers).join(", "))]);
        }
    }
    Ok((title, row))
}
