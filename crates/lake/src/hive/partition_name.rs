//! Partition values as Hive spells them in the names of partitions and of their folders.

use std::borrow::Cow;
use std::fmt::Write;

use super::metastore::Column;

/// Stands for null and for empty text, among a partition's values as well as in its name.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// In characters: the width of the metastore's column.
const LONGEST_NAME: usize = 767;

/// Appends a value as Hive writes it after `key=`. It never holds a `/`.
pub fn escape(value: Option<&str>, out: &mut String) {
    for character in value.filter(|value| !value.is_empty()).unwrap_or(DEFAULT_PARTITION).chars() {
        match character {
            '\0'..='\x1f'
            | '\x7f'
            | '"'
            | '#'
            | '%'
            | '\''
            | '*'
            | '/'
            | ':'
            | '='
            | '?'
            | '\\'
            | '{'
            | '['
            | ']'
            | '^' => _ = write!(out, "%{:02X}", character as u8),
            _ => out.push(character),
        }
    }
}

/// The name of the partition with these values.
pub fn name_of(keys: &[Column], values: &[String]) -> String {
    let mut name = String::new();
    for (key, value) in keys.iter().zip(values) {
        name.extend((!name.is_empty()).then_some('/'));
        escape(Some(&key.name), &mut name);
        name.push('=');
        escape(Some(value), &mut name);
    }
    name
}

/// The value that `escape` was given, or `DEFAULT_PARTITION`.
pub fn unescape(escaped: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(escaped).decode_utf8_lossy()
}

/// Why the metastore cannot keep a partition of this name.
pub fn refusal(name: &str) -> Option<&'static str> {
    if name.len() > LONGEST_NAME && name.encode_utf16().count() > LONGEST_NAME {
        Some("is too long: escaped, its keys and values may take 767 characters")
    } else if name.ends_with(' ') {
        Some("ends in a space, which the metastore's database may ignore; `trim` the value")
    } else if name.contains("%00") {
        Some("holds a NUL character, which the metastore's database may refuse")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escaped(value: Option<&str>) -> String {
        let mut out = String::new();
        escape(value, &mut out);
        out
    }

    #[test]
    fn only_hives_own_characters_are_escaped() {
        for (value, name) in [
            ("12:30 x/é}+", "12%3A30 x%2Fé}+"),
            ("\"#%'*/:=?\\{[]^", "%22%23%25%27%2A%2F%3A%3D%3F%5C%7B%5B%5D%5E"),
            ("a\0\n\x1f\x7f", "a%00%0A%1F%7F"),
            ("%41", "%2541"),
        ] {
            assert_eq!((escaped(Some(value)).as_str(), unescape(name).as_ref()), (name, value));
        }
        assert_eq!([escaped(None), escaped(Some(""))], [DEFAULT_PARTITION; 2]);
    }
}
