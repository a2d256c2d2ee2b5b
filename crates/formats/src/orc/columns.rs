//! A schema as ORC's list of columns, and a stripe of them as bytes.
//!
//! ORC numbers the nodes of a type tree in preorder, and each is a column.

use arrow::array::Array;
use arrow::datatypes::{DataType, Field};
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::{TIMESTAMP, children, column_type, hive_type, max_chars};
use orc_rust::proto;
use orc_rust::proto::r#type::Kind;
use prost::Message;

use super::codec::Compression;
use super::column::Column;
use super::statistics::Statistics;

/// Enough for most stripes' footers, so that adding one does not double the buffer.
const FOOTER_ROOM: usize = 4 << 10;

pub struct Columns {
    compression: Compression,
    pub types: Vec<proto::Type>,
    file: Vec<Statistics>,
    /// Empty between stripes, so that an idle file is small.
    stripe: Vec<Column>,
}

/// What describes a stripe's bytes.
pub struct Stripe {
    pub index_length: u64,
    pub footer: proto::StripeFooter,
    pub statistics: proto::StripeStatistics,
}

impl Columns {
    pub fn new(root: &Field, compression: Compression) -> Result<Self> {
        let mut columns = Self { compression, types: Vec::new(), file: Vec::new(), stripe: Vec::new() };
        columns.add("", root)?;
        Ok(columns)
    }

    fn add(&mut self, name: &str, field: &Field) -> Result<u32> {
        let Some(orc_type) = type_of(field) else {
            let found = hive_type(field.data_type());
            return Err(Error::setup(format_args!(
                "ORC cannot hold `{name}`, of type {found}; cast it to a Hive type"
            )));
        };
        let (id, is_struct) = (self.types.len(), orc_type.kind() == Kind::Struct);
        self.types.push(orc_type);
        self.file.push(Statistics::default());
        for child in children(field.data_type()) {
            let child_id = self.add(if is_struct { child.name() } else { name }, child)?;
            self.types[id].subtypes.push(child_id);
        }
        Ok(id as u32)
    }

    /// Ends the open row group, or starts a stripe.
    pub fn start_group(&mut self) {
        if self.stripe.is_empty() {
            self.stripe = self.types.iter().map(|orc_type| Column::new(orc_type, self.compression)).collect();
        } else {
            self.stripe.iter_mut().for_each(Column::next_group);
        }
    }

    /// Writes column `id` and those below it.
    pub fn write(&mut self, id: usize, array: &dyn Array) -> Result<()> {
        for (index, child) in self.stripe[id].write(array)?.iter().enumerate() {
            self.write(self.types[id].subtypes[index] as usize, child)?;
        }
        Ok(())
    }

    pub fn held(&self) -> usize {
        self.stripe.iter().map(Column::held).sum()
    }

    pub fn estimate(&self) -> usize {
        self.stripe.iter().map(Column::estimate).sum()
    }

    /// Appends the indexes of all columns, and then their data.
    pub fn end_stripe(&mut self, output: &mut Vec<u8>) -> Stripe {
        // Without a zone, each reader would take its own.
        let mut footer = proto::StripeFooter { writer_timezone: Some("UTC".to_owned()), ..Default::default() };
        let (mut statistics, mut data, start) = (proto::StripeStatistics::default(), Vec::new(), output.len());
        let mut describe = |id: usize, kind: proto::stream::Kind, length: usize| {
            let (kind, column, length) = (Some(kind.into()), Some(id as u32), Some(length as u64));
            footer.streams.push(proto::Stream { kind, column, length });
        };
        for (id, column) in std::mem::take(&mut self.stripe).into_iter().enumerate() {
            let (encoding, streams, groups) = column.finish();
            let (mut index, mut stripe) = (proto::RowIndex::default(), Statistics::default());
            for (number, group) in groups.iter().enumerate() {
                let positions = streams.iter().filter_map(|stream| stream.positions.get(number)).flatten();
                let statistics = Some(group.to_proto(&self.types[id]));
                index.entry.push(proto::RowIndexEntry { positions: positions.copied().collect(), statistics });
                stripe.merge(group);
            }
            let before = output.len();
            self.compression.compress(&index.encode_to_vec(), output);
            describe(id, proto::stream::Kind::RowIndex, output.len() - before);
            data.extend(streams.into_iter().map(|stream| (id, stream.kind, stream.finish())));
            footer.columns.push(encoding);
            statistics.col_stats.push(stripe.to_proto(&self.types[id]));
            self.file[id].merge(&stripe);
        }
        let index_length = (output.len() - start) as u64;
        let mut parts = vec![std::mem::take(output)];
        for (id, kind, bytes) in data {
            describe(id, kind, bytes.len());
            parts.push(bytes);
        }
        *output = join(parts);
        Stripe { index_length, footer, statistics }
    }

