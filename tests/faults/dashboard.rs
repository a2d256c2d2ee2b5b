//! The page, in headless Chromium, while Kafka fails.

use crate::support::browser::Browser;
use crate::support::sandbox::Outage;
use crate::support::web::{HTTP, Site};
use crate::support::{Pipeline, Sink, assert_contains};

#[test]
#[ignore = "long: needs Chromium"]
fn the_page_blames_kafka_while_it_is_away_and_recovers() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::Kafka]);
    pipeline.overlay(HTTP);
    let processes = [pipeline.start(), pipeline.start()];
    let browser = Browser::at(&Site::of(&processes[0]).url);
    let mut count = 0;
    let mut is_well = || {
        pipeline.produce(count..count + 100);
        count += 100;
        browser.await_text("#figures", &format!("in 2 processesLag0all is committedRecords{count}"));
        browser.await_true("document.getElementById('notices').textContent === ''");
    };
    is_well();
    for fail in [Outage::frozen, Outage::down] {
        let outage = fail("kafka/broker");
        browser.await_text("#notices", "No report has come through Kafka");
        browser.await_text("#notices", "spout has been blocked");
        browser.await_text("#figures", "Lag–not known");
        assert_contains(&browser.text("#processes"), &["unknown"]);
        assert!(!browser.text("#notices").contains("silent") && !browser.text("#identity").contains("unreachable"));
        drop(outage);
        is_well();
    }
}
