//! Each kind of sink by itself, and all of them in one process.

use std::collections::BTreeSet;

use crate::handover::{FIRST, Handover, PARTITIONS, PER_MINUTE, time_of};
use crate::ledger::Ledger;
use crate::support::{
    PROGRAM, Pipeline, Sink, assert_contains, assert_each_once, hdfs, kafka, key_of, sandbox, wait_until,
};

/// With these, a sink nearly always holds something that it has not committed.
fn slow_commits(sink: Sink) -> String {
    let settings = match sink {
        Sink::Synced => "rotate.age = '1h'",
        Sink::Whole => "rotate = { age = '1h', records = 1000000 }",
        Sink::Parted => "rotate = { age = '1h', records = 1000000 }\nsuccess_file.idle = '1h'",
        Sink::HBase | Sink::Hive | Sink::Bucketed => "commit_interval = '1h'",
        Sink::Kafka => "commit_interval = '2s'",
        Sink::Solr => "batch_size = 20",
        _ => unreachable!("{sink:?} may repeat rows, or was not released"),
    };
    format!("[sinks.{}]\n{settings}\n", sink.name())
}

fn ledger(sink: Sink, pipeline: &Pipeline) -> Ledger {
    Ledger::read(pipeline, &sink.folder(pipeline), &sink.name())
}

fn has_staged_delta(table: &str) -> bool {
    let staging = hdfs::list(table).into_iter().find(|name| name.starts_with("_landfall"));
    staging.is_some_and(|staging| !hdfs::tree(&format!("{table}/{staging}")).is_empty())
}

/// What stays true once the killed process has got so far. Some of it takes a JVM to see.
fn has_begun(sink: Sink, pipeline: &Pipeline) -> bool {
    match sink {
        Sink::HBase => sink.ids(pipeline).iter().any(|&id| id >= FIRST),
        Sink::Hive | Sink::Bucketed => {
            let writes = |row: &String| row.contains(&format!("_{}_", sink.name())) && row.contains("-write");
            is_midway(sink, pipeline) && sandbox::open_transactions(&pipeline.name).iter().any(writes)
        }
        Sink::Kafka | Sink::Solr => pipeline.reached(sink) > FIRST as i64,
        _ => true,
    }
}

/// Whether the sink's server holds something beyond the sink's last commit.
fn is_midway(sink: Sink, pipeline: &Pipeline) -> bool {
    match sink {
        Sink::Synced => ledger(sink, pipeline).has_uncommitted_tail(),
        Sink::Whole | Sink::Parted => ledger(sink, pipeline).has_uncommitted_file(),
        Sink::HBase => pipeline.reached(sink) == FIRST as i64,
        Sink::Hive | Sink::Bucketed => has_staged_delta(&format!("/warehouse/managed/{}", sink.table(pipeline))),
        Sink::Kafka => kafka::has_open_transaction(&pipeline.fill("$NAME-out")),
        Sink::Solr => sink.ids(pipeline).len() as i64 > pipeline.reached(sink),
        _ => unreachable!("{sink:?} may repeat rows, or was not released"),
    }
}

/// The folders of `Sink::Parted` that have a `_SUCCESS` must be those of the first so many minutes.
#[track_caller]
fn assert_complete(pipeline: &Pipeline, minutes: u64) {
    let files = hdfs::tree(&Sink::Parted.folder(pipeline));
    let found = BTreeSet::from_iter(files.keys().filter_map(|path| Some(path.strip_suffix("/_SUCCESS")?.to_owned())));
    let folders = |minute: u64| {
        let minute = time_of(minute * PER_MINUTE).format("%Y%m%d%H%M").to_string();
        (0..PARTITIONS).map(move |source| format!("minute={minute}/source={source}"))
    };
    assert_eq!(found, (0..minutes).flat_map(folders).collect());
}

fn begin(sinks: &[Sink], overlay: &str) -> Handover {
    let mut handover = Handover::new();
    handover.pipeline.set_sinks(sinks);
    handover.pipeline.overlay(overlay);
    handover.commit_first();
    if sinks.contains(&Sink::Parted) {
        // The second minute has all its rows, so only the ledger can tell the new binary that it awaits a `_SUCCESS`.
        assert_complete(&handover.pipeline, 1);
    }
    handover
}

fn finish(mut handover: Handover, sinks: &[Sink]) {
    let resumed = handover.carry_on();
    let Handover { pipeline, sent, .. } = &handover;
    for sink in sinks {
        sink.assert_holds(pipeline, 0..*sent);
        sink.assert_tidy(pipeline);
        resumed.assert_wrote_only_the_rest(&sink.name(), *sent);
    }
    if sinks.contains(&Sink::Parted) {
        assert_complete(pipeline, sent / PER_MINUTE);
    }
    handover.audit();
}

