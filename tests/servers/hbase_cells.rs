//! HBase tables that others write too: skipped nulls, timestamps and times to live.

use crate::support::{DEAD_LETTERS, Pipeline, assert_contains, kafka, sandbox};

fn pipeline(settings: &str) -> Pipeline {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "name = '$NAME'\n{DEAD_LETTERS}
        spout = {{ topics = ['$NAME'], format = 'json', schema = 'k STRING, a STRING, b STRING, at BIGINT' }}
        [sinks.rows]\ntype = 'hbase'\ntable = '$NAME'\nrow_key = 'k'\nfamily = 'f'\nfields = ['a', 'b']\ncreate = true\n{settings}"
    ));
    pipeline
}

/// Each row is `k,a,b,at`, where a part that is empty or missing is null.
fn land(pipeline: &Pipeline, rows: &[&str]) {
    let json = |row: &&str| {
        let members = ["k", "a", "b", "at"].iter().zip(row.split(',')).filter(|(_, value)| !value.is_empty());
        format!("{{{}}}", Vec::from_iter(members.map(|(name, value)| format!("\"{name}\":\"{value}\""))).join(","))
    };
    let records = Vec::from_iter(rows.iter().map(json));
    kafka::produce_values(&pipeline.name, &Vec::from_iter(records.iter().map(String::as_str)));
    pipeline.run_to_end();
}

fn cells(pipeline: &Pipeline) -> Vec<String> {
    sandbox::cells(&pipeline.name).into_iter().map(|((row, column), value)| format!("{row} {column} {value}")).collect()
}

#[test]
fn a_skipped_null_leaves_the_cell_alone() {
    for through_gateway in [false, true] {
        let pipeline = pipeline("skip_nulls = true\nmax_cell_size = '20 MiB'");
        if through_gateway {
            pipeline.use_gateway();
        }
        land(&pipeline, &["x,1,1"]);
        // The refused row hid the one before it.
        let refused = format!("z,{},2", "2".repeat(11 << 20));
        land(&pipeline, &["x,2", "y,1,1", "y,,2", "y", "only-nulls", "z,1,1", &refused, "z,3"]);
        assert_eq!(cells(&pipeline), ["x f:a 2", "x f:b 1", "y f:a 1", "y f:b 2", "z f:a 3", "z f:b 1"]);
        assert_eq!(pipeline.letters().len(), 1);
        pipeline.ok("audit");
    }
}

#[test]
fn a_replay_puts_only_the_cells_that_no_later_record_has_set() {
    let pipeline = pipeline("skip_nulls = true");
    pipeline.overlay("sinks.rows.where = \"CAST(if(a = 'bad', a, '1') AS INT) = 1\"");
    land(&pipeline, &["x,0,0", "x,bad,1", "x,2", "y,bad,1", "y,2", "y,,3"]);
    pipeline.overlay("");
    pipeline.ok("replay");
    assert_eq!(cells(&pipeline), ["x f:a 2", "x f:b 1", "y f:a 2", "y f:b 3"]);
    pipeline.ok("audit --replay");
}

#[test]
fn the_latest_timestamp_wins_whatever_the_order() {
    for (through_gateway, timestamp, unit) in [(false, "at", 1), (true, "to_timestamp_seconds(at)", 1000)] {
        let at = |later: i64| 1_700_000_000_000 / unit + later;
        let row = |a: &str, later: i64| format!("x,{a},,{}", at(later));
        let pipeline = pipeline(&format!("timestamp = '{timestamp}'"));
        if through_gateway {
            pipeline.use_gateway();
        }
        pipeline.overlay("sinks.rows.fields = ['a']");
        sandbox::run(&["hbase", "create", &pipeline.name, "f=3"]);
        land(&pipeline, &[&row("new", 30), &row("replaced", 10), &row("old", 10), "x,never"]);
        land(&pipeline, &[&row("between", 20), &format!("x,never,,{}", at(0) / 1000)]);
        let expected =
            [(30, "new"), (20, "between"), (10, "old")].map(|(later, a)| format!("x\tf:a\t{}\t{a}", at(later) * unit));
        assert_eq!(Vec::from_iter(sandbox::run(&["hbase", "versions", &pipeline.name]).lines()), expected);
        let reasons = Vec::from_iter(pipeline.letters().iter().map(|letter| letter["reason"].to_string())).concat();
        assert_contains(&reasons, &["the timestamp is null", "before March 1973"]);
        pipeline.ok("audit");
    }
}

#[test]
fn a_cell_expires_its_ttl_after_its_timestamp() {
    for through_gateway in [false, true] {
        let pipeline = pipeline("timestamp = 'at'\nttl = '1h'");
        if through_gateway {
            pipeline.use_gateway();
        }
        let ago = |minutes: i64| chrono::Utc::now().timestamp_millis() - minutes * 60_000;
        land(&pipeline, &[&format!("kept,1,1,{}", ago(30)), &format!("expired,1,1,{}", ago(61))]);
        assert_eq!(cells(&pipeline), ["kept f:a 1", "kept f:b 1"]);
    }
}
