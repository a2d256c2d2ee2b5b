//! Matches the schema that wrote a record with the newest version and the columns, once for each schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::columns::{Form, form};
use super::datum::is_variable_decimal;
use super::route::{Fallback, Route, Step};
use super::schema::{AvroSchema, Record, Type};
use crate::decode::column::Column;
use crate::decode::fault::Fault;

#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub written: &'a AvroSchema,
    pub newest: &'a Arc<AvroSchema>,
    /// Whether the columns come from the schemas, and are not a list of the user's.
    pub takes_all_fields: bool,
}

impl<'a> Versions<'a> {
    /// `new` is what stands in the place of `old` in the newest version, or else null.
    pub fn part(self, old: &'a Type, new: &'a Type, column: &Column) -> Result<Route, Fault> {
        let branch = |branch| self.branch(self.written.definition(branch), old, new, column);
        match old {
            Type::Union(branches) => branches.iter().map(branch).collect::<Result<_, _>>().map(Route::Union),
            only => branch(only),
        }
    }

    /// One of the branches of `old`.
    pub fn branch(self, branch: &'a Type, old: &'a Type, new: &'a Type, column: &Column) -> Result<Route, Fault> {
        let mut now = self.newest.branches(new);
        Ok(match (branch, column.data_type()) {
            (Type::Array(items), DataType::List(_)) => {
                let now = now.find_map(|new| if let Type::Array(new) = new { Some(&**new) } else { None });
                Route::Array(self.part(items, now.unwrap_or(&Type::Null), &column.children()[0])?.into())
            }
            (Type::Map(values), DataType::Map(..)) => {
                let now = now.find_map(|new| if let Type::Map(new) = new { Some(&**new) } else { None });
                let route = self.part(values, now.unwrap_or(&Type::Null), &column.children()[1])?;
                Route::Map((**values).clone(), route.into())
            }
            (Type::Record(record), DataType::Struct(_)) => self.record(branch, record, old, new, column)?,
            (Type::Record(record), _) if is_variable_decimal(record) => Route::VariableDecimal,
            (Type::Record(record), _) => {
                Route::Json(branch.clone(), (self.written.records(old).len() > 1).then(|| record.name().to_owned()))
            }
            (Type::Array(_) | Type::Map(_), _) => Route::Json(branch.clone(), None),
            (Type::String, _) if column.takes_any_text() => Route::Text,
            _ => {
                let units = Vec::from_iter(now.filter_map(|branch| branch.logical()?.unit()));
                Route::Scalar(branch.clone(), if let [only] = units[..] { Some(only) } else { None })
            }
        })
    }

    /// A STRUCT lists either the fields of the records that may stand here, or those records by the names of their types.
    fn record(
        self,
        branch: &'a Type,
        record: &'a Record,
        old: &'a Type,
        new: &'a Type,
        column: &Column,
    ) -> Result<Route, Fault> {
        let (then, now) = (self.written.records(old), self.newest.records(new));
        let (form, same) = form(record, &then, &now);
        let known = [&then[..], &now].concat();
        let named = BTreeSet::from_iter(known.iter().filter_map(|record| alternative(record, column))).len();
        let has_alternatives = if self.takes_all_fields {
            matches!(form, Form::Alternative(_))
        } else {
            named > filled_members(&known, column)
        };

        if has_alternatives {
            match alternative(same.unwrap_or(record), column) {
                Some(index) => {
                    let member = &column.children()[index];
                    let route = if matches!(member.data_type(), DataType::Struct(_)) {
                        let required = self.require_members(&[record, same.unwrap_or(record)], member);
                        required.map_err(|fault| fault.under(member.name()))?;
                        self.fields(record, same, member)?
                    } else {
                        Route::Json(branch.clone(), None)
                    };
                    return Ok(Route::Alternative(index, route.into()));
                }
                // The list has no misspelled name, so it leaves this type out on purpose.
                None if !self.takes_all_fields && named == column.children().len() => {
                    let fields = record.fields.iter().map(|field| Step::Skip(field.kind.clone())).collect();
                    return Ok(Route::Record { fields, defaults: Vec::new() });
                }
                None => {}
            }
        } else if same.is_some() || now.len() != 1 {
            self.require_members(&known, column)?;
            return self.fields(record, same, column);
        }
        Ok(Route::Unfit(format!(
            "it is a `{}`, which its STRUCT has no place for; in `schema`, give the STRUCT a member `{}` for it, and one \
             for each other type",
            record.full_name,
            record.name()
        )))
    }

    pub fn fields(self, old: &'a Record, new: Option<&'a Record>, column: &Column) -> Result<Route, Fault> {
        let (members, new) = (column.children(), new.map_or(&[][..], |new| &new.fields));
        // A member that has a field of its own name is not filled through another's former name.
        let mut taken = BTreeSet::from_iter(old.fields.iter().chain(new).filter_map(|field| column.find(&field.name)));
        let (mut fields, mut filled) = (Vec::new(), BTreeSet::new());
        for field in &old.fields {
            let now = field.counterpart(old, new);
            let member = column.find(&now.unwrap_or(field).name).or_else(|| {
                let own = column.find(&field.name).filter(|_| now.is_some());
                let former = field.aliases.iter().chain(now.iter().flat_map(|now| &now.aliases));
                own.or_else(|| former.filter_map(|name| column.find(name)).find(|&member| taken.insert(member)))
            });
            // Of fields that differ only in case, the exact one wins.
            let has_rival = |&member: &usize| {
                let name = members[member].name();
                name != field.name && old.fields.iter().any(|other| other.name == name)
            };
            let Some(member) = member.filter(|member| !has_rival(member)) else {
                fields.push(Step::Skip(field.kind.clone()));
                continue;
            };
            let route = self.part(&field.kind, now.map_or(&Type::Null, |now| &now.kind), &members[member]);
            fields.push(Step::Member(member, route.map_err(|fault| fault.under(&field.name))?));
            filled.insert(member);
        }
        let defaults = new.iter().filter_map(|field| {
            let member = column.find(&field.name).filter(|&member| filled.insert(member))?;
            let default = Fallback {
                member,
                value: field.default.clone()?,
                kind: field.kind.clone(),
                newest: self.newest.clone(),
            };
            // Registries accept a default that is not of its field's type. It counts as none.
            default.push(&mut members[member].clone()).ok().map(|()| default)
        });
        Ok(Route::Record { fields, defaults: defaults.collect() })
    }

    fn require_members(self, records: &[&Record], column: &Column) -> Result<(), Fault> {
        if self.takes_all_fields || filled_members(records, column) > 0 {
            return Ok(());
        }
        let names = Vec::from_iter(BTreeSet::from_iter(records.iter().map(|record| record.name())));
        Err(Fault::new(format_args!("`schema` lists no field of `{}`; list those that you need", names.join("` or `"))))
    }
}

/// The member that is named after the record's type, and can hold a record.
fn alternative(record: &Record, column: &Column) -> Option<usize> {
    let fits = |&member: &usize| matches!(column.children()[member].data_type(), DataType::Struct(_) | DataType::Utf8);
    record.names.iter().filter_map(|name| column.find(name)).find(fits)
}

/// How many members are named after a field of one of the records.
fn filled_members(records: &[&Record], column: &Column) -> usize {
    let fields = records.iter().flat_map(|record| &record.fields);
    let names = fields.flat_map(|field| field.aliases.iter().chain([&field.name]));
    BTreeSet::from_iter(names.filter_map(|name| column.find(name))).len()
}
