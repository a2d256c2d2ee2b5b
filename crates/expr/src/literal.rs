//! Literals, as Hive reads them.

use std::sync::Arc;

use arrow::array::Decimal128Array;
use arrow::datatypes::DataType;
use landfall_core::error::{Error, Result};
use sqlparser::ast::Value;

use crate::node::Node;
use crate::text;

pub fn literal(value: &Value) -> Result<Node> {
    match value {
        Value::Null => Ok(Node::null(&DataType::Null)),
        Value::Boolean(truth) => Node::literal(*truth),
        Value::Number(digits, long) => number(digits, *long),
        Value::SingleQuotedString(raw) => Node::literal(unescape(raw, '\'')?.as_str()),
        Value::DoubleQuotedString(raw) => Node::literal(unescape(raw, '"')?.as_str()),
        _ => Err(Error::setup(format_args!("the literal `{value}` is not supported"))),
    }
}

/// An INT if it fits, else a BIGINT; a DECIMAL with a point, and a DOUBLE with an exponent.
fn number(digits: &str, long: bool) -> Result<Node> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let scale = fraction.trim_end_matches('0').len();
    let precision = (whole.trim_start_matches('0').len() + scale).max(1);
    match (digits.parse::<i32>(), digits.parse::<i64>()) {
        (Ok(int), _) if !long => Node::literal(int),
        (_, Ok(bigint)) => Node::literal(bigint),
        _ if precision <= 38 && !digits.contains(['e', 'E']) => {
            let unscaled = Decimal128Array::from(vec![text::parse_decimal(digits, scale as i8)]);
            Ok(Node::constant(Arc::new(unscaled.with_data_type(DataType::Decimal128(precision as u8, scale as i8)))))
        }
        _ => {
            Node::literal(digits.parse::<f64>().map_err(|_| Error::setup(format_args!("`{digits}` is not a number")))?)
        }
    }
}

/// The text of a string literal, given what stands between its quotes.
fn unescape(raw: &str, quote: char) -> Result<String> {
    let mut text = String::new();
    let mut rest = raw;
    while let Some((plain, special)) = rest.find(['\\', quote]).map(|at| rest.split_at(at)) {
        text.push_str(plain);
        let code = |digits: std::ops::Range<usize>, radix| {
            Some((char::from_u32(u32::from_str_radix(special.get(digits.clone())?, radix).ok()?)?, digits.end))
        };
        let (meant, length) = match special[1..].chars().next().unwrap_or('\\') {
            same @ ('\\' | '\'' | '"' | ';') => Some((same, 2)),
            // These keep their backslash, for LIKE.
            '%' | '_' => Some(('\\', 1)),
            'n' => Some(('\n', 2)),
            'r' => Some(('\r', 2)),
            't' => Some(('\t', 2)),
            'b' => Some(('\x08', 2)),
            'Z' => Some(('\x1a', 2)),
            'u' => code(2..6, 16),
            '0' => code(1..4, 8).or(Some(('\0', 2))),
            '1' => code(1..4, 8),
            _ => None,
        }
        .ok_or_else(|| {
            // Hive drops the backslash, so that '\d+' quietly matches the letter d.
            let escape: String = special.chars().take(2).collect();
            let advice = format!("write `\\{escape}`, which is `\\\\\\{escape}` between TOML's double quotes");
            Error::setup(format_args!("`{escape}` is not an escape in a string; to keep the backslash {advice}"))
        })?;
        text.push(meant);
        rest = special.get(length..).unwrap_or_default();
    }
    Ok(text + rest)
}
