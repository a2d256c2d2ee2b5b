//! Matches the schema that wrote a record with the newest version and the columns, once for each schema.
//!
//! This stands in for apache-avro's resolution, which ignores the aliases of fields, and would
//! read a decimal at the new scale without converting it.

use std::collections::BTreeSet;

use apache_avro::Schema;
use apache_avro::schema::{RecordField, RecordSchema};
use apache_avro::types::Value;
use arrow::datatypes::DataType;

use super::connect;
use super::route::Route;
use super::types::AvroSchema;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::logical::{Logical, VARIABLE_DECIMAL};
use crate::decode::time::Epoch;

#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub written: &'a AvroSchema,
    pub newest: &'a AvroSchema,
    /// Whether the columns are those of `newest`, and not a list of the user's.
    pub takes_all_fields: bool,
}

/// Where the written schema and the columns differ.
#[derive(Default)]
pub struct Gaps {
    /// The fields and the record types that have no column.
    pub dropped: BTreeSet<String>,
    /// Whether a column gets nothing that was written, though the newest version has a field for it.
    pub lacks_fields: bool,
}

/// A type, and the field that it is in.
#[derive(Clone, Copy)]
struct Place<'a> {
    schema: &'a Schema,
    field: Option<&'a RecordField>,
}

impl<'a> Place<'a> {
    fn of(field: Option<&'a RecordField>) -> Self {
        Self { schema: field.map_or(&Schema::Null, |field| &field.schema), field }
    }

    fn inner(self, schema: Option<&'a Schema>) -> Self {
        Self { schema: schema.unwrap_or(&Schema::Null), ..self }
    }

    fn logical(self, branch: &Schema) -> Option<Logical> {
        Some(match branch {
            Schema::Date => Logical::Instant(Epoch::Days),
            Schema::TimestampMillis | Schema::LocalTimestampMillis => Logical::Instant(Epoch::Millis),
            Schema::TimestampMicros | Schema::LocalTimestampMicros => Logical::Instant(Epoch::Micros),
            Schema::TimestampNanos | Schema::LocalTimestampNanos => Logical::Instant(Epoch::Nanos),
            Schema::TimeMillis => Logical::Span(Epoch::Millis),
            Schema::TimeMicros => Logical::Span(Epoch::Micros),
            Schema::Decimal(decimal) => Logical::Decimal { scale: decimal.scale as i64 },
            primitive => return connect::stated(self.field?, primitive),
        })
    }
}

impl<'a> Versions<'a> {
    pub fn route(self, row: &Column) -> Result<(Route, Gaps), Fault> {
        let (Some(old), Some(new)) = (self.written.record(), self.newest.record()) else {
            return Err(Fault::new("it is not a record"));
        };
        if !is_same_type(old, new) {
            return Err(Fault::new(format_args!(
                "it is a `{}`, and `format.subject` has a `{}`; read each type with a pipeline of its own, or if the type \
                 was renamed, register its old name as an alias",
                old.name, new.name
            )));
        }
        require_members(&[old, new], row)?;
        let mut gaps = Gaps::default();
        Ok((self.fields(old, Some(new), row, &mut gaps)?, gaps))
    }

    /// `new` is what stands in the place of `old` in the newest version, or else null.
    fn part(self, old: Place<'a>, new: Place<'a>, column: &Column, gaps: &mut Gaps) -> Result<Route, Fault> {
        let mut branch = |branch| self.branch(self.written.definition(branch), old, new, column, gaps);
        match old.schema {
            Schema::Union(union) => union.variants().iter().map(branch).collect::<Result<_, _>>().map(Route::Union),
            only => branch(only),
        }
    }

    fn branch(
        self,
        branch: &'a Schema,
        old: Place<'a>,
        new: Place<'a>,
        column: &Column,
        gaps: &mut Gaps,
    ) -> Result<Route, Fault> {
        let mut now = self.newest.branches(new.schema);
        Ok(match (branch, column.data_type()) {
            (Schema::Array(array), DataType::List(_)) => {
                let items = now.find_map(|new| if let Schema::Array(new) = new { Some(&*new.items) } else { None });
                let (old, new) = (old.inner(Some(&array.items)), new.inner(items));
                Route::Array(self.part(old, new, &column.children()[0], gaps)?.into())
            }
            (Schema::Map(map), DataType::Map(..)) => {
                let values = now.find_map(|new| if let Schema::Map(new) = new { Some(&*new.types) } else { None });
                let (old, new) = (old.inner(Some(&map.types)), new.inner(values));
                Route::Map(self.part(old, new, &column.children()[1], gaps)?.into())
            }
            (Schema::Record(record), DataType::Struct(_)) => self.record(record, old, new, column, gaps)?,
            (Schema::Record(record), _) if record.name.fullname(None) == VARIABLE_DECIMAL => Route::VariableDecimal,
            _ => match old.logical(branch) {
                Some(Logical::Decimal { scale }) => Route::Decimal { scale },
                Some(written) => {
                    let units = Vec::from_iter(now.filter_map(|branch| new.logical(branch)?.unit()));
                    Route::Count { written, wanted: if let [only] = units[..] { Some(only) } else { None } }
                }
                None => Route::Scalar,
            },
        })
    }

