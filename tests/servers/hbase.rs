//! The HBase sink's columns, gateways and refusals.

use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, closed_port, kafka, sandbox};

#[test]
fn columns_take_exact_qualifiers_in_several_families() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        r#"name = '$NAME'
        spout = { topics = ['$NAME'], format = 'json', schema = 'driver_id INT, speed DOUBLE, late BOOLEAN, note STRING' }
        [sinks.rows]
        type = 'hbase'
        table = '$NAME'
        row_key = "concat('d', CAST(driver_id AS STRING))"
        columns = { "c:driverId" = "CAST(driver_id AS BIGINT)", "c:late" = "late", "m:Speed.max" = "speed", "m:note" = "note" }
        create = true"#,
    );
    kafka::produce_values(
        &pipeline.name,
        &[r#"{"driver_id": 7, "note": "replaced"}"#, r#"{"driver_id": 7, "speed": 2, "late": true}"#],
    );
    pipeline.run_to_end();
    let cells: Vec<String> = sandbox::cells(&pipeline.name)
        .into_iter()
        .map(|((row, column), value)| format!("{row} {column} {value}"))
        .collect();
    let expected = [
        r"d7 c:driverId \x00\x00\x00\x00\x00\x00\x00\x07",
        r"d7 c:late \xFF",
        r"d7 m:Speed.max @\x00\x00\x00\x00\x00\x00\x00",
        "d7 m:note ",
    ];
    assert_eq!(cells, expected);
}

#[test]
fn a_missing_table_or_family_is_reported_at_the_start() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::HBase]);
    pipeline.overlay("sinks.hbase.create = false");
    assert_contains(&pipeline.fails("run"), &[&pipeline.fill("sinks.hbase: HBase has no table `$NAME`")]);
    sandbox::run(&["hbase", "create", &pipeline.name, "other"]);
    assert_contains(&pipeline.fails("run"), &["has no family `f`, only `other`"]);
}

#[test]
fn a_framed_gateway_serves_when_the_first_is_gone() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::HBase]);
    let (_socket, gone) = closed_port();
    pipeline.overlay(&format!(
        "workers = 2\nhbase = {{ thrift = ['{gone}', '{}'], transport = 'framed' }}",
        sandbox::address(9091)
    ));
    pipeline.produce(0..50_000);
    pipeline.run_to_end();
    Sink::HBase.assert_holds(&pipeline, 0..50_000);
    pipeline.overlay(&format!("hbase.thrift = ['{}']", sandbox::address(9091)));
    assert_contains(&pipeline.fails("check"), &[r#"set `transport = "framed"`"#]);
}

#[test]
fn the_position_never_passes_a_row_that_the_server_refuses() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::HBase]);
    pipeline.overlay(&format!("{DEAD_LETTERS}sinks.hbase.max_cell_size = '20 MiB'"));
    pipeline.produce(0..1);
    kafka::produce(&pipeline.name, &[[Some(b"huge"), Some(&vec![b'x'; 11 << 20])]]);
    pipeline.produce(2..3);
    let mut process = pipeline.start();
    process.await_log("KeyValue size too large");
    process.signal("TERM");
    process.exit_code();
    assert!(pipeline.reached(Sink::HBase) <= 1);

    pipeline.overlay(DEAD_LETTERS);
    pipeline.run_to_end();
    Sink::HBase.assert_holds(&pipeline, [0, 2]);
    assert_eq!(pipeline.letters().iter().map(|letter| &letter["key"]).collect::<Vec<_>>(), ["huge"]);
}

#[test]
fn no_call_outgrows_a_framed_gateway_and_a_row_that_would_is_a_dead_letter() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::HBase]);
    let framed = format!("{DEAD_LETTERS}hbase = {{ thrift = '{}', transport = 'framed' }}", sandbox::address(9091));
    // Small cells are mostly Thrift's own bytes.
    let fields = Vec::from_iter((0..30).map(|column| format!("length(value) AS c{column}")));
    pipeline
        .overlay(&format!("{framed}\n[sinks.hbase]\nrow_key = '_offset'\nfields = {fields:?}\ntable = '$NAME-wide'"));
    pipeline.produce(0..5000);
    pipeline.run_to_end();
    assert_eq!(sandbox::run(&["hbase", "count", &pipeline.fill("$NAME-wide")]).trim(), "5000");

    pipeline.overlay(&framed);
    let value = |kib: usize| vec![b'x'; kib << 10];
    let rows = [(b"a", value(900)), (b"b", value(1900)), (b"c", value(3072)), (b"d", value(1))];
    kafka::produce(&pipeline.name, &rows.each_ref().map(|(key, value)| [Some(&key[..]), Some(&value[..])]));
    pipeline.run_to_end();
    assert_eq!(Vec::from_iter(sandbox::cells(&pipeline.name).keys().map(|(row, _)| row)), ["a", "b", "d"]);
    let letters = pipeline.letters();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["key"])), ["c"]);
    assert_contains(letters[0]["reason"].as_str().unwrap(), &["`hbase.max_frame_size` is 2"]);
    pipeline.ok("audit");
}
