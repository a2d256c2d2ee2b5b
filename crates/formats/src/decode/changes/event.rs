//! What one JSON record says, in each program's words.

use std::borrow::Cow;

use landfall_core::record::changes::Op;
use landfall_core::record::text::excerpt;

use super::object::{Object, items, text_of};
use super::placeholder::Placeholder;
use crate::decode::fault::Fault;

/// A heartbeat, the mark of a transaction, or a change of schema has no changes.
#[derive(Default)]
pub struct Event<'a> {
    /// With its database before it, if the format names it.
    pub table: Option<String>,
    /// The primary key's columns, if it lists them.
    pub key: Option<Vec<String>>,
    pub changes: Vec<RowChange<'a>>,
}

/// Its rows are JSON objects.
pub struct RowChange<'a> {
    pub op: Op,
    /// As the change leaves it, or as it was if it is deleted.
    pub row: Option<Cow<'a, str>>,
    pub before: Option<Cow<'a, str>>,
    /// Whether a column that `row` lacks is unchanged, rather than null.
    pub is_partial: bool,
}

impl<'a> RowChange<'a> {
    pub fn whole(op: Op, row: Option<&'a str>) -> Self {
        let row = row.map(Cow::Borrowed);
        Self { op, before: row.clone().filter(|_| op == Op::Delete), row, is_partial: false }
    }

    /// From the new row, and the old values of the columns that have changed.
    fn from_old_values(row: &'a str, old: Option<&'a str>) -> Result<Self, Fault> {
        let old = old.filter(|&old| old != "null").map(Object::parse).transpose()?.unwrap_or_default();
        let mut after = Object::parse(row)?;
        let before = after.clone().overlaid(&old).spell();
        // Maxwell can be set to leave nulls out.
        let nulled = Vec::from_iter(old.0.into_iter().filter(|(name, _)| !after.has(name)));
        let row = if nulled.is_empty() {
            row.into()
        } else {
            nulled.into_iter().for_each(|(name, _)| after.set(name, "null"));
            after.spell().into()
        };
        Ok(Self { op: Op::Update, row: Some(row), before: Some(before.into()), is_partial: true })
    }
}

fn required<'a>(event: &Object<'a>, name: &str) -> Result<&'a str, Fault> {
    event.get(name).ok_or_else(|| Fault::new(format_args!("the change has no `{name}`")))
}

fn not_of(program: &str, name: &str) -> Fault {
    Fault::new(format_args!("it has no `{name}`, so it is no change that {program} wrote; check `spout.changes`"))
}

pub fn unknown(name: &str, value: &str) -> Fault {
    Fault::new(format_args!("`{}` is no known `{name}`", excerpt(value)))
}

fn names(list: Option<&str>) -> Option<Vec<String>> {
    items(list?).ok()?.into_iter().map(|name| text_of(name).map(Cow::into_owned)).collect()
}

fn qualified(event: &Object<'_>) -> Option<String> {
    let table = event.text("table")?;
    Some(event.text("database").map_or_else(|| table.to_string(), |database| format!("{database}.{table}")))
}

/// `None` for a message that an application has put in the log.
pub fn debezium_op(op: &str) -> Result<Option<Op>, Fault> {
    Ok(Some(match op {
        "c" => Op::Insert,
        "r" => Op::Snapshot,
        "u" => Op::Update,
        "d" => Op::Delete,
        "t" => Op::Truncate,
        "m" => return Ok(None),
        other => return Err(unknown("op", other)),
    }))
}

/// For a record without `op`, which has `count` fields: fails unless it is one of Debezium's that are about no row.
pub fn check_debezium_notice(has: impl Fn(&str) -> bool, count: usize) -> Result<(), Fault> {
    let is_heartbeat = has("ts_ms") && count == 1;
    let is_of_transaction = has("status") && has("id") && has("event_count");
    if is_heartbeat || is_of_transaction || has("ddl") || has("tableChanges") {
        return Ok(());
    }
    Err(Fault::new("it has no `op`; if Debezium's events were flattened, read them as `upsert`"))
}

pub fn debezium<'a>(event: &Object<'a>, placeholder: &Placeholder) -> Result<Event<'a>, Fault> {
    let Some(op) = event.text("op") else {
        return check_debezium_notice(|name| event.has(name), event.0.len()).map(|()| Event::default());
    };
    let Some(op) = debezium_op(&op)? else { return Ok(Event::default()) };
    let before = event.get("before").map(|before| placeholder.remove_from(before)).transpose()?;
    let row = match op {
        Op::Truncate => None,
        Op::Delete => before.clone(),
        _ => Some(placeholder.remove_from(required(event, "after")?)?),
    };
    let is_partial = !op.removes() && matches!(row, Some(Cow::Owned(_)));
    Ok(Event { changes: vec![RowChange { op, row, before, is_partial }], ..Event::default() })
}

