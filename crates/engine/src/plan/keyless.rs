//! What stands for a mirror of a table that has no primary key, so that the other tables of its topic go on.

use arrow::datatypes::Schema;
use landfall_api::sink::{Guarantee, Identity, Sink, SinkPlan};
use landfall_core::error::{Error, Result};
use landfall_core::record::changes::{Op, primary_key};
use landfall_core::record::{Account, Rows};

use super::outline::SinkOutline;

/// It rejects every change.
pub struct Keyless {
    outline: SinkOutline,
    cause: Error,
    has_dead_letters: bool,
}

impl Keyless {
    /// For a sink that could not be planned for `input`. It returns that `error` if its cause is any other.
    pub fn instead(error: Error, input: &Schema, outline: SinkOutline, has_dead_letters: bool) -> Result<Self> {
        match primary_key(input, input) {
            Err(cause) if error.to_string().ends_with(&cause.to_string()) => {
                Ok(Self { outline, cause, has_dead_letters })
            }
            _ => Err(error),
        }
    }
}

impl SinkPlan for Keyless {
    fn describe(&self) -> String {
        self.outline.describe()
    }

    fn guarantee(&self) -> Guarantee {
        self.outline.guarantee()
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let Some(changes) = &rows.changes else { return Err(self.cause.clone()) };
        let reason = self.cause.clone().at(changes.table.as_deref().unwrap_or_default());
        for (row, op) in changes.ops().enumerate() {
            match op {
                Op::Truncate => account.filter([rows.origin(row)], "it truncates a table that has no mirror"),
                _ if self.has_dead_letters => account.reject_row(rows, row, reason.to_string()),
                // A reject would end the whole run, and this stops only the topic.
                _ => return Err(Error::setup(format_args!("{reason}. With [dead_letters], the other tables go on"))),
            }
        }
        Ok(rows.slice(0..0))
    }

    fn bind(&self, _: Identity) -> Result<Box<dyn Sink>> {
        Err(self.cause.clone())
    }
}
