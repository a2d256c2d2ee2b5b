//! Dirty records in, typed rows out.

use crate::support::kafka::{self, headers, values};
use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, hdfs, table_lines};

#[test]
fn the_shipped_loans_pipeline_scrubs_a_topic() {
    let pipeline = Pipeline::new(1);
    let shipped = include_str!("../../config/loans.toml");
    pipeline.define(
        &shipped
            .replace("raw_data_storm_in", "$NAME")
            .replace("cleansed_data_storm_out", "$NAME-out")
            .replace("\"loans", "\"$NAME"),
    );
    let lines = [
        "Notes offered by Prospectus (see there)",
        "id,member_id,title",
        "1,2,\"Baker, night shift\"",
        "",
        "3,4,car,5",
        "Total amount funded in policy code 1: 9",
    ];
    kafka::produce_values(&pipeline.name, &lines);
    let run = pipeline.output("run --until-end", b"");
    assert_eq!(table_lines(&String::from_utf8_lossy(&run.stdout))[2], "cleanse 6 2 4 0");
    assert_contains(&String::from_utf8_lossy(&run.stderr), &["offset=5", "Total amount funded"]);
    assert_eq!(values(&kafka::consume(&pipeline.fill("$NAME-out"))), ["1,2,\"Baker|night shift\"", "3,4,ca5"]);
}

