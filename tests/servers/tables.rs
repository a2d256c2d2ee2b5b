//! Many tables from one pipeline, whose columns follow the records.

use std::time::Instant;

use rdkafka::producer::Producer;
use serde_json::json;

use crate::support::gate::Gate;
use crate::support::registry::{framed, register, url};
use crate::support::{
    DEAD_LETTERS, Pipeline, assert_contains, closed_port, hdfs, kafka, sandbox, table_lines, wait_until,
};

fn record(name: &str, fields: serde_json::Value) -> String {
    json!({ "type": "record", "name": name, "fields": fields }).to_string()
}

/// Makes the topic `$NAME.<name>`, and returns its name.
fn topic(pipeline: &Pipeline, name: &str) -> String {
    let topic = format!("{}.{name}", pipeline.name);
    kafka::create_topic(&topic, 1, &[]);
    topic
}

fn await_landed(pipeline: &Pipeline, topics: &[&str]) {
    wait_until("the topics have landed", || topics.iter().all(|topic| kafka::lag(&pipeline.name, topic) == 0));
}

/// The shipped pipeline, on a test's own topics.
fn shop() -> Pipeline {
    sandbox::run(&["up", "registry"]);
    let pipeline = Pipeline::new(1);
    pipeline.define(&include_str!("../../config/shop.toml").replace("shop", "$NAME"));
    pipeline.overlay(&format!("registry.url = '{}'\nsinks.tables.commit_interval = '1s'", url()));
    pipeline
}

#[test]
fn topics_and_fields_appear_and_a_broken_table_stops_alone() {
    let pipeline = shop();
    let [orders, users, broken] = ["orders", "users", "broken"].map(|name| topic(&pipeline, name));
    let register = |topic: &str, fields| register(&format!("{topic}-value"), &record("Value", fields), json!([]));
    let to = |members| json!({ "name": "to", "type": { "type": "record", "name": "To", "fields": members } });
    let (city, zip) =
        (json!({ "name": "city", "type": "string" }), json!({ "name": "zip", "type": "int", "default": 0 }));
    let order = register(&orders, json!([{ "name": "id", "type": "int" }, to(json!([city]))]));
    let [user, other] = [&users, &broken].map(|topic| register(topic, json!([{ "name": "name", "type": "string" }])));
    // Avro doubles a number or a length.
    kafka::produce_values(&orders, &[framed(order, b"\x02\x08Oslo"), b"junk".to_vec()]);
    kafka::produce_values(&users, &[framed(user, b"\x06ann")]);
    kafka::produce_values(&broken, &[framed(other, b"\x04bo")]);
    sandbox::sql(&pipeline.fill("CREATE EXTERNAL TABLE $NAME_broken (name STRING)"));
    let complaint = pipeline.fails("check");
    assert_contains(&complaint, &[&format!("sinks.tables, for {broken}.Value"), "it is not transactional"]);
    assert!(!complaint.contains(&orders), "{complaint}");

    let process = pipeline.start();
    await_landed(&pipeline, &[&orders, &users]);
    process.await_log(&format!("tables, in the topic {broken}, is blocked"));

    let gift = json!({ "name": "gift", "type": "boolean", "default": false });
    let wider = register(&orders, json!([{ "name": "id", "type": "long" }, to(json!([city, zip])), gift]));
    kafka::produce_values(
        &orders,
        &[framed(wider, b"\x80\x80\x80\x80\x20\x08Rome\x0e\x01"), framed(order, b"\x06\x02X")],
    );
    await_landed(&pipeline, &[&orders]);
    let late = topic(&pipeline, "late");
    kafka::produce_values(&late, &[framed(register(&late, json!([{ "name": "n", "type": "int" }])), b"\x0a")]);
    sandbox::sql(&pipeline.fill("DROP TABLE $NAME_broken"));
    await_landed(&pipeline, &[&orders, &late, &broken]);
    process.stop();

    let queries = "SELECT id, `to`.city, `to`.zip, gift FROM $NAME_orders ORDER BY id; SELECT * FROM $NAME_users; \
                   SELECT * FROM $NAME_late; SELECT * FROM $NAME_broken";
    assert_eq!(
        sandbox::sql(&pipeline.fill(queries)),
        ["1\tOslo\tNULL\tNULL", "3\tX\tNULL\tNULL", "4294967296\tRome\t7\ttrue", "ann", "5", "bo"]
    );
    assert_eq!(sandbox::sql(&pipeline.fill("SHOW VIEWS LIKE 'landfall_$NAME%'")).len(), 1);
    assert_eq!(kafka::values(&kafka::consume(&pipeline.fill("$NAME-dead-letters"))), ["junk"]);
    pipeline.ok("audit");

    // A run with nothing new changes nothing in the metastore.
    let view = sandbox::sql(&pipeline.fill("SHOW VIEWS LIKE 'landfall_$NAME%'")).remove(0);
    let positions = || sandbox::sql(&format!("SHOW TBLPROPERTIES {view}('_meta.landfall')"));
    let before = positions();
    assert_contains(&before.concat(), &[&late]);
    pipeline.run_to_end();
    assert_eq!(positions(), before);
}

