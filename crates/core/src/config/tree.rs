//! Reads config structs out of the merged tree, so that every error names its key.
//!
//! Serde's `tag` and `flatten` buffer their input and lose the key's path, so they are spelled
//! differently here:
//! - An enum is a table whose `type` names the variant, or just that name as a string.
//! - A pair of a struct and anything else shares one table: the struct takes its keys first.
//!
//! Environment variables are strings, so a string is also read as a number, a boolean or a list.

use config::{Map, Value, ValueKind};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::mistake::{Keys, Mistake};
use crate::error::Error;

pub fn deserialize<T: DeserializeOwned>(root: Value) -> Result<T, Error> {
    T::deserialize(Node(root.kind)).map_err(Error::setup)
}

struct Node(ValueKind);

impl Node {
    fn table(table: Map<String, Value>) -> Self {
        Self(ValueKind::Table(table))
    }

    fn parsed<T: std::str::FromStr + Into<ValueKind>>(self) -> Self {
        match &self.0 {
            ValueKind::String(text) => text.trim().parse().map_or(self, |value: T| Self(value.into())),
            _ => self,
        }
    }
}

macro_rules! also_from_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
            self.parsed::<$type>().deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Node {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.0 {
            ValueKind::Nil => visitor.visit_unit(),
            ValueKind::Boolean(value) => visitor.visit_bool(value),
            ValueKind::I64(value) => visitor.visit_i64(value),
            ValueKind::I128(value) => visitor.visit_i128(value),
            ValueKind::U64(value) => visitor.visit_u64(value),
            ValueKind::U128(value) => visitor.visit_u128(value),
            ValueKind::Float(value) => visitor.visit_f64(value),
            ValueKind::String(value) => visitor.visit_string(value),
            ValueKind::Array(items) => visitor.visit_seq(Items(items.into_iter().enumerate())),
            ValueKind::Table(table) => visitor.visit_map(Entries { rest: table.into_iter().collect(), current: None }),
        }
    }

    also_from_text!(deserialize_bool: bool, deserialize_u8: i64, deserialize_u16: i64, deserialize_u32: i64,
        deserialize_u64: i64, deserialize_i32: i64, deserialize_i64: i64, deserialize_f64: f64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.0 {
            ValueKind::String(text) => {
                Self(text.split(',').map(str::trim).collect::<Vec<&str>>().into()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: Keys, visitor: V) -> Result<V::Value, Mistake> {
        match self.0 {
            ValueKind::Table(_) => self.deserialize_any(visitor),
            // Serde would fill the struct from a list by position, and show a string, which may be a password.
            _ => Err(de::Error::custom(format_args!(
                "expected a table; write `{{ KEY = VALUE }}`, with keys from `{}`",
                keys.join("`, `")
            ))),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Mistake> {
        match self.0 {
            ValueKind::Table(table) => visitor.visit_seq(SharedTable { table, first_keys: None }),
            _ => Err(de::Error::custom("expected a table with a `type`, under a header such as `[sinks.NAME]`")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: Keys, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_enum(match self.0 {
            ValueKind::Table(mut table) => {
                let missing = format!("this key is required; expected one of `{}`", variants.join("`, `"));
                let name =
                    table.shift_remove("type").ok_or_else(|| <Mistake as de::Error>::custom(missing).under("type"))?;
                Variant { name: name.to_string(), tagged: true, settings: table }
            }
            name => Variant { name: name.to_string(), tagged: false, settings: Map::new() },
        })
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char str string bytes byte_buf unit unit_struct tuple_struct map identifier ignored_any
    }
}

struct Items(std::iter::Enumerate<std::vec::IntoIter<Value>>);

impl<'de> de::SeqAccess<'de> for Items {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mistake> {
        let read = |(index, item): (usize, Value)| {
            seed.deserialize(Node(item.kind)).map_err(|mistake| mistake.under(format_args!("[{index}]")))
        };
        self.0.next().map(read).transpose()
    }
}

struct Entries {
    rest: std::collections::VecDeque<(String, Value)>,
    current: Option<(String, Value)>,
}

impl<'de> de::MapAccess<'de> for Entries {
    type Error = Mistake;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mistake> {
        self.current = self.rest.pop_front();
        self.current.as_ref().map(|(key, _)| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mistake> {
        let (key, value) = self.current.take().unwrap_or_default();
        seed.deserialize(Node(value.kind)).map_err(|mistake| mistake.under(key))
    }
}

struct Variant {
    name: String,
    tagged: bool,
    settings: Map<String, Value>,
}

impl<'de> de::EnumAccess<'de> for Variant {
    type Error = Mistake;
    type Variant = Node;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Node), Mistake> {
        let variant = seed
            .deserialize(StrDeserializer::<Mistake>::new(&self.name.to_lowercase()))
            .map_err(|mistake| if self.tagged { mistake.under("type") } else { mistake })?;
        Ok((variant, Node::table(self.settings)))
    }
}

impl<'de> de::VariantAccess<'de> for Node {
    type Error = Mistake;

    fn unit_variant(self) -> Result<(), Mistake> {
        match &self.0 {
            ValueKind::Table(settings) if let Some(key) = settings.keys().next() => {
                Err(de::Error::unknown_field(key, &["type"]))
            }
            _ => Ok(()),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Mistake> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: Keys, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_any(visitor)
    }
}

/// One table, read as a pair.
struct SharedTable {
    table: Map<String, Value>,
    first_keys: Option<Keys>,
}

impl<'de> de::SeqAccess<'de> for SharedTable {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mistake> {
        match self.first_keys {
            None => seed.deserialize(self),
            Some(keys) => {
                seed.deserialize(Node::table(std::mem::take(&mut self.table))).map_err(|mistake| mistake.beside(keys))
            }
        }
        .map(Some)
    }
}

impl<'de> Deserializer<'de> for &mut SharedTable {
    type Error = Mistake;

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: Keys, visitor: V) -> Result<V::Value, Mistake> {
        self.first_keys = Some(keys);
        let taken = keys.iter().filter_map(|key| self.table.shift_remove_entry(*key));
        Node::table(taken.collect()).deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_struct("", &[], visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
