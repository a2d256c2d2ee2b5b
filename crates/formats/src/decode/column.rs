//! A growing column of any Hive type. Unlike Arrow's builders it can be cut back, which is how a
//! bad record is undone.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, IntervalMonthDayNano, ToByteSlice};
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::{children, column_type, max_chars};
use landfall_core::record::text::excerpt;
use landfall_core::record::{Timestamp, known_utf8};

use super::fault::Fault;
use super::json::order::KeyOrder;
use super::names::Names;
use super::time::ValueFormats;
use crate::block::{Block, append_sized};

/// The kind of value that goes into a column as it is, with nothing to check or convert.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plain {
    Text,
    Long,
    Int,
    Boolean,
    None,
}

#[derive(Clone)]
pub struct Column {
    field: Field,
    pub(super) plain: Plain,
    pub(super) key_order: KeyOrder,
    pub(super) max_chars: Option<usize>,
    pub(super) times: Arc<ValueFormats>,
    /// Whether some values stand for null. A map's key never does.
    pub(super) has_null_marks: bool,
    /// The bytes of one value, if that is fixed.
    width: Option<usize>,
    names: Arc<Names>,
    /// The bytes of the records that are being read, in which most of its texts lie.
    batch: Buffer,
    valid: Vec<bool>,
    data: Vec<u8>,
    /// Where each row starts and the last ends, in `data` or in the children. Empty for a struct
    /// and for fixed widths.
    offsets: Vec<i32>,
    /// A struct's members, an array's items, or a map's keys and values.
    children: Vec<Column>,
}

impl Column {
    pub fn new(field: &Field, times: &Arc<ValueFormats>) -> Self {
        let data_type = field.data_type();
        let children = children(data_type);
        let times_of = |child: &Field| {
            if let DataType::Struct(_) = data_type { times.within(child.name()) } else { times.clone() }
        };
        let width = if *data_type == DataType::Boolean { Some(1) } else { data_type.primitive_width() };
        let (max_chars, has_null_marks) = (max_chars(field), field.is_nullable() && times.nulls.is_some());
        let plain = match data_type {
            _ if has_null_marks || max_chars.is_some() => Plain::None,
            DataType::Utf8 => Plain::Text,
            DataType::Int64 => Plain::Long,
            DataType::Int32 => Plain::Int,
            DataType::Boolean => Plain::Boolean,
            _ => Plain::None,
        };
        Self {
            field: field.clone(),
            plain,
            key_order: KeyOrder::default(),
            max_chars,
            times: times.clone(),
            has_null_marks,
            width,
            names: Arc::new(Names::new(children.iter().map(|child| child.name().as_str()))),
            batch: Buffer::default(),
            valid: Vec::new(),
            data: Vec::new(),
            offsets: if width.is_some() || matches!(data_type, DataType::Struct(_)) { vec![] } else { vec![0] },
            children: children.iter().map(|child| Self::new(child, &times_of(child))).collect(),
        }
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    #[inline]
    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.valid.len()
    }

    pub fn children(&self) -> &[Self] {
        &self.children
    }