#[test]
fn the_types_of_one_topic_go_to_their_own_tables_and_keep_their_order_in_a_topic() {
    sandbox::run(&["up", "registry"]);
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "name = '$NAME'\nregistry.url = '{}'\nspout = {{ topics = ['$NAME'], format = 'avro' }}\n\
         sinks.tables = {{ type = 'hive', table = '$NAME_{{_type}}', create = true }}\n\
         sinks.reasons = {{ type = 'hdfs', path = '/$NAME/reasons', record_types = ['refund'], fields = ['upper(why) AS why'] }}\n\
         sinks.all = {{ type = 'kafka', topic = '$NAME-out', create = true, partitions = 1, value = 'concat(_type, id)' }}",
        url()
    ));
    let register = |name: &str, field: serde_json::Value| {
        register(
            &format!("{}-{name}", pipeline.name),
            &record(name, json!([{ "name": "id", "type": "int" }, field])),
            json!([]),
        )
    };
    let payment = register("Payment", json!({ "name": "amount", "type": "int" }));
    let refund = register("Refund", json!({ "name": "why", "type": "string" }));
    kafka::produce_values(
        &pipeline.name,
        &[framed(payment, b"\x02\x14"), framed(refund, b"\x04\x04no"), framed(payment, b"\x06\x28")],
    );
    pipeline.run_to_end();

    let rows = sandbox::sql(&pipeline.fill("SELECT * FROM $NAME_payment ORDER BY id; SELECT * FROM $NAME_refund"));
    assert_eq!(rows, ["1\t10", "3\t20", "2\tno"]);
    assert_eq!(hdfs::lines(&pipeline.fill("/$NAME/reasons")), ["NO"]);
    assert_eq!(kafka::values(&kafka::consume(&pipeline.fill("$NAME-out"))), ["Payment1", "Refund2", "Payment3"]);
    pipeline.ok("audit");
}

const JSON_TOPICS: &str = "name = '$NAME'\nspout = { topic_pattern = '$NAME\\..*', format = 'json' }\n";

