//! `landfall tap`

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use landfall_api::task_name::DEAD_LETTERS;
use landfall_core::error::{Error, Result};
use landfall_engine::run::samples::Sample;

use super::terminal::harmless_json;
use crate::web::Client;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Options {
    /// `spout`, a bolt or a sink; or `dead_letters` for what any of them rejects
    component: String,
    /// A process's http.listen, or https://HOST:PORT. LANDFALL_AUTH holds any name:password
    #[arg(long, value_name = "HOST:PORT")]
    at: Client,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    count: Option<usize>,
}

pub fn execute(Options { component, at, count }: Options) -> Result<()> {
    let path: &[&str] = if component == DEAD_LETTERS { &["api", "dead-letters"] } else { &["api", "tap", &component] };
    let (mut after, mut left) = (0, count.unwrap_or(usize::MAX));
    loop {
        for sample in at.get::<Vec<Sample>>(path, &[("after", &after.to_string())])?.iter().take(left) {
            let line = harmless_json(&serde_json::to_string(sample).map_err(Error::halt)?);
            if writeln!(io::stdout(), "{line}").is_err() {
                // The reader has gone, as `head` does.
                return Ok(());
            }
            (after, left) = (sample.number, left - 1);
        }
        if left == 0 {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
