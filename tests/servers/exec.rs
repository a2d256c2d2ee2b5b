//! Bolts that are written against Storm's own libraries, and what their failures do to a run.

use std::fs;

use serde_json::Value;

use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, assert_each_once, sandbox, table_lines};

/// Puts Storm's libraries and `script` into the pipeline's folder, and returns the bolt's TOML.
fn bolt(pipeline: &Pipeline, program: &str, script: &str, settings: &str) -> String {
    for library in fs::read_dir(sandbox::run(&["multilang"]).trim()).unwrap().map(Result::unwrap) {
        fs::copy(library.path(), pipeline.folder().join(library.file_name())).unwrap();
    }
    pipeline.file("bolt", script);
    format!("bolts = [{{ type = 'exec', command = ['{program}', 'bolt'], {settings} }}]\n")
}

/// Each word with its line, and each reason for a reject.
fn split_words(program: &str, script: &str) -> Vec<String> {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    let settings = "send = ['value'], schema = 'word STRING, length INT', conf = { 'split.Mark' = '!' }";
    pipeline.overlay(&(bolt(&pipeline, program, script, settings) + "sinks.whole.format = 'avro'"));
    assert_contains(&pipeline.ok("check"), &[&format!("ok  exec: `{program} bolt` starts and answers")]);
    let output = pipeline.output("try --json", "the cow\nbad\nend\nü\n".as_bytes());
    let show = |line: &str| match serde_json::from_str::<Value>(line).unwrap() {
        line if line["row"].is_null() => format!("{} {}", line["line"], line["reason"].as_str().unwrap()),
        line => format!("{} {} {}", line["line"], line["row"]["word"].as_str().unwrap(), line["row"]["length"]),
    };
    String::from_utf8(output.stdout).unwrap().lines().map(show).collect()
}

const WORDS: [&str; 4] = ["1 the! 3", "1 cow! 3", "3 end! 3", "4 ü! 1"];

#[test]
fn a_basic_bolt_of_storm_py_runs_as_it_is() {
    let script = "import storm
class Split(storm.BasicBolt):
    def initialize(self, conf, context):
        self.mark = conf['split.Mark']
        storm.logInfo('task %d' % context['taskid'])
    def process(self, tup):
        for word in tup.values[0].split():
            storm.emit([word + self.mark, len(word)])
            if word == 'bad': raise ValueError(word)
Split().run()";
    assert_eq!(
        split_words("python3", script),
        [&WORDS[..], &["2 `python3 bolt` failed it (ValueError: bad)"]].concat()
    );
}

#[test]
fn a_bolt_of_storm_py_may_ack_first_and_emit_without_anchors() {
    let script = "import storm
class Split(storm.Bolt):
    def process(self, tup):
        if tup.values == ['bad']: raise ValueError('bad')
        storm.ack(tup)
        for word in tup.values[0].split():
            storm.emit([word + '!', len(word)])
Split().run()";
    assert_eq!(split_words("python3", script), [&WORDS[..], &["2 `python3 bolt` ended (ValueError: bad)"]].concat());
}

#[test]
fn a_bolt_of_storm_js_may_finish_its_tuples_in_any_order() {
    let script = "const storm = require('./storm');
        class Split extends storm.BasicBolt {
            process(tup, done) {
                const [text] = tup.values;
                setTimeout(() => {
                    for (const word of text.split(' ')) {
                        this.emit({ tuple: [word + '!', word.length], anchorTupleId: tup.id }, () => {});
                    }
                    done(text === 'bad');
                }, 10 * text.length);
            }
        }
        new Split().run();";
    assert_eq!(split_words("node", script), [&WORDS[..], &["2 `node bolt` failed it"]].concat());
}

