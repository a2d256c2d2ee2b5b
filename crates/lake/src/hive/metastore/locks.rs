//! Requests for locks, on tables and on made-up names.

use landfall_core::error::{Error, Result};
use landfall_net::fields;
use landfall_net::thrift::value::{Reply, Value};

use super::Lock;
use super::name::TableName;

/// Lock names are not checked against the catalogue, so this database need not exist.
pub const NAMED_LOCKS_DATABASE: &str = "landfall_fence";
/// The width of the columns that hold a label and a lock's name.
const MAX_NAME_CHARS: usize = 128;

pub const LOCK_SHARED_READ: i32 = 1;
pub const LOCK_SHARED_WRITE: i32 = 2;
const LOCK_EXCLUSIVE: i32 = 3;
pub const LOCK_EXCL_WRITE: i32 = 4;
const LEVEL_TABLE: i32 = 2;
pub const OPERATION_SELECT: i32 = 1;
pub const OPERATION_INSERT: i32 = 2;
pub const OPERATION_UPDATE: i32 = 3;
const OPERATION_NO_TXN: i32 = 6;
const LOCK_ACQUIRED: i64 = 1;
const LOCK_WAITING: i64 = 2;

pub fn read_lock(reply: Reply) -> thrift::Result<Lock> {
    let (id, state, reason) = reply.returned(|lock| Some((lock.int(1)?, lock.int(2)?, lock.text(3))))?;
    match state {
        LOCK_ACQUIRED | LOCK_WAITING => Ok(Lock { id, acquired: state == LOCK_ACQUIRED }),
        _ => Err(reason.unwrap_or_else(|| "the lock was refused".to_owned()).into()),
    }
}

pub fn table_lock(table: &TableName, kind: i32, operation: i32, is_partitioned: bool) -> Value {
    // Field 7 is `isTransactional`. Were it false, an aborted write would turn visible.
    fields! { 1: kind, 2: LEVEL_TABLE, 3: &table.database, 4: &table.name, 6: operation, 7: true, 8: is_partitioned }
}

pub fn name_lock(name: &str) -> Result<Value> {
    let (database, name) = locked_table(name)?;
    Ok(fields! { 1: LOCK_EXCLUSIVE, 2: LEVEL_TABLE, 3: database, 4: name, 6: OPERATION_NO_TXN, 7: false })
}

pub fn locked_table(name: &str) -> Result<(&str, String)> {
    let (database, name) = name.split_once('.').unwrap_or((NAMED_LOCKS_DATABASE, name));
    Ok((database, fitting(name)?.to_lowercase()))
}

/// Some databases behind a metastore would cut a longer name, and two names could become one.
pub fn fitting(name: &str) -> Result<&str> {
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(Error::setup(format_args!(
            "`{name}` is longer than the {MAX_NAME_CHARS} characters that the metastore keeps; use shorter names"
        )));
    }
    Ok(name)
}
