//! Where each value of one version of a schema goes in the columns.

use std::sync::Arc;

use arrow::datatypes::DataType;
use serde_json::Value;

use super::datum::{Datum, as_text};
use super::json;
use super::sample::Sample;
use super::schema::{AvroSchema, Type};
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::json_text::JsonText;
use crate::decode::time::Epoch;

/// It has a tag of its own, as have the enums within it, since a hidden one would be worked out for each value.
#[repr(u8)]
pub enum Route {
    /// A numeric column holds a time in the newest version's unit, so that it does not mix several.
    Scalar(Type, Option<Epoch>),
    /// A string whose column takes any text.
    Text,
    VariableDecimal,
    /// An array, a map or a record whose column is none. With a name, it is the only member of an object.
    Json(Type, Option<String>),
    Union(Vec<Route>),
    Array(Box<Route>),
    Map(Type, Box<Route>),
    Record {
        fields: Vec<Step>,
        /// For members that this version lacks.
        defaults: Vec<Fallback>,
    },
    /// Into the member that is named after the record's type. The others are null.
    Alternative(usize, Box<Route>),
    /// Why a record that takes this branch is rejected.
    Unfit(String),
}

/// What becomes of a field that was written.
#[repr(u8)]
pub enum Step {
    Member(usize, Route),
    Skip(Type),
}

/// A default of the newest version.
pub struct Fallback {
    pub member: usize,
    pub value: Value,
    pub kind: Type,
    pub newest: Arc<AvroSchema>,
}

impl Fallback {
    pub fn push(&self, column: &mut Column) -> Result<(), Fault> {
        Sample { schema: &self.newest, is_default: true }.push(&self.kind, &self.value, column)
    }
}

impl Route {
    #[inline(never)]
    pub fn push(&self, schema: &AvroSchema, datum: &mut Datum<'_>, column: &mut Column) -> Result<(), Fault> {
        self.push_inline(schema, datum, column)
    }

    /// A record's plain field costs no call, also if it may be null.
    #[inline(always)]
    fn push_inline(&self, schema: &AvroSchema, datum: &mut Datum<'_>, column: &mut Column) -> Result<(), Fault> {
        match if let Self::Union(routes) = self { datum.choose(routes)? } else { self } {
            Self::Scalar(kind, wanted) => datum.scalar(kind)?.push(*wanted, column),
            Self::Text => {
                let bytes = datum.sized()?;
                if !column.is_surely_ascii(bytes) {
                    as_text(bytes)?;
                }
                column.push_variable(bytes);
                Ok(())
            }
            nested => nested.push_nested(schema, datum, column),
        }
    }

    #[inline(never)]
    fn push_nested(&self, schema: &AvroSchema, datum: &mut Datum<'_>, column: &mut Column) -> Result<(), Fault> {
        match self {
            Self::Scalar(..) | Self::Text | Self::Union(_) => self.push(schema, datum, column),
            Self::VariableDecimal => datum.variable_decimal()?.push(None, column),
            Self::Json(kind, name) => {
                let (mut text, mut write) =
                    (JsonText::default(), |text: &mut _| json::write(schema, kind, datum, text));
                match name {
                    Some(name) => text.object(|text| text.key(name).and_then(|()| write(text)))?,
                    None => write(&mut text)?,
                }
                if *column.data_type() == DataType::Utf8 {
                    column.push_text(&text.0)
                } else {
                    Err(column.misfit(&text.0, ""))
                }
            }
            Self::Array(route) => {
                datum.each(|datum| column.item(|item| route.push(schema, datum, item))).map(|()| column.end_array())
            }
            Self::Map(values, route) => {
                datum.entries(schema, values, |key, datum| {
                    column.entry(key, |entry| route.push(schema, datum, entry))
                })?;
                column.end_map(&mut Vec::new())
            }
            Self::Record { fields, defaults } => datum.within(|datum| {
                for step in fields {
                    match step {
                        Step::Member(member, route) => {
                            column.member(*member, |member| route.push_inline(schema, datum, member))?
                        }
                        Step::Skip(kind) => datum.skip(schema, kind)?,
                    }
                }
                for default in defaults {
                    column.member(default.member, |member| default.push(member))?;
                }
                column.end_struct();
                Ok(())
            }),
            Self::Alternative(member, route) => {
                column.member(*member, |member| route.push(schema, datum, member)).map(|()| column.end_struct())
            }
            Self::Unfit(reason) => Err(Fault::new(reason)),
        }
    }
}
