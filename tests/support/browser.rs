//! Headless Chromium, over WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::wait_until;
use super::web::Site;

const ARGUMENTS: [&str; 6] = [
    "--headless",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
];

pub struct Browser {
    driver: Child,
    session: Site,
}

impl Browser {
    pub fn at(url: &str) -> Self {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("`scripts/setup.sh browser` installs Chromium");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();
        let mut browser = Self { driver, session: Site { url: format!("http://127.0.0.1:{port}/session") } };
        // Chromium's sandbox does not start for root.
        let unconfined = (whoami::username().unwrap() == "root").then_some("--no-sandbox");
        let options = json!({
            "goog:chromeOptions": { "args": Vec::from_iter(ARGUMENTS.into_iter().chain(unconfined)) },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(1400, 1000);
        browser.post("/url", json!({ "url": url }));
        browser
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let (code, answer) = self.session.request(&format!("POST {path}"), &[], &body.to_string());
        assert_eq!(code, 200, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
    }

    /// A command of Chromium's own protocol.
    pub fn command(&self, name: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({ "cmd": name, "params": parameters }));
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500 });
        self.command("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    #[track_caller]
    fn find(&self, selector: &str) -> Value {
        self.post("/element", json!({ "using": "css selector", "value": selector }))
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, text: &str) {
        let found = self.find(selector);
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{element}/{action}"), json!({ "text": text }));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", "");
    }

    /// Slowly enough that the page has an answer to the first click before the second.
    pub fn double_click(&self, selector: &str) {
        let [down, up] = ["pointerDown", "pointerUp"].map(|kind| json!({ "type": kind, "button": 0 }));
        let approach = json!({ "type": "pointerMove", "origin": self.find(selector), "x": 0, "y": 0, "duration": 0 });
        let actions = json!([approach, down, up, { "type": "pause", "duration": 250 }, down, up]);
        self.post("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", text);
    }

    pub fn text(&self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({selector:?})?.textContent ?? ''")).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, text: &str) {
        wait_until(&format!("{selector} says `{text}`"), || self.text(selector).contains(text));
    }

    #[track_caller]
    pub fn await_true(&self, expression: &str) {
        wait_until(expression, || self.evaluate(expression) == true);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({ "script": "return document.body.innerText", "args": [] }).to_string();
            eprintln!("--- the page ---\n{}", self.session.request("POST /execute/sync", &[], &script).1);
        }
        self.session.request("DELETE ", &[], "");
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
