//! Spells columns as people write them in `schema`.

use arrow::datatypes::{DataType, Field};
use landfall_core::record::schema::{children, hive_type};

pub fn spell_column(field: &Field) -> String {
    format!("{} {}", identifier(field.name()), spell_type(field.data_type()))
}

pub fn identifier(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// Unlike [`hive_type`], it quotes the names of members.
fn spell_type(data_type: &DataType) -> String {
    let whole = hive_type(data_type).to_uppercase();
    let Some((outer, _)) = whole.split_once('<') else { return whole };
    let inner = children(data_type).iter().map(|child| match data_type {
        DataType::Struct(_) => format!("{}: {}", identifier(child.name()), spell_type(child.data_type())),
        _ => spell_type(child.data_type()),
    });
    format!("{outer}<{}>", Vec::from_iter(inner).join(", "))
}
