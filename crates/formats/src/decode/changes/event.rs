//! What one JSON record says, in each program's words.

use std::borrow::Cow;

use landfall_core::record::changes::Op;

use super::ddl::{Truncated, truncated_by};
use super::object::{Object, items, text_of};
use super::placeholder::Placeholder;
use super::rules::{DELETED, check_debezium_notice, debezium_op, missing, unknown, upsert_op};
use crate::decode::fault::Fault;

/// A heartbeat, the mark of a transaction, or a change of schema has no changes.
#[derive(Default)]
pub struct Event<'a> {
    /// With its database before it, if the format names it.
    pub table: Option<String>,
    /// The primary key's columns, if it lists them.
    pub key: Option<Vec<String>>,
    pub changes: Vec<RowChange<'a>>,
    /// Instead of `changes`.
    pub truncated: Vec<Truncated>,
}

/// Its rows are JSON objects.
pub struct RowChange<'a> {
    pub op: Op,
    /// As the change leaves it, or as it was if it is deleted.
    pub row: Option<Cow<'a, str>>,
    pub before: Option<Cow<'a, str>>,
    pub omitted: Omitted,
}

/// What has become of a column that a change's row lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Omitted {
    Null,
    Unchanged,
    /// It is unchanged, unless it has an old value. Then it is null, which Maxwell can be set to leave out. But if the row
    /// lacks even its key, the old values are a minimal row image, and name no change.
    UnlessOld,
}

impl<'a> RowChange<'a> {
    pub fn whole(op: Op, row: Option<&'a str>) -> Self {
        let row = row.map(Cow::Borrowed);
        Self { op, before: row.clone().filter(|_| op == Op::Delete), row, omitted: Omitted::Null }
    }

    /// From the new row, and the old values of the columns that have changed.
    fn from_old_values(row: &'a str, old: Option<&'a str>) -> Result<Self, Fault> {
        let old = old.filter(|&old| old != "null").map(Object::parse).transpose()?.unwrap_or_default();
        let before = Object::parse(row)?.overlaid(&old).spell();
        Ok(Self { op: Op::Update, row: Some(row.into()), before: Some(before.into()), omitted: Omitted::UnlessOld })
    }
}

impl Event<'_> {
    fn truncate(table: Option<String>) -> Self {
        Self { truncated: vec![Truncated::Table(table.unwrap_or_default())], ..Self::default() }
    }

    /// A statement of MySQL's, which truncates what its text says, and also those that the record `names`.
    fn statement(event: &Object<'_>, names: impl IntoIterator<Item = Truncated>) -> Self {
        let [sql, database] = ["sql", "database"].map(|name| event.text(name).unwrap_or_default());
        let truncated = truncated_by(&sql, &database).map(|found| found.into_iter().chain(names).collect());
        Self { truncated: truncated.unwrap_or_default(), ..Self::default() }
    }
}

fn required<'a>(event: &Object<'a>, name: &str) -> Result<&'a str, Fault> {
    event.get(name).ok_or_else(|| missing(name))
}

fn not_of(program: &str, name: &str) -> Fault {
    Fault::new(format_args!("it has no `{name}`, so it is no change that {program} wrote; check `spout.changes`"))
}

fn names(list: Option<&str>) -> Option<Vec<String>> {
    items(list?).ok()?.into_iter().map(|name| text_of(name).map(Cow::into_owned)).collect()
}

fn qualified(event: &Object<'_>) -> Option<String> {
    let table = event.text("table")?;
    Some(event.text("database").map_or_else(|| table.to_string(), |database| format!("{database}.{table}")))
}

pub fn debezium<'a>(event: &Object<'a>, placeholder: &Placeholder) -> Result<Event<'a>, Fault> {
    let Some(op) = event.text("op") else {
        return check_debezium_notice(|name| event.has(name), event.0.len()).map(|()| Event::default());
    };
    let Some(op) = debezium_op(&op)? else { return Ok(Event::default()) };
    let before = event.get("before").map(|before| placeholder.remove_from(before)).transpose()?;
    let row = match op {
        Op::Truncate => return Ok(Event::truncate(None)),
        Op::Delete => before.clone(),
        _ => Some(placeholder.remove_from(required(event, "after")?)?),
    };
    let omitted = if matches!(row, Some(Cow::Owned(_))) { Omitted::Unchanged } else { Omitted::Null };
    Ok(Event { changes: vec![RowChange { op, row, before, omitted }], ..Event::default() })
}

