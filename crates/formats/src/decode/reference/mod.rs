//! A whole file of reference data as columns, by the rules of the spout's formats.

mod format;

use arrow::array::RecordBatch;
use encoding_rs::Encoding;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, RawBatch};

pub use self::format::ReferenceFormat;
use self::format::{CsvFile, JsonFile};
use super::charset::Charset;
use super::time::ValueFormats;
use super::{Decoder, Gzip, MAX_RECORD_BYTES, Shape};

impl ReferenceFormat {
    pub const MAX_BYTES: usize = MAX_RECORD_BYTES;

    /// An error starts with the key at fault.
    pub fn check(&self, schema: &str) -> Result<()> {
        self.decoder(schema, "").map(drop)
    }

    /// One bad row fails it all, since its key would look missing.
    pub async fn read(format: Option<&Self>, schema: &str, mut bytes: &[u8]) -> Result<RecordBatch> {
        let mut inflated = Vec::new();
        if Gzip::starts(bytes) {
            Gzip::inflate_value(bytes, &mut inflated).map_err(Error::setup)?;
            bytes = &inflated;
        }
        let mark = Encoding::for_bom(bytes);
        let text = &bytes[mark.map_or(0, |(_, length)| length)..];
        if text.iter().all(|&byte| byte.is_ascii_whitespace() || byte == 0) {
            return Err(Error::setup("it is empty; if it has no rows, let it hold just a header or `[]`"));
        }
        let (source, mut account) = (RawBatch::of(&[(None, Some(bytes))]), Account::default());
        // Without its zeros, UTF-16 shows the same punctuation.
        let start = String::from_utf8_lossy(&text[..text.len().min(1 << 16)]).replace('\0', "");
        let first_line = start.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let mut format = format.cloned().unwrap_or_else(|| Self::of(first_line));
        let (Self::Csv(_, CsvFile { encoding, .. }) | Self::Json(_, JsonFile { encoding, .. })) = &mut format;
        *encoding = mark.map_or(*encoding, |(marked, _)| marked.into());
        let is_utf8 = *encoding == Charset::UTF_8;
        let decoder = format.decoder(schema, first_line)?;
        let rows = decoder.decode(&source, vec![0].into(), &mut account).await?;
        match account.rejected.first() {
            Some(reject) if is_utf8 && str::from_utf8(text).is_err() => Err(Error::setup(format_args!(
                "{}; save it as UTF-8, or set `format.type` and `format.encoding`",
                reject.reason
            ))),
            Some(reject) => Err(Error::setup(&reject.reason)),
            None => Ok(rows.columns),
        }
    }

    fn of(first_line: &str) -> Self {
        if first_line.trim_start().starts_with(['{', '[']) {
            Self::Json(ValueFormats::default(), JsonFile::default())
        } else {
            Self::Csv(ValueFormats::default(), CsvFile::default())
        }
    }

    fn decoder(&self, schema: &str, first_line: &str) -> Result<Box<dyn Decoder>> {
        let shape = Shape { schema: Some(schema), ..Shape::default() };
        Ok(match self {
            Self::Csv(times, file) => Box::new(file.format(first_line).plan_files(times, &shape)?),
            Self::Json(times, file) => Box::new(file.format().plan(times, &shape)?),
        })
    }
}
