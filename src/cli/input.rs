//! Standard input as records, a line each. The bytes stay as they are, less line ends and a BOM.
//!
//! An Avro container file or gzipped input has no lines, and is one record.

use std::io::{BufRead, Read, StdinLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use landfall_core::error::{Error, Result};
use landfall_formats::decode::{CONTAINER, Gzip};

#[derive(Args, Default)]
pub struct LineOptions {
    /// What stands before the first of these in a line is the record's key
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Keys and values are in Base64, so they may hold any bytes
    #[arg(long)]
    base64: bool,
}

pub struct Lines {
    input: StdinLock<'static>,
    key_separator: Option<String>,
    buffer: Vec<u8>,
    /// The key and the value, if they come in Base64.
    decoded: Option<[Vec<u8>; 2]>,
    number: i64,
}

pub struct Line<'a> {
    /// From 1.
    pub number: i64,
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
}

impl Line<'_> {
    /// An empty line is no record.
    pub fn is_empty(&self) -> bool {
        self.key.is_none() && self.value.is_empty()
    }
}

impl Lines {
    pub const LONGEST: usize = 15 << 20;

    pub fn of_stdin(LineOptions { key_separator, base64 }: LineOptions) -> Self {
        Self {
            input: std::io::stdin().lock(),
            key_separator,
            buffer: Vec::new(),
            decoded: base64.then(Default::default),
            number: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        self.buffer.clear();
        self.number += 1;
        let fault =
            |cause: &dyn std::fmt::Display| Error::setup(format_args!("line {} of the input: {cause}", self.number));
        let mut input = self.input.by_ref().take(Self::LONGEST as u64 + 1);
        let mut read = input.read_until(b'\n', &mut self.buffer);
        let is_container = self.number == 1 && (self.buffer.starts_with(CONTAINER) || Gzip::starts(&self.buffer));
        if is_container {
            read = input.read_to_end(&mut self.buffer).map(|_| self.buffer.len());
        }
        match read {
            Ok(0) => return Ok(None),
            Ok(length) if length > Self::LONGEST => return Err(fault(&"it is longer than 15 MiB")),
            Ok(_) => {}
            Err(error) => return Err(fault(&error)),
        }
        let mut line = self.buffer.as_slice();
        if is_container {
            return Ok(Some(Line { number: 1, key: None, value: line }));
        } else if self.number == 1 {
            if line.starts_with(b"\xFF\xFE") || line.starts_with(b"\xFE\xFF") {
                return Err(fault(&"it is UTF-16; save it as UTF-8"));
            }
            if !line.ends_with(b"\n") && line.trim_ascii_end().contains(&b'\r') {
                return Err(fault(&"its lines end in CR alone, as on old Macs; save it with LF or CRLF"));
            }
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        line = line.strip_suffix(b"\n").unwrap_or(line);
        line = line.strip_suffix(b"\r").unwrap_or(line);
        let (mut key, mut value) = (None, line);
        if let Some(separator) = self.key_separator.as_ref().filter(|_| !line.is_empty()) {
            let at = memchr::memmem::find(line, separator.as_bytes())
                .ok_or_else(|| fault(&format_args!("it has no `{separator}` after a key")))?;
            (key, value) = (Some(&line[..at]), &line[at + separator.len()..]);
        }
        if let Some(decoded) = &mut self.decoded {
            let decode =
                |text: &[u8]| BASE64_STANDARD.decode(text.trim_ascii()).map_err(|_| fault(&"it is not Base64"));
            *decoded = [decode(key.unwrap_or_default())?, decode(value)?];
            (key, value) = (key.map(|_| &decoded[0][..]), &decoded[1]);
        }
        Ok(Some(Line { number: self.number, key, value }))
    }
}
