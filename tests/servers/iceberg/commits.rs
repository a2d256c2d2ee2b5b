//! Exactly once, beside zombies, other engines and operators.

use crate::support::lake::{Lake, ids};
use crate::support::{Pipeline, Process, assert_contains, kafka, wait_until};

/// The request that makes a commit, in each catalog.
const COMMITS: [(&str, &str); 2] = [("hive", "alter_table"), ("rest", "POST /v1/")];

#[test]
fn a_zombie_that_had_the_metastores_lock_undoes_no_later_commit() {
    assert!(Lake::of_ids("hive", "").outlive_a_zombie("heartbeat", false));
}

/// A metastore on Derby carries it out, and landfall then puts the table's pointer back.
#[test]
fn an_alter_that_arrives_after_later_commits_undoes_none_for_good() {
    Lake::of_ids("hive", "").outlive_a_zombie("alter_table", false);
}

#[test]
fn a_rest_commit_that_arrives_after_a_successors_claim_doubles_no_row() {
    assert!(Lake::of_ids("rest", "").outlive_a_zombie("POST /v1/", true));
}

#[test]
fn a_rest_commit_that_arrives_after_later_ones_undoes_none() {
    assert!(Lake::of_ids("rest", "").outlive_a_zombie("POST /v1/", false));
}

#[test]
fn a_commit_whose_reply_is_lost_is_neither_repeated_nor_robbed_of_its_files() {
    for (catalog, request) in COMMITS {
        let lake = Lake::of_ids(catalog, "");
        let gate = lake.behind_gate();
        let process = lake.pipeline.start();
        lake.await_landed(ids(0..10));
        gate.lose_reply(request, || lake.send(ids(10..20)));
        lake.await_landed(ids(20..30));
        process.stop();
        lake.assert_holds(0..30);
        lake.pipeline.ok("audit");
    }
}

#[test]
fn a_commit_that_loses_a_race_builds_on_the_winners() {
    // In the metastore, the race is for the lock.
    for (catalog, request) in [("hive", "open_txns"), ("rest", "POST /v1/")] {
        let lake = Lake::of_ids(catalog, "");
        let gate = lake.behind_gate();
        let process = lake.pipeline.start();
        lake.await_landed(ids(0..10));
        gate.hold(request, || lake.send(ids(10..20)));
        lake.table.append(ids(20..30));
        lake.table.run("delete", &["id < 5"]);
        lake.table.run("set", &["owner.team=finance"]);
        gate.release();
        lake.pipeline.await_no_lag();
        process.stop();
        lake.assert_holds(5..30);
        assert_eq!(lake.table.metadata()["properties"]["owner.team"], "finance");
        assert_eq!(lake.table.orphans(), [""; 0]);
    }
}

#[test]
fn the_positions_outlive_the_group_and_the_snapshots() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::of_ids(catalog, "");
        lake.land(ids(0..10));
        lake.table.append(ids(10..20));
        for command in ["compact", "rewrite-manifests", "expire"] {
            lake.table.run(command, &[]);
        }
        assert_eq!(lake.table.snapshots().len(), 1);
        kafka::delete_group(&lake.pipeline.name);
        lake.land(ids(20..30));
        lake.assert_holds(0..30);
    }
}

#[test]
fn two_pipelines_share_a_table() {
    let (first, second) = (Lake::of_ids("hive", ""), Lake::of_ids("hive", ""));
    second.pipeline.overlay(&format!("sinks.lake.table = '{}'", first.table.name));
    let processes = [first.pipeline.start(), second.pipeline.start()];
    for id in (0..20).step_by(2) {
        first.send(ids(id..id + 1));
        second.await_landed(ids(id + 1..id + 2));
    }
    first.pipeline.await_no_lag();
    drop(processes.map(Process::stop));
    first.assert_holds(0..20);
}

/// The `offsets set` commands that a complaint offers.
fn offers(pipeline: &Pipeline, complaint: &str) {
    assert_contains(complaint, &[&pipeline.name, "rolled back", "offsets set"]);
}

