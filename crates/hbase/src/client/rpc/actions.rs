//! The puts and gets of a `Multi` call, as they go on the wire.

use arrow::array::{Array, BinaryArray};
use landfall_core::varint::write_varint;
use prost::encoding::{WireType, encoded_len_varint, message, uint64};

use super::cell_block::{CellKind, CellName};
use super::messages::{Column, Get, Pair};
use super::servers::Service;
use crate::client::puts::{Puts, TTL_ATTRIBUTE, Timestamps};

/// One action for each row.
pub trait Actions {
    const SERVICE: Service;

    fn len(&self) -> usize;

    fn key(&self, row: usize) -> &[u8];

    /// About how many bytes a row takes in the request, and in the cell block.
    fn usual_sizes(&self) -> [usize; 2];

    /// Writes the row's `Action` as a field of its region's, and its cells into the block.
    fn write(&self, row: usize, index: usize, request: &mut Vec<u8>, cells: &mut Vec<u8>);
}

/// Puts are written straight from their columns, since messages would allocate for every row.
pub struct Mutations<'a> {
    puts: &'a Puts,
    columns: Vec<CellName>,
    deleted_columns: Vec<(CellName, CellKind)>,
    /// The fields that all puts have in common, and those that all deletes have.
    put_fields: Vec<u8>,
    delete_fields: Vec<u8>,
}

pub struct Gets<'a> {
    pub keys: &'a [Vec<u8>],
    pub columns: Vec<Column>,
}

impl<'a> Mutations<'a> {
    /// Unless `table_syncs`, they ask for the WAL. Otherwise they leave it to the table, which may ask for more.
    pub fn new(puts: &'a Puts, table_syncs: bool) -> Self {
        const PUT: u64 = 2;
        const DELETE: u64 = 3;
        const SYNC_WAL: u64 = 3;
        let [mut put_fields, delete_fields] = [PUT, DELETE].map(|kind| {
            let mut fields = Vec::new();
            uint64::encode(2, &kind, &mut fields);
            if !table_syncs {
                uint64::encode(6, &SYNC_WAL, &mut fields);
            }
            if let Timestamps::All(timestamp) = puts.timestamps {
                write_number(4, timestamp as u64, &mut fields);
            }
            fields
        });
        if let Some(ttl) = puts.ttl_bytes() {
            message::encode(5, &Pair::new(TTL_ATTRIBUTE, ttl), &mut put_fields);
        }
        let name = |column: &[u8]| CellName::new(split_column(column));
        let deleted_columns = puts.deletes.iter().flat_map(|deletes| &deletes.columns).map(|column| {
            (name(column), if column.contains(&b':') { CellKind::DeleteColumn } else { CellKind::DeleteFamily })
        });
        let columns = puts.cells.iter().map(|(column, _)| name(column)).collect();
        Self { puts, columns, deleted_columns: deleted_columns.collect(), put_fields, delete_fields }
    }
}

