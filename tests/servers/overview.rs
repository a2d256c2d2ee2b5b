//! What each process tells of the whole pipeline.

use std::time::Duration;

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::web::{HTTP, Site};
use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, hdfs, kafka};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn other(pipeline: &Value) -> &Value {
    list(&pipeline["processes"]).iter().find(|process| process["is_here"] == false).unwrap_or(&Value::Null)
}

#[test]
fn each_process_shows_the_others() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::Kafka]);
    pipeline.overlay(&format!("{HTTP}kafka.properties.'session.timeout.ms' = 100000"));
    let (first, second) = (pipeline.start(), pipeline.start());
    let (here, there) = (Site::of(&first), Site::of(&second));
    let whole = |what, condition: &dyn Fn(&Value) -> bool| here.await_json("/api/pipeline", what, condition);
    let settled = whole("each has a partition", &|all| {
        Vec::from_iter(list(&all["processes"]).iter().map(|process| list(&process["partitions"]).len())) == [1, 1]
    });
    let name = other(&settled)["name"].clone();
    assert_eq!((&other(&settled)["url"], &settled["unreported"]), (&json!(format!("{}/", there.url)), &json!([])));

    let (producer, mut count) = (kafka::producer(&[]), 0);
    let mut rates = [0.0; 3];
    while rates.contains(&0.0) {
        pipeline.send(&producer, count);
        count += 1;
        assert!(count < 2000, "the rates stay {rates:?}");
        std::thread::sleep(Duration::from_millis(50));
        let all = here.json("/api/pipeline");
        rates =
            [&all["components"][0], &all["processes"][0], &all["processes"][1]].map(|it| it["rate"].as_f64().unwrap());
    }
    assert!((rates[0] - rates[1] - rates[2]).abs() < 1e-6, "{rates:?}");
    producer.flush(kafka::TIMEOUT).unwrap();
    whole("both have counted", &|all| {
        all["records"] == count && all["sinks"][0]["written"] == count && all["components"][0]["executed"] == count
    });

    there.ok("pause");
    pipeline.produce(count..count + 10);
    let paused = whole("the pause shows", &|all| all["sinks"][0]["state"] == "paused" && all["sinks"][0]["lag"] == 5);
    assert_eq!((&other(&paused)["state"], &paused["sinks"][0]["held_up_by"]), (&json!("paused"), &json!([name])));
    second.signal("STOP");
    whole("the silence shows", &|all| all["sinks"][0]["state"] == "silent" && other(all)["silent_ms"].is_u64());
    second.signal("CONT");
    second.stop();
    whole("it is gone", &|all| other(all).is_null() && all["records"] == count + 10);
}

#[test]
fn a_process_that_does_not_report_makes_no_topic_and_still_has_the_counts() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    pipeline.overlay(&format!("{HTTP}http.url = 'javascript:1'"));
    assert_contains(&pipeline.fails("check --offline"), &["http.url: write it as"]);
    pipeline.overlay(&format!("{HTTP}http.reports = false"));
    pipeline.produce(0..30);
    let process = pipeline.start();
    Site::of(&process).await_json("/api/pipeline", "all has landed", |all| all["records"] == 30);
    let metadata = kafka::admin().inner().fetch_metadata(None, kafka::TIMEOUT).unwrap();
    assert!(metadata.topics().iter().all(|topic| topic.name() != pipeline.fill("__landfall-$NAME-processes")));
}

#[test]
fn a_sink_says_when_its_file_rotates_and_counts_no_row_that_is_read_again_for_another() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka, Sink::Whole]);
    pipeline.overlay(&format!("{HTTP}sinks.whole.rotate.age = '1h'"));
    pipeline.produce(0..100);
    let process = pipeline.start();
    let status = Site::of(&process).await_status("one sink has committed, and the other waits", |status| {
        status["sinks"][0]["lag"] == 0 && status["sinks"][1]["waiting"]["rotation"] == true
    });
    let left = status["sinks"][1]["waiting"]["until"].as_i64().unwrap() - status["now"].as_i64().unwrap();
    assert!((3_400_000..=3_601_000).contains(&left), "{status}");
    assert!(status["sinks"][0]["committed_at"].is_i64() && status["sinks"][1]["committed_at"].is_null(), "{status}");
    // The alert for a sink that does not commit needs it.
    let metric = pipeline.fill("last_commit_timestamp_seconds{pipeline=\"$NAME\",sink=\"whole\"}");
    assert_contains(&Site::of(&process).text("/metrics"), &[&metric]);

    drop(process);
    pipeline.produce(100..130);
    let process = pipeline.start();
    let status = Site::of(&process).await_status("both have all", |status| {
        status["components"][1]["emitted"] == 30 && status["components"][2]["executed"] == 130
    });
    assert_eq!([0, 1].map(|index| status["components"][index]["executed"].clone()), [130, 30]);
}

