//! The rights that `check` lists are enough for a run, and one that is lacking is named.

use crate::realm::{HBASE, HDFS, KAFKA, KEYTAB, pipeline};
use crate::support::web::{HTTP, Site};
use crate::support::{Pipeline, Sink, assert_contains, sandbox, table_lines, totals};

const SINKS: [Sink; 3] = [Sink::Synced, Sink::HBase, Sink::Kafka];

fn acl(change: &str, resource: &[&str], rights: &[&str]) {
    let mut arguments = [&["acls", change, "--force", "--allow-principal", "User:guest"], resource].concat();
    for right in rights {
        let operation = match *right {
            "consume" => "Read",
            "publish" => "Write",
            "describe_configs" => "DescribeConfigs",
            same => same,
        };
        arguments.extend(["--operation", operation]);
    }
    sandbox::run(&arguments);
}

/// Grants the guest what a line of the list asks for, as an administrator would.
fn grant(line: &str) {
    match &Vec::from_iter(line.split([' ', ',']).filter(|word| !word.is_empty()))[..] {
        ["Kafka", "topic", name, rights @ ..] => acl("--add", &["--topic", name], rights),
        ["Kafka", "consumergroup", name, rights @ ..] => acl("--add", &["--group", name], rights),
        ["Kafka", "transactionalid", name, rights @ ..] => {
            let start = name.strip_suffix('*').unwrap();
            acl("--add", &["--transactional-id", start, "--resource-pattern-type", "prefixed"], rights);
        }
        ["HDFS", "path", "recursive", path, "read", "write", "execute"] => {
            sandbox::run(&["dfs", "-mkdir", "-p", path]);
            sandbox::run(&["dfs", "-chown", "guest", path]);
        }
        ["HBase", "table", name, "write", "create"] => {
            sandbox::run(&["hbase", "create", name, "f"]);
            sandbox::run(&["hbase", "grant", "guest", "WC", name]);
        }
        _ => panic!("{line}"),
    }
}

fn as_guest() -> Pipeline {
    let pipeline = pipeline(&[], &[&KEYTAB.replace("landfall", "guest"), KAFKA, HDFS, HBASE]);
    let sinks = SINKS.map(|sink| sink.set_up(&pipeline) + "input = 'spout'\n").concat();
    pipeline.define(&format!("name = '$NAME'\nspout.topics = ['$NAME']\n{sinks}{}", totals::TOML));
    pipeline
}

#[test]
fn the_listed_rights_are_enough_and_a_missing_one_is_named() {
    let pipeline = as_guest();
    let refused = table_lines(&String::from_utf8(pipeline.output("check", b"").stdout).unwrap());
    assert!(refused.contains(&pipeline.fill("HDFS path, recursive /$NAME/synced read, write, execute FAILED")));
    assert!(refused.iter().all(|line| !line.contains("granted")), "{refused:#?}");

    let list = table_lines(&pipeline.ok("check --offline"));
    list.iter().skip_while(|line| !line.starts_with("resource")).skip(1).for_each(|line| grant(line));
    let granted = [
        "Kafka consumergroup $NAME consume, describe granted: consume, describe",
        "Kafka topic $NAME-out publish, describe, describe_configs, create granted: describe, create",
        "Kafka transactionalid $NAME.* publish, describe granted: publish, describe",
    ];
    let checked = table_lines(&pipeline.ok("check")).join("\n");
    granted.iter().for_each(|line| assert_contains(&checked, &[&pipeline.fill(line)]));
    pipeline.produce(0..500);
    pipeline.run_to_end();
    SINKS.iter().for_each(|sink| sink.assert_holds(&pipeline, 0..500));
    totals::assert_exact(&pipeline, 500);

    acl("--remove", &["--topic", &pipeline.fill("$NAME-out")], &["publish"]);
    assert_contains(&pipeline.fails("check"), &[&pipeline.fill("$NAME-out: Kafka denies the right to publish")]);
}

#[test]
fn a_run_needs_no_right_to_the_topic_of_the_dashboards_reports() {
    let pipeline = pipeline(&[], &[&KEYTAB.replace("landfall", "guest"), KAFKA]);
    pipeline.define(&format!("{HTTP}name = '$NAME'\nspout.topics = ['$NAME']\n{}", Sink::Kafka.toml()));
    let list = table_lines(&pipeline.ok("check --offline"));
    list.iter().skip_while(|line| !line.starts_with("resource")).skip(1).for_each(|line| grant(line));
    pipeline.produce(0..50);
    let process = pipeline.start();
    let all = Site::of(&process)
        .await_json("/api/pipeline", "all has landed", |all| all["records"] == 50 && all["trouble"].is_object());
    assert_contains(&all["trouble"]["message"].to_string(), &[&pipeline.fill("__landfall-$NAME-processes")]);
    assert_eq!(process.stop().matches("the dashboard lacks the other processes").count(), 1);
}
