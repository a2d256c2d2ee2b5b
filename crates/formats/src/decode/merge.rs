//! Joins the columns of several versions of a schema.
//!
//! Until [`finished`], a field may note the unit of its numbers, and one that is always null has Arrow's null type.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use landfall_core::record::schema::{children, hive_type, map_of};

use super::fault::Fault;
use super::names::Names;
use super::time::Epoch;

const UNIT: &str = "unit";

/// Named types can be used many times over, so a short schema can stand for countless columns.
const MAX_COLUMNS: usize = 20_000;

/// Counts the columns and members that are made from one schema.
#[derive(Default)]
pub struct Tally(usize);

impl Tally {
    pub fn count(&mut self) -> Result<(), Fault> {
        self.0 += 1;
        if self.0 > MAX_COLUMNS {
            return Err(Fault::new(format_args!(
                "the schema has more than {MAX_COLUMNS} fields, nested ones included"
            )));
        }
        Ok(())
    }
}

pub fn with_unit(field: Field, unit: Epoch) -> Field {
    field.with_metadata([(UNIT.to_owned(), format!("{unit:?}").to_lowercase())].into())
}

pub fn list_field(item: Field) -> Field {
    Field::new("", DataType::List(item.with_name(Field::LIST_FIELD_DEFAULT_NAME).into()), true)
}

pub fn map_field(key: DataType, value: Field) -> Field {
    let map = Field::new("", map_of(key, DataType::Null), true);
    let [key, plain] = children(map.data_type()) else { return map };
    with_children(&map, vec![key.clone(), value.with_name(plain.name()).into()])
}

fn with_children(field: &Field, mut children: Vec<FieldRef>) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(_) => DataType::Struct(children.into()),
        DataType::List(_) => DataType::List(children.remove(0)),
        DataType::Map(entries, sorted) => DataType::Map(with_children(entries, children).into(), *sorted),
        DataType::Null => DataType::Utf8,
        scalar => scalar.clone(),
    })
}

/// With Hive's types only.
pub fn finished(fields: &[FieldRef]) -> Fields {
    let finish = |field: &FieldRef| {
        with_children(field, finished(children(field.data_type())).to_vec()).with_metadata(Default::default())
    };
    fields.iter().map(finish).collect()
}

/// What to do about two types that none is wider than.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clash {
    /// Each value of the second is converted, if it can be.
    KeepFirst,
    Refuse,
}

/// The fields of `first` in their order, widened where need be, and then those that only `second` has.
pub fn merge(first: &[FieldRef], second: &[FieldRef], clash: Clash) -> Result<Fields, Fault> {
    let (names, mut merged) = (names(first), first.to_vec());
    for field in second {
        match names.find(field.name()) {
            Some(at) => merged[at] = join(&first[at], field, clash).map_err(|fault| fault.under(field.name()))?.into(),
            None => merged.push(field.clone()),
        }
    }
    Ok(merged.into())
}

fn names(fields: &[FieldRef]) -> Names {
    Names::new(fields.iter().map(|field| field.name().as_str()))
}

fn join(first: &Field, second: &Field, clash: Clash) -> Result<Field, Fault> {
    let joined = match (first.data_type(), second.data_type()) {
        (_, DataType::Null) => Some(first.clone()),
        (DataType::Struct(one), DataType::Struct(other)) => {
            Some(with_children(first, merge(one, other, clash)?.to_vec()))
        }
        (one @ DataType::List(_), other @ DataType::List(_)) | (one @ DataType::Map(..), other @ DataType::Map(..)) => {
            let pairs = children(one).iter().zip(children(other));
            let joined = pairs.map(|(one, other)| join(one, other, clash).map(Into::into));
            Some(with_children(first, joined.collect::<Result<_, _>>()?))
        }
        _ if first.metadata() != second.metadata() => None,
        (one, other) => wider(one, other).map(|wider| first.clone().with_data_type(wider)),
    };
    joined.or_else(|| (clash == Clash::KeepFirst).then(|| first.clone())).ok_or_else(|| {
        Fault::new(format_args!("it was {}, and now is {}, and no column holds both", spell(first), spell(second)))
    })
}

fn spell(field: &Field) -> String {
    let plain = hive_type(finished(&[field.clone().into()])[0].data_type());
    field.metadata().get(UNIT).map_or(plain.clone(), |unit| format!("{plain} in {unit}"))
}

/// Avro's promotions of numbers, and decimals with room for both.
pub fn wider(one: &DataType, other: &DataType) -> Option<DataType> {
    const NUMBERS: [DataType; 4] = [DataType::Int32, DataType::Int64, DataType::Float32, DataType::Float64];
    let rank = |number: &DataType| NUMBERS.iter().position(|known| known == number);
    match (one, other) {
        _ if one == other => Some(one.clone()),
        (DataType::Null, DataType::Utf8) => Some(DataType::Null),
        (&DataType::Decimal128(digits, scale), &DataType::Decimal128(other_digits, other_scale)) => {
            let whole = (digits as i8 - scale).max(other_digits as i8 - other_scale);
            let scale = scale.max(other_scale);
            (whole + scale <= 38).then_some(DataType::Decimal128((whole + scale) as u8, scale))
        }
        _ => Some(NUMBERS[rank(one)?.max(rank(other)?)].clone()),
    }
}

/// The path of a field of `wanted` that `offered` lacks. With `among`, only those count that are in it too.
pub fn lacking(offered: &[FieldRef], wanted: &[FieldRef], among: Option<&[FieldRef]>) -> Option<String> {
    let (offers, counted) = (names(offered), among.map(|among| (among, names(among))));
    wanted.iter().find_map(|field| {
        let among = match &counted {
            Some((among, names)) => Some(children(among[names.find(field.name())?].data_type())),
            None => None,
        };
        let Some(at) = offers.find(field.name()) else { return Some(field.name().clone()) };
        let offered = offered[at].data_type();
        let inner = lacking(children(offered), children(field.data_type()), among).filter(|_| offered.is_nested())?;
        Some(format!("{}.{inner}", field.name()))
    })
}
