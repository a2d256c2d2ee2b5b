//! The page, in headless Chromium.

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::web::{HTTP, Site};
use crate::support::{Pipeline, Sink, closed_port, kafka};

const MARKUP: &str = "<img src=x onerror=document.title=1><b>bold</b>";

const WORDS: &str = "name = '$NAME'
spout = { topics = ['$NAME'], format = 'json', schema = 'text STRING, n INT' }
bolts = [{ type = 'word_count', field = 'text', into = 'words' }]
sinks.out = { type = 'kafka', topic = '$NAME-out', create = true }
dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }";

const IS_CALM: &str = "document.getElementById('notices').textContent === ''";

#[test]
#[ignore = "long: needs Chromium"]
fn the_page_shows_and_drives_a_run() {
    let pipeline = Pipeline::new(1);
    pipeline.define(WORDS);
    pipeline.overlay(HTTP);
    let mut values = vec![json!({ "text": MARKUP }).to_string(); 1234];
    values.extend((100..125).map(|n| json!({ "n": format!("x{n}") }).to_string()));
    values.push(MARKUP.to_owned());
    kafka::produce_values(&pipeline.name, &values);
    let process = pipeline.start();
    let site = Site::of(&process);
    let browser = Browser::at(&site.url);

    for (selector, text) in [
        ("#identity", "active"),
        ("#figures", "Records1,260committed, in allDead letters26"),
        ("#components", "1,260"),
        ("#sinks", "Written1,234"),
        ("#graph", "26 failed"),
        ("#lag", "out0"),
        ("#members", "this process"),
        ("#records", MARKUP),
        ("#letters", "The latest 26 in their store"),
        ("#letter-list", MARKUP),
        ("#reasons", "25spout field `n`: … does not fit int"),
    ] {
        browser.await_text(selector, text);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, .value b').length"), 0);
    browser.click("[data-name=word_count]");
    browser.await_text("#records", "words");

    browser.click("[data-group='0']");
    browser.await_text("#pager", "25 letters, page 1 of 3");
    browser.click("[data-page='1']");
    browser.await_text("#letter-list", "x114");
    browser.type_into("#letter-text", "X101");
    browser.await_text("#pager", "1 letterNewer");
    browser.await_text("#letter-list", "x101");

    // Ctrl-A, then a number and Enter.
    browser.type_into("[name=workers]", "\u{e009}a\u{e000}2\u{e007}");
    site.await_status("there are two workers", |status| status["workers"] == 2);
    browser.double_click("#switch");
    browser.await_text("#identity", "paused");
    browser.await_true("!document.getElementById('switch').disabled");
    assert!(!process.log().contains("resumed"));
    browser.click("#switch");
    browser.await_text("#identity", "active");

    let backgrounds = ["light", "dark"].map(|scheme| {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.command("Emulation.setEmulatedMedia", features);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    // Anything fetched from elsewhere would break the page's policy, and be logged.
    assert_eq!(browser.post("/se/log", json!({ "type": "browser" })), json!([]));

    browser.evaluate("document.querySelector('[name=workers]').max = 999");
    browser.type_into("[name=workers]", "\u{e009}a\u{e000}999\u{e007}");
    browser.await_text("#notices", "That did not work: workers");
    browser.await_true(IS_CALM);

    process.signal("STOP");
    browser.await_text("#notices", "no answer in 4s");
    process.signal("CONT");
    browser.await_text("#identity", "active");
    process.stop();
    browser.await_text("#identity", "unreachable");
}

#[test]
#[ignore = "long: needs Chromium"]
fn the_page_names_another_process_that_is_paused_and_a_file_that_has_yet_to_rotate() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::Kafka, Sink::Whole]);
    pipeline.overlay(&format!("{HTTP}sinks.whole.rotate.age = '1h'"));
    let processes = [pipeline.start(), pipeline.start()];
    let sites = processes.each_ref().map(Site::of);
    let browser = Browser::at(&sites[0].url);
    let link = format!("{}/", sites[1].url);
    browser.await_true(&format!("document.querySelector('#processes a')?.href === '{link}'"));
    browser.await_true("document.querySelectorAll('#processes tr .chip').length === 2");
    pipeline.produce(0..100);
    browser.await_text("[data-sink=kafka]", "Written100");
    browser.await_text("[data-sink=whole]", "Last commitnone yet");
    browser.await_text("[data-sink=whole]", "Waiting for its file to rotate in 59m");

    sites[1].ok("pause");
    pipeline.produce(100..200);
    let name = browser.text("#processes a");
    browser.await_text("#notices", &format!("{name} is paused"));
    browser.await_text("[data-sink=kafka]", &format!("Held up by {name}, which is paused"));
    browser.click("#processes a");
    browser.await_text("#identity", "paused");
}

