//! Holds what a case has given against what it expects, in any order.

use landfall_core::error::{Error, Result};
use serde_json::Value;

use crate::cases::Loss;

/// A row that went no further.
pub struct Lost {
    pub record: Option<usize>,
    pub component: String,
    pub reason: String,
}

/// `found` are JSON objects.
pub fn row_differences(expected: &[Value], found: &[String]) -> Result<Vec<String>> {
    let object = |row: &Value| {
        let parsed = row.as_str().map_or_else(|| Some(row.clone()), |json| serde_json::from_str(json).ok());
        parsed.filter(Value::is_object).ok_or_else(|| {
            Error::setup(format_args!(
                "{row} is neither a table of fields, as in {{ id = 1 }}, nor the text of a JSON object"
            ))
        })
    };
    let expected: Vec<Value> = expected.iter().map(object).collect::<Result<_>>()?;
    let parsed = Vec::from_iter(found.iter().map(|json| serde_json::from_str(json).unwrap_or_default()));
    let (missing, unexpected) = unpaired(&expected, &parsed, fits);
    let missing = missing.into_iter().map(|row| format!("missing     {}", expected[row]));
    Ok(missing.chain(unexpected.into_iter().map(|row| format!("unexpected  {}", found[row]))).collect())
}

/// `outcome` is `dropped` or `rejected`.
pub fn loss_differences(outcome: &str, expected: &[Loss], found: &[Lost]) -> Vec<String> {
    let (missing, unexpected) = unpaired(expected, found, |expected, found| {
        expected.record.is_none_or(|record| Some(record) == found.record)
            && expected.component.as_ref().is_none_or(|name| *name == found.component)
            && expected.reason.as_ref().is_none_or(|part| found.reason.contains(part))
    });
    let record = |number: Option<usize>| number.map_or("a row".to_owned(), |number| format!("record {number}"));
    let missing = missing.into_iter().map(|index| {
        let Loss { record: number, component, reason } = &expected[index];
        let by = component.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
        let why = reason.as_ref().map(|part| format!(" for a reason with {part:?}")).unwrap_or_default();
        format!("{} should have been {outcome}{by}{why}", record(*number))
    });
    let unexpected = unexpected.into_iter().map(|index| {
        let Lost { record: number, component, reason } = &found[index];
        format!("{} was {outcome} by {component}: {reason}", record(*number))
    });
    missing.chain(unexpected).collect()
}

/// Only the members that are expected count, and their names may have any letter case.
fn fits(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Object(expected), Value::Object(found)) => expected.iter().all(|(name, value)| {
            let alike = || found.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value);
            found.get(name).or_else(alike).is_some_and(|found| fits(value, found))
        }),
        (Value::Array(expected), Value::Array(found)) => {
            expected.len() == found.len() && expected.iter().zip(found).all(|(expected, found)| fits(expected, found))
        }
        (Value::Number(expected), Value::Number(found)) if expected.is_f64() || found.is_f64() => {
            expected.as_f64() == found.as_f64()
        }
        _ => expected == found,
    }
}

/// The indexes of those on each side that are left over when as many as can be are paired. One that expects little must
/// not take the only partner of one that expects much.
fn unpaired<E, F>(expected: &[E], found: &[F], fits: impl Fn(&E, &F) -> bool) -> (Vec<usize>, Vec<usize>) {
    let fitting = |own: &E| Vec::from_iter((0..found.len()).filter(|&other| fits(own, &found[other])));
    let (choices, mut partners) = (Vec::from_iter(expected.iter().map(fitting)), vec![None; found.len()]);
    let missing = Vec::from_iter(
        (0..expected.len()).filter(|&own| !pair(own, &choices, &mut partners, &mut vec![false; found.len()])),
    );
    (missing, (0..found.len()).filter(|&other| partners[other].is_none()).collect())
}

fn pair(own: usize, choices: &[Vec<usize>], partners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
    let free = choices[own].iter().find(|&&other| partners[other].is_none());
    let freed = free.or_else(|| {
        choices[own].iter().find(|&&other| {
            !std::mem::replace(&mut tried[other], true)
                && partners[other].is_some_and(|rival| pair(rival, choices, partners, tried))
        })
    });
    freed.inspect(|&&other| partners[other] = Some(own)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_are_paired_in_any_order_and_each_only_once() {
        let found = [r#"{"a":1,"b":2.0}"#, r#"{"a":1,"b":null}"#].map(str::to_owned);
        let differences = |expected: Value| row_differences(expected.as_array().unwrap(), &found).unwrap();
        assert_eq!(differences(json!([{ "A": 1 }, { "a": 1, "b": 2 }])), [""; 0]);
        assert_eq!(differences(json!([r#"{"b":null}"#, {}])), [""; 0]);
        assert_eq!(
            differences(json!([{ "b": 2 }, { "b": 2 }])),
            [r#"missing     {"b":2}"#, r#"unexpected  {"a":1,"b":null}"#]
        );
        assert_eq!(differences(json!([{ "a": "1" }, { "c": 1 }])).len(), 4);
    }
}
