//! What is particular to the `s3` sink: its uploads, and its trust in conditional writes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use serde_json::json;

use crate::partitions::send;
use crate::stores::{ids, pipeline};
use crate::support::s3::{self, Fate};
use crate::support::stores::Store::S3;
use crate::support::{Pipeline, Process, assert_contains, assert_each_once, closed_port, kafka, wait_until};

fn uploads(pipeline: &Pipeline) -> Vec<(String, String)> {
    s3::uploads(&S3.path(pipeline, "out"))
}

/// Each has 10 kB.
fn send_large(pipeline: &Pipeline, ids: Range<u64>) {
    let padding = "x".repeat(10_000);
    let records = ids.map(|id| format!(r#"{{"id": {id}, "padding": "{padding}"}}"#));
    kafka::produce_values(&pipeline.name, &Vec::from_iter(records));
}

/// A process that has sent the first parts of a file.
fn caught_uploading() -> (Pipeline, Process) {
    let pipeline = pipeline(S3, "id INT, padding STRING", "out", "");
    send_large(&pipeline, 0..1200);
    let process = pipeline.start();
    wait_until("an upload is under way", || !uploads(&pipeline).is_empty());
    assert_eq!(S3.names(&pipeline, "out"), [""; 0]);
    (pipeline, process)
}

#[test]
fn the_upload_of_a_killed_process_is_aborted() {
    let (pipeline, process) = caught_uploading();
    drop(process);
    pipeline.run_to_end();
    assert_each_once("the files", ids(S3, &pipeline), 0..1200);
    S3.assert_tidy(&pipeline, "out");
}

#[test]
fn a_zombie_cannot_complete_its_upload() {
    let (pipeline, mut zombie) = caught_uploading();
    zombie.signal("STOP");
    pipeline.run_to_end();
    zombie.signal("TERM");
    zombie.signal("CONT");
    zombie.exit_code();
    send_large(&pipeline, 1200..1201);
    pipeline.run_to_end();
    assert_each_once("the files", ids(S3, &pipeline), 0..1201);
    S3.assert_tidy(&pipeline, "out");
}

/// Its successor finds the marker and no upload, and then the request that begins one arrives.
#[test]
fn an_upload_that_a_zombie_begins_late_is_aborted() {
    let pipeline = pipeline(S3, "id INT", "out", "rotate.records = 1");
    send(&pipeline.name, 0, [json!({ "id": 0 })]);
    let (has_come, is_held) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(true)));
    let (comes, holds) = (has_come.clone(), is_held.clone());
    let proxy = s3::proxy(move |request| {
        let begins = request.starts_with("post ") && request.contains("?uploads");
        comes.fetch_or(begins, Ordering::Relaxed);
        wait_until("it may pass", || !begins || !holds.load(Ordering::Relaxed));
        // The zombie gets no further than that.
        if request.contains("?partnumber=") { Fate::IsLost } else { Fate::Passes }
    });
    pipeline.overlay(&format!("s3.endpoint = '{proxy}'"));
    let zombie = pipeline.start();
    wait_until("it begins an upload", || has_come.load(Ordering::Relaxed));
    zombie.signal("STOP");
    pipeline.overlay("");
    pipeline.run_to_end();
    S3.assert_tidy(&pipeline, "out");

    is_held.store(false, Ordering::Relaxed);
    wait_until("the upload begins", || !uploads(&pipeline).is_empty());
    zombie.signal("CONT");
    wait_until("it is aborted", || uploads(&pipeline).is_empty() && S3.staged(&pipeline, "out").is_empty());
    assert_eq!(ids(S3, &pipeline), [0]);
}

/// Its process was killed after it had committed two files, and before it could publish them.
fn killed_before_publishing() -> Pipeline {
    let pipeline = pipeline(S3, "id INT", "out/k={id}", "rotate.age = '1s'");
    send(&pipeline.name, 0, [0, 1].map(|id| json!({ "id": id })));
    let lost = Arc::new(AtomicU32::new(0));
    let counted = lost.clone();
    let proxy = s3::proxy(move |request| {
        let completes = request.starts_with("post ") && request.contains("?uploadid=");
        counted.fetch_add(completes.into(), Ordering::Relaxed);
        if completes { Fate::IsLost } else { Fate::Passes }
    });
    pipeline.overlay(&format!("s3.endpoint = '{proxy}'"));
    let process = pipeline.start();
    wait_until("it tries to publish", || lost.load(Ordering::Relaxed) > 0);
    drop(process);
    pipeline.overlay("");
    assert_eq!((uploads(&pipeline).len(), S3.names(&pipeline, "out").len()), (2, 0));
    pipeline
}

