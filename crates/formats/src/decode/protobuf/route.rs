//! Where each field of a message goes in the columns, worked out once.

use arrow::datatypes::DataType;
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::hive_type;
use prost_reflect::{Cardinality, DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};

use super::message::Message;
use super::wire::{Raw, Scalar, Types};
use super::{editions, json, types};
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::json_text::JsonText;
use crate::decode::names::Names;
use crate::decode::table::pick;
use crate::decode::time::Epoch;

const MISFRAMED: &str = "a field has the wire type of another";

pub struct MessageReader {
    message: MessageDescriptor,
    types: Types,
    members: Vec<Member>,
    /// With their indexes.
    required: Vec<(usize, FieldDescriptor)>,
}

impl MessageReader {
    /// `is_only_version` makes it a mistake that a column has no field.
    pub fn new(message: &MessageDescriptor, row: &Column, is_only_version: bool) -> Result<Self> {
        let required = message.fields().enumerate().filter(|(_, field)| field.cardinality() == Cardinality::Required);
        let (types, members) = (Types::new(message), members(message, row, is_only_version)?);
        Ok(Self { message: message.clone(), types, members, required: required.collect() })
    }

    pub fn fills_any(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn read(&self, value: &[u8], row: &mut Column) -> Result<(), Fault> {
        let refuse = |why: &str| Fault::new(format_args!("the value is not a `{}`: {why}", self.message.full_name()));
        let message = Message::open(&self.types, value);
        let is_plain = |message: &Message<'_>| {
            !message.may_be_foreign() && self.required.iter().all(|&(index, _)| message.has(index))
        };
        if !message.as_ref().is_some_and(is_plain) {
            self.examine(value).map_err(|why| refuse(&why))?;
        }
        push_message(&self.members, &message.ok_or_else(|| refuse(MISFRAMED))?, row)
    }

    /// Finds what is wrong with a doubtful value, if anything. A message does not name its type, so one of another shows
    /// only in the numbers and the wire types of its fields.
    #[cold]
    fn examine(&self, value: &[u8]) -> Result<(), String> {
        let message = DynamicMessage::decode(self.message.clone(), value).map_err(|error| error.to_string())?;
        let advice = "check `format.message`, and that the descriptor set is up to date";
        if let Some((_, missing)) = self.required.iter().find(|(_, field)| !message.has_field(field)) {
            return Err(format!("it lacks the required field `{}`; {advice}", missing.name()));
        }
        if let Some(other) = message.unknown_fields().next().filter(|_| message.fields().next().is_none()) {
            return Err(format!("it has only other fields, such as number {}; {advice}", other.number()));
        }
        Ok(())
    }
}

enum Route {
    Scalar,
    Enum(EnumDescriptor),
    /// One message.
    Within(Within),
    /// A list or a map in a STRING.
    Json(FieldDescriptor),
    List(Box<Route>),
    Map(Box<Route>),
}

enum Within {
    Struct(Vec<Member>),
    Timestamp,
    Decimal,
    Wrapped,
    Json,
}

/// A member of a struct that has a field.
struct Member {
    /// Among the members, and among the fields.
    index: usize,
    field: usize,
    has_presence: bool,
    route: Route,
}

fn members(message: &MessageDescriptor, column: &Column, is_only_version: bool) -> Result<Vec<Member>> {
    let fields = Vec::from_iter(message.fields());
    let names = Vec::from_iter(fields.iter().map(FieldDescriptor::name));
    if is_only_version {
        pick(column.children(), &names, &format!("`{}`", message.full_name()))?;
    }
    let names = Names::new(names);
    let routes = column.children().iter().enumerate().filter_map(|(index, member)| {
        let field = names.find(member.name())?;
        let has_presence = editions::has_presence(&fields[field]);
        Some(Route::new(&fields[field], member, is_only_version).map(|route| Member {
            index,
            field,
            has_presence,
            route,
        }))
    });
    routes.collect()
}