pub fn maxwell<'a>(event: &Object<'a>) -> Result<Event<'a>, Fault> {
    let kind = event.text("type").ok_or_else(|| not_of("Maxwell", "type"))?.to_lowercase();
    let whole = |op| Ok::<_, Fault>(Some(RowChange::whole(op, Some(required(event, "data")?))));
    let change = match &*kind {
        "insert" => whole(Op::Insert)?,
        "bootstrap-insert" => whole(Op::Snapshot)?,
        "delete" => whole(Op::Delete)?,
        "update" => Some(RowChange::from_old_values(required(event, "data")?, event.get("old"))?),
        "table-drop" => return Ok(Event::statement(event, qualified(event).map(Truncated::Table))),
        "database-drop" => {
            return Ok(Event::statement(event, event.text("database").map(|name| Truncated::Database(name.into()))));
        }
        "table-alter" => {
            let name = |side: &str| qualified(&Object::parse(event.get(side)?).ok()?);
            let renamed = name("old").zip(name("def")).filter(|(old, new)| old != new);
            return Ok(Event::statement(event, renamed.into_iter().flat_map(<[_; 2]>::from).map(Truncated::Table)));
        }
        "table-create" => return Ok(Event::statement(event, None)),
        _ if ["bootstrap-", "table-", "database-", "heartbeat"].iter().any(|start| kind.starts_with(start)) => None,
        other => return Err(unknown("type", other)),
    };
    let key = names(event.get("primary_key_columns"));
    Ok(Event { table: qualified(event), key, changes: Vec::from_iter(change), ..Event::default() })
}

pub fn canal<'a>(event: &Object<'a>) -> Result<Event<'a>, Fault> {
    let kind = event.text("type").ok_or_else(|| not_of("Canal", "type"))?.to_uppercase();
    let rows = || items(required(event, "data")?);
    let whole = |op| Ok::<_, Fault>(Vec::from_iter(rows()?.into_iter().map(|row| RowChange::whole(op, Some(row)))));
    let changes = match &*kind {
        "TRUNCATE" | "ERASE" | "RENAME" => return Ok(Event::statement(event, qualified(event).map(Truncated::Table))),
        _ if event.get("isDdl") == Some("true") => return Ok(Event::statement(event, None)),
        "INSERT" => whole(Op::Insert)?,
        "INIT" => whole(Op::Snapshot)?,
        "DELETE" => whole(Op::Delete)?,
        "UPDATE" => {
            let old = event.get("old").map(items).transpose()?.unwrap_or_default();
            let rows = rows()?.into_iter().enumerate();
            rows.map(|(index, row)| RowChange::from_old_values(row, old.get(index).copied()))
                .collect::<Result<_, _>>()?
        }
        _ if event.get("data").is_none() => return Ok(Event::statement(event, None)),
        other => return Err(unknown("type", other)),
    };
    Ok(Event { table: qualified(event), key: names(event.get("pkNames")), changes, ..Event::default() })
}

pub fn goldengate<'a>(event: &Object<'a>) -> Result<Event<'a>, Fault> {
    let kind = event.text("op_type").ok_or_else(|| not_of("GoldenGate", "op_type"))?.to_uppercase();
    let table = event.text("table").map(Cow::into_owned);
    let change = match &*kind {
        "I" => RowChange::whole(Op::Insert, Some(required(event, "after")?)),
        "D" => RowChange::whole(Op::Delete, event.get("before")),
        "T" => return Ok(Event::truncate(table)),
        "U" => {
            let (before, after) = (event.get("before"), Object::parse(required(event, "after")?)?);
            let row = before.map(Object::parse).transpose()?.unwrap_or_default().overlaid(&after).spell();
            RowChange {
                op: Op::Update,
                row: Some(row.into()),
                before: before.map(Cow::Borrowed),
                omitted: Omitted::Unchanged,
            }
        }
        other => return Err(unknown("op_type", other)),
    };
    Ok(Event { table, key: names(event.get("primary_keys")), changes: vec![change], ..Event::default() })
}

pub fn upsert<'a>(row: &'a str, placeholder: &Placeholder) -> Result<Event<'a>, Fault> {
    let (mark, row) = (Object::parse(row)?.get(DELETED), placeholder.remove_from(row)?);
    let change = match upsert_op(mark.map(|mark| mark.trim_matches('"')), matches!(row, Cow::Owned(_))) {
        op @ Op::Delete => RowChange { op, row: None, before: Some(row), omitted: Omitted::Null },
        op @ Op::Update => RowChange { op, row: Some(row), before: None, omitted: Omitted::Unchanged },
        op => RowChange { op, row: Some(row), before: None, omitted: Omitted::Null },
    };
    Ok(Event { changes: vec![change], ..Event::default() })
}