#[test]
#[ignore = "long: needs Chromium"]
fn a_long_pipeline_fits_a_wide_screen_and_a_phone_and_blocked_letters_raise_the_banner() {
    let (pipeline, (_socket, nowhere)) = (Pipeline::new(1), closed_port());
    let topic = format!("{}.{}", pipeline.name, "a_rather_long_name".repeat(4));
    kafka::create_topic(&topic, 1, &[]);
    let bolt = |n| format!("{{ name = 'a_filter_with_a_very_long_name{n}', type = 'filter', where = 'true' }}");
    pipeline.define(&format!(
        "name = '$NAME'\nspout.topics = ['{topic}']\nbolts = [{}]\n\
         sinks.out = {{ type = 'kafka', topic = '$NAME-out', create = true }}\n\
         dead_letters = {{ type = 'hdfs', path = '/$NAME' }}",
        Vec::from_iter((0..13).map(bolt)).join(", ")
    ));
    pipeline.overlay(&format!("{HTTP}hdfs.url = 'hdfs://{nowhere}'"));
    let process = pipeline.start();
    let browser = Browser::at(&Site::of(&process).url);
    browser.await_text("#notices", "dead_letters has been blocked");
    browser.await_text("#partitions", &topic);

    let boxes = "[...document.querySelectorAll('.node rect')].map((node) => node.getBoundingClientRect())";
    assert_eq!(browser.evaluate(&format!("new Set({boxes}.map((box) => `${{box.x}} ${{box.y}}`)).size")), 15);
    assert_eq!(browser.evaluate(&format!("new Set({boxes}.map((box) => box.y)).size")), 3);

    browser.resize(360, 740);
    browser.await_true("document.documentElement.scrollWidth === 360");
    let cells = "[...document.querySelectorAll(':is(#components, #partitions, #processes) td.number')]";
    let is_in_sight =
        "(cell) => cell.getBoundingClientRect().right <= cell.closest('.scroll').getBoundingClientRect().right + 1";
    assert_eq!(browser.evaluate(&format!("{cells}.filter({is_in_sight}).length")), 15 * 8 + 3 + 3);
}

#[test]
#[ignore = "long: needs Chromium"]
fn a_viewer_signs_in_and_a_changed_password_is_no_outage() {
    let pipeline = Pipeline::new(1);
    pipeline.define(WORDS);
    pipeline.overlay(&format!("{HTTP}http.viewers.vic = 'see'\nhttp.operators.opal = 'do'"));
    let process = pipeline.start();
    let site = Site::of(&process);
    let url_of = |user: &str| site.url.replace("://", &format!("://{user}@"));
    let browser = Browser::at(&url_of("vic:see"));
    // Chromium remembers the password. Its links would otherwise hold it.
    browser.post("/url", json!({ "url": site.url }));
    browser.await_text("#letters", "Only operators");
    // WebDriver cannot cancel the prompt for a password. With this header there is none, and the same page shows.
    let send = |headers| browser.command("Network.setExtraHTTPHeaders", json!({ "headers": headers }));
    browser.command("Network.enable", json!({}));
    send(json!({ "X-Requested-With": "test" }));
    browser.click("#login");
    browser.await_text("#refusal", "this is for operators, and you are a viewer");
    assert_eq!(browser.evaluate("document.getElementById('back').href"), format!("{}/", site.url));
    send(json!({}));
    browser.post("/url", json!({ "url": format!("{}/login", url_of("opal:do")) }));
    browser.await_text("#letters", "Nothing has been rejected");

    process.stop();
    let listen = site.url.trim_start_matches("http://");
    pipeline.overlay(&format!("http.listen = '{listen}'\nhttp.operators.opal = 'changed'"));
    let _process = pipeline.start();
    browser.await_text("#identity", "signed out");
    assert_eq!(browser.evaluate("document.getElementById('login').hidden"), false);
}
