//! A put, written straight from its columns. The generated client would allocate for every cell and field name.

use hbase_thrift::hbase::IOError;
use landfall_net::thrift::value::begin_field;
use thrift::protocol::{
    TInputProtocol, TListIdentifier, TMapIdentifier, TMessageIdentifier, TMessageType, TOutputProtocol,
    TStructIdentifier, TType, verify_expected_service_call,
};

use crate::client::puts::{Puts, TTL_ATTRIBUTE};

pub const METHOD: &str = "mutateRowsTs";

/// Puts those of the rows, which share a timestamp. Returns the message of the exception that HBase throws, if any.
pub fn call(
    mut input: impl TInputProtocol,
    mut output: impl TOutputProtocol,
    table: &str,
    puts: &Puts,
    rows: &[usize],
) -> thrift::Result<Option<String>> {
    output.write_message_begin(&TMessageIdentifier::new(METHOD, TMessageType::Call, 1))?;
    write_arguments(&mut output, table, puts, rows)?;
    output.flush()?;

    let message = input.read_message_begin()?;
    verify_expected_service_call(METHOD, &message.name)?;
    if message.message_type == TMessageType::Exception {
        return Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into());
    }
    input.read_struct_begin()?;
    let mut thrown = None;
    // The other exception, `IllegalArgument`, has its message in the same field.
    while input.read_field_begin()?.field_type != TType::Stop {
        thrown = Some(IOError::read_from_in_protocol(&mut input)?.message.unwrap_or_default());
    }
    Ok(thrown)
}

/// The table, a `BatchMutation` for each row, the timestamp, and the attributes.
fn write_arguments<O: TOutputProtocol>(output: &mut O, table: &str, puts: &Puts, rows: &[usize]) -> thrift::Result<()> {
    write_struct(output, |output| {
        bytes_field(output, 1, table.as_bytes())?;
        begin_structs(output, 2, rows.len())?;
        rows.iter().try_for_each(|&row| write_row(output, puts, row))?;
        begin_field(output, 3, TType::I64)?;
        output.write_i64(rows.first().map_or(0, |&row| puts.timestamp(row)))?;
        begin_field(output, 4, TType::Map)?;
        output.write_map_begin(&TMapIdentifier::new(TType::String, TType::String, puts.ttl.is_some().into()))?;
        let Some(ttl) = puts.ttl_bytes() else { return Ok(()) };
        output.write_string(TTL_ATTRIBUTE)?;
        output.write_bytes(&ttl)
    })
}

/// The key, and a `Mutation` for each cell.
fn write_row<O: TOutputProtocol>(output: &mut O, puts: &Puts, row: usize) -> thrift::Result<()> {
    write_struct(output, |output| {
        bytes_field(output, 1, puts.keys.value(row))?;
        if let Some(columns) = puts.deleted(row) {
            begin_structs(output, 2, columns.len())?;
            return columns.iter().try_for_each(|column| write_mutation(output, true, column, b""));
        }
        begin_structs(output, 2, puts.cells_of(row).count())?;
        puts.cells_of(row).try_for_each(|(column, value)| write_mutation(output, false, &puts.cells[column].0, value))
    })
}

/// The last field is `writeToWAL`.
fn write_mutation<O: TOutputProtocol>(
    output: &mut O,
    is_delete: bool,
    column: &[u8],
    value: &[u8],
) -> thrift::Result<()> {
    write_struct(output, |output| {
        bool_field(output, 1, is_delete)?;
        bytes_field(output, 2, column)?;
        bytes_field(output, 3, value)?;
        bool_field(output, 4, true)
    })
}

fn write_struct<O: TOutputProtocol>(
    output: &mut O,
    write_fields: impl FnOnce(&mut O) -> thrift::Result<()>,
) -> thrift::Result<()> {
    output.write_struct_begin(&TStructIdentifier { name: String::new() })?;
    write_fields(output)?;
    output.write_field_stop()?;
    output.write_struct_end()
}

fn bool_field(output: &mut impl TOutputProtocol, id: i16, value: bool) -> thrift::Result<()> {
    begin_field(output, id, TType::Bool)?;
    output.write_bool(value)
}

fn bytes_field(output: &mut impl TOutputProtocol, id: i16, value: &[u8]) -> thrift::Result<()> {
    begin_field(output, id, TType::String)?;
    output.write_bytes(value)
}

fn begin_structs(output: &mut impl TOutputProtocol, id: i16, count: usize) -> thrift::Result<()> {
    begin_field(output, id, TType::List)?;
    output.write_list_begin(&TListIdentifier::new(TType::Struct, count as i32))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::empty;
    use std::time::Duration;

    use arrow::array::BinaryArray;
    use hbase_thrift::hbase::{BatchMutation, HbaseSyncClient, Mutation, THbaseSyncClient};
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol, TCompactOutputProtocol};

    use super::*;
    use crate::client::Timestamps;

    fn ours(output: impl TOutputProtocol, rows: &[usize]) {
        let column = |values: [Option<&str>; 2]| BinaryArray::from_iter(values);
        let cells =
            vec![(b"f:a"[..].into(), column([Some("1"), None])), (b"g:b"[..].into(), column([Some(""), Some("東京")]))];
        let (timestamps, ttl) = (Timestamps::All(1 << 40), Some(Duration::from_millis(7)));
        let puts = Puts { keys: column([Some("x"), Some("y")]), cells, timestamps, ttl, deletes: None };
        call(TBinaryInputProtocol::new(empty(), true), output, "ns:t", &puts, rows).unwrap_err();
    }

    fn generated(output: impl TOutputProtocol) {
        let cell = |column: &str, value: &str| Mutation::new(false, Vec::from(column), Vec::from(value), true);
        let rows = vec![
            BatchMutation::new(Vec::from("x"), vec![cell("f:a", "1"), cell("g:b", "")]),
            BatchMutation::new(Vec::from("y"), vec![cell("g:b", "東京")]),
        ];
        let attributes = BTreeMap::from([(Vec::from("_ttl"), Vec::from(7_i64.to_be_bytes()))]);
        HbaseSyncClient::new(TBinaryInputProtocol::new(empty(), true), output)
            .mutate_rows_ts("ns:t".into(), rows, 1 << 40, attributes)
            .unwrap_err();
    }

    #[test]
    fn it_sends_the_bytes_that_the_generated_client_would() {
        let (mut own, mut theirs) = (Vec::new(), Vec::new());
        ours(TBinaryOutputProtocol::new(&mut own, true), &[0, 1]);
        ours(TCompactOutputProtocol::new(&mut own), &[0, 1]);
        generated(TBinaryOutputProtocol::new(&mut theirs, true));
        generated(TCompactOutputProtocol::new(&mut theirs));
        assert_eq!(own, theirs);
    }

    #[test]
    fn the_overheads_are_what_a_row_takes() {
        let length = |rows: &[usize]| {
            let mut bytes = Vec::new();
            ours(TBinaryOutputProtocol::new(&mut bytes, true), rows);
            bytes.len()
        };
        assert_eq!(length(&[0]) - length(&[]), Puts::ROW_OVERHEAD + 2 * Puts::CELL_OVERHEAD + "xf:a1g:b".len());
    }
}
