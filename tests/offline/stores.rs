//! The keys of the `local` and `s3` sinks.

use super::{Outcome, landfall};

fn check(toml: &str) -> Outcome {
    landfall("check --offline pipeline.toml", &format!("name = 'p'\nspout.topics = ['t']\n{toml}"), "")
}

#[test]
fn a_place_is_read_as_people_write_it() {
    for (keys, place) in [
        ("type = 'S3', bucket = 'lake', path = 'a/b/'", "S3 lake/a/b/*.txt"),
        ("type = 's3', bucket = 's3://lake/', path = '/a'", "S3 lake/a/*.txt"),
        ("type = 's3', path = 'S3A://lake/a/{_topic}'", "S3 lake/a/{_topic}/*.txt"),
        ("type = 'local', path = 'file:///a/b'", "local /a/b/*.txt"),
        ("type = 'local', path = '../../../../../../../../a/./b'", "local /a/b/*.txt"),
    ] {
        let plan = check(&format!("sinks.out = {{ {keys} }}")).lines().join("\n");
        assert!(plan.contains(place), "{plan}");
    }
}

#[test]
fn mistakes_are_named() {
    let bucket = "[sinks.out]\ntype = 's3'\nbucket = 'lake'\npath = '/a'";
    for (toml, message) in [
        (format!("{bucket}\nsync = {{}}"), "sinks.out.sync: an object in S3 cannot be read until it is whole"),
        (format!("{bucket}\nbuckit = 'b'"), "sinks.out.buckit: unknown key; did you mean `bucket`?"),
        (bucket.replace("bucket = 'lake'", ""), "sinks.out.bucket: this key is required"),
        (bucket.replace("lake", "lake/b"), "sinks.out.bucket: \"lake/b\" is not a bucket's name"),
        (bucket.replace("/a", "s3://other/a"), "sinks.out.path: it is in `other`, and `bucket` is `lake`"),
        (bucket.replace("/a", "/"), "sinks.out.path: write a folder in the bucket"),
        (bucket.replace("/a", &format!("/{}", "a".repeat(200)).repeat(4)), "sinks.out.path: it is too long"),
        (bucket.replace("s3", "local"), "sinks.out.bucket: unknown key"),
        ("sinks.out = { type = 'local', path = 'hdfs://nn/a' }".into(), "is not on this machine's disk"),
        (format!("{bucket}\n[s3]\naccess_key = 'a'"), "s3.access_key: it goes together with `secret_key`"),
        (format!("{bucket}\n[s3]\nendpoint = 'store:9000'"), "s3.endpoint: write it as"),
        (format!("{bucket}\n[dead_letters]\ntype = 's3'\npath = 's3://lake/a/b'"), "would take the letters for rows"),
    ] {
        let outcome = check(&toml);
        assert!(outcome.complaint().contains(message), "{toml}: {}", outcome.err);
    }
    for letters in ["type = 'local'", "type = 'hdfs'", "type = 's3'\nbucket = 'other'"] {
        assert!(check(&format!("{bucket}\n[dead_letters]\n{letters}\npath = '/a/b'")).succeeded, "{letters}");
    }
}

#[test]
fn a_row_whose_key_would_be_too_long_is_rejected() {
    let pipeline = "name = 'p'\nspout.topics = ['t']\n\
                    sinks.out = { type = 's3', path = 's3://lake/a/{value}/{value}/{value}/{value}' }";
    let outcome = landfall("try pipeline.toml", pipeline, "x".repeat(200));
    assert!((outcome.out + &outcome.err).contains("its folders would have 804 bytes, and the store leaves them 766"));
}
