//! The HDFS sink's files: when they end, what they are called, and who may touch them.

use crate::support::{Pipeline, Sink, assert_contains, hdfs, sandbox, wait_until};

fn line_counts(pipeline: &Pipeline, sink: Sink) -> Vec<usize> {
    let mut counts: Vec<usize> =
        hdfs::files(&sink.folder(pipeline)).values().map(|text| text.lines().count()).collect();
    counts.sort();
    counts
}

#[test]
fn a_file_ends_within_one_record_of_its_size_or_at_its_count() {
    for sink in [Sink::Synced, Sink::Whole] {
        let pipeline = Pipeline::into_sinks(1, &[sink]);
        pipeline.overlay(&format!("sinks.{}.rotate = {{ size = '1 KiB', records = 150, age = '1h' }}", sink.name()));
        // Up to `k99,99` a line has at most 7 bytes, and later 9.
        pipeline.produce(0..100);
        pipeline.produce(100..500);
        pipeline.run_to_end();
        assert_eq!(line_counts(&pipeline, sink), [19, 114, 114, 114, 139]);
        pipeline.overlay(&format!("sinks.{}.rotate = {{ records = 200, age = '1h' }}", sink.name()));
        pipeline.produce(500..900);
        pipeline.run_to_end();
        assert_eq!(line_counts(&pipeline, sink), [19, 114, 114, 114, 139, 200, 200]);
        sink.assert_holds(&pipeline, 0..900);
    }
}

#[test]
fn a_file_never_ends_inside_a_record_that_was_split() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    pipeline.overlay("bolts = [{ type = 'split', field = 'value', into = 'word' }]\nsinks.whole.rotate = { records = 2, age = '1h' }");
    crate::support::kafka::produce_values(&pipeline.name, &["a b c", "d", "", "e f g h", "i"]);
    pipeline.run_to_end();
    assert_eq!(line_counts(&pipeline, Sink::Whole), [1, 3, 5]);
    pipeline.ok("audit");
}

#[test]
fn a_quiet_file_appears_by_age_or_idleness_and_no_empty_one_follows() {
    for rotate in ["age = '1s'", "age = '1h', idle = '1s'"] {
        let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
        pipeline.overlay(&format!("sinks.whole.rotate = {{ {rotate} }}\nsinks.whole.where = \"value <> '3'\""));
        pipeline.produce(2..3);
        let process = pipeline.start();
        wait_until("the file appears", || line_counts(&pipeline, Sink::Whole) == [1]);
        pipeline.produce(3..4);
        pipeline.await_no_lag();
        process.stop();
        assert_eq!(line_counts(&pipeline, Sink::Whole), [1]);
    }
}

#[test]
fn a_sync_is_due_after_so_many_records() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Synced]);
    pipeline
        .overlay("[sinks.synced]\nsync = { records = 10, interval = '1h' }\ncommit_interval = '1h'\nrotate.age = '1h'");
    let process = pipeline.start();
    pipeline.produce(0..10);
    wait_until("the lines can be tailed", || Sink::Synced.ids(&pipeline).len() == 10);
    assert_eq!(pipeline.reached(Sink::Synced), 0);
    process.stop();
}

#[test]
fn sinks_that_share_a_folder_and_a_prefix_leave_each_others_files_alone() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Synced, Sink::Whole]);
    pipeline.overlay("sinks.synced = { path = '/$NAME/whole', prefix = 'wc' }\nsinks.whole.prefix = 'wc'");
    let storms = pipeline.fill("/$NAME/whole/wc-4-0-1488443173720.txt");
    hdfs::write(&storms, "k7,7\n");
    pipeline.produce(0..5);
    pipeline.run_to_end();
    assert_eq!(line_counts(&pipeline, Sink::Whole), [1, 5, 5]);
    assert_contains(&pipeline.ok("audit"), &["synced: counted 5 rows", "whole: counted 5 rows"]);
}

#[test]
fn output_may_be_deleted_and_audit_says_what_is_missing() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Synced]);
    let folder = Sink::Synced.folder(&pipeline);
    pipeline.produce(0..10);
    pipeline.run_to_end();
    let first = hdfs::files(&folder).pop_first().unwrap().0;
    hdfs::delete(&format!("{folder}/{first}"));
    pipeline.produce(10..30);
    pipeline.run_to_end();
    Sink::Synced.assert_holds(&pipeline, 10..30);
    assert_contains(&pipeline.fails("audit"), &["synced: 30 rows were committed, but its files hold 20: 10 missing"]);
    hdfs::write(&format!("{folder}/{first}"), "k0,0\n".repeat(11));
    assert_contains(&pipeline.fails("audit"), &["hold 31: 1 too many"]);
}

#[test]
fn a_refused_folder_holds_up_no_other_and_is_named() {
    let sinks = [Sink::Synced, Sink::Whole];
    let pipeline = Pipeline::into_sinks(1, &sinks);
    let blocked = Sink::Whole.folder(&pipeline);
    hdfs::write(&blocked, "a file where the folder should be");
    pipeline.produce(0..100);
    let process = pipeline.start();
    pipeline.await_reached(Sink::Synced, 100);
    process.await_log("whole is blocked");
    assert_contains(&process.log(), &[&blocked]);
    hdfs::delete(&blocked);
    pipeline.await_no_lag();
    assert!(
        crate::support::table_lines(&process.stop()).contains(&"spout 100 100 0 0".to_owned()),
        "records read again count once"
    );
    sinks.iter().for_each(|sink| sink.assert_holds(&pipeline, 0..100));
}

#[test]
fn a_restart_never_lists_the_output() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Synced]);
    pipeline.produce(0..10);
    pipeline.run_to_end();
    pipeline.produce(10..20);
    pipeline.run_to_end();
    let folder = Sink::Synced.folder(&pipeline);
    let audit_log = crate::support::sandbox::log("hdfs/namenode");
    let listed = |path: &str| audit_log.contains(&format!("cmd=listStatus\tsrc={path}\t"));
    assert!(listed(&pipeline.fill(&format!("{folder}/_landfall/$NAME.synced/ledger"))));
    assert!(!listed(&folder), "start-up would grow with the number of old files");
}

#[test]
fn files_and_folders_follow_hadoops_client_settings() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    // A cluster without Kerberos ignores the protection, as Hadoop's own client does.
    pipeline.overlay(
        "[hdfs.properties]\n'fs.permissions.umask-mode' = '007'\n'dfs.blocksize' = '2m'\n'hadoop.rpc.protection' = 'privacy'
         [sinks.whole]\npath = '/$NAME/k={key}'",
    );
    pipeline.produce(0..1);
    pipeline.run_to_end();
    let stat = |format: &str, path: &str| sandbox::run(&["dfs", "-stat", format, &pipeline.fill(path)]);
    assert_eq!(stat("%a", "/$NAME/k=k0").trim(), "770");
    assert_eq!(stat("%a %o", "/$NAME/k=k0/*").trim(), "660 2097152");

    pipeline.overlay("hdfs.properties.'dfs.blocksize' = 'large'");
    assert_contains(&pipeline.fails("check"), &["hdfs: ", "dfs.blocksize with value large"]);
}
