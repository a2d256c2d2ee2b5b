//! What a running process tells over HTTP, and to whom.

use std::net::TcpListener;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::web::{HTTP, Site};
use crate::support::{Pipeline, Sink, assert_contains, kafka, table_lines, wait_until};

const NUMBERS: &str = "name = '$NAME'
spout = { topics = ['$NAME'], format = 'json', schema = 'n INT, text STRING' }
bolts = [{ name = 'odd', type = 'filter', where = 'n % 2 = 1' }]
sinks.out = { type = 'kafka', topic = '$NAME-out', value = 'text', create = true }
dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }
";

fn cells(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}

#[test]
fn counts_are_exact_in_every_form() {
    let pipeline = Pipeline::new(1);
    pipeline.define(NUMBERS);
    pipeline.overlay(HTTP);
    let good = (0..1000).map(|n| json!({ "n": n, "text": format!("\u{9b}{n}") }).to_string());
    kafka::produce_values(&pipeline.name, &Vec::from_iter(good.chain(["{broken".to_owned()])));
    let process = pipeline.spawn("run --log-format json");
    let site = Site::of(&process);
    let status = site.await_status("all has landed", |status| {
        status["sinks"].as_array().unwrap().iter().all(|sink| sink["lag"] == 0) && status["sinks"][0]["written"] == 500
    });

    let columns = "name executed emitted transferred filtered failed";
    assert_eq!(
        Value::from_iter(status["components"].as_array().unwrap().iter().map(|row| cells(row, columns))),
        json!([["spout", 1001, 1000, 1000, 0, 1], ["odd", 1000, 500, 500, 500, 0], ["out", 500, 500, 0, 0, 0]])
    );
    assert_eq!(cells(&status["partitions"][0], "sink committed end"), json!(["out", 1001, 1001]));
    site.await_status("the sink has been timed", |status| {
        let is_timed = |key| status["components"][2][key].as_f64() > Some(0.0);
        ["capacity", "execute_latency_ms", "commit_latency_ms"].into_iter().all(is_timed)
    });
    let history = site.json("/api/history");
    assert!(history.as_array().unwrap().iter().any(|point| point["rates"]["odd"].as_f64() > Some(0.0)), "{history}");
    assert_eq!(cells(&site.json("/api/members")[0], "partitions is_here"), json!([[pipeline.fill("$NAME/0")], true]));
    assert!(table_lines(&site.ok("status")).iter().any(|line| line.starts_with("out running 500 0 ")));

    let metrics = site.text("/metrics").replace(&pipeline.name, "p");
    assert_contains(
        &metrics,
        &[
            "landfall_rows_in_total{pipeline=\"p\",component=\"spout\"} 1001",
            "landfall_rows_rejected_total{pipeline=\"p\",component=\"spout\"} 1",
            "landfall_sink_lag_offsets{pipeline=\"p\",sink=\"out\"} 0",
        ],
    );
    let names = |text: &str| -> std::collections::BTreeSet<String> {
        regex::Regex::new(r"landfall_[a-z_]+").unwrap().find_iter(text).map(|name| name.as_str().to_owned()).collect()
    };
    assert_eq!(names(&metrics), names(include_str!("../../docs/reference/dashboard.md")));
    for queries in [include_str!("../../deploy/alerts.yaml"), include_str!("../../deploy/grafana.json")] {
        assert!(names(queries).is_subset(&names(&metrics)));
    }

    let tapped = site.ok("tap odd --count 1");
    assert_contains(&tapped, &[r#""offset":1,"fields":{"n":"1","text":"\u009b1"}"#]);
    assert_contains(&site.ok("tap dead_letters --count 1"), &[r#""offset":1000"#, "{broken", r#""reason":"#]);
    assert_contains(&site.fails("tap od", &[]), &["did you mean `odd`?"]);

    for line in process.stop().lines() {
        let event: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(["timestamp", "level", "message"].iter().all(|key| event[key].is_string()), "{line}");
    }
}

#[test]
fn a_blocked_sink_says_why_and_leaves_the_process_ready() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = silent.local_addr().unwrap().to_string();
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka, Sink::HBase]);
    pipeline.overlay(&format!("{HTTP}hbase = {{ thrift = ['{gateway}'], timeout = '1s' }}"));
    pipeline.produce(0..70);
    let process = pipeline.start();
    let site = Site::of(&process);
    let status = site.await_status("one sink is blocked and the other done", |status| {
        status["sinks"][0]["lag"] == 0 && status["sinks"][1]["state"] == "blocked"
    });
    assert_eq!(status["sinks"][1]["lag"], 70);
    assert_contains(&status["sinks"][1]["blocked"]["message"].to_string(), &[&gateway]);
    assert_contains(&status["components"][2]["last_error"]["message"].to_string(), &[&gateway]);
    assert_contains(&site.ok("status"), &["hbase has been blocked for", &gateway]);
    assert_contains(&site.text("/metrics"), &[&pipeline.fill("blocked{pipeline=\"$NAME\",component=\"hbase\"} 1")]);
    wait_until("it is ready", || site.code("GET /readyz", &[]) == 200);

    assert_eq!(site.code("POST /api/pause", &[("origin", "http://other.example")]), 403);
    assert_eq!(site.code("GET /api/tap/spout", &[("host", "other.example")]), 403);
    assert_eq!(site.code("GET /api/pause", &[]), 405);
    assert_eq!(site.json("/api/status")["paused"], false);

    pipeline.overlay(&format!("http.listen = '{gateway}'"));
    assert_contains(&pipeline.fails("run"), &["http.listen: cannot listen on", &gateway]);
}

#[test]
fn a_viewer_sees_that_a_sink_is_blocked_but_not_why() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = silent.local_addr().unwrap().to_string();
    let pipeline = Pipeline::into_sinks(1, &[Sink::HBase]);
    pipeline.overlay(&format!("{HTTP}http.anonymous = 'viewer'\nhbase = {{ thrift = ['{gateway}'], timeout = '1s' }}"));
    pipeline.produce(0..1);
    let process = pipeline.start();
    let status = Site::of(&process).await_status("it is blocked", |status| status["sinks"][0]["state"] == "blocked");
    assert_contains(&status["sinks"][0]["blocked"]["message"].to_string(), &["shown to operators"]);
    assert!(!status.to_string().contains(&gateway), "{status}");
}