impl Route {
    fn new(field: &FieldDescriptor, column: &Column, is_only_version: bool) -> Result<Self> {
        Ok(match (field.kind(), column.data_type(), column.children()) {
            (Kind::Message(entry), DataType::Map(..), [_, values]) if field.is_map() => {
                Self::Map(Self::new(&entry.map_entry_value_field(), values, is_only_version)?.into())
            }
            (_, DataType::List(_), [items]) if field.is_list() => {
                Self::List(Self::single(field, items, is_only_version)?.into())
            }
            (_, DataType::Utf8, _) if field.is_map() || field.is_list() => Self::Json(field.clone()),
            _ if field.is_map() => return Err(mismatch(field, "a map", column)),
            _ if field.is_list() => return Err(mismatch(field, "repeated", column)),
            _ => Self::single(field, column, is_only_version)?,
        })
    }

    fn single(field: &FieldDescriptor, column: &Column, is_only_version: bool) -> Result<Self> {
        Ok(match (field.kind(), column.data_type()) {
            (Kind::Message(message), DataType::Struct(_)) => {
                Self::Within(Within::Struct(members(&message, column, is_only_version)?))
            }
            (_, _) if !column.children().is_empty() => return Err(mismatch(field, "one value", column)),
            (Kind::Message(message), _) if types::is_timestamp(&message) => Self::Within(Within::Timestamp),
            (Kind::Message(message), _) if types::is_decimal(&message) => Self::Within(Within::Decimal),
            (Kind::Message(message), _) if types::wrapped(&message).is_some() => Self::Within(Within::Wrapped),
            (Kind::Message(_), DataType::Utf8) => Self::Within(Within::Json),
            (Kind::Message(_), _) => return Err(mismatch(field, "a message", column)),
            (Kind::Enum(names), DataType::Utf8) => Self::Enum(names),
            _ => Self::Scalar,
        })
    }

    /// Adds all that the message has in the field.
    #[inline(always)]
    fn push(&self, message: &Message<'_>, field: usize, column: &mut Column) -> Result<(), Fault> {
        match self {
            Self::Scalar => push_scalar(message.own.fields[field].scalar(message.last(field)), column),
            _ => self.push_other(message, field, column),
        }
    }

    #[inline(never)]
    fn push_other(&self, message: &Message<'_>, field: usize, column: &mut Column) -> Result<(), Fault> {
        match self {
            Self::Scalar | Self::Enum(_) => self.push_one(message, field, message.last(field), column),
            Self::Within(within) => within.push(message, field, &message.merged(field), column),
            Self::Json(own) => {
                let (tree, mut text) = (tree(&message.own.descriptor, message.span(field))?, JsonText::default());
                json::write(&own.kind(), &tree.get_field(own), &mut text).and_then(|()| column.push_text(&text.0))
            }
            Self::List(route) => {
                message.all(field).try_for_each(|raw| column.item(|item| route.push_one(message, field, raw, item)))?;
                column.end_array();
                Ok(())
            }
            Self::Map(route) => route.push_entries(message, field, column),
        }
    }

    fn push_one(&self, message: &Message<'_>, field: usize, raw: Raw<'_>, column: &mut Column) -> Result<(), Fault> {
        match self {
            Self::Within(within) => within.push(message, field, raw.bytes, column),
            Self::Enum(names) if let Some(known) = names.get_value(raw.bits as i32) => column.push_text(known.name()),
            _ => push_scalar(message.own.fields[field].scalar(raw), column),
        }
    }

