//! Splits a line of CSV into cells (RFC 4180). Unlike the usual readers it says which were quoted,
//! allows spaces around the quotes, and refuses a quote that is never closed.

use landfall_core::record::text::excerpt;

use crate::decode::fault::Fault;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: char,
    pub quote: Option<char>,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    /// Without the quotes or the spaces around it. Quotes inside are still doubled.
    pub raw: &'a str,
    pub quote: Option<char>,
}

impl<'a> Cell<'a> {
    pub fn text<'s>(self, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        let Some(quote) = self.quote.filter(|&quote| self.raw.contains(quote)) else { return self.raw };
        scratch.clear();
        for (index, part) in self.raw.split(quote).step_by(2).enumerate() {
            scratch.extend((index > 0).then_some(quote));
            scratch.push_str(part);
        }
        scratch
    }
}

impl Dialect {
    /// There is at least one, and none after a fault.
    pub fn cells(self, line: &str) -> impl Iterator<Item = Result<Cell<'_>, Fault>> {
        let mut rest = Some(line.trim_matches(['\r', '\n']));
        std::iter::from_fn(move || {
            Some(self.cell(rest.take()?).map(|(cell, after)| {
                rest = after.strip_prefix(self.delimiter);
                cell
            }))
        })
    }

    /// The text of each cell.
    pub fn split(self, line: &str) -> Result<Vec<String>, Fault> {
        self.cells(line).map(|cell| Ok(cell?.text(&mut String::new()).to_owned())).collect()
    }

    /// The first cell, and the line from the delimiter that ends it.
    #[inline]
    fn cell(self, line: &str) -> Result<(Cell<'_>, &str), Fault> {
        let is_padding = |c: char| (c == ' ' || c == '\t') && c != self.delimiter;
        let line = line.trim_start_matches(is_padding);
        let (cell, after) = match self.quote {
            Some(quote) if let Some(inside) = line.strip_prefix(quote) => {
                let end = closing(inside, quote)
                    .ok_or_else(|| Fault::new(format_args!("the quote of `{}` is never closed", excerpt(line))))?;
                let after = inside[end + quote.len_utf8()..].trim_start_matches(is_padding);
                (Cell { raw: &inside[..end], quote: Some(quote) }, after)
            }
            _ => {
                let first_byte = self.delimiter.encode_utf8(&mut [0; 4]).as_bytes()[0];
                let mut candidates = memchr::memchr3_iter(first_byte, b'\r', b'\n', line.as_bytes());
                let end = candidates.find(|&at| line[at..].starts_with([self.delimiter, '\r', '\n']));
                let (raw, after) = line.split_at(end.unwrap_or(line.len()));
                (Cell { raw: raw.trim_end_matches(is_padding), quote: None }, after)
            }
        };
        if after.starts_with(self.delimiter) || after.trim_start().is_empty() {
            Ok((cell, after))
        } else if after.starts_with(['\r', '\n']) {
            Err(Fault::new("the value has more than one line; send each row as a record of its own"))
        } else {
            Err(Fault::new(format_args!("`{}` follows a closing quote; double a quote inside quotes", excerpt(after))))
        }
    }
}

/// Where the first quote stands that is not doubled.
fn closing(inside: &str, quote: char) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + inside[from..].find(quote)?;
        if !inside[at + quote.len_utf8()..].starts_with(quote) {
            return Some(at);
        }
        from = at + 2 * quote.len_utf8();
    }
}
