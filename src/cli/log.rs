//! The log, on standard error. A thread of its own writes it, so a log that is closed or full costs only its lines.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use clap::ValueEnum;
use landfall_core::error::Error;
use tracing_subscriber::EnvFilter;

use super::terminal::BARS;

/// Further lines are dropped, except those that say why the process ends.
const MOST_WAITING: usize = 4096;
/// How long a process that is ending waits for each of its last outputs.
pub const PATIENCE: Duration = Duration::from_secs(1);

static LOG: OnceLock<(LogFormat, Sender<Entry>)> = OnceLock::new();
static WAITING: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
static IS_FAILING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

enum Entry {
    Line(Vec<u8>),
    /// To be dropped once the lines before it are written.
    Flush(Sender<()>),
}

pub fn is_json() -> bool {
    LOG.get().is_some_and(|(format, _)| *format == LogFormat::Json)
}

/// Lines are queued from now on. They are written once the returned function runs, which needs a thread to itself.
pub fn open(format: LogFormat) -> impl FnOnce() + Send {
    let (queue, entries) = mpsc::channel();
    LOG.get_or_init(|| (format, queue));
    // The clients' own complaints reach the log as our errors, once instead of at every retry.
    let filter = EnvFilter::try_from_env("LANDFALL_LOG").unwrap_or_else(|_| EnvFilter::new("landfall=info"));
    // These would trace whole requests and answers, with their passwords, tokens and keys.
    let muted = ["ureq=off", "hdfs_native=off", "hadoop_native=off"];
    let filter = muted.into_iter().flat_map(str::parse).fold(filter, EnvFilter::add_directive);
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| Queue);
    match format {
        LogFormat::Text => logger.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
    move || write_entries(entries)
}

/// Says why the command has failed, whatever `LANDFALL_LOG` leaves out of a log of text.
pub fn failure(error: &Error) {
    if is_json() {
        IS_FAILING.set(true);
        tracing::error!("{error}");
        IS_FAILING.set(false);
    } else {
        enqueue(Entry::Line(format!("error: {error}\n").into()));
    }
}

/// Returns when all lines so far are written, or after `PATIENCE`.
pub fn flush() {
    let (written, waiting) = mpsc::channel();
    enqueue(Entry::Flush(written));
    let _ = waiting.recv_timeout(PATIENCE);
}

fn enqueue(entry: Entry) {
    WAITING.fetch_add(1, Ordering::Relaxed);
    if let Some((_, queue)) = LOG.get() {
        let _ = queue.send(entry);
    }
}

fn write_entries(entries: Receiver<Entry>) {
    let is_terminal = io::stderr().is_terminal();
    for entry in entries {
        match entry {
            // Suspending the bars holds their lock, which a run needs too. A pipe has none.
            Entry::Line(line) if is_terminal => drop(BARS.suspend(|| io::stderr().write_all(&line))),
            Entry::Line(line) => drop(io::stderr().write_all(&line)),
            Entry::Flush(written) => drop(written),
        }
        let has_caught_up = WAITING.fetch_sub(1, Ordering::Relaxed) == 1;
        let dropped = if has_caught_up { DROPPED.swap(0, Ordering::Relaxed) } else { 0 };
        if dropped > 0 {
            tracing::warn!("{dropped} lines were dropped, since this log was not read in time");
        }
    }
}

struct Queue;

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if WAITING.load(Ordering::Relaxed) < MOST_WAITING || IS_FAILING.get() {
            enqueue(Entry::Line(line.to_vec()));
        } else {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
