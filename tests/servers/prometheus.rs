//! The shipped alert rules and the Grafana dashboard's queries, in a real Prometheus.

use std::process::{Child, Command, Stdio};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::support::web::{HTTP, Site};
use crate::support::{Pipeline, closed_port, kafka, wait_until};

struct Prometheus {
    child: Child,
    site: Site,
}

impl Prometheus {
    fn scraping(pipeline: &Pipeline, target: &str) -> Self {
        let config = format!(
            "global: {{ scrape_interval: 1s, evaluation_interval: 1s }}\nrule_files: ['{}/deploy/alerts.yaml']\n\
             scrape_configs: [{{ job_name: landfall, static_configs: [{{ targets: ['{target}'] }}] }}]",
            env!("CARGO_MANIFEST_DIR")
        );
        let (_, address) = closed_port();
        let mut command = Command::new("scripts/sandbox/sandbox");
        command.args(["prometheus", "--log.level=error", "--web.listen-address", &address]);
        command.arg("--config.file").arg(pipeline.file("prometheus.yaml", &config));
        command.arg("--storage.tsdb.path").arg(pipeline.folder().join("series"));
        let child = command.stdout(Stdio::null()).spawn().unwrap();
        let prometheus = Self { child, site: Site { url: format!("http://{address}") } };
        wait_until("Prometheus is ready", || {
            std::net::TcpStream::connect(&address).is_ok() && prometheus.site.code("GET /-/ready", &[]) == 200
        });
        prometheus
    }

    fn finds(&self, query: &str) -> bool {
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
        self.site.json(&path)["data"]["result"][0].is_object()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "long: downloads Prometheus"]
fn every_panel_has_data_and_a_process_that_keeps_restarting_raises_an_alert() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'
         spout = { topics = ['$NAME'], format = 'json', schema = 'n INT' }
         bolts = [{ type = 'filter', where = 'n = 1' }]
         sinks.out = { type = 'kafka', topic = '$NAME-out', create = true }
         dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }",
    );
    pipeline.overlay(HTTP);
    let mut process = pipeline.start();
    let address = Site::of(&process).url.replace("http://", "");
    let prometheus = Prometheus::scraping(&pipeline, &address);
    wait_until("it has scraped", || prometheus.finds("landfall_build_info"));
    kafka::produce_values(&pipeline.name, &[r#"{"n":1}"#, r#"{"n":2}"#, "{broken"]);

    let dashboard: Value = serde_json::from_str(include_str!("../../deploy/grafana.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$pipeline", &pipeline.name);
        let query = query.replace("$instance", ".*").replace("$__rate_interval", "5m");
        wait_until(&format!("`{query}` has data"), || prometheus.finds(&query));
    }

    assert!(!prometheus.finds("ALERTS{alertstate='firing'}"));
    pipeline.overlay(&format!("http.listen = '{address}'"));
    for restarts in 1..=3 {
        process.stop();
        process = pipeline.start();
        wait_until("it has seen the restart", || {
            prometheus.finds(&format!("changes(landfall_start_time_seconds[15m]) == {restarts}"))
        });
    }
    let firing = pipeline.fill("ALERTS{alertname='LandfallRestarting', alertstate='firing', pipeline='$NAME'}");
    wait_until("the alert fires", || prometheus.finds(&firing));
    let rules = prometheus.site.json("/api/v1/rules")["data"]["groups"][0]["rules"].take();
    let healthy = rules.as_array().unwrap().iter().filter(|rule| rule["health"] == "ok");
    assert_eq!(healthy.count(), include_str!("../../deploy/alerts.yaml").matches("- alert:").count(), "{rules}");
}
