//! A put, written straight from its columns. The generated client would allocate for every cell and field name.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use landfall_net::thrift::value::begin_field;
use thrift::protocol::{TListIdentifier, TMapIdentifier, TOutputProtocol, TType};

/// Rows to put, as columns of one length.
#[derive(Clone)]
pub struct Puts {
    pub keys: BinaryArray,
    /// `family:qualifier`, and the values. A null is an empty cell, as in Storm.
    pub cells: Vec<(Arc<[u8]>, BinaryArray)>,
}

impl Puts {
    /// At most what a call takes besides its rows.
    pub const CALL_OVERHEAD: usize = 1024;

    /// What each of `rows` takes in a call. Their first column holds the keys, and the others are named after their cells.
    pub fn row_bytes(rows: &RecordBatch) -> impl Fn(usize) -> usize {
        const ROW_OVERHEAD: usize = 16;
        const CELL_OVERHEAD: usize = 23;
        let columns = Vec::from_iter(rows.columns().iter().map(|column| column.as_binary::<i32>()));
        let cells = rows.schema_ref().fields().iter().skip(1).map(|field| CELL_OVERHEAD + field.name().len());
        let fixed = ROW_OVERHEAD + cells.sum::<usize>();
        move |row| fixed + columns.iter().map(|column| column.value_length(row) as usize).sum::<usize>()
    }

    /// The arguments of `mutateRowsTs`: the table, a `BatchMutation` for each row, the timestamp, and no attributes.
    pub(super) fn write(&self, table: &str, timestamp: i64, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        bytes_field(output, 1, table.as_bytes())?;
        begin_structs(output, 2, self.keys.len())?;
        (0..self.keys.len()).try_for_each(|row| self.write_row(row, output))?;
        begin_field(output, 3, TType::I64)?;
        output.write_i64(timestamp)?;
        begin_field(output, 4, TType::Map)?;
        output.write_map_begin(&TMapIdentifier::new(TType::String, TType::String, 0))?;
        output.write_field_stop()
    }

    /// The key, and a `Mutation` for each cell: `isDelete`, its column, its value, and `writeToWAL`.
    fn write_row(&self, row: usize, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        bytes_field(output, 1, self.keys.value(row))?;
        begin_structs(output, 2, self.cells.len())?;
        for (column, values) in &self.cells {
            bool_field(output, 1, false)?;
            bytes_field(output, 2, column)?;
            bytes_field(output, 3, if values.is_valid(row) { values.value(row) } else { &[] })?;
            bool_field(output, 4, true)?;
            output.write_field_stop()?;
        }
        output.write_field_stop()
    }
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

    use arrow::array::RecordBatch;
    use hbase_thrift::hbase::{BatchMutation, HbaseSyncClient, Mutation, THbaseSyncClient};
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol, TMessageIdentifier, TMessageType};

    use super::*;

    #[test]
    fn it_sends_the_bytes_that_the_generated_client_would() {
        let column = |values: [Option<&str>; 2]| BinaryArray::from_iter(values);
        let cells =
            vec![(b"f:a"[..].into(), column([Some("1"), None])), (b"g:b"[..].into(), column([Some(""), Some("東京")]))];
        let mut ours = TBinaryOutputProtocol::new(Vec::new(), true);
        ours.write_message_begin(&TMessageIdentifier::new("mutateRowsTs", TMessageType::Call, 1)).unwrap();
        Puts { keys: column([Some("x"), Some("y")]), cells }.write("ns:t", 1 << 40, &mut ours).unwrap();

        let cell = |column: &str, value: &str| Mutation::new(false, Vec::from(column), Vec::from(value), true);
        let row = |key: &str, a, b| BatchMutation::new(Vec::from(key), vec![cell("f:a", a), cell("g:b", b)]);
        let mut theirs = Vec::new();
        let no_answer = TBinaryInputProtocol::new(std::io::empty(), true);
        HbaseSyncClient::new(no_answer, TBinaryOutputProtocol::new(&mut theirs, true))
            .mutate_rows_ts("ns:t".into(), vec![row("x", "1", ""), row("y", "", "東京")], 1 << 40, BTreeMap::new())
            .unwrap_err();
        assert_eq!(ours.transport, theirs);
    }

    #[test]
    fn it_knows_what_a_row_takes() {
        let column = |values: &[&str]| BinaryArray::from_iter_values(values);
        let length = |keys: &[&str], values: &[&str]| {
            let mut output = TBinaryOutputProtocol::new(Vec::new(), true);
            let cells = ["f:a", "g:bc"].map(|name| (name.as_bytes().into(), column(values))).into();
            Puts { keys: column(keys), cells }.write("t", 0, &mut output).unwrap();
            output.transport.len()
        };
        let columns = [("key", "x"), ("f:a", "123"), ("g:bc", "123")];
        let rows =
            RecordBatch::try_from_iter(columns.map(|(name, value)| (name, Arc::new(column(&[value])) as _))).unwrap();
        assert_eq!(Puts::row_bytes(&rows)(0), length(&["x"], &["123"]) - length(&[], &[]));
    }
}