impl Actions for Mutations<'_> {
    const SERVICE: Service = Service::Mutations;

    fn len(&self) -> usize {
        self.puts.keys.len()
    }

    fn key(&self, row: usize) -> &[u8] {
        self.puts.keys.value(row)
    }

    fn usual_sizes(&self) -> [usize; 2] {
        const NUMBERS: usize = 24;
        // A column may be a slice of a longer one.
        let bytes = |column: &BinaryArray| (column.value_offsets()[column.len()] - column.value_offsets()[0]) as usize;
        let (rows, keys) = (self.len().max(1), bytes(&self.puts.keys));
        let cells = self.columns.iter().zip(&self.puts.cells).map(|(name, (_, values))| {
            (rows - values.null_count()) * name.cell_size(keys.div_ceil(rows), 0) + bytes(values)
        });
        [keys / rows + self.put_fields.len() + NUMBERS, cells.sum::<usize>().div_ceil(rows)]
    }

    fn write(&self, row: usize, index: usize, request: &mut Vec<u8>, cells: &mut Vec<u8>) {
        let (key, timestamp) = (self.key(row), self.puts.timestamp(row));
        let (fields, count) = if self.puts.is_delete(row) {
            self.deleted_columns.iter().for_each(|(name, kind)| name.write_cell(key, timestamp, *kind, &[], cells));
            (&self.delete_fields, self.deleted_columns.len())
        } else {
            let mut count = 0;
            for (column, value) in self.puts.cells_of(row) {
                self.columns[column].write_cell(key, timestamp, CellKind::Put, value, cells);
                count += 1;
            }
            (&self.put_fields, count)
        };
        let (own_time, count) =
            (matches!(self.puts.timestamps, Timestamps::Each(_)).then_some(timestamp as u64), count as u64);
        let length = field_length(key.len()) + own_time.map_or(0, number_length) + number_length(count) + fields.len();
        begin_action(index, field_length(length), request);
        begin_field(2, length, request);
        // The server could take the key from the cells. With it, the server refuses cells that are another row's.
        begin_field(1, key.len(), request);
        request.extend_from_slice(key);
        if let Some(timestamp) = own_time {
            write_number(4, timestamp, request);
        }
        write_number(8, count, request);
        request.extend_from_slice(fields);
    }
}

impl Actions for Gets<'_> {
    const SERVICE: Service = Service::Regions;

    fn len(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, row: usize) -> &[u8] {
        &self.keys[row]
    }

    fn usual_sizes(&self) -> [usize; 2] {
        [self.keys.first().map_or(0, Vec::len), 0]
    }

    fn write(&self, row: usize, index: usize, request: &mut Vec<u8>, _: &mut Vec<u8>) {
        let get = Get { row: self.keys[row].clone(), columns: self.columns.clone() };
        begin_action(index, message::encoded_len(3, &get), request);
        message::encode(3, &get, request);
    }
}

/// Into its family and its qualifier.
pub fn split_column(name: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = name.splitn(2, |&byte| byte == b':');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// `length` is that of the field which says what to do.
#[inline]
fn begin_action(index: usize, length: usize, output: &mut Vec<u8>) {
    begin_field(3, number_length(index as u64) + length, output);
    write_number(1, index as u64, output);
}

// All fields here have a number below 16, so their key is one byte.

fn field_length(content: usize) -> usize {
    number_length(content as u64) + content
}

fn number_length(number: u64) -> usize {
    1 + encoded_len_varint(number)
}

#[inline]
fn begin_field(field: u8, content: usize, output: &mut Vec<u8>) {
    output.push(field << 3 | WireType::LengthDelimited as u8);
    write_varint(content as u128, output);
}

#[inline]
fn write_number(field: u8, number: u64, output: &mut Vec<u8>) {
    output.push(field << 3 | WireType::Varint as u8);
    write_varint(number.into(), output);
}

/// Spares a copy of what `write` appends: its length is filled in afterwards, padded to five bytes as Protobuf allows.
pub fn write_long_field(field: u8, output: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    output.extend_from_slice(&[field << 3 | WireType::LengthDelimited as u8, 0x80, 0x80, 0x80, 0x80, 0]);
    let start = output.len();
    write(output);
    let length = output.len() - start;
    for (byte, shift) in output[start - 5..start].iter_mut().zip((0..).step_by(7)) {
        *byte |= (length >> shift) as u8 & 0x7f;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_of_a_batch_reserves_only_for_its_own_rows() {
        let sizes = |column: BinaryArray| {
            let cells = vec![(b"f:q"[..].into(), column.clone())];
            let puts = Puts { keys: column, cells, timestamps: Timestamps::All(7), ttl: None, deletes: None };
            Mutations::new(&puts, true).usual_sizes()
        };
        let column = |rows: usize| BinaryArray::from_iter_values(vec![b"value"; rows]);
        assert_eq!(sizes(column(1000).slice(5, 1)), sizes(column(1)));
    }
}
