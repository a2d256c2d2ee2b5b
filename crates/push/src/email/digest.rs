//! The rows that share a mail, and what becomes of them if the server refuses it.
//!
//! A reply does not tell for sure whether the content was at fault: servers use 550 and 554 for all causes, and some
//! refuse a sender only once they have the text. So a row counts as refused only if the server then takes a notice,
//! which has the same sender and recipients and none of the row's text.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Schema;
use landfall_api::writer::{MOST_HELD_BYTES, Sent};
use landfall_core::error::Result;
use landfall_core::record::text::shorten;
use landfall_core::record::{Original, RawBatchBuilder, RawRecord, Rows};

use super::smtp::Refusal;
use crate::refused::by_batch;
use crate::row_ids::row_ids;

const MAX_SUBJECT_CHARS: usize = 200;
const MAX_ROW_CHARS: usize = 10_000;
/// A digest that is this large only counts further rows. Servers refuse mail from 10 MB on.
const FULL_DIGEST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Digest {
    /// The rows that it shows.
    entries: Vec<Entry>,
    text_bytes: usize,
    /// The same rows, with the records that their dead letters would need.
    held: Vec<Rows>,
    held_bytes: usize,
    /// How many further rows it only counts.
    unshown: usize,
}

struct Entry {
    id: String,
    subject: String,
    text: String,
}

pub struct Mail {
    pub subject: String,
    pub text: String,
}

impl Digest {
    /// Takes prepared rows, which have a subject and a text.
    pub fn add(&mut self, rows: &Rows, max_rows: usize) -> Result<()> {
        let [subjects, texts] = [0, 1].map(|column| rows.columns.column(column).as_string::<i32>());
        let before = self.entries.len();
        for (row, id) in row_ids(&rows.slice(0..rows.len().min(max_rows - before))).iter().flatten().enumerate() {
            if self.text_bytes >= FULL_DIGEST_BYTES {
                break;
            }
            let subject = shorten(subjects.value(row), MAX_SUBJECT_CHARS).replace(char::is_control, " ");
            let text = shorten(texts.value(row), MAX_ROW_CHARS).replace("\r\n", "\n");
            let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ");
            let text = format!("{subject}\n\n{}\n\n[{id}]\n\n\n", text.trim_end());
            self.text_bytes += text.len();
            self.entries.push(Entry { id: id.to_owned(), subject, text });
        }
        let shown = self.entries.len() - before;
        if shown > 0 {
            let held = detach(&rows.slice(0..shown))?;
            self.held_bytes += held.source.memory_size();
            self.held.push(held);
        }
        self.unshown += rows.len() - shown;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes >= MOST_HELD_BYTES
    }

    /// Sends it, and halves what is refused until the rows at fault stand alone.
    pub async fn send(self, send: impl AsyncFn(Mail) -> Result<Option<Refusal>>) -> Result<Vec<Sent>> {
        let (mut refused, mut noticed) = (Vec::new(), 0);
        let mut pending = Vec::from_iter(Some(0..self.entries.len()).filter(|all| !all.is_empty()));
        while let Some(Range { start, end }) = pending.pop() {
            match send(self.mail(start..end)).await? {
                None => {}
                Some(refusal) if end - start == 1 => refused.push((start, refusal.0.to_string())),
                Some(_) => pending.extend([start.midpoint(end)..end, start..start.midpoint(end)]),
            }
            // The first comes at once, lest each row be tried on a server that takes no mail.
            if refused.len() > noticed && (noticed == 0 || pending.is_empty()) {
                let notice = self.notice(&refused[noticed..]);
                send(notice).await?.map_or(Ok(()), |refusal| Err(refusal.0))?;
                noticed = refused.len();
            }
        }
        let mut sent = by_batch(self.held, refused);
        if let Some(first) = sent.first_mut() {
            first.offered += self.unshown;
        }
        Ok(sent)
    }

    fn mail(&self, range: Range<usize>) -> Mail {
        let (entries, unshown) = (&self.entries[range.clone()], self.unshown_after(range.end));
        let mut subject = entries[0].subject.clone();
        if entries.len() + unshown > 1 {
            subject += &format!(" (and {} more)", entries.len() + unshown - 1);
        }
        let text: String = entries.iter().map(|entry| entry.text.as_str()).collect();
        Mail { subject, text: text + &count_of(unshown) }
    }

    /// Of at least one row.
    fn notice(&self, refused: &[(usize, String)]) -> Mail {
        let (first, last) = (&self.entries[refused[0].0].id, refused[refused.len() - 1].0);
        let more = if refused.len() > 1 { format!(" and {} more", refused.len() - 1) } else { String::new() };
        let unshown = count_of(self.unshown_after(last + 1));
        let text = format!("The mail server refused the row {first}{more}. Look in the dead letters.\n\n{unshown}");
        Mail { subject: "A row could not be mailed".to_owned(), text }
    }

    /// Their count goes with the last row that is shown.
    fn unshown_after(&self, end: usize) -> usize {
        if end == self.entries.len() { self.unshown } else { 0 }
    }
}

fn count_of(unshown: usize) -> String {
    if unshown > 0 { format!("And {unshown} more, which are not shown.") } else { String::new() }
}

/// The rows with a copy of just their own records, and no columns. A digest may wait for hours, and each of its rows
/// would keep a whole batch in memory.
fn detach(rows: &Rows) -> Result<Rows> {
    let (source, mut builder, mut originals) = (&rows.source, RawBatchBuilder::default(), Vec::new());
    let mut origins = Vec::new();
    for (index, run) in (0..).zip(rows.origins.values().chunk_by(u32::eq)) {
        let (record, at) = (run[0], run[0] as usize);
        let timestamp = source.timestamps.is_valid(at).then(|| source.timestamps.value(at));
        builder.push(RawRecord {
            offset: source.offsets[at],
            timestamp,
            key: source.key(record),
            value: source.value(record),
        });
        source.headers(record).for_each(|header| builder.push_header(header.name, header.value));
        originals.extend(source.originals.get(at).map(|original| Original {
            partition: original.partition.clone(),
            parts: original.parts.clone(),
            ..*original
        }));
        origins.resize(origins.len() + run.len(), index);
    }
    let mut own = builder.finish(source.partition.clone(), source.span.clone());
    own.originals = originals;
    let detached = Rows::new(Arc::new(own), origins.into(), Arc::new(Schema::empty()), Vec::new())?;
    Ok(Rows { parts: rows.parts.iter().map(|parts| parts.values().to_vec().into()).collect(), ..detached })
}
