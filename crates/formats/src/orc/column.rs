//! One column of one stripe: Arrow arrays into streams, with statistics for each row group.
//!
//! A null is only a bit in its column's `Present` stream: it has no value there, and nothing at all in the columns below.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, GenericByteArray, StringArray, StringBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::compute::FilterBuilder;
use arrow::datatypes::{
    ArrowPrimitiveType, ByteArrayType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type,
};
use landfall_core::error::Result;
use landfall_core::record::Timestamp;
use landfall_core::record::timestamp::{MILLI, SECOND, TimestampType};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, column_encoding, stream};

use super::codec::Compression;
use super::dictionary::Dictionary;
use super::rle::{self, Sign};
use super::statistics::Statistics;
use super::stream::{Form, Stream};

/// 2015-01-01 00:00:00, from which ORC counts seconds.
const ORC_EPOCH: i64 = 1_420_070_400;

pub struct Column {
    orc_type: proto::Type,
    compression: Compression,
    present: Stream,
    streams: Vec<Stream>,
    /// While there is one, text goes there and the streams stay empty.
    dictionary: Option<Dictionary>,
    /// Of the row groups that have ended, and of the open one.
    groups: Vec<Statistics>,
    group: Statistics,
}

impl Column {
    pub fn new(orc_type: &proto::Type, compression: Compression) -> Self {
        let data = |form| Stream::new(stream::Kind::Data, form, compression);
        let secondary = |sign| Stream::new(stream::Kind::Secondary, Form::Integers(sign), compression);
        let lengths = Stream::new(stream::Kind::Length, Form::Integers(Sign::Unsigned), compression);
        let is_text = matches!(orc_type.kind(), Kind::String | Kind::Varchar | Kind::Char);
        let streams = match orc_type.kind() {
            Kind::Struct => vec![],
            Kind::List | Kind::Map => vec![lengths],
            Kind::Boolean => vec![data(Form::Bits)],
            Kind::Byte => vec![data(Form::Tiny)],
            Kind::Float | Kind::Double => vec![data(Form::Plain)],
            Kind::String | Kind::Varchar | Kind::Char | Kind::Binary => vec![data(Form::Plain), lengths],
            Kind::Decimal => vec![data(Form::Plain), secondary(Sign::Signed)],
            Kind::Timestamp => vec![data(Form::Integers(Sign::Signed)), secondary(Sign::Unsigned)],
            _ => vec![data(Form::Integers(Sign::Signed))],
        };
        let mut column = Self {
            orc_type: orc_type.clone(),
            compression,
            present: Stream::new(stream::Kind::Present, Form::Bits, compression),
            streams,
            dictionary: is_text.then(Dictionary::default),
            groups: Vec::new(),
            group: Statistics::default(),
        };
        column.start_group();
        column
    }

    pub fn next_group(&mut self) {
        self.end_group();
        self.start_group();
    }

    fn start_group(&mut self) {
        self.present.start_group();
        match &mut self.dictionary {
            Some(dictionary) => dictionary.start_group(),
            None => self.streams.iter_mut().for_each(Stream::start_group),
        }
    }

    fn end_group(&mut self) {
        self.groups.push(std::mem::take(&mut self.group));
        if let Some(dictionary) = self.dictionary.take_if(|dictionary| !dictionary.pays())
            && let [data, lengths] = &mut self.streams[..]
        {
            dictionary.spell_out(data, lengths);
        }
    }

    pub fn held(&self) -> usize {
        let streams = self.streams.iter().chain([&self.present]).map(|stream| size_of::<Stream>() + stream.held());
        size_of::<Self>() + streams.sum::<usize>() + self.dictionary.as_ref().map_or(0, Dictionary::held)
    }

    pub fn estimate(&self) -> usize {
        let streams = self.streams.iter().chain([&self.present]).map(Stream::estimate);
        streams.sum::<usize>() + self.dictionary.as_ref().map_or(0, Dictionary::estimate)
    }

    /// The streams are in the order in which the row index lists their positions.
    pub fn finish(mut self) -> (proto::ColumnEncoding, Vec<Stream>, Vec<Statistics>) {
        self.end_group();
        let mut encoding = proto::ColumnEncoding::default();
        encoding.set_kind(match self.orc_type.kind() {
            _ if self.dictionary.is_some() => column_encoding::Kind::DictionaryV2,
            // Only columns with a stream of integers have a version 2.
            Kind::Boolean | Kind::Byte | Kind::Float | Kind::Double | Kind::Struct => column_encoding::Kind::Direct,
            _ => column_encoding::Kind::DirectV2,
        });
        if let Some(dictionary) = self.dictionary {
            encoding.dictionary_size = Some(dictionary.len() as u32);
            self.streams = dictionary.into_streams(self.compression);
        }
        if self.groups.iter().any(|group| group.has_null) {
            self.streams.insert(0, self.present);
        }
        (encoding, self.streams, self.groups)
    }

