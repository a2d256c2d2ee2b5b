//! What Debezium's events and upserts mean, whether they are read from JSON's text or from decoded columns.

use landfall_core::record::changes::Op;
use landfall_core::record::text::excerpt;

use crate::decode::fault::Fault;

/// The field by which Debezium's `ExtractNewRecordState` can mark a delete.
pub const DELETED: &str = "__deleted";

pub fn unknown(name: &str, value: &str) -> Fault {
    Fault::new(format_args!("`{}` is no known `{name}`", excerpt(value)))
}

pub fn missing(name: &str) -> Fault {
    Fault::new(format_args!("the change has no `{name}`"))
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

/// Outside its replica identity, PostgreSQL's `before` has a stand-in for each value that cannot be null, and a delete would
/// remove another row. `in_record` are the fields of the record's key, and `value` gives the text of a column of `key`.
pub fn check_deleted_key<'a>(
    key: impl IntoIterator<Item = &'a String>,
    in_record: &[String],
    value: impl Fn(&str) -> Option<String>,
) -> Result<(), Fault> {
    let others = key.into_iter().filter(|name| !in_record.iter().any(|own| own.eq_ignore_ascii_case(name)));
    let mut values = others.filter_map(|name| Some((name, value(name)?)));
    values.find(|(_, value)| matches!(&**value, "" | "0" | "0.0" | "false")).map_or(Ok(()), |(name, value)| {
        Err(Fault::new(format_args!(
            "`{name}` is not in the record's key, and the delete's `{value}` may stand for a value that the database has not \
             logged; make it part of Debezium's `message.key.columns` and of the table's replica identity"
        )))
    })
}

/// What a value does whose [`DELETED`] has the text `mark`. Debezium's events keep their placeholders when they are flattened.
pub fn upsert_op(mark: Option<&str>, has_placeholder: bool) -> Op {
    match (mark, has_placeholder) {
        (Some("true"), _) => Op::Delete,
        (_, true) => Op::Update,
        (_, false) => Op::Upsert,
    }
}

/// A key without fields may be some other spelling, such as Kafka Connect's `Struct{id=1}`.
pub fn check_plain_key(column: &str, key: &str, value: &str) -> Result<(), Fault> {
    (key == value).then_some(()).ok_or_else(|| {
        Fault::new(format_args!("the record's key is `{}`, but its `{column}` is `{}`", excerpt(key), excerpt(value)))
    })
}
