//! What every sink promises: the contract in the `Sink` trait's comment, seen from outside.

use crate::support::{Pipeline, Sink, kafka, table_lines, wait_until};

macro_rules! for_every_sink {
    ($($test:ident),*) => {$(
        mod $test {
            for_every_sink!(@$test synced Synced, whole Whole, hbase HBase, hive Hive, bucketed Bucketed, kafka Kafka);
            for_every_sink!(@$test parted Parted, solr Solr, email Email, webhook Webhook);
            for_every_sink!(@$test local Local, tailed Tailed, s3 S3, iceberg Iceberg, rest Rest);
        }
    )*};
    (@$test:ident $($name:ident $sink:ident),*) => {$(
        #[test]
        fn $name() {
            super::$test(super::Sink::$sink);
        }
    )*};
}

for_every_sink!(lands_each_record_once, resumes_after_a_kill, fences_a_zombie, passes_what_is_filtered);

/// With this, a writer holds what it is given until it is stopped.
fn slow_commits(sink: Sink) -> String {
    let setting = match sink {
        Sink::Whole | Sink::Parted | Sink::Local | Sink::S3 => "rotate = { age = '1h', records = 1000000 }",
        Sink::Synced | Sink::Tailed => "commit_interval = '1h'\nrotate.age = '1h'",
        Sink::HBase | Sink::Hive | Sink::Bucketed | Sink::Iceberg | Sink::Rest => "commit_interval = '1h'",
        Sink::Kafka => "commit_interval = '5s'",
        Sink::Email => "digest = '1h'",
        // These hold nothing back, and are caught between two of many requests.
        Sink::Solr | Sink::Webhook => "batch_size = 2",
    };
    format!("[sinks.{}]\n{setting}", sink.name())
}

/// Waits until the sink's server holds something of the records from 1000 on, which is not committed.
fn await_uncommitted(sink: Sink, pipeline: &Pipeline) {
    let staged = |root: &str, depth: usize| {
        let mut paths = vec![root.to_owned()];
        for _ in 0..depth {
            paths = paths
                .iter()
                .flat_map(|path| crate::support::hdfs::list(path).into_iter().map(move |name| format!("{path}/{name}")))
                .collect();
        }
        paths.iter().any(|path| path.contains("/_landfall") && !path.contains("/ledger"))
    };
    wait_until("the sink is written to", || match sink {
        Sink::Synced | Sink::Tailed | Sink::HBase | Sink::Solr | Sink::Webhook => {
            sink.ids(pipeline).iter().any(|&id| id >= 1000)
        }
        Sink::Whole | Sink::Parted => staged(&format!("{}/_landfall", sink.folder(pipeline)), 3),
        Sink::Hive | Sink::Bucketed => staged(&format!("/warehouse/managed/{}", sink.table(pipeline)), 3),
        Sink::Local => !sink.store().staged(pipeline, "local").is_empty(),
        Sink::Iceberg => !sink.iceberg_table(pipeline).unwrap().orphans().is_empty(),
        Sink::Kafka => kafka::written(&pipeline.fill("$NAME-out")) > 1500,
        // A digest or a small object shows nowhere until it is sent, but the group says that a worker has begun.
        Sink::Email | Sink::S3 | Sink::Rest => {
            kafka::committed(&pipeline.name, &pipeline.name)[0].1.contains(r#""leads":true"#)
        }
    });
}

fn lands_each_record_once(sink: Sink) {
    let pipeline = Pipeline::into_sinks(3, &[sink]);
    pipeline.overlay("workers = 2");
    pipeline.produce(0..5000);
    assert!(table_lines(&pipeline.run_to_end()).contains(&format!("{} 5000 5000 0 0", sink.name())));
    assert!(table_lines(&pipeline.run_to_end()).contains(&format!("{} 0 0 0 0", sink.name())));
    assert_eq!(pipeline.lag(), 0);
    sink.assert_holds(&pipeline, 0..5000);
}

/// A process that has committed 0..1000 in an earlier life, and holds 1000..2000 uncommitted.
fn caught_midway(sink: Sink) -> (Pipeline, crate::support::Process) {
    let pipeline = Pipeline::into_sinks(2, &[sink]);
    pipeline.produce(0..1000);
    pipeline.run_to_end();
    pipeline.produce(1000..2000);
    pipeline.overlay(&slow_commits(sink));
    let process = pipeline.start();
    await_uncommitted(sink, &pipeline);
    pipeline.overlay("");
    (pipeline, process)
}

fn resumes_after_a_kill(sink: Sink) {
    let (pipeline, process) = caught_midway(sink);
    drop(process);
    pipeline.produce(2000..3000);
    pipeline.run_to_end();
    sink.assert_holds(&pipeline, 0..3000);
    sink.assert_tidy(&pipeline);
    pipeline.ok("audit");
}

fn fences_a_zombie(sink: Sink) {
    let (pipeline, mut zombie) = caught_midway(sink);
    zombie.signal("STOP");
    pipeline.produce(2000..3000);
    pipeline.run_to_end();
    // Told to stop as it wakes, it tries to commit what it holds.
    zombie.signal("TERM");
    zombie.signal("CONT");
    zombie.exit_code();
    pipeline.run_to_end();
    sink.assert_holds(&pipeline, 0..3000);
    sink.assert_tidy(&pipeline);
}

fn passes_what_is_filtered(sink: Sink) {
    let pipeline = Pipeline::into_sinks(1, &[sink]);
    pipeline.overlay(&format!("sinks.{}.where = 'CAST(value AS INT) < 10'", sink.name()));
    let process = pipeline.start();
    pipeline.produce(0..10);
    pipeline.await_no_lag();
    pipeline.produce(10..1010);
    pipeline.await_no_lag();
    process.stop();
    sink.assert_holds(&pipeline, 0..10);
}
