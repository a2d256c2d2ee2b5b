//! Rollbacks that take the positions back too, or hit one of several tables.

use serde_json::{Value, json};

use crate::support::iceberg::Table;
use crate::support::lake::{Lake, ids};
use crate::support::{assert_contains, sandbox, wait_until};

#[test]
fn a_table_that_is_pointed_to_an_older_version_stops_a_run() {
    let lake = Lake::of_ids("hive", "");
    let mut process = lake.pipeline.start();
    lake.await_landed(ids(0..10));
    let earlier = lake.table.metadata()["metadata-location"].as_str().unwrap().to_owned();
    lake.await_landed(ids(10..20));
    sandbox::sql(&format!("ALTER TABLE {} SET TBLPROPERTIES ('metadata_location' = '{earlier}')", lake.table.name));
    lake.send(ids(20..30));
    assert_eq!(process.exit_code(), Some(1));
    assert_contains(&process.log(), &["says offset 10", "--to store"]);
    lake.pipeline.ok("offsets set --sink lake --to store --yes");
    lake.pipeline.run_to_end();
    lake.assert_holds(0..30);
}

#[test]
fn a_rollback_to_before_the_sinks_first_rows_names_its_start() {
    let lake = Lake::of_ids("hive", "");
    lake.send(ids(0..4));
    lake.pipeline.ok("offsets set --sink lake --to latest --yes");
    lake.table.append(ids(0..4));
    let copy = lake.table.current_snapshot();
    lake.land(ids(4..10));
    lake.table.run("rollback", &[&copy]);
    assert_contains(&lake.pipeline.fails("run --until-end"), &[&lake.pipeline.fill("$NAME,0,4;")]);
}

#[test]
fn one_of_several_tables_is_mended_without_a_repeat_in_the_others() {
    let lake = Lake::new("rest", 1, "id BIGINT, side STRING", "create = true");
    lake.pipeline.overlay("sinks.lake.table = 'default.$NAME_{side}'");
    let records = |range: std::ops::Range<u64>| -> Vec<Value> {
        range.map(|id| json!({ "id": id, "side": if id % 2 == 0 { "a" } else { "b" } })).collect()
    };
    let [even, odd] = ["a", "b"].map(|side| Table::new("rest", &format!("{}_{side}", lake.pipeline.name)));
    lake.land(records(0..10));
    let earlier = odd.current_snapshot();
    lake.land(records(10..20));

    // The rollback comes between a claim and its commit, so the first table gets ahead of the sink.
    let (before, mut process) = (odd.current_snapshot(), lake.pipeline.start());
    lake.send(records(20..30));
    wait_until("the table is claimed", || odd.current_snapshot() != before);
    odd.run("rollback", &[&earlier]);
    process.signal("TERM");
    process.exit_code();
    assert_eq!(even.ids("").len(), 15);

    let lost = "(_partition = 0 AND _offset >= 10 AND _offset < 20)";
    assert_contains(&lake.pipeline.fails("run --until-end"), &["rolled back", "--to group", "backfill", lost]);
    lake.pipeline.ok("offsets set --sink lake --topic $NAME --to group --yes");
    lake.pipeline.run_to_end();
    let condition = format!("side='b'/**/AND/**/{}", lost.replace(' ', "/**/"));
    lake.pipeline.ok(&format!("backfill --sink lake --from earliest --until latest --where {condition} --yes"));
    assert_eq!(even.ids(""), Vec::from_iter((0..30).step_by(2)));
    assert_eq!(odd.ids(""), Vec::from_iter((1..30).step_by(2)));
}