const USERS: &str = "http.viewers.vic = 'see'\nhttp.operators.opal = 'do'\n";

#[test]
fn each_route_needs_its_role() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    pipeline.overlay(&format!("{HTTP}{USERS}"));
    let process = pipeline.start();
    let site = Site::of(&process);
    let codes = |line: &str| {
        let user = |user| site.code(line, &[("authorization", &format!("Basic {}", BASE64_STANDARD.encode(user)))]);
        [site.code(line, &[]), user("opal:see"), user("vic:see"), user("opal:do")]
    };
    wait_until("it is ready", || codes("GET /readyz") == [200; 4]);
    assert_eq!(codes("GET /healthz"), [200; 4]);
    for path in ["/", "/app.js", "/metrics", "/api/status", "/api/pipeline", "/api/history", "/api/members"] {
        assert_eq!(codes(&format!("GET {path}")), [401, 401, 200, 200], "{path}");
    }
    for line in [
        "GET /api/tap/spout",
        "GET /api/dead-letters",
        "GET /api/letters",
        "POST /api/pause",
        "POST /api/resume",
        "POST /api/rebalance?workers=1",
    ] {
        assert_eq!(codes(line), [401, 401, 403, 200], "{line}");
    }
    // A viewer's browser must ask for a password anew.
    assert_eq!(codes("GET /login")[..3], [401; 3]);
    assert_eq!(codes("GET /query/none"), [401, 401, 403, 404]);
    assert_contains(&site.fails("status", &[]), &["LANDFALL_AUTH=name:password"]);
    assert_contains(&site.fails("pause", &[("LANDFALL_AUTH", "vic:see")]), &["for operators"]);
}

#[test]
fn commands_verify_the_certificate() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    let certificate = pipeline.file("certificate.pem", "");
    pipeline
        .overlay(&format!("{HTTP}{USERS}http.tls = {{ certificate_file = 'certificate.pem', key_file = 'key.pem' }}"));
    assert_contains(&pipeline.fails("check --offline"), &["http.tls: cannot use certificate.pem"]);
    let making = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    let made = Command::new("openssl").args(making.split(' ')).current_dir(certificate.parent().unwrap()).output();
    assert!(made.unwrap().status.success());

    let process = pipeline.start();
    let site = Site::of(&process);
    let user = ("LANDFALL_AUTH", "vic:see");
    assert_contains(&site.fails("status", &[user]), &["certificate verify failed"]);
    let trusting = site.output("status", &[user, ("SSL_CERT_FILE", certificate.to_str().unwrap())]);
    assert_contains(&String::from_utf8_lossy(&trusting.stdout), &[&pipeline.name, "https://127.0.0.1:"]);
}