    /// The array has the column's type. Returns what belongs in the columns below.
    pub fn write(&mut self, array: &dyn Array) -> Result<Vec<ArrayRef>> {
        let children = if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            self.present.bits.append_buffer(nulls.inner());
            self.group.has_null = true;
            let is_valid = BooleanArray::new(nulls.inner().clone(), None);
            self.write_values(&FilterBuilder::new(&is_valid).optimize().build().filter(array)?)
        } else {
            self.present.bits.append_n(array.len(), true);
            self.write_values(array)
        };
        self.streams.iter_mut().for_each(Stream::settle);
        Ok(children)
    }

    /// The array has no nulls.
    fn write_values(&mut self, array: &dyn Array) -> Vec<ArrayRef> {
        self.group.values += array.len() as u64;
        match self.orc_type.kind() {
            Kind::Boolean => {
                self.group.sum += array.as_boolean().true_count() as i128;
                self.streams[0].bits.append_buffer(array.as_boolean().values());
            }
            Kind::Byte => self.write_integers::<Int8Type>(array),
            Kind::Short => self.write_integers::<Int16Type>(array),
            Kind::Int => self.write_integers::<Int32Type>(array),
            Kind::Long => self.write_integers::<Int64Type>(array),
            Kind::Date => self.write_integers::<Date32Type>(array),
            Kind::Float => {
                self.group.see_floats(values::<Float32Type>(array).map(f64::from));
                self.streams[0].bytes.extend(values::<Float32Type>(array).flat_map(f32::to_le_bytes));
            }
            Kind::Double => {
                self.group.see_floats(values::<Float64Type>(array));
                self.streams[0].bytes.extend(values::<Float64Type>(array).flat_map(f64::to_le_bytes));
            }
            Kind::Timestamp => self.write_timestamps(array),
            Kind::Decimal => self.write_decimals(array),
            Kind::String | Kind::Varchar => self.write_texts(array.as_string()),
            Kind::Char => self.write_texts(&padded(array.as_string(), self.orc_type.maximum_length() as usize)),
            Kind::Binary => self.write_bytes(array.as_binary::<i32>()),
            Kind::List => {
                let lists = array.as_list::<i32>();
                let (start, count) = write_lengths(lists.offsets(), &mut self.streams[0]);
                return vec![lists.values().slice(start, count)];
            }
            Kind::Map => {
                let maps = array.as_map();
                let (start, count) = write_lengths(maps.offsets(), &mut self.streams[0]);
                return vec![maps.keys().slice(start, count), maps.values().slice(start, count)];
            }
            _ => return array.as_struct().columns().to_vec(),
        }
        Vec::new()
    }

    fn write_integers<T: ArrowPrimitiveType<Native: Into<i64>>>(&mut self, array: &dyn Array) {
        let integers = || values::<T>(array).map(Into::<i64>::into);
        self.group.see_numbers(integers());
        self.group.sum += integers().map(i128::from).sum::<i128>();
        self.streams[0].integers.extend(integers());
    }

    /// Each value has a scale of its own, so zeros that all of them end in are left out.
    fn write_decimals(&mut self, array: &dyn Array) {
        self.group.see_numbers(values::<Decimal128Type>(array));
        let mut zeros = self.orc_type.scale();
        for value in values::<Decimal128Type>(array) {
            while zeros > 0 && value % 10_i128.pow(zeros) != 0 {
                zeros -= 1;
            }
        }
        let divisor = 10_i128.pow(zeros);
        for value in values::<Decimal128Type>(array) {
            rle::write_signed_varint(if zeros == 0 { value } else { value / divisor }, &mut self.streams[0].bytes);
        }
        self.streams[1].integers.extend(std::iter::repeat_n(i64::from(self.orc_type.scale() - zeros), array.len()));
    }

    fn write_texts(&mut self, texts: &StringArray) {
        if let Some(dictionary) = &mut self.dictionary {
            self.group.sum += i128::from(texts.value_offsets()[texts.len()] - texts.value_offsets()[0]);
            dictionary.extend(texts);
        } else {
            self.write_bytes(texts);
        }
        match self.dictionary.as_ref().and_then(|dictionary| dictionary.bounds_of_last(texts.len())) {
            Some([least, most]) => self.group.widen_texts(least, most),
            None => self.group.see_texts(texts),
        }
    }

    fn write_bytes<T: ByteArrayType<Offset = i32>>(&mut self, array: &GenericByteArray<T>) {
        let (start, count) = write_lengths(array.offsets(), &mut self.streams[1]);
        self.streams[0].bytes.extend_from_slice(&array.value_data()[start..start + count]);
        self.group.sum += count as i128;
    }

    /// Before 1970, readers take a second off every time that has milliseconds, so it is added here.
    fn write_timestamps(&mut self, array: &dyn Array) {
        let times = || values::<TimestampType>(array).map(Timestamp::from);
        self.group.see_numbers(times());
        for time in times() {
            let (seconds, nanos) = (time.count(SECOND), time.nanos_of_day() % SECOND);
            self.streams[0].integers.push(seconds + i64::from(seconds < 0 && nanos >= MILLI) - ORC_EPOCH);
            self.streams[1].integers.push(without_zeros(nanos));
        }
    }
}

/// With its added second, a time in the last 999 ms of 1969 is in 1970, where readers take none off.
pub fn reads_late(time: Timestamp) -> bool {
    (-999..0).contains(&time.count(MILLI))
}

fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> impl Iterator<Item = T::Native> {
    array.as_primitive::<T>().values().iter().copied()
}

/// Returns where the values start, which in a sliced array is not at 0, and how many there are.
fn write_lengths(offsets: &OffsetBuffer<i32>, stream: &mut Stream) -> (usize, usize) {
    stream.integers.extend(offsets.lengths().map(|length| length as i64));
    (offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
}

/// A low three bits of `n` above zero say that `n + 1` decimal zeros were cut off the nanoseconds.
fn without_zeros(nanos: i64) -> i64 {
    if nanos == 0 || nanos % 100 != 0 {
        return nanos << 3;
    }
    let (mut digits, mut code) = (nanos / 100, 1);
    while digits % 10 == 0 {
        (digits, code) = (digits / 10, code + 1);
    }
    digits << 3 | code
}

/// Hive pads what it compares a CHAR's bounds with.
fn padded(texts: &StringArray, chars: usize) -> StringArray {
    use std::fmt::Write;
    let mut padded = StringBuilder::new();
    for text in texts.iter().flatten() {
        write!(padded, "{text:chars$}").expect("it is written to memory");
        padded.append_value("");
    }
    padded.finish()
}