    /// A STRUCT lists either the fields of the records that may stand here, or those records by the names of their types.
    fn record(
        self,
        record: &'a RecordSchema,
        old: Place<'a>,
        new: Place<'a>,
        column: &Column,
        gaps: &mut Gaps,
    ) -> Result<Route, Fault> {
        let now = self.newest.records(new.schema);
        let same =
            now.iter().copied().filter(|new| is_same_type(record, new)).min_by_key(|new| new.name != record.name);
        let known = [&self.written.records(old.schema)[..], &now].concat();
        let named = BTreeSet::from_iter(known.iter().filter_map(|record| alternative(record, column))).len();

        if named > filled_members(&known, column) || (self.takes_all_fields && now.len() > 1) {
            match alternative(same.unwrap_or(record), column) {
                Some(index) => {
                    let member = &column.children()[index];
                    require_members(&[record, same.unwrap_or(record)], member)
                        .map_err(|fault| fault.under(member.name()))?;
                    return Ok(Route::Alternative(index, self.fields(record, same, member, gaps)?.into()));
                }
                // The list has no misspelled name, so it leaves this type out on purpose.
                None if !self.takes_all_fields && named == column.children().len() => {
                    return Ok(Route::Record { fields: Vec::new(), defaults: Vec::new() });
                }
                None => {}
            }
        } else if same.is_some() || now.len() != 1 {
            require_members(&known, column)?;
            return self.fields(record, same, column, gaps);
        }
        gaps.dropped.insert(record.name.fullname(None));
        Ok(Route::Unfit(format!(
            "it is a `{}`, which its STRUCT has no place for; in `schema`, give the STRUCT a member `{}` for it, and one \
             for each other type",
            record.name,
            record.name.name()
        )))
    }

    fn fields(
        self,
        old: &'a RecordSchema,
        new: Option<&'a RecordSchema>,
        column: &Column,
        gaps: &mut Gaps,
    ) -> Result<Route, Fault> {
        let (members, new) = (column.children(), new.map_or(&[][..], |new| &new.fields));
        // A member that has a field of its own name is not filled through another's former name.
        let mut taken = BTreeSet::from_iter(old.fields.iter().chain(new).filter_map(|field| column.find(&field.name)));
        let mut fields = Vec::new();
        for field in &old.fields {
            let now = counterpart(field, old, new);
            let member = column.find(&now.unwrap_or(field).name).or_else(|| {
                let own = column.find(&field.name).filter(|_| now.is_some());
                let former = field.aliases.iter().chain(now.iter().flat_map(|now| &now.aliases));
                own.or_else(|| former.filter_map(|name| column.find(name)).find(|&member| taken.insert(member)))
            });
            let Some(member) = member else {
                gaps.dropped.insert(format!("{}.{}", old.name.name(), field.name));
                fields.push(None);
                continue;
            };
            let route = self.part(Place::of(Some(field)), Place::of(now), &members[member], gaps);
            fields.push(Some((member, route.map_err(|fault| fault.under(&field.name))?)));
        }
        let mut defaults = Vec::new();
        for field in new {
            let is_unwritten = |member: &usize| !fields.iter().flatten().any(|(written, _)| written == member);
            let Some(member) = column.find(&field.name).filter(is_unwritten) else { continue };
            gaps.lacks_fields = true;
            if let Some(default) = field.default.as_ref().filter(|default| !default.is_null()) {
                let value = Value::try_from(default.clone())
                    .and_then(|value| value.resolve_with_names(&field.schema, &self.newest.names))
                    .map_err(|error| Fault::new(format_args!("its default is invalid: {error}")).under(&field.name))?;
                let (own, place) = (Self { written: self.newest, ..self }, Place::of(Some(field)));
                defaults.push((member, value, own.part(place, place, &members[member], &mut Gaps::default())?));
            }
        }
        Ok(Route::Record { fields, defaults })
    }
}

/// The field of the newest version that `field` of `old` is. Either may be the later one, and have the other's name as
/// an alias.
fn counterpart<'a>(field: &RecordField, old: &RecordSchema, new: &'a [RecordField]) -> Option<&'a RecordField> {
    let is_renamed = |new: &&RecordField| {
        (new.aliases.contains(&field.name) || field.aliases.contains(&new.name))
            && !old.fields.iter().any(|other| other.name == new.name)
    };
    new.iter().find(|new| new.name == field.name).or_else(|| new.iter().find(is_renamed))
}

/// A record's name and its aliases. As in Avro's own resolution, the namespace does not count.
fn type_names(record: &RecordSchema) -> impl Iterator<Item = &str> {
    [record.name.name()].into_iter().chain(record.aliases.iter().flatten().map(|alias| alias.name()))
}

fn is_same_type(one: &RecordSchema, other: &RecordSchema) -> bool {
    type_names(one).any(|name| name == other.name.name()) || type_names(other).any(|name| name == one.name.name())
}

/// The member that is named after the record's type.
fn alternative(record: &RecordSchema, column: &Column) -> Option<usize> {
    let is_struct = |&member: &usize| matches!(column.children()[member].data_type(), DataType::Struct(_));
    type_names(record).filter_map(|name| column.find(name)).find(is_struct)
}

/// How many members are named after a field of one of the records.
fn filled_members(records: &[&RecordSchema], column: &Column) -> usize {
    let fields = records.iter().flat_map(|record| &record.fields);
    let names = fields.flat_map(|field| field.aliases.iter().chain([&field.name]));
    BTreeSet::from_iter(names.filter_map(|name| column.find(name))).len()
}

fn require_members(records: &[&RecordSchema], column: &Column) -> Result<(), Fault> {
    if column.children().is_empty() || filled_members(records, column) > 0 {
        return Ok(());
    }
    let names = Vec::from_iter(BTreeSet::from_iter(records.iter().map(|record| record.name.name())));
    Err(Fault::new(format_args!("`schema` lists no field of `{}`; list those that you need", names.join("` or `"))))
}
