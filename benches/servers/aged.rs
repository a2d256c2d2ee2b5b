//! What a reader pays for an Iceberg mirror that has taken a day's commits, against a copy that is freshly written.

use std::time::{Duration, Instant};

use crate::support::Pipeline;
use crate::support::database::{Database, SPOUT};
use crate::support::iceberg::{Table, rest_section};

const KEYS: u64 = 250_000;
/// One for each minute.
const COMMITS: u32 = 1440;
const CHANGES_PER_COMMIT: usize = 200;
const READINGS: u32 = 12;

pub fn reading_a_mirror() {
    let pipeline = Pipeline::new(1);
    let sink = "type = 'iceberg'\ncatalog = 'rest'\ntable = '$NAME'\ncreate = true\ncommit_interval = '10ms'";
    pipeline.define(&format!("{}{SPOUT}[sinks.mirror]\n{sink}", rest_section()));
    let (table, mut database) = (Table::new("rest", &pipeline.name), Database::new(&pipeline, KEYS));
    // By then, the table has all but stopped growing.
    (0..10).for_each(|_| database.change(KEYS as usize / 3));
    pipeline.run_to_end();

    let (process, mut readings) = (pipeline.start(), Vec::new());
    for commit in 1..=COMMITS {
        let before = table.current_snapshot();
        database.change(CHANGES_PER_COMMIT);
        while table.current_snapshot() == before {
            std::thread::sleep(Duration::from_millis(10));
        }
        if commit % (COMMITS / READINGS) == 0 {
            readings.push((commit, table.files("").len(), nanoseconds_per_row(&table)));
        }
    }
    pipeline.await_no_lag();
    process.stop();
    assert_eq!(table.run("count", &[]), [database.lines().len()]);

    table.run("compact", &[]);
    let fresh = nanoseconds_per_row(&table);
    println!("a fresh copy of {} rows: {fresh:.0} ns a row", database.lines().len());
    for (commit, files, aged) in readings {
        println!(
            "after {commit:>4} commits: {files:>3} data files {aged:>6.0} ns a row {:>5.2} times as much",
            aged / fresh
        );
    }
}

/// The best of seven scans by Iceberg's Java library.
fn nanoseconds_per_row(table: &Table) -> f64 {
    let scan = |_| {
        let began = Instant::now();
        let rows = table.run("count", &[])[0].as_f64().unwrap();
        began.elapsed().as_secs_f64() * 1e9 / rows
    };
    (0..7).map(scan).fold(f64::INFINITY, f64::min)
}
