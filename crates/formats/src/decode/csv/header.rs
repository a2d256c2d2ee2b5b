//! Which cell goes into which column, and how a header is told from a row.

use landfall_core::error::{Error, Result};

use super::split::Dialect;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::names::{Names, spells};
use crate::decode::table::pick;

pub struct Header {
    /// Of each cell of a row, in lower case.
    pub names: Vec<String>,
    by_name: Names,
    /// For each cell of a row, its column, if it has one.
    pub targets: Vec<Option<usize>>,
}

impl Header {
    /// A long header may be wrapped over several lines of TOML.
    pub fn names(line: &str, dialect: Dialect<'_>) -> Result<Vec<String>, Fault> {
        let names = dialect.split(&line.replace(['\r', '\n', '\u{feff}'], ""))?;
        Ok(names.iter().map(|name| name.trim().to_lowercase()).collect())
    }

    /// Each member of `row` must be named once.
    pub fn new(names: Vec<String>, row: &Column) -> Result<Self> {
        let columns = row.children();
        pick(columns, &Vec::from_iter(names.iter().map(String::as_str)), "it")?;
        let targets: Vec<Option<usize>> = names.iter().map(|name| row.find(name)).collect();
        let mut seen = vec![false; columns.len()];
        if let Some(&twice) = targets.iter().flatten().find(|&&target| std::mem::replace(&mut seen[target], true)) {
            let name = columns[twice].name();
            return Err(Error::setup(format_args!("`{name}` is named twice; rename one")));
        }
        Ok(Self { by_name: Names::new(names.iter().map(String::as_str)), names, targets })
    }

    /// Whether the line has these names in their places, though it may go on, or end after two. Its rows fill the same columns.
    pub fn is(&self, line: &str, dialect: Dialect<'_>, scratch: &mut String) -> bool {
        let mut cells = dialect.cells(line);
        for (index, name) in self.names.iter().enumerate() {
            match cells.next() {
                Some(Ok(cell)) if spells(name, cell.text(scratch).trim()) => {}
                Some(_) => return false,
                None => return index > 1,
            }
        }
        true
    }

    /// Whether the line has mostly these names, in any order and with any usual delimiter. Unless one is among its first
    /// `leading` cells it is taken for a row, which spares nearly every row the rest.
    pub fn resembles(&self, line: &str, dialect: Dialect<'_>, leading: usize) -> bool {
        let cells = line.split(dialect.delimiter).flat_map(|cell| cell.split([',', ';', '\t', '|']));
        let cells = cells.map(|cell| cell.trim().trim_matches(['"', dialect.quote.unwrap_or('"')]));
        let index = |cell: &str| self.by_name.find(cell).filter(|_| !cell.is_empty());
        if !cells.clone().take(leading).any(|cell| index(cell).is_some()) {
            return false;
        }
        let found = std::collections::BTreeSet::from_iter(cells.clone().filter_map(index)).len();
        let filled = cells.filter(|cell| !cell.is_empty()).count();
        found > 1 && (found == self.names.len() || 2 * found > filled)
    }
}
