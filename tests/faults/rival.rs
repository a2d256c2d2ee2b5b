//! Iceberg's Java library as a second engine, which appends to a table and compacts it while landfall writes it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::iceberg::Table;
use crate::support::{FOREIGN, assert_each_once};

#[derive(Debug, Default)]
pub struct Rival {
    appended: Vec<u64>,
    /// Their commits failed, but may have taken effect all the same.
    doubtful: BTreeSet<u64>,
    compactions: u32,
}

/// On Derby, Hive 4.0.1 stops granting any lock for minutes if Java's client waits for one while another is asked for.
pub fn can_share(table: &Table) -> bool {
    table.catalog == "rest"
        || std::env::var("SANDBOX_VARIANTS").is_ok_and(|variants| variants.contains("hive/postgresql"))
}

/// Until `calm`, and until it has compacted once. It may lose a race, or meet a server that is down.
pub fn work(table: &Table, calm: &AtomicBool) -> Rival {
    let (mut rival, mut spare_rounds) = (Rival::default(), 20);
    for id in 0.. {
        if calm.load(Ordering::Relaxed) {
            if rival.compactions > 0 || spare_rounds == 0 {
                break;
            }
            spare_rounds -= 1;
        }
        let began = Instant::now();
        match table.attempt("append", &[&json!({ "key": FOREIGN, "value": id.to_string() }).to_string()]) {
            Ok(_) => rival.appended.push(id),
            Err(_) => drop(rival.doubtful.insert(id)),
        }
        // The quicker of two writers wins every race, so on a busy machine it must leave the other longer gaps.
        let pause = (4 * began.elapsed()).min(Duration::from_secs(20));
        rival.compactions += u32::from(id % 4 == 3 && table.attempt("compact", &[]).is_ok());
        sleep(pause + Duration::from_millis(fastrand::u64(..1000)));
    }
    rival
}

impl Rival {
    /// None of its commits was undone.
    pub fn assert_kept(mut self, table: &Table) {
        println!(
            "the other engine appended to {} {} times, and compacted it {} times",
            table.name,
            self.appended.len(),
            self.compactions
        );
        assert!(!self.appended.is_empty() && self.compactions > 0, "{self:?}");
        let rows = table.rows(&format!("key = '{FOREIGN}'"));
        let ids = rows.iter().map(|row| row["value"].as_str().unwrap().parse().unwrap());
        assert_each_once(
            "the other engine's rows",
            ids.filter(|id| !self.doubtful.remove(id)).collect(),
            self.appended,
        );
    }
}