/// For a column of `primary_key` that the record's key lacks. Outside its replica identity, PostgreSQL's `before` has such
/// a value in place of each that cannot be null, and a delete would remove another row.
pub fn check_deleted_key(name: &str, value: &str) -> Result<(), Fault> {
    if !matches!(value, "" | "0" | "0.0" | "false") {
        return Ok(());
    }
    Err(Fault::new(format_args!(
        "`{name}` is not in the record's key, and the delete's `{value}` may stand for a value that the database has not \
         logged; make it part of Debezium's `message.key.columns` and of the table's replica identity"
    )))
}

pub fn maxwell<'a>(event: &Object<'a>) -> Result<Event<'a>, Fault> {
    let kind = event.text("type").ok_or_else(|| not_of("Maxwell", "type"))?.to_lowercase();
    let whole = |op| Ok::<_, Fault>(Some(RowChange::whole(op, Some(required(event, "data")?))));
    let change = match &*kind {
        "insert" => whole(Op::Insert)?,
        "bootstrap-insert" => whole(Op::Snapshot)?,
        "delete" => whole(Op::Delete)?,
        "update" => Some(RowChange::from_old_values(required(event, "data")?, event.get("old"))?),
        "table-drop" => Some(RowChange::whole(Op::Truncate, None)),
        _ if ["bootstrap-", "table-", "database-", "heartbeat"].iter().any(|start| kind.starts_with(start)) => None,
        other => return Err(unknown("type", other)),
    };
    Ok(Event { table: qualified(event), key: names(event.get("primary_key_columns")), changes: Vec::from_iter(change) })
}

pub fn canal<'a>(event: &Object<'a>) -> Result<Event<'a>, Fault> {
    let kind = event.text("type").ok_or_else(|| not_of("Canal", "type"))?.to_uppercase();
    let rows = || items(required(event, "data")?);
    let whole = |op| Ok::<_, Fault>(Vec::from_iter(rows()?.into_iter().map(|row| RowChange::whole(op, Some(row)))));
    let changes = match &*kind {
        "TRUNCATE" | "ERASE" => vec![RowChange::whole(Op::Truncate, None)],
        _ if event.get("isDdl") == Some("true") => Vec::new(),
        "INSERT" => whole(Op::Insert)?,
        "INIT" => whole(Op::Snapshot)?,
        "DELETE" => whole(Op::Delete)?,
        "UPDATE" => {
            let old = event.get("old").map(items).transpose()?.unwrap_or_default();
            let rows = rows()?.into_iter().enumerate();
            rows.map(|(index, row)| RowChange::from_old_values(row, old.get(index).copied()))
                .collect::<Result<_, _>>()?
        }
        _ if event.get("data").is_none() => Vec::new(),
        other => return Err(unknown("type", other)),
    };
    Ok(Event { table: qualified(event), key: names(event.get("pkNames")), changes })
}

pub fn goldengate<'a>(event: &Object<'a>) -> Result<Event<'a>, Fault> {
    let kind = event.text("op_type").ok_or_else(|| not_of("GoldenGate", "op_type"))?.to_uppercase();
    let change = match &*kind {
        "I" => RowChange::whole(Op::Insert, Some(required(event, "after")?)),
        "D" => RowChange::whole(Op::Delete, event.get("before")),
        "T" => RowChange::whole(Op::Truncate, None),
        "U" => {
            let (before, after) = (event.get("before"), Object::parse(required(event, "after")?)?);
            let row = before.map(Object::parse).transpose()?.unwrap_or_default().overlaid(&after).spell();
            RowChange { op: Op::Update, row: Some(row.into()), before: before.map(Cow::Borrowed), is_partial: true }
        }
        other => return Err(unknown("op_type", other)),
    };
    let table = event.text("table").map(Cow::into_owned);
    Ok(Event { table, key: names(event.get("primary_keys")), changes: vec![change] })
}

/// The field by which Debezium's `ExtractNewRecordState` can mark a delete.
pub const DELETED: &str = "__deleted";

/// Debezium's events keep their placeholders when they are flattened.
pub fn upsert<'a>(row: &'a str, placeholder: &Placeholder) -> Result<Event<'a>, Fault> {
    let is_deleted = matches!(Object::parse(row)?.get(DELETED), Some("true" | "\"true\""));
    let change = match placeholder.remove_from(row)? {
        row if is_deleted => RowChange { op: Op::Delete, row: None, before: Some(row), is_partial: false },
        row @ Cow::Owned(_) => RowChange { op: Op::Update, row: Some(row), before: None, is_partial: true },
        _ => RowChange::whole(Op::Upsert, Some(row)),
    };
    Ok(Event { changes: vec![change], ..Event::default() })
}