#[test]
fn committed_uploads_are_completed_by_the_next_owner() {
    let pipeline = killed_before_publishing();
    let committed = Vec::from_iter(uploads(&pipeline).into_iter().map(|(key, _)| key));
    assert_contains(&pipeline.ok("audit"), &["hold 2 more"]);
    send(&pipeline.name, 0, [json!({ "id": 2 })]);
    pipeline.run_to_end();
    assert!(committed.iter().all(|key| s3::read(&format!("/{}/{key}", s3::BUCKET)).is_some()));
    assert_each_once("the files", ids(S3, &pipeline), 0..3);
    S3.assert_tidy(&pipeline, "out");
}

#[test]
fn a_committed_upload_that_was_aborted_stops_the_run() {
    let pipeline = killed_before_publishing();
    s3::abort_upload(&uploads(&pipeline)[0]);
    send(&pipeline.name, 0, [json!({ "id": 2 })]);
    let complaint = pipeline.fails("run --until-end");
    assert_contains(&complaint, &["was committed, but neither it nor its upload is there", "lifecycle rule"]);

    s3::delete(complaint.split("Delete s3:/").nth(1).unwrap().split(' ').next().unwrap());
    pipeline.run_to_end();
    assert_eq!(ids(S3, &pipeline).len(), 2);
    S3.assert_tidy(&pipeline, "out");
}

#[test]
fn lost_answers_repeat_nothing_and_leave_nothing() {
    let pipeline = pipeline(S3, "id INT", "out", "rotate.records = 10");
    send(&pipeline.name, 0, (0..150).map(|id| json!({ "id": id })));
    // Seven shares no factor with the number of requests for a file, so each kind has its turn.
    let requests = Arc::new(AtomicU32::new(0));
    let counted = requests.clone();
    let proxy = s3::proxy(move |request| {
        let loses = !request.contains("/.trial-") && counted.fetch_add(1, Ordering::Relaxed) % 7 == 6;
        if loses { Fate::LosesAnswer } else { Fate::Passes }
    });
    pipeline.overlay(&format!("s3.endpoint = '{proxy}'"));
    pipeline.run_to_end();
    assert!(requests.load(Ordering::Relaxed) > 100);
    assert_each_once("the files", ids(S3, &pipeline), 0..150);
    S3.assert_tidy(&pipeline, "out");
}

#[test]
fn a_store_that_ignores_a_condition_is_refused() {
    let pipeline = pipeline(S3, "id INT", "out", "");
    send(&pipeline.name, 0, [json!({ "id": 1 })]);
    for (header, fault) in [("\nif-none-match:", "ignores `If-None-Match: *`"), ("\nif-match:", "ignores `If-Match`")] {
        let proxy =
            s3::proxy(move |request| if request.contains(header) { Fate::IgnoresCondition } else { Fate::Passes });
        pipeline.overlay(&format!("s3.endpoint = '{proxy}'"));
        for command in ["check", "run --until-end"] {
            assert_contains(&pipeline.fails(command), &[&format!("the store at {proxy}/lake {fault}")]);
        }
    }
    assert_eq!(S3.all_names(&pipeline, "out"), [""; 0]);
}

#[test]
fn check_names_what_is_wrong() {
    let (pipeline, (_socket, closed)) = (pipeline(S3, "id INT", "out", ""), closed_port());
    for (overlay, complaint) in [
        ("sinks.out.bucket = 'missing'".to_owned(), "NoSuchBucket"),
        (
            "s3 = { access_key = 'landfall', secret_key = 'hidden' }".to_owned(),
            "check the access key and the secret key",
        ),
        ("s3.region = 'eu-west-1'".to_owned(), "check s3.region"),
        (format!("s3.endpoint = 'http://{closed}'"), "Connection refused"),
    ] {
        pipeline.overlay(&overlay);
        let said = pipeline.fails("check");
        assert!(said.contains(complaint) && !said.contains("hidden"), "{said}");
    }
}