    /// The index of a struct's member.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.find(name)
    }

    /// Whether the last value is null, or a struct of nothing else.
    #[inline]
    pub fn ends_with_nulls(&self) -> bool {
        self.valid.last() != Some(&true)
            || (matches!(self.data_type(), DataType::Struct(_)) && self.children.iter().all(Self::ends_with_nulls))
    }

    #[cold]
    pub fn misfit(&self, value: &str, why: &str) -> Fault {
        let colon = if why.is_empty() { "" } else { ": " };
        Fault::new(format_args!("`{}` does not fit {}{colon}{why}", excerpt(value), column_type(&self.field)))
    }

    /// Makes room for so many rows, as far as their size is known.
    pub fn reserve(&mut self, rows: usize) {
        self.valid.reserve(rows);
        if let Some(width) = self.width {
            self.data.reserve(rows * width);
        } else if self.offsets.is_empty() {
            self.children.iter_mut().for_each(|member| member.reserve(rows));
        } else {
            self.offsets.reserve(rows);
        }
    }

    /// Says where the values will come from, which only makes it faster.
    pub fn expect_parts_of(&mut self, batch: &Buffer) {
        self.batch = batch.clone();
        self.children.iter_mut().for_each(|child| child.expect_parts_of(batch));
    }

    pub fn push_null(&mut self) {
        self.valid.push(false);
        if let Some(width) = self.width {
            self.data.resize(self.data.len() + width, 0);
        } else if let Some(&end) = self.offsets.last() {
            self.offsets.push(end);
        } else {
            self.children.iter_mut().for_each(Self::push_null);
        }
    }

    #[inline(always)]
    pub(super) fn push_fixed<T: ArrowNativeType>(&mut self, value: T) {
        append_sized(value.to_byte_slice(), &mut self.data);
        self.valid.push(true);
    }

    #[inline(always)]
    pub(super) fn push_timestamp(&mut self, time: Timestamp) {
        self.push_fixed(IntervalMonthDayNano::from(time));
    }

    #[inline(always)]
    pub(super) fn push_variable(&mut self, bytes: &[u8]) {
        <Block>::append(bytes, &self.batch, &mut self.data);
        self.end_at(self.data.len());
    }

    /// A quick test, which some ASCII fails too.
    #[inline(always)]
    pub(super) fn is_surely_ascii(&self, bytes: &[u8]) -> bool {
        <Block>::of(bytes, &self.batch).is_some_and(Block::is_ascii)
    }

    #[inline(always)]
    fn end_at(&mut self, offset: usize) {
        self.offsets.push(offset as i32);
        self.valid.push(true);
    }

    /// Lets `push` add one value to a member of the struct that is being built.
    #[inline(always)]
    pub fn member(&mut self, index: usize, push: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let member = &mut self.children[index];
        let pushed = if member.len() > self.valid.len() {
            Err(Fault::new("it is given twice; letter case does not count"))
        } else {
            push(member)
        };
        pushed.map_err(|fault| fault.under(member.name()))
    }

    /// A member of the struct that is being built, unless it has its value.
    #[inline(always)]
    pub fn open_member(&mut self, index: usize) -> Option<&mut Self> {
        self.children.get_mut(index).filter(|member| member.len() == self.valid.len())
    }

    /// Replaces a STRING member of the struct that was ended last.
    pub fn amend_member(&mut self, index: usize, text: Option<&str>) {
        let (row, member) = (self.valid.len() - 1, &mut self.children[index]);
        member.truncate(row);
        match text {
            Some(text) => member.push_variable(text.as_bytes()),
            None => member.push_null(),
        }
    }

    /// Members that got no value are null.
    pub fn end_struct(&mut self) {
        let row = self.len();
        self.children.iter_mut().filter(|member| member.len() == row).for_each(Self::push_null);
        self.valid.push(true);
    }

    /// Lets `push` add one value to the array that is being built.
    pub fn item(&mut self, push: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let index = self.children[0].len() - self.offsets[self.len()] as usize;
        push(&mut self.children[0]).map_err(|fault| fault.under_item(index))
    }

    pub fn end_array(&mut self) {
        self.end_at(self.children[0].len());
    }

    /// Adds a key to the map that is being built, and lets `push` add its value.
    pub fn entry(&mut self, key: &str, push: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let pushed = self.children[0].push_text(key).and_then(|()| push(&mut self.children[1]));
        pushed.map_err(|fault| fault.under_key(key))
    }

    /// `order` is scratch space.
    pub fn end_map(&mut self, order: &mut Vec<usize>) -> Result<(), Fault> {
        let keys = &self.children[0];
        order.clear();
        order.extend(self.offsets[self.len()] as usize..keys.len());
        order.sort_unstable_by_key(|&row| keys.cell(row));
        if let Some(pair) = order.windows(2).find(|pair| keys.cell(pair[0]) == keys.cell(pair[1])) {
            return Err(match keys.data_type() {
                DataType::Utf8 => {
                    Fault::new("it is given twice").under_key(&String::from_utf8_lossy(keys.cell(pair[0])))
                }
                _ => Fault::new("two of its keys are equal"),
            });
        }
        self.end_array();
        Ok(())
    }

    fn cell(&self, row: usize) -> &[u8] {
        match self.width {
            Some(width) => &self.data[row * width..][..width],
            None => &self.data[self.offsets[row] as usize..self.offsets[row + 1] as usize],
        }
    }

    /// Keeps the first `rows`, and drops any half-built one.
    pub fn truncate(&mut self, rows: usize) {
        self.valid.truncate(rows);
        self.offsets.truncate(rows + 1);
        let end = self.offsets.last().map_or(rows * self.width.unwrap_or(1), |&end| end as usize);
        self.data.truncate(end);
        self.children.iter_mut().for_each(|child| child.truncate(end));
    }

    pub fn finish(self) -> Result<ArrayRef> {
        Ok(make_array(self.into_data()?))
    }

    pub fn finish_members(self) -> Result<Vec<ArrayRef>> {
        self.children.into_iter().map(Self::finish).collect()
    }

    fn into_data(self) -> Result<ArrayData> {
        let Self { field, valid, data, offsets, children, .. } = self;
        let nulls = nulls_of(&valid);
        if let DataType::Utf8 | DataType::Binary = field.data_type() {
            i32::try_from(data.len())
                .map_err(|_| Error::halt(format_args!("field `{}` passes 2 GiB in one batch", field.name())))?;
            let bytes = BinaryArray::try_new(OffsetBuffer::new(offsets.into()), data.into(), nulls)?;
            return Ok(if *field.data_type() == DataType::Utf8 { known_utf8(bytes)?.into() } else { bytes.into() });
        }
        let children = children.into_iter().map(Self::into_data).collect::<Result<Vec<_>>>()?;
        let array = ArrayData::builder(field.data_type().clone()).len(valid.len()).align_buffers(true);
        let array = match field.data_type() {
            DataType::Boolean => {
                array.add_buffer(BooleanBuffer::collect_bool(data.len(), |i| data[i] != 0).into_inner())
            }
            DataType::Struct(_) => array.child_data(children),
            DataType::List(_) => array.add_buffer(Buffer::from_vec(offsets)).child_data(children),
            DataType::Map(entries, _) => {
                let pairs = ArrayData::builder(entries.data_type().clone()).len(children[0].len()).child_data(children);
                array.add_buffer(Buffer::from_vec(offsets)).add_child_data(pairs.build()?)
            }
            _ => array.add_buffer(Buffer::from_vec(data)),
        };
        Ok(array.nulls(nulls).build()?)
    }
}

/// `None` if all are valid.
fn nulls_of(valid: &[bool]) -> Option<NullBuffer> {
    // Unlike a search, this is done many bytes at a time.
    let has_null = valid.iter().fold(false, |has_null, is_valid| has_null | !is_valid);
    has_null.then(|| BooleanBuffer::collect_bool(valid.len(), |row| valid[row]).into())
}
