//! The topics of `aggregate` and `dedupe`, with a transaction open in the changelog.

use std::collections::BTreeMap;

use crate::handover::{FIRST, Handover, PER_MINUTE, time_of};
use crate::support::{Pipeline, Sink, kafka, key_of, table_lines, totals};

/// So short that a transaction is open for much of the time.
const BUSY: &str = "commit_interval = '10ms'";

/// The killed process has committed state of its own, and has written more that the new one must not believe.
fn upgrade(handover: &mut Handover, bolt: &str) {
    handover.commit_first();
    let [input, changelog] =
        ["input", "changelog"].map(|topic| format!("__landfall-{}.{bolt}.{topic}", handover.pipeline.name));
    let group = format!("{}.{bolt}_state", handover.pipeline.name);
    let merged = || kafka::committed(&group, &input).iter().map(|(offset, _)| offset).sum::<i64>();
    let before = merged();
    let has_begun =
        |pipeline: &Pipeline| pipeline.task_reached(&format!("{bolt}_in")) > FIRST as i64 && merged() > before;
    handover.kill(has_begun, |_| kafka::has_open_transaction(&changelog));
    handover.carry_on();
}

#[test]
fn running_totals() {
    let mut handover = Handover::new();
    handover.define(&totals::TOML.replace("commit_interval = '300ms'", BUSY));
    upgrade(&mut handover, "totals");
    let Handover { pipeline, sent, .. } = &handover;
    totals::assert_exact(pipeline, *sent);
    // A key that goes to another partition than before would have two rows.
    kafka::await_transactions(&pipeline.fill("__landfall-$NAME.totals.changelog"));
    let ids = (0..*sent).filter(|&id| key_of(id) == 7);
    let row = format!("k7 {} {}", ids.clone().count(), ids.sum::<u64>());
    assert_eq!(table_lines(&pipeline.ok("query totals key=k7"))[1..], [row]);
    handover.audit();
}

#[test]
fn windows() {
    let mut handover = Handover::new();
    handover.define(&format!(
        "[[bolts]]
         name = 'minutes'
         type = 'aggregate'
         group_by = ['CAST(value AS BIGINT) % 7 AS class']
         compute = ['count(*) AS n', 'sum(CAST(value AS BIGINT)) AS total', 'min(CAST(value AS BIGINT)) AS least']
         window = {{ time = '_timestamp', size = '1m', lateness = '10s', idle = '1h' }}
         partitions = 3
         {BUSY}
         [sinks.out]
         type = 'kafka'
         topic = '$NAME-out'
         value = \"concat_ws(' ', date_format(window_start, 'HH:mm'), class, n, total, least)\"
         create = true"
    ));
    upgrade(&mut handover, "minutes");
    // The last minute is still open.
    let mut windows = BTreeMap::<String, Vec<u64>>::new();
    for id in 0..handover.sent / PER_MINUTE * PER_MINUTE {
        windows.entry(format!("{} {}", time_of(id).format("%H:%M"), id % 7)).or_default().push(id);
    }
    let row =
        |(window, ids): (String, Vec<u64>)| format!("{window} {} {} {}", ids.len(), ids.iter().sum::<u64>(), ids[0]);
    let mut found = kafka::values(&kafka::consume(&handover.pipeline.fill("$NAME-out")));
    found.sort();
    assert_eq!(found, Vec::from_iter(windows.into_iter().map(row)));
    handover.audit();
}

#[test]
fn dedupe() {
    let mut handover = Handover::new();
    // Ids from the first run, and ids from around the kill, come again under the new binary.
    handover.repeats = |id| vec![id % FIRST, id.saturating_sub(PER_MINUTE)];
    let bolt = "[[bolts]]\nname = 'once'\ntype = 'dedupe'\nkey = 'value'\nwithin = '1day'\npartitions = 3";
    handover.define(&format!("{bolt}\n{BUSY}\n{}", Sink::Kafka.toml()));
    upgrade(&mut handover, "once");
    Sink::Kafka.assert_holds(&handover.pipeline, 0..handover.sent);
    handover.audit();
}
