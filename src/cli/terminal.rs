//! Results go to standard output, and the progress bar to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::MultiProgress;
use landfall_core::error::{Error, Result};

/// Draws only on a terminal.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Unlike `println!`, this does not panic when the reader has gone, as `head` does.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Prints a table. Columns that hold only numbers are aligned to the right.
pub fn table(header: &[impl Display], rows: impl IntoIterator<Item = Vec<String>>) {
    let rows: Vec<Vec<String>> = rows.into_iter().collect();
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(&rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if rows.iter().filter_map(|row| row.get(index)).all(|cell| cell == "-" || cell.parse::<f64>().is_ok()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    say(table.trim_fmt());
}

/// Asks a person, if there is one.
pub fn confirmed() -> Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        eprint!("Go ahead? [y/N] ");
        io::stdin().read_line(&mut answer).map_err(Error::setup)?;
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A table cell for what may be missing.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// Whether a terminal would obey the character, or let it reorder or hide text, instead of showing it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// JSON itself escapes only the characters below the space.
pub fn harmless_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unprintable(c) { out += &format!("\\u{:04x}", u32::from(c)) } else { out.push(c) }
    }
    out
}

/// A record's bytes as text where they are printable UTF-8, and otherwise as `\xNN`.
pub fn legible(bytes: impl AsRef<[u8]>) -> String {
    let escape = |bytes: &[u8], text: &mut String| text.extend(bytes.iter().map(|byte| format!("\\x{byte:02X}")));
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_unprintable(c) { escape(c.encode_utf8(&mut [0; 4]).as_bytes(), &mut text) } else { text.push(c) }
        }
        escape(chunk.invalid(), &mut text);
    }
    text
}