/// Passes its tuples on. Files in its folder make it misbehave.
const MOODY: &str = "import os, storm, time
if os.path.exists('broken'): raise SystemExit('no database')
class Moody(storm.BasicBolt):
    def process(self, tup):
        while os.path.exists('hang'): time.sleep(0.1)
        if os.path.exists('broken'): os._exit(1)
        if os.path.exists('fail-' + tup.values[1]): raise ValueError('not today')
        storm.emit(tup.values)
        if int(tup.values[1]) % 1000 == 999 and not os.path.exists('died-' + tup.values[1]):
            open('died-' + tup.values[1], 'w')
            os._exit(1)
Moody().run()";

fn moody(pipeline: &Pipeline, more: &str) {
    let bolt = bolt(pipeline, "python3", MOODY, "schema = 'key STRING, value STRING', timeout = '10m'");
    pipeline.overlay(&format!("{bolt}{more}"));
}

#[test]
fn each_row_lands_once_though_children_and_processes_die() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::Kafka, Sink::Synced]);
    moody(&pipeline, "workers = 2");
    pipeline.produce(0..2000);
    let process = pipeline.start();
    pipeline.await_reached(Sink::Kafka, 2000);
    assert_contains(&process.log(), &["python3 bolt ended, and is restarted"]);
    pipeline.produce(2000..4000);
    drop(process);
    pipeline.run_to_end();
    [Sink::Kafka, Sink::Synced].iter().for_each(|sink| sink.assert_holds(&pipeline, 0..4000));
    pipeline.ok("audit");
}

#[test]
fn a_bolt_that_is_down_or_hangs_holds_up_neither_other_sinks_nor_a_stop() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka, Sink::Synced]);
    moody(&pipeline, "sinks.synced.input = 'spout'");
    let process = pipeline.start();
    pipeline.produce(0..10);
    pipeline.await_no_lag();

    let broken = pipeline.file("broken", "");
    pipeline.produce(10..20);
    process.await_log("exec is blocked, and will be retried: exec: `python3 bolt` ended as it started");
    process.await_log("python3 bolt: no database");
    pipeline.produce(20..30);
    pipeline.await_reached(Sink::Synced, 30);
    assert_eq!(pipeline.reached(Sink::Kafka), 10);
    fs::remove_file(broken).unwrap();
    pipeline.await_no_lag();

    let hang = pipeline.file("hang", "");
    pipeline.produce(30..40);
    pipeline.await_reached(Sink::Synced, 40);
    assert_contains(&process.stop(), &["exec is back"]);
    fs::remove_file(hang).unwrap();
    pipeline.run_to_end();
    [Sink::Kafka, Sink::Synced].iter().for_each(|sink| sink.assert_holds(&pipeline, 0..40));
}

#[test]
fn a_row_that_fails_only_on_its_second_reading_still_gets_a_letter() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    moody(&pipeline, &format!("{DEAD_LETTERS}sinks.whole.rotate.age = '1h'"));
    pipeline.produce(0..100);
    let process = pipeline.start();
    for letters in ["dead_letters", "dead_letters.whole"] {
        pipeline.await_task(letters, 100);
    }
    assert_eq!(pipeline.reached(Sink::Whole), 0);
    drop(process);

    let failing = pipeline.file("fail-42", "");
    assert!(table_lines(&pipeline.run_to_end()).contains(&"exec 100 99 0 1".to_owned()));
    Sink::Whole.assert_holds(&pipeline, (0..100).filter(|&id| id != 42));
    let letters = pipeline.letters();
    assert_each_once("letters", letters.iter().map(|letter| letter["offset"].as_u64().unwrap()).collect(), [42]);
    assert_contains(&letters[0].to_string(), &[r#""component":"exec""#, r#""sinks":["whole"]"#, "not today"]);
    pipeline.ok("audit");

    fs::remove_file(failing).unwrap();
    pipeline.ok("replay");
    Sink::Whole.assert_holds(&pipeline, 0..100);
}

#[test]
fn without_dead_letters_a_failed_row_stops_the_run() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    moody(&pipeline, "");
    pipeline.file("fail-3", "");
    pipeline.produce(0..10);
    assert_contains(&pipeline.fails("run"), &["exec rejects the record at offset 3", "not today"]);
    assert!(pipeline.reached(Sink::Kafka) <= 3);
}
