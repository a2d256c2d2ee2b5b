//! Which of a stream's fields fills which column. They go by name, and a column that was renamed keeps its field.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema};
use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;
use landfall_core::record::schema::{TIMESTAMP, children, hive_type};

use super::convert::{Source, arrange, convert, faults, is_parsed};
use super::layout::arrow_type;
use crate::hive::catalog::{holds, plain};
use crate::iceberg::spec::{self, Field, Nesting, Primitive, Type};

/// The names that the columns and members have had, by their ids.
pub struct FormerNames(HashMap<i32, Vec<String>>);

impl FormerNames {
    pub fn new(older: &[&spec::Schema]) -> Self {
        let mut names = HashMap::<_, Vec<_>>::new();
        for field in older.iter().flat_map(|schema| schema.walk()) {
            let own = names.entry(field.id).or_default();
            own.extend(Some(field.name.to_lowercase()).filter(|name| !own.contains(name)));
        }
        Self(names)
    }

    /// For each column, the index of its field. No field fills two.
    pub fn find(&self, columns: &[Field], fields: &[FieldRef]) -> Vec<Option<usize>> {
        let (mut found, mut is_taken) = (vec![None; columns.len()], vec![false; fields.len()]);
        // The third is the name that the field would have in a Hive table.
        let spellings: [fn(&str) -> String; 4] = [str::to_owned, str::to_lowercase, plain, str::to_lowercase];
        for (round, spell) in spellings.into_iter().enumerate() {
            let free = (0..fields.len()).rev().filter(|&index| !is_taken[index]);
            let mut free = HashMap::<_, _>::from_iter(free.map(|index| (spell(fields[index].name()), index)));
            for (column, found) in columns.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
                *found = match round {
                    0 => free.remove(&column.name),
                    1 | 2 => free.remove(&column.name.to_lowercase()),
                    _ => self.0.get(&column.id).into_iter().flatten().find_map(|name| free.remove(name)),
                };
                found.iter().for_each(|&index| is_taken[index] = true);
            }
        }
        found
    }
}

pub fn nesting_of(field: &DataType) -> Option<Nesting> {
    match field {
        DataType::Struct(_) => Some(Nesting::Struct),
        DataType::List(_) => Some(Nesting::List),
        DataType::Map(..) => Some(Nesting::Map),
        _ => None,
    }
}

pub struct Mapping {
    pub columns: Vec<Field>,
    sources: Vec<Option<Source>>,
    /// Names the fields that have no column, and the columns that have no field.
    pub warning: Option<String>,
}

/// Paths such as `order.items.price`.
#[derive(Default)]
struct Leftovers {
    dropped: Vec<String>,
    unfilled: Vec<String>,
}

impl Mapping {
    /// Fails, with the reason, if a column cannot hold the field of its name.
    pub fn new(fields: &Schema, schema: &spec::Schema, older: &[&spec::Schema]) -> Result<Self> {
        let mut leftovers = Leftovers::default();
        let sources = leftovers.fit(&FormerNames::new(older), "", Nesting::Struct, &schema.fields, fields.fields())?;
        let remarks = [
            ("fields without a column are dropped", leftovers.dropped),
            ("columns without a field are null", leftovers.unfilled),
        ];
        let remarks = remarks.iter().filter(|(_, names)| !names.is_empty());
        let remarks =
            Vec::from_iter(remarks.map(|(remark, names)| format!("{remark}: {}", names.join(", ")))).join("; ");
        if sources.iter().all(Option::is_none) {
            return Err(Error::setup(format_args!("no field has the name of a column ({remarks})")));
        }
        Ok(Self { columns: schema.fields.clone(), sources, warning: (!remarks.is_empty()).then_some(remarks) })
    }

    /// The index of the field that fills a column.
    pub fn field_of(&self, column: usize) -> Option<usize> {
        self.sources[column].as_ref().map(|source| source.index)
    }

    /// The table's columns, for rows without [`Self::faults`].
    pub fn arrange(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        arrange(rows.columns(), rows.num_rows(), &self.columns, &self.sources)
    }

    /// One of those, if it has a field.
    pub fn arrange_column(&self, rows: &RecordBatch, column: usize) -> Option<Result<ArrayRef>> {
        let source = self.sources[column].as_ref()?;
        Some(convert(rows.column(source.index), &self.columns[column], &source.children))
    }

    /// The rows that the table cannot hold, each with the reason. If they are changes to it, a value that one lacks is no null.
    pub fn faults(&self, rows: &Rows, are_changes: bool) -> Result<BTreeMap<usize, String>> {
        let (mut found, changes) = (BTreeMap::new(), rows.changes.as_ref().filter(|_| are_changes));
        for (column, source) in self.columns.iter().zip(&self.sources).rev() {
            let Some(Source { index, children }) = source else { continue };
            let is_given =
                |row: usize| changes.is_none_or(|changes| !changes.is_delete(row) && !changes.is_absent(*index, row));
            let own = faults(rows.columns.column(*index), column, children, &column.name, None)?;
            found.extend(own.into_iter().filter(|(row, _)| is_given(*row)));
        }
        Ok(found)
    }
}

