//! What `solr` and `webhook` share: rows go out as JSON arrays, and a batch that is refused is
//! halved until the rows at fault stand alone. The position is committed after each batch.

use arrow::array::{ArrayRef, AsArray};
use async_trait::async_trait;
use bytes::Bytes;
use landfall_api::writer::{CommitKind, Due, Sent, Writer};
use landfall_core::error::Result;
use landfall_core::record::{Positions, Rows};
use landfall_formats::encode::OutputFormat;
use tokio::time::Instant;

use crate::refused::by_batch;

/// A batch ends with the row that makes it this large.
const BATCH_BYTES: usize = 1 << 20;

#[async_trait(?Send)]
pub trait Endpoint {
    /// Says why, if the array is refused for what it holds. Some of its rows may have been taken even so.
    async fn post(&self, array: Bytes) -> Result<Option<String>>;

    /// What the objects hold of prepared rows.
    fn members(rows: &Rows) -> Result<Rows> {
        Ok(rows.clone())
    }

    /// What stands for each row in a request, as BINARY.
    fn items(&self, rows: &Rows) -> Result<ArrayRef> {
        OutputFormat::Json.column(&Self::members(rows)?)
    }
}

pub struct PostWriter<E> {
    endpoint: E,
    batch_size: usize,
    held: Vec<Rows>,
    since: Option<Instant>,
}

impl<E> PostWriter<E> {
    pub fn new(endpoint: E, batch_size: usize) -> Self {
        Self { endpoint, batch_size, held: Vec::new(), since: None }
    }

    fn room(&self) -> usize {
        self.batch_size.saturating_sub(self.held.iter().map(Rows::len).sum())
    }
}

#[async_trait(?Send)]
impl<E: Endpoint> Writer for PostWriter<E> {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let taken = rows.end_of_record(self.room().clamp(1, rows.len()) - 1);
        self.held.push(rows.slice(0..taken));
        self.since.get_or_insert_with(Instant::now);
        Ok(taken)
    }

    fn is_full(&self) -> bool {
        self.room() == 0
    }

    /// No lingering: rows that arrive during one request make the next one larger.
    fn due(&self) -> Option<Due> {
        self.since.map(Due::commit)
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        let held = std::mem::take(&mut self.held);
        let columns: Vec<_> = held.iter().map(|rows| self.endpoint.items(rows)).collect::<Result<_>>()?;
        let objects = Vec::from_iter(columns.iter().flat_map(|column| column.as_binary::<i32>().iter().flatten()));
        let refused = post_all(&self.endpoint, &objects, self.batch_size).await?;
        Ok(by_batch(held, refused))
    }

    async fn commit(&mut self, _: &Positions, _: CommitKind) -> Result<()> {
        self.since = None;
        Ok(())
    }
}

/// Posts the objects in order, and returns the index of each that is refused, with the reason.
async fn post_all(endpoint: &impl Endpoint, objects: &[&[u8]], batch_size: usize) -> Result<Vec<(usize, String)>> {
    let (mut refusals, mut next) = (Vec::new(), 0);
    while next < objects.len() {
        let (start, mut bytes) = (next, 0);
        while next < objects.len().min(start + batch_size) && bytes < BATCH_BYTES {
            bytes += objects[next].len();
            next += 1;
        }
        let mut batches = Vec::from([(start, next)]);
        while let Some((start, end)) = batches.pop() {
            let array = [b"[", &objects[start..end].join(&b',')[..], b"]"].concat();
            match endpoint.post(array.into()).await? {
                None => {}
                Some(reason) if end - start == 1 => refusals.push((start, reason)),
                Some(_) => batches.extend([(start.midpoint(end), end), (start, start.midpoint(end))]),
            }
        }
    }
    Ok(refusals)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Takes an array whole, unless it holds a negative number.
    #[derive(Default)]
    struct Picky(RefCell<Vec<Vec<i32>>>);

    #[async_trait(?Send)]
    impl Endpoint for Picky {
        async fn post(&self, array: Bytes) -> Result<Option<String>> {
            let numbers: Vec<i32> = serde_json::from_slice(&array).unwrap();
            let refusal = numbers.iter().find(|&&number| number < 0).map(i32::to_string);
            self.0.borrow_mut().extend(refusal.is_none().then_some(numbers));
            Ok(refusal)
        }
    }

    #[tokio::test]
    async fn the_rows_at_fault_are_found_and_the_others_keep_their_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let numbers = Vec::from_iter((1..random.i32(1..40)).map(|n| if random.u8(..5) == 0 { -n } else { n }));
            let texts = Vec::from_iter(numbers.iter().map(i32::to_string));
            let (endpoint, size) = (Picky::default(), random.usize(1..20));
            let refusals =
                post_all(&endpoint, &Vec::from_iter(texts.iter().map(String::as_bytes)), size).await.unwrap();
            assert_eq!(
                refusals,
                Vec::from_iter(texts.into_iter().enumerate().filter(|(_, text)| text.starts_with('-')))
            );
            assert!(endpoint.0.borrow().iter().all(|batch| batch.len() <= size));
            assert_eq!(endpoint.0.take().concat(), Vec::from_iter(numbers.into_iter().filter(|&number| number > 0)));
        }
    }
}
