//! The puts and gets of a `Multi` call, as they go on the wire.

use std::sync::Arc;

use arrow::array::Array;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, message, uint64};

use super::messages::{Column, Get, Pair};
use crate::client::puts::{Puts, TTL_ATTRIBUTE};

/// One action for each row.
pub trait Actions {
    fn len(&self) -> usize;

    fn key(&self, row: usize) -> &[u8];

    /// Writes the field of an `Action` that says what to do with the row.
    fn write(&self, row: usize, output: &mut Vec<u8>);
}

/// Puts are written straight from their columns, since messages would allocate for every cell.
pub struct Mutations<'a> {
    puts: &'a Puts,
    /// Each column's family and qualifier, as fields.
    columns: Vec<(Vec<u8>, Vec<u8>)>,
    /// The fields that all puts have in common.
    common: Vec<u8>,
    /// The one of those that deletes have too.
    durability: Vec<u8>,
}

pub struct Gets<'a> {
    pub keys: &'a [Vec<u8>],
    pub columns: Vec<Column>,
}

impl<'a> Mutations<'a> {
    /// Unless `table_syncs`, they ask for the WAL. Otherwise they leave it to the table, which may ask for more.
    pub fn new(puts: &'a Puts, table_syncs: bool) -> Self {
        const PUT: u64 = 2;
        const SYNC_WAL: u64 = 3;
        let mut common = Vec::new();
        uint64::encode(2, &PUT, &mut common);
        if let Some(ttl) = puts.ttl_bytes() {
            message::encode(5, &Pair::new(TTL_ATTRIBUTE, ttl), &mut common);
        }
        let mut durability = Vec::new();
        if !table_syncs {
            uint64::encode(6, &SYNC_WAL, &mut durability);
        }
        common.extend_from_slice(&durability);
        let as_field = |bytes: &[u8]| {
            let mut field = Vec::new();
            write_bytes(1, bytes, &mut field);
            field
        };
        let columns = puts.cells.iter().map(|(name, _)| split_column(name));
        let columns = columns.map(|(family, qualifier)| (as_field(family), as_field(qualifier))).collect();
        Self { puts, columns, common, durability }
    }

    /// The same fields as a put has, with a mark in each `QualifierValue` in place of the value.
    fn write_delete(&self, row: usize, columns: &[Arc<[u8]>], output: &mut Vec<u8>) {
        const DELETE: u64 = 3;
        const ALL_VERSIONS: u64 = 1;
        const FAMILY: u64 = 2;
        let (mut mutation, timestamp) = (Vec::new(), self.puts.timestamp(row) as u64);
        write_bytes(1, self.key(row), &mut mutation);
        uint64::encode(2, &DELETE, &mut mutation);
        uint64::encode(4, &timestamp, &mut mutation);
        mutation.extend_from_slice(&self.durability);
        for name in columns {
            let ((family, qualifier), mut outer, mut inner) = (split_column(name), Vec::new(), Vec::new());
            write_bytes(1, qualifier, &mut inner);
            uint64::encode(3, &timestamp, &mut inner);
            uint64::encode(4, if name.contains(&b':') { &ALL_VERSIONS } else { &FAMILY }, &mut inner);
            write_bytes(1, family, &mut outer);
            write_bytes(2, &inner, &mut outer);
            write_bytes(3, &outer, &mut mutation);
        }
        write_bytes(2, &mutation, output);
    }

    /// Of a cell's `ColumnValue`, and of the `QualifierValue` in that.
    fn lengths(&self, column: usize, value: &[u8]) -> (usize, usize) {
        let (family, qualifier) = &self.columns[column];
        let inner = qualifier.len() + field_length(value.len());
        (family.len() + field_length(inner), inner)
    }
}

impl Actions for Mutations<'_> {
    fn len(&self) -> usize {
        self.puts.keys.len()
    }

    fn key(&self, row: usize) -> &[u8] {
        self.puts.keys.value(row)
    }

    fn write(&self, row: usize, output: &mut Vec<u8>) {
        if let Some(columns) = self.puts.deleted(row) {
            return self.write_delete(row, columns, output);
        }
        let (key, timestamp) = (self.key(row), self.puts.timestamp(row) as u64);
        let cells = self.puts.cells_of(row).map(|(column, value)| field_length(self.lengths(column, value).0));
        let length = field_length(key.len()) + 1 + encoded_len_varint(timestamp) + self.common.len();
        begin_field(2, length + cells.sum::<usize>(), output);
        write_bytes(1, key, output);
        uint64::encode(4, &timestamp, output);
        output.extend_from_slice(&self.common);
        for (column, value) in self.puts.cells_of(row) {
            let ((family, qualifier), (outer, inner)) = (&self.columns[column], self.lengths(column, value));
            begin_field(3, outer, output);
            output.extend_from_slice(family);
            begin_field(2, inner, output);
            output.extend_from_slice(qualifier);
            write_bytes(2, value, output);
        }
    }
}

impl Actions for Gets<'_> {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, row: usize) -> &[u8] {
        &self.keys[row]
    }

    fn write(&self, row: usize, output: &mut Vec<u8>) {
        message::encode(3, &Get { row: self.keys[row].clone(), columns: self.columns.clone() }, output);
    }
}

/// Into its family and its qualifier.
pub fn split_column(name: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = name.splitn(2, |&byte| byte == b':');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// For a field whose number is below 16.
fn field_length(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn begin_field(field: u32, content: usize, output: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, output);
    encode_varint(content as u64, output);
}

pub fn write_bytes(field: u32, bytes: &[u8], output: &mut Vec<u8>) {
    begin_field(field, bytes.len(), output);
    output.extend_from_slice(bytes);
}

/// Spares a copy of what `write` appends: its length is filled in afterwards, padded to five bytes as Protobuf allows.
pub fn write_long_field(field: u32, output: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    encode_key(field, WireType::LengthDelimited, output);
    output.extend_from_slice(&[0x80, 0x80, 0x80, 0x80, 0]);
    let start = output.len();
    write(output);
    let length = output.len() - start;
    for (byte, shift) in output[start - 5..start].iter_mut().zip((0..).step_by(7)) {
        *byte |= (length >> shift) as u8 & 0x7f;
    }
}
