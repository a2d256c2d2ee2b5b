//! The main job, as it is shipped.

use serde_json::json;

use crate::support::{Pipeline, assert_contains, closed_port, hdfs, kafka, sandbox, table_lines, wait_until};

fn stormwc() -> Pipeline {
    let pipeline = Pipeline::new(2);
    pipeline.define(&include_str!("../../config/stormwc.toml").replace("stormwc", "$NAME"));
    pipeline
}

#[test]
fn counts_words_into_hdfs_hbase_and_hive() {
    let pipeline = stormwc();
    let checked = pipeline.ok("check");
    assert_contains(&checked, &["ok  sinks.files", "ok  sinks.rows: the table will be made", "ok  sinks.warehouse"]);
    let rights = [
        "Kafka topic $NAME consume, describe granted: consume, describe",
        "HDFS path, recursive /$NAME read, write, execute granted: write, execute",
    ];
    assert_contains(
        &table_lines(&checked).join("\n"),
        &rights.map(|right| pipeline.fill(right)).each_ref().map(String::as_str),
    );
    let sent = pipeline.output("send --key-separator |", b"\xef\xbb\xbfC:\\test.txt|This is my text\r\n\r\nempty|\r\n");
    assert_contains(&String::from_utf8_lossy(&sent.stdout), &["sent 2 records"]);
    kafka::produce(&pipeline.name, &[[Some(b"awkward"), Some(b"a, b|c\nd")], [Some(b"tombstone"), None]]);

    let counts = [
        "spout 4 3 1 0",
        "word_count 3 3 0 0",
        "files 3 3 0 0",
        "rows 3 3 0 0",
        "warehouse 3 3 0 0",
        "dead_letters 0 0 0 0",
    ];
    assert_eq!(table_lines(&pipeline.run_to_end())[1..], counts);
    assert!(table_lines(&pipeline.run_to_end())[1..].iter().all(|line| line.ends_with(" 0 0 0 0")));

    let files: Vec<(String, String)> = hdfs::files(&pipeline.fill("/$NAME")).into_iter().collect();
    let [(name, text)] = &files[..] else { panic!("{files:?}") };
    assert!(regex::Regex::new(r"^wcHdfsBolt-\d+-0-\d{13}\.txt$").unwrap().is_match(name), "{name}");
    let lines = ["C:\\test.txt|This is my text|4\n", "empty||0\n", "awkward|\"a, b|c\nd\"|3\n"];
    assert_contains(text, &lines);
    assert_eq!(text.len(), lines.concat().len());

    let cells = sandbox::cells(&pipeline.name);
    let cell = |row: &str, column: &str| cells[&(row.to_owned(), column.to_owned())].as_str();
    assert_eq!(
        [cell(r"C:\x5Ctest.txt", "cfwc:words"), cell(r"C:\x5Ctest.txt", "cfwc:count")],
        ["This is my text", r"\x00\x00\x00\x04"]
    );
    assert_eq!(cells.len(), 6);

    let rows = sandbox::sql(&pipeline.fill("SELECT * FROM $NAME ORDER BY `count`; DESCRIBE $NAME"));
    assert_eq!(rows[..4], ["empty\t\t0", "awkward\ta, b|c", "d\t3", "C:\\test.txt\tThis is my text\t4"]);
    assert!(rows[6].starts_with("count\tbigint"), "{rows:?}");
}

