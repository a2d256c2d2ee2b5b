//! The types that a topic's objects have shown so far.
//!
//! A column keeps the type that it is first given, whatever values come later. So a type
//! follows from the sort of a field's first value, and as little as can be from the value itself.

use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use landfall_core::record::schema::{MAX_NESTING, hive_type, map_of, parse_column};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::decode::fault::Fault;
use crate::decode::json::scan::{Scanner, Token};
use crate::decode::scalar::is_exact_double;

/// An object within a record that first comes with more keys than this has data for keys.
const MAX_FIRST_MEMBERS: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Scalar(#[serde(with = "Spelled")] DataType),
    Array(Box<Kind>),
    Map(Box<Kind>),
    Struct(#[serde(with = "Listed")] Members),
}

pub const STRING: Kind = Kind::Scalar(DataType::Utf8);

/// By [`plain`] name, with the name as it was first spelled.
#[derive(Clone, Default, PartialEq)]
pub struct Members(pub IndexMap<String, (String, Kind)>);

/// Hive tells names apart no better than this.
pub fn plain(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

/// How many more fields a topic may have, at any depth.
pub struct Room(pub usize);

impl Room {
    pub fn take(&mut self) -> Option<()> {
        self.0.checked_sub(1).map(|left| self.0 = left)
    }
}

impl Members {
    pub fn fields(&self) -> Fields {
        self.0.values().map(|(name, kind)| Field::new(name, kind.data_type(), true)).collect()
    }

    /// Adds the members that the object has, as far as there is room. It has been opened, and is `depth` deep.
    pub fn learn(
        &mut self,
        json: &mut Scanner<'_>,
        depth: usize,
        room: &mut Room,
        may_add: &dyn Fn(&str) -> bool,
        primary_key: &[String],
    ) -> Result<(), Fault> {
        let mut scratch = String::new();
        while let Some(key) = json.next_key()? {
            let (key, value) = (key.text(&mut scratch), json.spelled_value()?);
            match self.0.get_mut(&plain(key)) {
                Some((name, kind)) if name.to_lowercase() == key.to_lowercase() => kind.learn(value, depth, room)?,
                None if !key.is_empty() && may_add(key) && room.0 > 0 => {
                    let mut left = Room(room.0 - 1);
                    let is_id = names_an_id(key) || primary_key.iter().any(|name| plain(name) == plain(key));
                    if let Some(kind) = Kind::first(is_id, value, depth, &mut left)? {
                        self.0.insert(plain(key), (key.to_owned(), kind));
                        *room = left;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether all that the opened object holds has a column, or is hollow. Every record passes through here.
    pub fn cover(&self, json: &mut Scanner<'_>) -> Result<bool, Fault> {
        let (mut scratch, mut next) = (String::new(), 0);
        // Those that were named so far, and those of them that were named in another case.
        let (mut named, mut loosely) = (Marks::default(), Marks::default());
        while let Some(key) = json.next_key()? {
            let key = key.text(&mut scratch);
            let found = match self.0.get_index(next) {
                Some((_, member)) if member.0 == key => Some((next, member)),
                _ => self.find(key),
            };
            let Some((index, (name, kind))) = found else {
                if !is_hollow(json)? {
                    return Ok(false);
                }
                continue;
            };
            // Of keys that differ only in case, just one gets the column.
            let is_loose = name != key;
            if (named.set(index) && (is_loose || loosely.set(index))) || !kind.covers(json)? {
                return Ok(false);
            }
            if is_loose {
                loosely.set(index);
            }
            next = index + 1;
        }
        Ok(true)
    }

    fn find(&self, key: &str) -> Option<(usize, &(String, Kind))> {
        let (index, _, member) = self.0.get_full(key).or_else(|| self.0.get_full(&plain(key)))?;
        (member.0 == key || member.0.to_lowercase() == key.to_lowercase()).then_some((index, member))
    }
}

/// A set of small numbers that seldom allocates.
#[derive(Default)]
struct Marks(u128, Vec<bool>);

impl Marks {
    /// Whether it was set already.
    fn set(&mut self, index: usize) -> bool {
        if let Some(index) = index.checked_sub(128) {
            self.1.resize(self.1.len().max(index + 1), false);
            return std::mem::replace(&mut self.1[index], true);
        }
        let before = self.0;
        self.0 |= 1 << index;
        self.0 == before
    }
}

impl Kind {
    fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(data_type) => data_type.clone(),
            Self::Array(item) => DataType::new_list(item.data_type(), true),
            Self::Map(value) => map_of(DataType::Utf8, value.data_type()),
            Self::Struct(members) => DataType::Struct(members.fields()),
        }
    }

    /// `None` if the value says nothing of its type, or nothing of it has room.
    fn first(is_id: bool, value: &str, depth: usize, room: &mut Room) -> Result<Option<Self>, Fault> {
        if is_hollow(&mut Scanner::new(value))? {
            return Ok(None);
        }
        let mut json = Scanner::new(value);
        Ok(match json.token()? {
            Token::Literal("true" | "false") => Some(Self::Scalar(DataType::Boolean)),
            Token::Literal(number) => Some(Self::Scalar(number_type(is_id, number))),
            Token::Array if depth < MAX_NESTING => {
                let mut items = Vec::new();
                while json.next_item()? {
                    items.push(json.spelled_value()?);
                }
                items.retain(|item| !is_hollow(&mut Scanner::new(item)).unwrap_or(false));
                let Some((first, others)) = items.split_first() else { return Ok(None) };
                let is_mixed = others.iter().any(|other| sort_of(other) != sort_of(first));
                let mut item = if is_mixed { Some(STRING) } else { Self::first(is_id, first, depth + 1, room)? };
                if let Some(item) = &mut item {
                    others.iter().try_for_each(|other| item.learn(other, depth + 1, room))?;
                }
                item.map(|item| Self::Array(item.into()))
            }
            Token::Object if depth < MAX_NESTING && has_data_for_keys(json.clone())? => Some(Self::Map(STRING.into())),
            Token::Object if depth < MAX_NESTING => {
                let mut members = Members::default();
                members.learn(&mut json, depth + 1, room, &|_| true, &[])?;
                (!members.0.is_empty()).then_some(Self::Struct(members))
            }
            _ => Some(STRING),
        })
    }

    /// A value of another sort changes nothing. The decoder rejects it.
    fn learn(&mut self, value: &str, depth: usize, room: &mut Room) -> Result<(), Fault> {
        let (mut json, mut scratch) = (Scanner::new(value), String::new());
        match (self, json.token()?) {
            (Self::Struct(members), Token::Object) => members.learn(&mut json, depth + 1, room, &|_| true, &[])?,
            (Self::Array(item), Token::Array) => {
                while json.next_item()? {
                    item.learn(json.spelled_value()?, depth + 1, room)?;
                }
            }
            (nested @ (Self::Struct(_) | Self::Array(_)), Token::Text(quoted))
                if is_nested(quoted.text(&mut scratch)) =>
            {
                nested.learn(quoted.text(&mut scratch), depth, room)?;
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn covers(&self, json: &mut Scanner<'_>) -> Result<bool, Fault> {
        if let Self::Scalar(_) = self { json.skip_value().map(|()| true) } else { self.covers_nested(json) }
    }

    fn covers_nested(&self, json: &mut Scanner<'_>) -> Result<bool, Fault> {
        let mut scratch = String::new();
        match (self, json.token()?) {
            (Self::Struct(members), Token::Object) => return members.cover(json),
            (Self::Array(item), Token::Array) => {
                while json.next_item()? {
                    if !item.covers(json)? {
                        return Ok(false);
                    }
                }
            }
            (_, Token::Text(quoted)) if is_nested(quoted.text(&mut scratch)) => {
                return self.covers_nested(&mut Scanner::new(quoted.text(&mut scratch)));
            }
            (_, token @ (Token::Array | Token::Object)) => drop(json.whole(token)?),
            _ => {}
        }
        Ok(true)
    }
}

fn is_nested(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

/// The same for values of one JSON type.
fn sort_of(value: &str) -> u8 {
    match value.as_bytes()[0] {
        b't' | b'f' => b't',
        first @ (b'"' | b'[' | b'{') => first,
        _ => b'0',
    }
}

/// Whether the next value is null, or holds nothing else. If it is, it has been passed.
fn is_hollow(json: &mut Scanner<'_>) -> Result<bool, Fault> {
    match json.token()? {
        Token::Null => Ok(true),
        token @ (Token::Array | Token::Object) => {
            while if matches!(token, Token::Array) { json.next_item()? } else { json.next_key()?.is_some() } {
                if !is_hollow(json)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        _ => Ok(false),
    }
}

/// JSON has one type of number, and many programs write the price 10.0 as `10`. So a whole number says that the next will
/// be whole only in an id, or if no DOUBLE could hold its neighbours.
fn number_type(is_id: bool, number: &str) -> DataType {
    match number.parse::<i64>() {
        Ok(whole) if is_id || whole.unsigned_abs() >= 1 << 53 => DataType::Int64,
        _ if is_exact_double(number) => DataType::Float64,
        _ => DataType::Utf8,
    }
}

fn names_an_id(name: &str) -> bool {
    let name = name.strip_suffix('s').unwrap_or(name);
    name.eq_ignore_ascii_case("id") || ["_id", "_ID", "-id", ".id", "Id"].iter().any(|end| name.ends_with(end))
}

/// Whether the opened object has very many keys, or a digit in each, as ids and dates have.
fn has_data_for_keys(mut json: Scanner<'_>) -> Result<bool, Fault> {
    let (mut count, mut all_have_digits) = (0, true);
    while let Some(key) = json.next_key()? {
        all_have_digits &= key.text(&mut String::new()).contains(|c: char| c.is_ascii_digit());
        count += 1;
        json.skip_value()?;
    }
    Ok(all_have_digits || count > MAX_FIRST_MEMBERS)
}

/// Members as a list of names and kinds.
pub struct Listed;

impl Listed {
    pub fn serialize<S: Serializer>(members: &Members, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(members.0.values())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Members, D::Error> {
        let listed = Vec::<(String, Kind)>::deserialize(deserializer)?;
        Ok(Members(listed.into_iter().map(|member| (plain(&member.0), member)).collect()))
    }
}

/// A type as Hive spells it.
struct Spelled;

impl Spelled {
    pub fn serialize<S: Serializer>(data_type: &DataType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hive_type(data_type))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DataType, D::Error> {
        let column = parse_column("value", &String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(column.data_type().clone())
    }
}