impl Leftovers {
    fn fit(
        &mut self,
        names: &FormerNames,
        prefix: &str,
        nesting: Nesting,
        columns: &[Field],
        fields: &[FieldRef],
    ) -> Result<Vec<Option<Source>>> {
        let indices = if nesting == Nesting::Struct {
            names.find(columns, fields)
        } else {
            (0..columns.len()).map(Some).collect()
        };
        let unplaced = (0..fields.len()).filter(|&index| !indices.contains(&Some(index)));
        self.dropped.extend(unplaced.map(|index| format!("{prefix}{}", fields[index].name())));
        let source = |(column, index): (&Field, Option<usize>)| {
            let path = format!("{prefix}{}", column.name);
            let Some(index) = index else {
                if column.required {
                    return Err(Error::setup(format_args!(
                        "the table requires `{path}`, and no field has that name; add one with `fields`"
                    )));
                }
                self.unfilled.push(path);
                return Ok(None);
            };
            let field = fields[index].data_type();
            let children = match &column.kind {
                Type::Primitive(kind) if fits(*kind, field) => Vec::new(),
                Type::Nested(nesting, inner) if nesting_of(field) == Some(*nesting) => {
                    self.fit(names, &format!("{path}."), *nesting, inner, children(field))?
                }
                kind => {
                    return Err(Error::setup(format_args!(
                        "`{path}` has {} values, which the table's {kind} cannot always hold; CAST the field in `fields`, or change the column",
                        hive_type(field)
                    )));
                }
            };
            Ok(Some(Source { index, children }))
        };
        columns.iter().zip(indices).map(source).collect()
    }
}

fn fits(kind: Primitive, field: &DataType) -> bool {
    match kind {
        Primitive::Timestamp | Primitive::Timestamptz => *field == TIMESTAMP,
        _ => holds(&arrow_type(kind), field) || is_parsed(kind, field),
    }
}

#[cfg(test)]
mod tests {
    use landfall_core::record::schema::parse_columns;
    use serde_json::{Value, json};

    use super::*;

    fn schema(fields: &[(&str, bool, Value)]) -> spec::Schema {
        let field = |(id, (name, required, kind)): (i32, &(&str, bool, Value))| {
            Field::new(id, name, *required, serde_json::from_value(kind.clone()).unwrap())
        };
        spec::Schema::new((1..).zip(fields).map(field).collect())
    }

    #[test]
    fn a_renamed_column_keeps_its_field_until_another_takes_the_name() {
        let int = |name| (name, false, json!("int"));
        let (fields, old) = (parse_columns("A INT, `x-y` INT").unwrap(), schema(&[int("a")]));
        let found = |new: spec::Schema| {
            let mapping = Mapping::new(&fields, &new, &[&old]).unwrap();
            Vec::from_iter((0..new.fields.len()).map(|column| mapping.field_of(column)))
        };
        assert_eq!(found(schema(&[int("b"), int("x_y")])), [Some(0), Some(1)]);
        assert_eq!(found(schema(&[int("b"), int("a")])), [None, Some(0)]);
    }

    #[test]
    fn rows_that_the_table_cannot_hold_are_named_and_the_others_convert() {
        let list = json!({"type": "list", "element-id": 8, "element-required": true, "element": "uuid"});
        let nested = json!({"type": "struct", "fields": [{"id": 9, "name": "t", "required": true, "type": "time"}]});
        let table = schema(&[("id", true, json!("long")), ("l", false, list), ("s", false, nested)]);
        let fields = parse_columns("id INT, l ARRAY<STRING>, s STRUCT<t: STRING>").unwrap();
        let json = r#"{"id":0,"l":[null]} {} {"id":2,"l":["x"]} {"id":3,"s":{}} {"id":4,"s":{"t":"25:00"}}
            {"id":5,"l":["F79C3E09-677C-4BBD-A479-3F349CB785E7"],"s":{"t":"22:31:08.5"}} {"id":6}"#;
        let rows =
            arrow_json::ReaderBuilder::new(fields.clone()).build(json.as_bytes()).unwrap().next().unwrap().unwrap();
        let mapping = Mapping::new(&fields, &table, &[]).unwrap();
        let faults = mapping.faults(&Rows::loose(rows.clone()), false).unwrap();
        let starts = Vec::from_iter(faults.iter().map(|(row, reason)| format!("{row} {reason:.15}")));
        assert_eq!(
            starts,
            ["0 `l.element` is ", "1 `id` is null, a", "2 `l.element` has", "3 `s.t` is null, ", "4 `s.t` has a val"]
        );
        assert_eq!(
            Vec::from_iter(mapping.arrange(&rows.slice(5, 2)).unwrap().iter().map(|values| values.null_count())),
            [0, 1, 1]
        );
    }
}
