//! What a schema language must tell about its records.

use arrow::datatypes::Fields;

use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::framing::Framed;
use crate::registry::Registered;

/// Where the columns come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The user has listed them.
    Listed,
    /// They are all the fields of the schemas.
    All,
    /// The only one is a STRING, which gets the whole record.
    Whole,
}

/// Adds one struct to the column.
pub type Reader = Box<dyn Fn(&[u8], &mut Column) -> Result<(), Fault> + Send + Sync>;

/// One of the kinds of record that a schema describes.
pub trait RecordType: Clone + Send + Sync + 'static {
    /// As the registry spells it.
    const FORMAT: &str;
    /// If not, each [`Self::name`] is empty, and a topic has one type.
    const HAS_NAMES: bool = true;

    /// At least one.
    fn parse(registered: &Registered) -> Result<Vec<Self>, Fault>;

    /// Which of a schema's types a record has, and the bytes for its reader. `None` for a value that stands for null.
    fn select<'a>(types: &[Self], framed: Framed<'a>) -> Result<Option<(usize, &'a [u8])>, Fault>;

    /// Which of a schema's types a sample in JSON has, and the JSON for [`Self::push_sample`].
    fn select_sample<'a>(_types: &[Self], json: &'a str) -> (usize, &'a str) {
        (0, json)
    }

    fn name(&self) -> &str;

    fn full_name(&self) -> &str;

    fn is_same_type(&self, other: &Self) -> bool {
        self.name() == other.name()
    }

    /// Its fields, as `merge` takes them, under the names that they have in `newest`.
    fn columns(&self, newest: &Self) -> Result<Fields, Fault>;

    fn reader(&self, newest: &Self, fit: Fit, row: &Column) -> Result<Reader, Fault>;

    fn push_sample(&self, json: &str, row: &mut Column) -> Result<(), Fault>;
}

/// The value as a JSON object, if it is one. Only a trial takes that in place of a binary record.
pub fn as_sample(value: &[u8]) -> Option<&str> {
    let text = str::from_utf8(value).ok()?.trim();
    (text.starts_with('{') && text.ends_with('}')).then_some(text)
}