#[test]
fn a_rollback_makes_the_next_run_ask() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::of_ids(catalog, "");
        lake.land(ids(0..10));
        let earlier = lake.table.current_snapshot();
        lake.land(ids(10..20));
        lake.table.run("rollback", &[&earlier]);
        // A later commit does not hide it.
        lake.table.append(ids(100..101));
        lake.send(ids(20..30));
        let complaint = lake.pipeline.fails("run --until-end");
        offers(&lake.pipeline, &complaint);
        lake.assert_holds((0..10).chain([100]));

        assert_contains(&complaint, &["--csv", &lake.pipeline.fill("$NAME,0,10")]);
        lake.pipeline.file("offsets.csv", "$NAME,0,10\n");
        lake.pipeline.ok("offsets set --sink lake --csv offsets.csv --yes");
        lake.pipeline.run_to_end();
        lake.assert_holds((0..30).chain([100]));
    }
}

#[test]
fn a_rollback_stops_a_run() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::of_ids(catalog, "");
        let mut process = lake.pipeline.start();
        lake.await_landed(ids(0..10));
        let earlier = lake.table.current_snapshot();
        lake.await_landed(ids(10..20));
        lake.table.run("rollback", &[&earlier]);
        lake.send(ids(20..30));
        assert_eq!(process.exit_code(), Some(1));
        offers(&lake.pipeline, &process.log());
        lake.assert_holds(0..10);
    }
}

#[test]
fn a_rollback_of_another_engines_commit_alone_is_no_reason_to_stop() {
    let lake = Lake::of_ids("rest", "");
    lake.land(ids(0..10));
    let ours = lake.table.current_snapshot();
    lake.table.append(ids(100..110));
    lake.table.run("rollback", &[&ours]);
    lake.land(ids(10..20));
    lake.assert_holds(0..20);
}

#[test]
fn a_table_that_was_made_again_makes_the_run_ask() {
    let lake = Lake::of_ids("hive", "");
    lake.land(ids(0..10));
    lake.table.run("drop", &[]);
    lake.table.run("create", &["id long"]);
    assert_contains(&lake.pipeline.fails("run --until-end"), &["offsets set"]);
    lake.pipeline.ok("offsets set --sink lake --to earliest --yes");
    lake.pipeline.run_to_end();
    lake.assert_holds(0..10);
}

fn snapshots_with_rows(lake: &Lake) -> usize {
    let adds_rows = |snapshot: &&serde_json::Value| {
        snapshot["summary"]["operation"] == "append"
            && snapshot["summary"]["added-records"].as_str().is_some_and(|count| count != "0")
    };
    lake.table.snapshots().iter().filter(adds_rows).count()
}

#[test]
fn a_processs_workers_share_a_snapshot() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::new(catalog, 4, "id BIGINT", "create = true\ncommit_interval = '2s'");
        lake.pipeline.overlay("workers = 4");
        let process = lake.pipeline.start();
        lake.await_landed(ids(0..4));
        wait_until("all four have joined", || kafka::members(&lake.pipeline.name).len() == 4);
        lake.await_landed(ids(4..8));
        let before = snapshots_with_rows(&lake);
        (1..4).for_each(|round| lake.await_landed(ids(round * 8..round * 8 + 8)));
        process.stop();
        // Alone, they would make twelve. A round's records may fall on both sides of a commit.
        let made = snapshots_with_rows(&lake) - before;
        assert!((3..=6).contains(&made), "{made} snapshots in {catalog}");
        lake.assert_holds(0..32);
    }
}

#[test]
fn a_quiet_table_gets_no_snapshot() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::of_ids(catalog, "where = 'id < 10'");
        let process = lake.pipeline.start();
        lake.await_landed(ids(0..10));
        let before = lake.table.snapshots();
        lake.await_landed(ids(10..20));
        process.stop();
        assert_eq!(lake.table.snapshots(), before, "{catalog}");
    }
}
