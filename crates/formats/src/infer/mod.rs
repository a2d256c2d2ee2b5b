//! Works out `format` and `schema` from a sample of JSON, CSV or an access log.

mod csv;
mod draft;
mod guess;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use indexmap::IndexMap;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Partition, RawBatch, RawBatchBuilder, RawRecord, Reject};
use regex::Regex;

use self::draft::{Draft, escape};
use self::guess::{Guess, columns};
use crate::decode::column_list::spell_column;
use crate::decode::json::JsonFormat;
use crate::decode::json::envelope::Envelopes;
use crate::decode::json::items::objects;
use crate::decode::json::scan::Scanner;
use crate::decode::logs::RegexFormat;
use crate::decode::time::ValueFormats;
use crate::decode::{Gzip, InputFormat, Shape};

pub struct Inferred {
    /// `format` and `schema`, to paste under `[spout]`.
    pub toml: String,
    /// The lines that these settings reject, such as a title or broken JSON. `record` counts from 0.
    pub rejected: Vec<Reject>,
}

pub fn infer(lines: &[&[u8]]) -> Result<Inferred> {
    if let [gzipped] = lines
        && Gzip::starts(gzipped)
    {
        let mut inflated = Vec::new();
        Gzip::inflate_value(gzipped, &mut inflated).map_err(Error::setup)?;
        return infer_from_text(&Vec::from_iter(inflated.split(|&byte| byte == b'\n')));
    }
    infer_from_text(lines)
}

fn infer_from_text(lines: &[&[u8]]) -> Result<Inferred> {
    if lines.first().is_some_and(|line| matches!(line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])) {
        return Err(Error::setup("the sample is UTF-16; save it as UTF-8"));
    }
    let texts = lines.iter().filter_map(|line| Some(str::from_utf8(line).ok()?.trim_start_matches('\u{feff}')));
    let texts = Vec::from_iter(texts.filter(|text| !text.trim().is_empty()));
    let Some(first) = texts.first() else { return Err(Error::setup("the sample has no lines of UTF-8 text")) };
    let whole = texts.join("\n");
    if objects(first).is_none() && objects(&whole).is_some_and(|objects| !objects.is_empty()) {
        // It is one value, spread over several lines.
        return infer_from_text(&[whole.as_bytes()]);
    }
    let is_json =
        |text: &&&str| text.trim_start().starts_with('{') || objects(text).is_some_and(|found| !found.is_empty());
    let draft = if texts.iter().filter(is_json).count() * 2 >= texts.len() {
        json(&texts)
    } else {
        access_log(&texts).unwrap_or_else(|| csv::draft(&texts))
    };
    if draft.columns.is_empty() {
        return Err(Error::setup("no line of the sample is a JSON object with keys, or a row of CSV"));
    }
    // JSON and CSV never wait for anything.
    let rejected = futures::executor::block_on(rejects(&draft.format, &draft.columns.join(", "), lines))?;
    let columns = Vec::from_iter(draft.columns.iter().map(|column| format!("    {}", escape(column))));
    Ok(Inferred { toml: format!("{}\nschema = \"\"\"\n{}\n\"\"\"\n", draft.toml, columns.join(",\n")), rejected })
}

async fn rejects(format: &InputFormat, schema: &str, lines: &[&[u8]]) -> Result<Vec<Reject>> {
    let decoder = format.plan(&Shape { schema: Some(schema), ..Shape::default() }).await?;
    let mut rejected = Vec::new();
    // In parts, since one batch holds at most 2 GiB.
    for (part, first) in lines.chunks(1000).zip((0..).step_by(1000)) {
        let mut account = Account::default();
        decoder.decode(&batch(part), (0..part.len() as u32).collect(), &mut account).await?;
        rejected.extend(account.rejected.into_iter().map(|reject| Reject { record: first + reject.record, ..reject }));
    }
    Ok(rejected)
}

fn batch(lines: &[&[u8]]) -> Arc<RawBatch> {
    let mut batch = RawBatchBuilder::with_capacity(lines.len(), 0, 0);
    for (offset, &line) in (0..).zip(lines) {
        batch.push(RawRecord { offset, value: Some(line), ..RawRecord::default() });
    }
    Arc::new(batch.finish(Partition::new("sample", 0), 0..lines.len() as i64))
}

fn json(lines: &[&str]) -> Draft {
    let format = InputFormat::Json(ValueFormats::default(), JsonFormat::default());
    let objects = Vec::from_iter(lines.iter().filter_map(|line| objects(line)).flatten());
    let mut envelopes = Envelopes::default();
    let is_stated = |object: &String| {
        envelopes.open(object, &object[1..]).is_some_and(|envelope| envelope.schema.contains("\"fields\""))
    };
    let stated = objects.iter().all(is_stated).then(|| stated_columns(&format, &objects)).flatten();
    let columns = stated.unwrap_or_else(|| {
        let mut root = Guess::OnlyNulls;
        for object in &objects {
            let payload = envelopes.open(object, &object[1..]).map(|envelope| envelope.payload);
            let row = payload.filter(|payload| payload.starts_with('{') || *payload == "null").unwrap_or(object);
            // An object that fails here is among the rejects.
            root.add_json(&mut Scanner::new(row), 0).ok();
        }
        columns(if let Guess::Object(members) = root { members } else { IndexMap::new() }.into_values())
    });
    Draft { format, toml: "format = { type = \"json\" }".to_owned(), columns }
}

/// The columns that a spout without a `schema` takes from Kafka Connect's envelopes.
fn stated_columns(format: &InputFormat, envelopes: &[String]) -> Option<Vec<String>> {
    let schemas = format.open_schemas(&Shape::default()).ok()??;
    let source = batch(&Vec::from_iter(envelopes.iter().map(String::as_bytes)));
    let account = &mut Account::default();
    let groups =
        futures::executor::block_on(schemas.sort(&source, (0..source.len() as u32).collect(), account)).ok()?;
    let fields = groups.first()?.decoder.schema().fields().iter();
    Some(fields.map(|field| spell_column(field)).collect())
}

fn access_log(lines: &[&str]) -> Option<Draft> {
    ["combined", "common"].into_iter().find_map(|name| {
        let (pattern, columns) = RegexFormat::ready_made(name)?;
        let regex = Regex::new(&format!(r"\A{pattern}\r?\z")).ok()?;
        (lines.iter().filter(|line| regex.is_match(line)).count() * 2 >= lines.len()).then(|| Draft {
            format: InputFormat::Regex(
                ValueFormats::default(),
                RegexFormat { pattern: name.to_owned(), encoding: Default::default() },
            ),
            toml: format!("format = {{ type = \"regex\", pattern = \"{name}\" }}"),
            columns: columns.split(", ").map(str::to_owned).collect(),
        })
    })
}