fn stored_letters_outlast_their_process(store: &str) {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "name = '$NAME'\nspout = {{ topics = ['$NAME'], format = 'json', schema = 'n INT' }}\n\
         sinks.out = {{ type = 'kafka', topic = '$NAME-out', create = true }}\n{store}"
    ));
    kafka::produce_values(
        &pipeline.name,
        &Vec::from_iter((0..2100).map(|n| json!({ "n": format!("x{n}y") }).to_string())),
    );
    pipeline.run_to_end();
    pipeline.overlay(HTTP);
    let process = pipeline.start();
    let site = Site::of(&process);
    let page = site.await_json("/api/letters", "the store is read", |page| page["is_stored"] == true);
    assert_eq!([&page["kept"], &page["groups"][0]["count"], &page["letters"][0]["offset"]], [2000, 2000, 2099]);
    assert_eq!(site.json("/api/letters?page=199")["letters"][9]["offset"], 100);
    assert_eq!(site.json("/api/letters?text=X777Y")["letters"][0]["fields"]["value"], r#"{"n":"x777y"}"#);
    assert_eq!(site.code("GET /api/letters?page=last", &[]), 400);

    for (value, count) in [("{broken", 1), ("{broken again", 2)] {
        kafka::produce_values(&pipeline.name, &[value]);
        let page = site.await_json("/api/letters", "it shows", |page| page["letters"][0]["fields"]["value"] == value);
        assert_eq!(page["latest"], 2000 + count);
    }
    site.await_json("/api/pipeline", "all are counted", |all| all["letters"] == 2102);
}

#[test]
fn letters_in_kafka_are_paged_filtered_and_grouped() {
    stored_letters_outlast_their_process("dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }");
}

#[test]
fn letters_in_hdfs_are_paged_filtered_and_grouped() {
    stored_letters_outlast_their_process(DEAD_LETTERS);
}

#[test]
fn many_tables_are_listed_worst_first() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'\nspout = { topic_pattern = '$NAME[.].*', format = 'json' }\n\
         sinks.files = { type = 'hdfs', path = '/$NAME/{_topic}', format = 'json', rotate = { age = '1h', records = 6 } }",
    );
    pipeline.overlay(HTTP);
    for (name, count) in [("a", 2), ("b", 5), ("c", 6)] {
        let topic = format!("{}.{name}", pipeline.name);
        kafka::create_topic(&topic, 1, &[]);
        kafka::produce_values(&topic, &vec![r#"{"n":1}"#; count]);
    }
    hdfs::write(&pipeline.fill("/$NAME/$NAME.c"), "a file is in the folder's way");
    let process = pipeline.start();
    let all = Site::of(&process).await_json("/api/pipeline", "one is blocked, and two wait", |all| {
        let tables = &all["tables"];
        tables[0]["state"] == "blocked"
            && [1, 2].iter().all(|&at| tables[at]["waiting"].is_object() && tables[at]["lag"].is_i64())
    });
    let rows = Value::from_iter(list(&all["tables"]).iter().map(|row| json!([row["topic"], row["state"], row["lag"]])));
    assert_eq!(
        rows.to_string(),
        pipeline.fill(r#"[["$NAME.c","blocked",6],["$NAME.b","running",5],["$NAME.a","running",2]]"#)
    );
    assert_contains(&all["tables"][1]["names"].to_string(), &[&pipeline.fill("/$NAME/$NAME.b")]);
}