#[test]
fn json_gains_columns_that_keep_their_types_and_a_topic_that_does_not_fit_is_named() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "{JSON_TOPICS}{DEAD_LETTERS}bolts = [{{ type = 'filter', where = 'id > 0' }}]\n\
         sinks.files = {{ type = 'hdfs', path = '/$NAME/files/{{_topic}}', format = 'orc', hive_table = '{{_topic}}', create = true, evolve = 'add_columns' }}"
    ));
    let [prices, other] = ["prices", "other"].map(|name| topic(&pipeline, name));
    kafka::produce_values(&prices, &[r#"{"id":1,"price":10}"#]);
    kafka::produce_values(&other, &[r#"{"name":"ann"}"#]);
    assert_contains(
        &pipeline.fails("run --until-end"),
        &[&format!("{other} has not landed"), "bolts[0].where", "no field `id`"],
    );

    // This process meets text where the last met a number, and lacks `id` in its first record.
    kafka::produce_values(&prices, &[r#"{"price":"n/a"}"#, r#"{"id":2,"price":2.5,"by":{"shop":"x"}}"#]);
    kafka::produce_values(&other, &[r#"{"id":7,"name":"bo","_topic":"elsewhere"}"#]);
    pipeline.run_to_end();

    let queries =
        "SELECT id, price, `by`.shop FROM $NAME_prices ORDER BY id; SELECT id, name, `_topic_` FROM $NAME_other";
    assert_eq!(sandbox::sql(&pipeline.fill(queries)), ["1\t10.0\tNULL", "2\t2.5\tx", "7\tbo\telsewhere"]);
    assert_eq!(Vec::from_iter(pipeline.letters().iter().map(|letter| letter["value"].clone())), [r#"{"price":"n/a"}"#]);
    assert_contains(
        &table_lines(&pipeline.ok("check")).join("\n"),
        &[&format!("{prices} id bigint, price double, by struct<shop:string>")],
    );
    pipeline.ok("audit");
}

#[test]
fn committed_files_of_a_deleted_topic_appear_in_its_own_table() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "{JSON_TOPICS}sinks.files = {{ type = 'hdfs', path = '/$NAME/{{_topic}}/k={{k}}', format = 'orc', \
         hive_table = '{{_topic}}', create = true, evolve = 'add_columns', rotate.records = 1 }}"
    ));
    let [gone, kept] = ["gone", "kept"].map(|name| topic(&pipeline, name));
    kafka::produce_values(&gone, &[r#"{"k":"a","id":1,"name":"ann"}"#]);
    // A file in the place of the folder stops the sink between its commit and the rename.
    let obstacle = format!("/{}/{gone}/k=a", pipeline.name);
    hdfs::write(&obstacle, "");
    let process = pipeline.start();
    process.await_log(&obstacle);
    drop(process);
    hdfs::delete(&obstacle);
    kafka::delete_topic(&gone);

    kafka::produce_values(&kept, &[r#"{"k":"b","id":"two","price":2.5}"#]);
    pipeline.run_to_end();
    let rows = sandbox::sql(&pipeline.fill("SELECT * FROM $NAME_gone; SELECT * FROM $NAME_kept"));
    assert_eq!(rows, ["1\tann\ta", "two\t2.5\tb"]);
}

#[test]
fn json_with_a_typed_key_follows_its_fields_into_hbase() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'\nspout = { topics = ['$NAME'], format = 'json', key_format = 'int' }\n\
         sinks.rows = { type = 'hbase', table = '$NAME', row_key = 'name', family = 'f', create = true }",
    );
    for json in [r#"{"name":"ann","a":"1"}"#, r#"{"name":"bo","a":"2","b":"3"}"#] {
        kafka::produce(&pipeline.name, &[[Some(&7_i32.to_be_bytes()), Some(json.as_bytes())]]);
        pipeline.run_to_end();
    }
    let cells = sandbox::cells(&pipeline.name);
    let cell = |row: &str, column: &str| cells.get(&(row.to_owned(), format!("f:{column}"))).map(String::as_str);
    assert_eq!([cell("ann", "a"), cell("ann", "b"), cell("bo", "b")], [Some("1"), None, Some("3")]);
    assert!(cell("bo", "key").is_some());
}

#[test]
fn letters_of_several_topics_are_replayed_into_their_own_tables_once() {
    let pipeline = Pipeline::new(1);
    let define = |condition: &str| {
        pipeline.define(&format!(
            "{JSON_TOPICS}dead_letters = {{ type = 'kafka', topic = '$NAME-letters', create = true }}\n\
             sinks.tables = {{ type = 'hive', table = '{{_topic}}', create = true, constraints = ['{condition}'] }}"
        ));
    };
    kafka::produce_values(&topic(&pipeline, "a"), &[r#"{"id":1,"a":"x"}"#, r#"{"id":2,"a":"y"}"#]);
    kafka::produce_values(&topic(&pipeline, "b"), &[r#"{"id":2,"b":true}"#, r#"{"id":3,"b":false}"#]);
    define("id <> 2");
    pipeline.run_to_end();
    define("id > 0");
    pipeline.ok("replay");
    pipeline.ok("replay");

    let rows = sandbox::sql(&pipeline.fill("SELECT * FROM $NAME_a ORDER BY id; SELECT * FROM $NAME_b ORDER BY id"));
    assert_eq!(rows, ["1\tx", "2\ty", "2\ttrue", "3\tfalse"]);

    kafka::produce_values(&topic(&pipeline, "A"), &[r#"{"id":4}"#]);
    assert_contains(&pipeline.fails("run --until-end"), &["differs only in letter case or punctuation"]);
}

#[test]
fn a_field_names_the_table_and_one_that_was_made_again_is_filled_when_told_to() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'\nspout = { topics = ['$NAME'], format = 'csv', schema = 'region STRING, n INT' }\n\
         sinks.tables = { type = 'hive', table = '$NAME_{region}', fields = ['n'], create = true }",
    );
    kafka::produce_values(&pipeline.name, &["north-1,1", "south,2", "NORTH.1,3"]);
    pipeline.run_to_end();
    sandbox::sql(&pipeline.fill("DROP TABLE $NAME_south"));
    kafka::produce_values(&pipeline.name, &["south,4"]);
    let remedy = pipeline.fill("--sink tables --topic $NAME --to earliest");
    assert_contains(&pipeline.fails("run --until-end"), &["is not the table that this sink wrote to", &remedy]);

    pipeline.ok(&format!("offsets set {remedy} --yes"));
    pipeline.overlay("sinks.tables.where = \"region = 'south'\"");
    pipeline.run_to_end();
    let rows =
        sandbox::sql(&pipeline.fill("SELECT * FROM $NAME_north_1 ORDER BY n; SELECT * FROM $NAME_south ORDER BY n"));
    assert_eq!(rows, ["1", "3", "2", "4"]);
}

#[test]
#[ignore = "long: it makes 300 tables"]
fn three_hundred_tables_fit_into_512_mib() {
    let pipeline = shop();
    pipeline.overlay(&format!("registry.url = '{}'", url()));
    let fields = Vec::from_iter((0..20).map(|index| json!({ "name": format!("f{index}"), "type": "string" })));
    let topics = Vec::from_iter((0..300).map(|index| {
        let topic = topic(&pipeline, &format!("t{index}"));
        (register(&format!("{topic}-value"), &record(&format!("T{index}"), json!(fields)), json!([])), topic)
    }));
    let (producer, mut rows) = (kafka::producer(&[]), 0);
    let mut produce = |count: u64| {
        for (id, topic) in &topics {
            for row in rows..rows + count {
                let datum = format!("\x14{row:010}").repeat(20);
                kafka::send(&producer, kafka::Record::to(topic).payload(&framed(*id, datum.as_bytes())));
            }
            producer.flush(kafka::TIMEOUT).unwrap();
        }
        rows += count;
    };
    let await_all = |what: &str| {
        let began = Instant::now();
        topics.iter().for_each(|(_, topic)| await_landed(&pipeline, &[topic]));
        println!("{what} landed in {:.0?}", began.elapsed());
    };

    produce(10_000);
    let process = pipeline.start();
    await_all("a backlog of 10,000 records for each new table");
    produce(100);
    await_all("100 more for each");
    let (memory, threads) = (process.peak_memory_mib(), process.threads());
    println!("peak memory {memory} MiB, {threads} threads, {} s of processor time", process.cpu_seconds());
    process.stop();

    assert!(memory <= 512 && threads < 100);
    for table in [0, 150, 299] {
        let query = format!("SELECT count(*), count(DISTINCT f19) FROM {}_t{table}", pipeline.name);
        assert_eq!(sandbox::sql(&query), ["10100\t10100"]);
    }
    pipeline.ok("audit");
    topics.iter().for_each(|(_, topic)| kafka::start_deleting_topic(topic));
}

#[test]
fn a_topic_that_was_made_again_stops_alone() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!("{JSON_TOPICS}sinks.files = {{ type = 'hdfs', path = '/$NAME/{{_topic}}' }}"));
    let topics = ["a", "b"].map(|name| topic(&pipeline, name));
    let produce = |id: u8| topics.iter().for_each(|topic| kafka::produce_values(topic, &[format!(r#"{{"id":{id}}}"#)]));
    let ids = || {
        topics.each_ref().map(|topic| {
            let mut lines = hdfs::lines(&format!("/{}/{topic}", pipeline.name));
            lines.sort();
            lines.concat()
        })
    };
    produce(1);
    pipeline.run_to_end();
    kafka::delete_topic(&topics[1]);
    topic(&pipeline, "b");
    produce(2);
    produce(3);

    let remedy = format!("--topic {} --to earliest", topics[1]);
    assert_contains(&pipeline.fails("run --until-end"), &["deleted and made again", &remedy]);
    assert_eq!(ids(), ["123", "1"]);
    pipeline.ok(&format!("offsets set {remedy} --yes"));
    pipeline.run_to_end();
    assert_eq!(ids(), ["123", "123"]);
}

#[test]
fn dead_letters_that_are_down_hold_up_no_sink_that_rejects_nothing() {
    let (pipeline, (_socket, address)) = (Pipeline::new(1), closed_port());
    pipeline.define(&format!(
        "name = '$NAME'\nspout = {{ topics = ['$NAME'], format = 'json' }}\nhdfs.url = 'hdfs://{address}'\n{DEAD_LETTERS}\
         sinks.out = {{ type = 'kafka', topic = '$NAME-out', value = 'name', create = true }}"
    ));
    kafka::produce_values(&pipeline.name, &[r#"{"name":"ann"}"#]);
    let _process = pipeline.start();
    pipeline.await_task("out", 1);
    assert_eq!(kafka::values(&kafka::consume(&pipeline.fill("$NAME-out"))), ["ann"]);
}

#[test]
fn a_run_to_the_end_awaits_no_letter_of_a_topic_that_has_stopped() {
    let (pipeline, gate) = (Pipeline::new(1), Gate::before(8020));
    pipeline.define(&format!(
        "{JSON_TOPICS}hdfs.url = 'hdfs://{}'\n{DEAD_LETTERS}sinks.out = {{ type = 'kafka', topic = '$NAME-out' }}",
        gate.address
    ));
    let (input, output) = (topic(&pipeline, "a"), pipeline.fill("$NAME-out"));
    kafka::create_topic(&output, 1, &[]);
    kafka::produce_values(&input, &[r#"{"id":1}"#, "broken"]);

    // The letters open only once the sink has had the broken record, and the topic is read no more.
    let mut process = None;
    gate.hold("letters", || process = Some(pipeline.spawn("run --until-end")));
    let mut process = process.unwrap();
    wait_until("the sink has written", || kafka::has_open_transaction(&output));
    kafka::delete_topic(&input);
    topic(&pipeline, "a");
    process.await_log("its dead letters could not be written");
    gate.release();

    assert_eq!(process.exit_code(), Some(1));
    assert_contains(&process.log(), &[&format!("{input} has not landed"), "deleted and made again"]);
    assert_eq!(kafka::consume(&output).len(), 0);
}
