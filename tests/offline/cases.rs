//! `landfall test`

use std::fs;
use std::process::Command;

use crate::landfall;

const PIPELINE: &str = r#"name = 'p'
kafka = { brokers = 'kafka.example.org:9092', sasl = { mechanism = 'plain', user = 'a', password = { file = 'missing' } } }
spout = { topics = ['t'], format = 'json', schema = 'id INT, city STRING' }
bolts = [
    { type = 'filter', where = 'id > 0' },
    { type = 'lookup', table = 'cities', family = 'f', row_key = 'city', schema = 'zip INT' },
]
sinks.table = { type = 'hive', table = 't', fields = ['id', 'zip', '_offset'] }
[[tests]]
name = 'first'
records = [{ value = { id = 1, city = 'Oslo' } }, { value = '{"id": 0}' }, { value = '{' }, { value = { id = 4 } }]
"#;

#[test]
fn every_shipped_pipeline_has_cases_that_pass() {
    let paths = fs::read_dir("config").unwrap().map(|entry| entry.unwrap().path());
    let is_pipeline = |path: &std::path::PathBuf| {
        path.extension().is_some_and(|own| own == "toml") && fs::read_to_string(path).unwrap().contains("\n[spout]")
    };
    let pipelines = Vec::from_iter(paths.filter(is_pipeline));
    assert!(pipelines.len() >= 9);
    for path in pipelines {
        let output = Command::new(env!("CARGO_BIN_EXE_landfall")).arg("test").arg(&path).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success() && out.ends_with(" passed\n"), "{path:?}:\n{out}{err}");
    }
}

#[test]
fn a_case_passes_with_no_server_and_no_secret() {
    let expected = "lookups.cities = [{ row_key = 'Oslo', zip = 150 }]
        rows.table = ['{\"id\": 4, \"zip\": null, \"_offset\": 3}', { id = 1, zip = 150 }]
        dropped = [{ record = 2, component = 'filter' }]
        rejected = [{ record = 3 }]";
    let outcome = landfall("test pipeline.toml", &format!("{PIPELINE}{expected}"), "");
    assert_eq!(outcome.lines(), ["ok first", "1 case passed"]);
}

#[test]
fn each_difference_is_shown_and_fails_the_command() {
    let expected = "rows.table = [{ id = 1, zip = 150 }, { id = 4 }]\ndropped = [{ record = 1 }]
        [[tests]]\nname = 'second'\nrecords = []\nrows.table = []";
    let outcome = landfall("test pipeline.toml", &format!("{PIPELINE}{expected}"), "");
    assert_eq!(outcome.complaint(), "error: 1 of 2 cases failed");
    for part in [
        "FAILED  first",
        r#"table: missing     {"id":1,"zip":150}"#,
        r#"table: unexpected  {"id":1,"zip":null,"_offset":0}"#,
        "record 1 should have been dropped",
        "record 2 was dropped by filter: id > 0 is not true",
        "record 3 was rejected by spout",
        "ok      second",
    ] {
        assert!(outcome.out.contains(part), "{part} is not in:\n{}", outcome.out);
    }
}

#[test]
fn a_case_that_could_not_fail_is_refused() {
    for (expected, cause) in [
        ("", "the case expects nothing"),
        ("rows.tabel = []", "did you mean `table`?"),
        ("rows.table = [1]", "neither a table of fields"),
        ("rows.table = []\nlookups.citys = []", "did you mean `cities`?"),
    ] {
        let outcome = landfall("test pipeline.toml", &format!("{PIPELINE}{expected}"), "");
        assert!(!outcome.succeeded && outcome.out.contains(cause), "{}", outcome.out);
    }
    let without = landfall("test pipeline.toml", PIPELINE.split("[[tests]]").next().unwrap(), "");
    assert!(without.complaint().contains("the pipeline has no cases"));
}

#[test]
fn the_cases_of_every_file_are_run_and_no_other_command_reads_them() {
    let (failing, second) =
        (format!("{PIPELINE}rows.table = []"), "[[tests]]\nname = 'second'\nrecords = []\nrows.table = []");
    assert_eq!(landfall("test pipeline.toml input", &failing, second).complaint(), "error: 1 of 2 cases failed");
    let pipeline = "name = 'p'\nkafka.brokers = 'k'\nspout.topics = ['t']\nsinks.f = { type = 'local', path = '/f' }\n[[tests]]\nrecord = 1";
    assert!(landfall("check --offline pipeline.toml", pipeline, "").succeeded);
    assert!(landfall("test pipeline.toml", pipeline, "").complaint().contains("unknown key"));
}

#[test]
fn two_pipelines_on_one_command_line_are_refused() {
    let outcome = landfall("test pipeline.toml input", PIPELINE, "name = 'q'");
    assert!(outcome.complaint().starts_with(r#"error: pipeline.toml is the pipeline "p" and input is "q""#));
}
