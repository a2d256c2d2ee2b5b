//! Traces the rows that a server has refused back to the batches that they came in.

use landfall_api::writer::Sent;
use landfall_core::record::{Account, Rows};

/// `refused` has each row's index among those of all the batches, in rising order, and the reason.
pub fn by_batch(batches: Vec<Rows>, refused: Vec<(usize, String)>) -> Vec<Sent> {
    let (mut refused, mut start) = (refused.into_iter().peekable(), 0);
    let sent = batches.into_iter().map(|rows| {
        let mut account = Account::default();
        while let Some((index, reason)) = refused.next_if(|(index, _)| *index < start + rows.len()) {
            account.reject_row(&rows, index - start, reason);
        }
        start += rows.len();
        Sent { offered: rows.len(), rows, refused: account.rejected }
    });
    sent.collect()
}