    /// In the order of the keys, whatever the writer's was. Of a key that repeats, the last counts.
    fn push_entries(&self, message: &Message<'_>, field: usize, column: &mut Column) -> Result<(), Fault> {
        let entries = message.all(field).map(|raw| {
            let entry = within(message, field, raw.bytes)?;
            let key = match entry.scalar(1) {
                Some(Scalar::Boolean(key)) => (0, key.to_string().into()),
                Some(Scalar::Integer(key)) => (i128::from(key), key.to_string().into()),
                Some(Scalar::Unsigned(key)) => (i128::from(key), key.to_string().into()),
                Some(Scalar::Text(key)) => (0, String::from_utf8_lossy(key)),
                _ => return Err(Fault::new(MISFRAMED)),
            };
            Ok((key, entry))
        });
        let mut entries = entries.collect::<Result<Vec<_>, Fault>>()?;
        entries.reverse();
        entries.sort_by(|(one, _), (other, _)| one.cmp(other));
        entries.dedup_by(|(one, _), (other, _)| one == other);
        for ((_, key), entry) in &entries {
            let (value, _) = entry.own.find(2).ok_or_else(|| Fault::new(MISFRAMED))?;
            column.entry(key, |column| self.push_other(entry, value, column))?;
        }
        column.end_map(&mut Vec::new())
    }
}

impl Within {
    /// `bytes` are a value of the field of `outer`.
    fn push(&self, outer: &Message<'_>, field: usize, bytes: &[u8], column: &mut Column) -> Result<(), Fault> {
        let message = within(outer, field, bytes)?;
        let integer = |number| if let Some(Scalar::Integer(value)) = message.scalar(number) { value } else { 0 };
        match self {
            Self::Struct(members) => push_message(members, &message, column),
            Self::Timestamp => column.push_time(types::nanos(integer(1), integer(2)), Epoch::Nanos),
            Self::Decimal => {
                let unscaled = if let Some(Scalar::Bytes(unscaled)) = message.scalar(1) { unscaled } else { &[] };
                column.push_decimal(&types::decimal(unscaled, integer(3))?)
            }
            Self::Wrapped => push_scalar(message.scalar(1).unwrap_or(Scalar::Message), column),
            Self::Json => {
                let mut text = JsonText::default();
                json::write_message(&tree(&message.own.descriptor, bytes)?, &mut text)?;
                column.push_text(&text.0)
            }
        }
    }
}

fn within<'a>(outer: &'a Message<'_>, field: usize, bytes: &'a [u8]) -> Result<Message<'a>, Fault> {
    outer.within(&outer.own.fields[field], bytes).ok_or_else(|| Fault::new(MISFRAMED))
}

/// Only what becomes JSON is read as a tree of values.
fn tree(descriptor: &MessageDescriptor, bytes: &[u8]) -> Result<DynamicMessage, Fault> {
    DynamicMessage::decode(descriptor.clone(), bytes).map_err(Fault::new)
}

#[inline(always)]
fn push_scalar(value: Scalar<'_>, column: &mut Column) -> Result<(), Fault> {
    match value {
        Scalar::Boolean(value) => column.push_bool(value),
        Scalar::Integer(value) => column.push_integer(value),
        Scalar::Unsigned(value) => column.push_integer(value),
        Scalar::Float(value) => column.push_float(value, &DataType::Float32),
        Scalar::Double(value) => column.push_float(value, &DataType::Float64),
        Scalar::Text(text) if column.takes_any_text() => {
            column.push_variable(text);
            Ok(())
        }
        Scalar::Text(text) => column.push_bytes(text),
        Scalar::Bytes(bytes) => column.push_opaque(bytes),
        Scalar::Message => Err(column.misfit("{…}", "")),
    }
}

fn mismatch(field: &FieldDescriptor, what: &str, column: &Column) -> Error {
    let wanted = hive_type(column.data_type());
    Error::setup(format_args!("`{}` is {what}, which does not fit {wanted}", field.full_name()))
}

/// Where Protobuf cannot tell a missing field from a zero or an empty one, it is not null.
fn push_message(members: &[Member], message: &Message<'_>, column: &mut Column) -> Result<(), Fault> {
    for &Member { index, field, has_presence, ref route } in members {
        if message.has(field) || !has_presence {
            column.member(index, |member| route.push(message, field, member))?;
        }
    }
    column.end_struct();
    Ok(())
}