#[test]
fn poison_pills_leave_their_neighbours_alone() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    pipeline.overlay(&format!(
        "{DEAD_LETTERS}spout = {{ format = 'json', schema = 'id INT, rate STRING' }}
        bolts = [{{ type = 'select', fields = ['id', 'CAST(rate AS DECIMAL(4,2)) AS rate'] }}]
        sinks.whole.format = 'json'"
    ));
    let mut records: Vec<Vec<u8>> =
        (0..99).map(|id| format!(r#"{{"ID": "{id}", "rate": "1.5"}}"#).into_bytes()).collect();
    let pills: [(usize, &[u8]); 4] = [
        (10, br#"{"id": "#),
        (20, b"{\"rate\": \"\xff\"}"),
        (30, br#"{"id": 3000000000}"#),
        (40, br#"{"rate": "high"}"#),
    ];
    pills.iter().for_each(|&(offset, pill)| records.insert(offset, pill.to_vec()));
    kafka::produce_values(&pipeline.name, &records);
    pipeline.run_to_end();

    assert_eq!(
        hdfs::lines(&Sink::Whole.folder(&pipeline)),
        (0..99).map(|id| format!(r#"{{"id":{id},"rate":1.50}}"#)).collect::<Vec<_>>()
    );
    let letters = pipeline.letters();
    assert_eq!(letters.iter().map(|letter| &letter["offset"]).collect::<Vec<_>>(), [10, 20, 30, 40]);
    assert_eq!(letters[0]["value"], r#"{"id": "#);
    assert_contains(&letters[2].to_string(), &["field `id`", "3000000000"]);
    assert_contains(&letters[3].to_string(), &[r#""component":"select""#, "high"]);
    pipeline.ok("audit");
}

#[test]
fn bolts_form_a_tree_and_each_sink_chooses_its_rows() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'
        spout = { topics = ['$NAME'], format = { type = 'csv', header = 'id,tags,amount' }, schema = 'id INT, tags STRING, amount INT' }
        bolts = [
            { name = 'tags', type = 'split', field = 'tags', into = 'tag', delimiter = ';' },
            { name = 'large', type = 'filter', input = 'spout', where = 'amount > 10' },
        ]
        dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }
        sinks.tagged = { type = 'kafka', input = 'tags', where = \"tag <> 'x'\", topic = '$NAME-tags', value = \"concat(id, tag)\", create = true }
        sinks.sums = { type = 'kafka', topic = '$NAME-large', fields = ['id'], create = true }",
    );
    kafka::produce_values(&pipeline.name, &["ID,Tags,Amount", "1,a;x;b,5", "2,c,50\r", "3,d,many"]);
    let counts =
        ["spout 4 2 1 1", "tags 2 4 0 0", "large 2 1 1 0", "tagged 4 3 1 0", "sums 1 1 0 0", "dead_letters 1 1 0 0"];
    assert_eq!(table_lines(&pipeline.run_to_end())[1..], counts);
    assert_eq!(values(&kafka::consume(&pipeline.fill("$NAME-tags"))), ["1a", "1b", "2c"]);
    assert_eq!(values(&kafka::consume(&pipeline.fill("$NAME-large"))), [r#"{"id":2}"#]);
    assert_contains(&headers(&kafka::consume(&pipeline.fill("$NAME-letters"))[0]).join(" "), &["`amount`", "many"]);
    pipeline.ok("audit");
}

#[test]
fn max_ratio_stops_a_run_that_rejects_nearly_everything() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    pipeline.produce(0..500);
    let overlay = |ratio: f64| {
        pipeline.overlay(&format!(
            "dead_letters = {{ type = 'hdfs', path = '/$NAME/letters', max_ratio = {ratio} }}
            sinks.whole.where = \"CAST(CASE WHEN value LIKE '%0' THEN value ELSE key END AS INT) >= 0\""
        ));
    };
    overlay(0.5);
    assert_contains(&pipeline.fails("run"), &["whole rejected", "dead_letters.max_ratio"]);
    overlay(0.95);
    pipeline.run_to_end();
    Sink::Whole.assert_holds(&pipeline, (0..500).step_by(10));
    assert_eq!(pipeline.letters().len(), 450);
}

#[test]
fn avro_and_protobuf_need_no_schema() {
    let avro = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, {"name": "note", "type": ["null", "string"]}]}"#;
    // `message Order { int64 id = 1; optional string note = 2; }`, as protoc describes it.
    let descriptors =
        "\n\x2c\n\x07o.proto\"\x21\n\x05Order\x12\n\n\x02id\x18\x01 \x01(\x03\x12\x0c\n\x04note\x18\x02 \x01(\t";
    let cases: [(&str, &str, [&[u8]; 3]); 2] = [
        ("type = 'avro', schema_file = 'types'", avro, [b"\x0e\x02\x04hi", b"\x0e\x02\x7f", b"\x10\x00"]),
        (
            "type = 'protobuf', descriptor_set = 'types', message = 'Order'",
            descriptors,
            [b"\x08\x07\x12\x02hi", b"\x08\x07\x12\x7f", b"\x08\x08"],
        ),
    ];
    for (format, types, records) in cases {
        let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
        pipeline.file("types", types);
        pipeline.overlay(&format!("{DEAD_LETTERS}spout.format = {{ {format} }}\nsinks.whole.format = 'json'"));
        kafka::produce_values(&pipeline.name, &records);
        pipeline.run_to_end();
        assert_eq!(hdfs::lines(&Sink::Whole.folder(&pipeline)), [r#"{"id":7,"note":"hi"}"#, r#"{"id":8,"note":null}"#]);
        assert_eq!(pipeline.letters().iter().map(|letter| &letter["offset"]).collect::<Vec<_>>(), [1]);
    }
}

#[test]
fn a_record_that_only_the_changed_pipeline_rejects_gets_its_letter() {
    let kafka_letters = "dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }\n";
    let in_bolt = "bolts = [{ type = 'filter', where = 'CAST(value AS TINYINT) >= 0' }]";
    let in_sink = "sinks.whole.where = 'CAST(value AS TINYINT) >= 0'";
    for (letters, change) in [(DEAD_LETTERS, in_bolt), (kafka_letters, in_sink)] {
        let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
        let blocked = Sink::Whole.folder(&pipeline);
        hdfs::write(&blocked, "a file where the folder should be");
        pipeline.overlay(letters);
        pipeline.produce(0..130);
        let mut process = pipeline.spawn("run --until-end --patience 1h");
        for task in ["dead_letters", "dead_letters.whole"] {
            pipeline.await_task(task, 130);
        }
        process.signal("TERM");
        assert_eq!(process.exit_code(), Some(1));
        assert_contains(
            &table_lines(&pipeline.ok("offsets show")).join("\n"),
            &[&pipeline.fill("dead_letters $NAME/0 130")],
        );

        hdfs::delete(&blocked);
        pipeline.overlay(&format!("{letters}{change}"));
        pipeline.run_to_end();
        pipeline.run_to_end();
        Sink::Whole.assert_holds(&pipeline, 0..128);
        assert_eq!(pipeline.letters().len() + kafka::consume(&pipeline.fill("$NAME-letters")).len(), 2);
        pipeline.ok("audit");
    }
}

#[test]
fn the_shipped_loans_by_region_pipeline_types_and_routes_csv() {
    let pipeline = Pipeline::new(1);
    let shipped = include_str!("../../config/loans-by-region.toml");
    pipeline.define(&shipped.replace("\"loans", "\"$NAME").replace("default.loans", "default.$NAME"));
    let loan = |id: u32, rate: &str, state: &str| {
        format!(r#"{id},1,1500.5,,,,"{rate}",,,,"Baker, nights",,,,,Dec-2014,,,,,,,,{state},more"#)
    };
    kafka::produce_values(
        &pipeline.name,
        &[loan(1, " 6.99%", "CA"), loan(2, "12%", "NJ"), loan(3, "n/a", "NJ"), loan(4, "7.5%", "VA")],
    );
    pipeline.run_to_end();
    for (region, id, state, rate) in [("west", 1, "CA", "6.99"), ("east", 2, "NJ", "12.00"), ("other", 4, "VA", "7.50")]
    {
        let row = format!(
            r#"{{"id":{id},"loan_amnt":1500.50,"emp_title":"Baker, nights","addr_state":"{state}","int_rate":{rate},"issued":"2014-12-01","region":"{region}"}}"#
        );
        assert_eq!(values(&kafka::consume(&format!("{}_{region}", pipeline.name))), [row]);
    }
    let queries = "SHOW PARTITIONS $NAME; SELECT * FROM $NAME WHERE region = 'east' AND id = 2";
    assert_eq!(
        crate::support::sandbox::sql(&pipeline.fill(queries)),
        ["region=east", "region=other", "region=west", "2\t1500.50\tBaker, nights\tNJ\t12.00\t2014-12-01\teast"]
    );
    assert_eq!(values(&kafka::consume(&pipeline.fill("$NAME-by-region-dead-letters"))), [loan(3, "n/a", "NJ")]);
}