#[test]
fn bad_records_become_dead_letters_and_the_others_land() {
    let pipeline = stormwc();
    let huge = vec![b'x'; 11 << 20];
    let records: [[Option<&[u8]>; 2]; 6] = [
        [Some(b"a"), Some(b"good")],
        [Some(b"b"), Some(b"bad \xff")],
        [None, Some(b"no key")],
        [Some(b""), Some(b"empty key")],
        [Some(b"c"), Some(&huge)],
        [Some(b"d"), Some(b"good")],
    ];
    kafka::produce(&pipeline.name, &records);
    let counts = [
        "spout 6 5 0 1",
        "word_count 5 5 0 0",
        "files 5 5 0 0",
        "rows 5 2 0 3",
        "warehouse 5 5 0 0",
        "dead_letters 4 4 0 0",
    ];
    assert_eq!(table_lines(&pipeline.run_to_end())[1..], counts);
    pipeline.run_to_end();

    let mut letters: Vec<serde_json::Value> = hdfs::lines(&pipeline.fill("/$NAME-dead-letters"))
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    letters.sort_by_key(|letter| letter["offset"].as_i64());
    let brief: Vec<_> = letters
        .iter()
        .map(|letter| json!([letter["offset"], letter["component"], letter["key"], letter["reason"]]))
        .collect();
    let expected = [
        json!([1, "spout", "b", "the value is not valid UTF-8 at byte 4"]),
        json!([2, "rows", null, "the row key is null"]),
        json!([3, "rows", "", "the row key is empty"]),
        json!([4, "rows", "c", "the cell cfwc:words has 11534371 bytes, and `max_cell_size` is 10.0 MiB"]),
    ];
    assert_eq!(brief, expected);
    assert_eq!(letters[0]["value"], json!({ "base64": "YmFkIP8=" }));
    assert_eq!(letters[3]["value"].as_str().unwrap().as_bytes(), huge);
    assert_eq!(sandbox::cells(&pipeline.name).len(), 4);
    assert_eq!(sandbox::sql(&pipeline.fill("SELECT count(*), max(length(words)) FROM $NAME")), ["5\t11534336"]);
    assert_contains(&pipeline.ok("audit"), &["files: counted 5 rows", "every record is accounted for"]);
}

#[test]
fn a_signal_commits_and_exits_with_zero() {
    let pipeline = stormwc();
    pipeline.overlay("sinks.files.commit_interval = '1h'\nsinks.warehouse.commit_interval = '1h'");
    for (signal, total) in [("TERM", 1), ("INT", 2)] {
        let mut process = pipeline.start();
        pipeline.output("send --key-separator |", b"file|some words");
        wait_until("the line is synced", || hdfs::lines(&pipeline.fill("/$NAME")).len() == total);
        let table = pipeline.fill("/warehouse/managed/$NAME");
        wait_until("a delta is staged", || {
            let mut stagings = hdfs::list(&table).into_iter().filter(|name| name.starts_with("_landfall"));
            stagings.any(|staging| !hdfs::list(&format!("{table}/{staging}")).is_empty())
        });
        // A task that opened late may not have been given the record yet.
        for task in ["rows", "dead_letters", "dead_letters.files", "dead_letters.rows", "dead_letters.warehouse"] {
            pipeline.await_task(task, total as i64);
        }
        assert_eq!(pipeline.lag(), 1);
        process.signal(signal);
        assert_eq!(process.exit_code(), Some(0));
        assert_eq!(pipeline.lag(), 0);
    }
    assert_eq!(sandbox::sql(&pipeline.fill("SELECT * FROM $NAME")), ["file\tsome words\t2"; 2]);
}

#[test]
fn check_names_each_server_that_does_not_answer() {
    let pipeline = stormwc();
    let (_socket, closed) = closed_port();
    pipeline.overlay(&format!("kafka.brokers = '{closed}'\nhdfs.url = 'hdfs://{closed}'\nhbase.thrift = ['{closed}']\nhive.metastore = ['thrift://{closed}']"));
    let complaint = pipeline.fails("check");
    let errors: Vec<&str> = complaint.lines().collect();
    assert_eq!(errors.len(), 5, "{complaint}");
    for (error, key) in
        errors.iter().zip(["kafka.brokers", "sinks.files", "sinks.rows", "sinks.warehouse", "dead_letters"])
    {
        assert_contains(error, &[&format!("error: {key}: "), &closed]);
    }
    assert_contains(&pipeline.fails("run --patience 1s"), &["kafka.brokers", &closed]);
}
