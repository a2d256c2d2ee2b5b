//! The consumer group: forgotten by Kafka, shared by mistake, and with very many partitions.

use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, kafka};

#[test]
fn a_pipeline_goes_on_from_its_last_stop_after_kafka_forgot_its_group() {
    for (start, sinks) in [("earliest", &[Sink::Kafka][..]), ("latest", &[Sink::Kafka, Sink::HBase, Sink::Whole])] {
        let pipeline = Pipeline::into_sinks(2, sinks);
        pipeline.overlay(&format!("spout.start = '{start}'\n{DEAD_LETTERS}"));
        pipeline.run_to_end();
        pipeline.produce(0..1000);
        pipeline.run_to_end();
        kafka::delete_group(&pipeline.name);
        pipeline.produce(1000..1100);

        pipeline.run_to_end();
        sinks.iter().for_each(|sink| sink.assert_holds(&pipeline, 0..1100));
        pipeline.ok("audit");
    }
}

#[test]
fn a_stop_completes_the_backup_though_its_producer_was_fenced() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    pipeline.produce(0..10);
    let process = pipeline.start();
    pipeline.await_reached(Sink::Kafka, 10);
    let _fencing = kafka::transactional_producer(&pipeline.fill("$NAME.offsets.$NAME.$NAME-0"));
    assert_contains(&process.stop(), &["will be retried", "spout.backup"]);
    kafka::delete_group(&pipeline.name);
    pipeline.produce(10..20);

    pipeline.run_to_end();
    Sink::Kafka.assert_holds(&pipeline, 0..20);
}

#[test]
fn a_move_by_hand_outlasts_the_group() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    pipeline.produce(0..10);
    pipeline.run_to_end();
    pipeline.produce(10..20);
    pipeline.ok("offsets set --to latest --yes");
    kafka::delete_group(&pipeline.name);
    pipeline.produce(20..30);

    pipeline.run_to_end();
    Sink::Kafka.assert_holds(&pipeline, (0..10).chain(20..30));
}

#[test]
fn after_a_kill_a_forgotten_group_is_a_doubt_only_for_a_sink_that_would_repeat_rows() {
    let [kafka, hbase] = [Sink::Kafka, Sink::HBase].map(|sink| {
        let pipeline = Pipeline::into_sinks(1, &[sink]);
        pipeline.overlay("spout.start = 'latest'");
        pipeline.run_to_end();
        pipeline.produce(0..100);
        let _killed = pipeline.start();
        pipeline.await_no_lag();
        pipeline
    });
    for pipeline in [&kafka, &hbase] {
        kafka::delete_group(&pipeline.name);
        pipeline.produce(100..200);
    }

    hbase.run_to_end();
    Sink::HBase.assert_holds(&hbase, 0..200);

    for _ in 0..2 {
        assert_contains(&kafka.fails("run --until-end"), &["have expired or were deleted", "--sink kafka --to group"]);
    }
    let offsets = kafka.file("offsets.csv", "$NAME,0,100\n");
    kafka.ok(&format!("offsets set --csv {} --yes", offsets.display()));
    kafka.run_to_end();
    Sink::Kafka.assert_holds(&kafka, 0..200);
}

#[test]
fn a_copy_of_a_pipeline_with_another_output_is_refused() {
    let changes = [
        (Sink::Kafka, "topic = '$NAME-copy'"),
        (Sink::HBase, "table = '$NAME_copy'"),
        (Sink::Whole, "path = '/$NAME/copy'"),
        (Sink::Whole, "format = 'orc'"),
    ];
    for (sink, change) in changes {
        let pipeline = Pipeline::into_sinks(2, &[sink]);
        let original = pipeline.start();
        pipeline.produce(0..10);
        pipeline.await_no_lag();

        pipeline.overlay(&format!("sinks.{}.{change}", sink.name()));
        for command in ["run", "check"] {
            assert_contains(&pipeline.fails(command), &["has written to another output", "a `name` of its own"]);
        }
        pipeline.produce(10..20);
        pipeline.await_no_lag();
        original.stop();
        sink.assert_holds(&pipeline, 0..20);
    }
}

#[test]
fn a_sink_moves_to_another_output_when_told_to() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    // An output that never opened does not count.
    pipeline.overlay("sinks.kafka = { topic = '$NAME-typo', create = false }");
    pipeline.fails("run --until-end");
    pipeline.overlay("sinks.kafka.topic = '$NAME-old'");
    pipeline.produce(0..10);
    pipeline.run_to_end();

    pipeline.overlay("");
    pipeline.produce(10..20);
    assert_contains(&pipeline.fails("run --until-end"), &["--sink kafka --to group"]);
    pipeline.ok("offsets set --sink kafka --to group --yes");
    pipeline.run_to_end();
    Sink::Kafka.assert_holds(&pipeline, 10..20);
}

#[test]
fn offsets_that_exceed_the_brokers_batch_are_committed() {
    let pipeline = Pipeline::into_sinks(800, &[Sink::Kafka]);
    // Each sink's position makes every partition's metadata longer.
    let idle = |index| format!("sinks.{index:032} = {{ type = 'hdfs', path = '/$NAME/idle', where = 'false' }}\n");
    pipeline.overlay(&(String::from_iter((0..8).map(idle)) + DEAD_LETTERS));
    pipeline.produce(4000..4001);
    pipeline.run_to_end();
    let metadata: usize =
        kafka::committed(&pipeline.name, &pipeline.name).iter().map(|(_, metadata)| metadata.len()).sum();
    assert!(metadata > 1 << 20, "{metadata}");

    pipeline.ok("offsets set --to earliest --yes");
    pipeline.run_to_end();
    assert_eq!(Sink::Kafka.ids(&pipeline), [4000, 4000]);
    assert_eq!(pipeline.lag(), 0);
    kafka::start_deleting_topic(&pipeline.name);
}
