//! The delimiter, the header and the columns of a sample of CSV.

use std::collections::HashSet;

use indexmap::IndexMap;
use landfall_core::record::text::Number;

use super::draft::{Draft, escape};
use super::guess::{Guess, columns, fits};
use crate::decode::InputFormat;
use crate::decode::csv::numbers::with_point;
use crate::decode::csv::split::Dialect;
use crate::decode::csv::{CsvFormat, stated_delimiter};
use crate::decode::time::ValueFormats;
use crate::encode::HIVE_NULL;

const DELIMITERS: [&str; 5] = [",", ";", "\t", "|", "\u{1}"];

pub fn draft(lines: &[&str]) -> Draft {
    let stated = stated_delimiter(lines[0]).or_else(|| long_delimiter(lines));
    let delimiters = stated.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let lines = &Vec::from_iter(lines.iter().copied().filter(|line| stated_delimiter(line).is_none()));
    let dialects = delimiters.into_iter().map(|delimiter| Dialect { delimiter, quote: Some('"') });
    // Of equals the last wins, so the comma comes last.
    let tables = dialects.rev().map(|dialect| (dialect.delimiter, usual_rows(lines, dialect)));
    let best = tables.max_by_key(|(_, rows)| rows.first().map(|(_, cells)| (cells.len() > 1, rows.len(), cells.len())));
    let (delimiter, rows) = best.unwrap_or_default();

    let header = rows.first().filter(|(_, first)| is_header(first));
    let names = match header {
        Some((_, names)) => names.clone(),
        None => (1..=rows.first().map_or(0, |(_, cells)| cells.len())).map(|number| format!("c{number}")).collect(),
    };
    let mut guesses = Vec::from_iter(names.iter().map(|_| Guess::OnlyNulls));
    let is_data = |cells: &[String]| !cells.iter().zip(&names).all(|(cell, name)| cell.eq_ignore_ascii_case(name));
    let decimal_comma = has_decimal_comma(rows.iter().flat_map(|(_, cells)| cells));
    for (_, cells) in rows.iter().filter(|(_, cells)| is_data(cells)) {
        for (guess, cell) in guesses.iter_mut().zip(cells).filter(|(_, cell)| !["", HIVE_NULL].contains(&cell.as_str()))
        {
            let number = with_point(cell).filter(|number| decimal_comma && Number::parse(number).is_some());
            guess.add_scalar(fits(number.as_ref().unwrap_or(cell), true));
        }
    }

    let header = header.map(|(line, _)| line.trim_matches(['\r', '\n']).to_owned());
    let mut toml = "format.type = \"csv\"".to_owned();
    if delimiter != "," {
        toml += &format!("\nformat.delimiter = \"{}\"", escape(delimiter));
    }
    if decimal_comma {
        toml += "\nformat.decimal_comma = true";
    }
    if let Some(header) = &header {
        toml += &format!("\n# Remove the header if this line is data.\nformat.header = \"{}\"", escape(header));
    } else {
        toml += "\n# No header was found: the first row has a number, a boolean, a time or the same text twice.\n\
                 # If it is a header, set format.header to it, and name and type the columns by hand.";
    }
    let format = CsvFormat { delimiter: delimiter.into(), header, decimal_comma, ..CsvFormat::default() };
    Draft {
        format: InputFormat::Csv(ValueFormats::default(), format),
        toml,
        columns: columns(names.into_iter().zip(guesses)),
    }
}

/// The lines that have the most usual number of cells, which leaves out titles and totals.
fn usual_rows<'a>(lines: &[&'a str], dialect: Dialect<'_>) -> Vec<(&'a str, Vec<String>)> {
    let mut by_width = IndexMap::<usize, Vec<_>>::new();
    for &line in lines {
        let cells = Vec::from_iter(dialect.split(line).into_iter().flatten().map(|cell| cell.trim().to_owned()));
        if cells.iter().any(|cell| !cell.is_empty()) {
            by_width.entry(cells.len()).or_default().push((line, cells));
        }
    }
    by_width.into_iter().max_by_key(|(width, rows)| (rows.len(), *width)).map(|(_, rows)| rows).unwrap_or_default()
}

/// Names differ, and none is a number, a boolean or a time. Exports leave some blank.
fn is_header(cells: &[String]) -> bool {
    let mut seen = HashSet::new();
    let mut names = cells.iter().filter(|cell| !cell.is_empty());
    names.all(|name| {
        Number::parse(name).is_none() && !fits(name, true).contains(&true) && seen.insert(name.to_lowercase())
    })
}

/// A run of marks, such as `|+|` or `::`, that each line has equally often, unless each has a usual delimiter beside it.
fn long_delimiter<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let runs = lines.first()?.split(|c: char| !"|+~^#@$%&*:;!<>=".contains(c)).filter(|run| run.len() > 1);
    let shortest = runs.min_by_key(|run| run.len())?;
    let count = lines[0].matches(shortest).count();
    let is_everywhere = |usual: &&str| lines.iter().all(|line| line.replace(shortest, "").contains(*usual));
    (lines.iter().all(|line| line.matches(shortest).count() == count) && !DELIMITERS.iter().any(is_everywhere))
        .then_some(shortest)
}

/// Whether some number can only have a decimal comma, and none can only have a decimal point.
fn has_decimal_comma<'a>(cells: impl Iterator<Item = &'a String> + Clone) -> bool {
    let with_comma = |cell: &str| with_point(cell).is_some_and(|number| Number::parse(&number).is_some());
    let is_comma = |cell: &String| cell.rsplit_once(',').is_some_and(|(_, end)| end.len() != 3) && with_comma(cell);
    let is_point = |cell: &String| Number::parse(cell).is_some() && !with_comma(cell);
    cells.clone().any(is_comma) && !cells.into_iter().any(is_point)
}