    pub fn file_statistics(&self) -> Vec<proto::ColumnStatistics> {
        self.file.iter().zip(&self.types).map(|(statistics, orc_type)| statistics.to_proto(orc_type)).collect()
    }
}

/// Joins them in the memory of the longest, since a fresh page costs more than moving its bytes.
fn join(mut parts: Vec<Vec<u8>>) -> Vec<u8> {
    let Some(longest) = (0..parts.len()).max_by_key(|&place| parts[place].len()) else { return Vec::new() };
    let length = |parts: &[Vec<u8>]| parts.iter().map(Vec::len).sum::<usize>();
    let mut joined = std::mem::take(&mut parts[longest]);
    let (own, before, after) = (joined.len(), length(&parts[..longest]), parts.split_off(longest));
    joined.reserve_exact(before + length(&after) + FOOTER_ROOM);
    joined.resize(before + own, 0);
    joined.copy_within(..own, before);
    let mut start = 0;
    for part in parts {
        joined[start..start + part.len()].copy_from_slice(&part);
        start += part.len();
    }
    after.into_iter().for_each(|part| joined.extend(part));
    joined
}

/// Without the ids of its subtypes.
fn type_of(field: &Field) -> Option<proto::Type> {
    let mut orc_type = proto::Type::default();
    let kind = match field.data_type() {
        DataType::Boolean => Kind::Boolean,
        DataType::Int8 => Kind::Byte,
        DataType::Int16 => Kind::Short,
        DataType::Int32 => Kind::Int,
        DataType::Int64 => Kind::Long,
        DataType::Float32 => Kind::Float,
        DataType::Float64 => Kind::Double,
        &DataType::Decimal128(precision, scale @ 0..) => {
            (orc_type.precision, orc_type.scale) = (Some(precision.into()), Some(scale as u32));
            Kind::Decimal
        }
        DataType::Utf8 if let Some(length) = max_chars(field) => {
            orc_type.maximum_length = Some(length as u32);
            if column_type(field).starts_with("char") { Kind::Char } else { Kind::Varchar }
        }
        DataType::Utf8 => Kind::String,
        DataType::Binary => Kind::Binary,
        DataType::Date32 => Kind::Date,
        DataType::List(_) => Kind::List,
        DataType::Map(..) => Kind::Map,
        DataType::Struct(members) => {
            orc_type.field_names = members.iter().map(|member| member.name().clone()).collect();
            Kind::Struct
        }
        other if *other == TIMESTAMP => Kind::Timestamp,
        _ => return None,
    };
    orc_type.set_kind(kind);
    Some(orc_type)
}

/// Whether two types differ in no more than names and nullability.
pub fn are_alike(a: &DataType, b: &DataType) -> bool {
    let (these, those) = (children(a), children(b));
    let is_same_kind = if a.is_nested() { std::mem::discriminant(a) == std::mem::discriminant(b) } else { a == b };
    is_same_kind
        && these.len() == those.len()
        && these.iter().zip(those).all(|(this, that)| are_alike(this.data_type(), that.data_type()))
}