/// `more` goes into the table of the last sink.
fn upgrade(sinks: &[Sink], more: &str) {
    let mut handover = begin(sinks, &(String::from_iter(sinks.iter().copied().map(slow_commits)) + more));
    handover.kill(
        |pipeline| sinks.iter().all(|&sink| has_begun(sink, pipeline)),
        |pipeline| sinks.iter().all(|&sink| is_midway(sink, pipeline)),
    );
    finish(handover, sinks);
}

#[test]
fn hdfs_text_with_an_open_file() {
    upgrade(&[Sink::Synced], "");
}

#[test]
fn hdfs_orc_with_staged_files_in_partitions() {
    upgrade(&[Sink::Parted], "");
}

#[test]
fn hdfs_orc_with_committed_files_that_have_no_name_yet() {
    let mut handover = begin(&[Sink::Parted], "[sinks.parted]\nrotate.age = '20ms'\nsuccess_file.idle = '1h'");
    handover.kill(|_| true, |pipeline| ledger(Sink::Parted, pipeline).has_unnamed_file());
    finish(handover, &[Sink::Parted]);
}

#[test]
fn hdfs_beside_a_released_process_which_stops_and_never_starts_again() {
    let sinks = [Sink::Synced, Sink::Whole];
    let mut handover = begin(&sinks, &slow_commits(Sink::Whole));
    handover.send_up_to(FIRST + 100);
    let mut old = handover.pipeline.start();
    wait_until("it holds rows", || is_midway(Sink::Whole, &handover.pipeline));
    let released = std::mem::replace(&mut handover.pipeline.program, PROGRAM.into());
    let new = handover.pipeline.start();
    wait_until("the released binary has stopped", || {
        handover.send_up_to(handover.sent + 10);
        !old.is_running()
    });
    let refusal = ["a newer landfall wrote it (format 2); upgrade this one"];
    assert_contains(&old.log(), &refusal);
    new.stop();
    handover.pipeline.run_to_end();
    handover.audit();

    // Even with no group to tell it that the sinks have run before.
    handover.pipeline.program = released;
    handover.pipeline.overlay("spout.group = '$NAME-other'");
    assert_contains(&handover.pipeline.fails("run --until-end"), &refusal);
    for sink in sinks {
        sink.assert_holds(&handover.pipeline, 0..handover.sent);
        sink.assert_tidy(&handover.pipeline);
    }
}

#[test]
fn hive() {
    upgrade(&[Sink::Hive], "");
}

#[test]
fn hive_with_partitions_and_buckets() {
    upgrade(&[Sink::Bucketed], "");
}

#[test]
fn hbase() {
    upgrade(&[Sink::HBase], "");
}

#[test]
fn kafka() {
    upgrade(&[Sink::Kafka], "");
}

#[test]
fn solr() {
    upgrade(&[Sink::Solr], "");
}

/// They share the group's metadata, and stand at different offsets. The isolated one has a group of its own.
#[test]
fn all_at_once() {
    use Sink::{Bucketed, HBase, Hive, Kafka, Parted, Solr, Synced, Whole};
    upgrade(&[Solr, Kafka, Synced, Parted, HBase, Hive, Bucketed, Whole], "isolate = true");
}

#[test]
#[ignore = "long: needs root, for a network namespace"]
fn hive_3_with_its_table_of_positions() {
    let (mut handover, sink) = (Handover::new(), Sink::Bucketed);
    sandbox::run(&["up", "hive3"]);
    handover.define(&format!("hive.metastore = ['thrift://{}']\n{}", sandbox::address(9183), sink.toml()));
    handover.pipeline.overlay(&slow_commits(sink));
    handover.commit_first();
    let (name, table) = (handover.pipeline.name.clone(), sink.table(&handover.pipeline));
    let positions = hdfs::list("/warehouse/hive3").into_iter().find(|own| own.starts_with(&format!("landfall_{name}")));
    let positions = format!("/warehouse/hive3/{}", positions.expect("the positions are in a table"));
    let is_open = |ending: &str| {
        let transactions = sandbox::run(&["hive3", "txns"]);
        transactions.lines().any(|row| row.contains(&name) && row.contains("OPEN") && row.ends_with(ending))
    };
    handover.kill(|_| is_open("-write"), |_| has_staged_delta(&format!("/warehouse/hive3/{table}")));

    handover.carry_on().assert_wrote_only_the_rest(&sink.name(), handover.sent);
    let id = |row: &str| {
        let row: serde_json::Value = serde_json::from_str(row.split('\t').next().unwrap()).unwrap();
        let id = row["value"].as_str().unwrap().parse().unwrap();
        assert_eq!(row["key"], format!("k{}", key_of(id)));
        id
    };
    assert_each_once(&table, sandbox::run(&["hive3", "scan", &table]).lines().map(id).collect(), 0..handover.sent);
    assert!(!is_open(""), "a transaction is left open");
    assert_eq!(hdfs::list(&positions).len(), 1, "only the last positions are kept");
    handover.audit();
}
