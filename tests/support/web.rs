//! A running process's routes, and the commands that take `--at`.

use std::process::{Command, Output};

use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

use super::{Process, wait_until};

/// Has the process take a free port.
pub const HTTP: &str = "http.listen = '127.0.0.1:0'\n";

pub struct Site {
    pub url: String,
}

impl Site {
    #[track_caller]
    pub fn of(process: &Process) -> Self {
        let announcement = regex::Regex::new(r"the dashboard is at (https?://[^/]+)/").unwrap();
        wait_until("the log names the address", || announcement.is_match(&process.log()));
        Self { url: announcement.captures(&process.log()).unwrap()[1].to_owned() }
    }

    /// The status code and the body. `line` is a method and a path.
    pub fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let agent: Agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut answer = agent.run(request.body(body).unwrap()).unwrap();
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    }

    pub fn code(&self, line: &str, headers: &[(&str, &str)]) -> u16 {
        self.request(line, headers, "").0
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        let (code, body) = self.request(&format!("GET {path}"), &[], "");
        assert_eq!(code, 200, "{path}: {body}");
        body
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    /// Returns the first status that meets the condition.
    #[track_caller]
    pub fn await_status(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.await_json("/api/status", what, condition)
    }

    #[track_caller]
    pub fn await_json(&self, path: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let mut answer = Value::Null;
        wait_until(what, || {
            answer = self.json(path);
            condition(&answer)
        });
        answer
    }

    /// Runs `landfall WORDS --at` this site, with these variables.
    pub fn output(&self, words: &str, variables: &[(&str, &str)]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_landfall"));
        command.args(words.split(' ')).args(["--at", self.url.trim_start_matches("http://")]);
        command.envs(variables.iter().copied()).output().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        let output = self.output(words, &[]);
        assert!(output.status.success(), "landfall {words}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, words: &str, variables: &[(&str, &str)]) -> String {
        let output = self.output(words, variables);
        assert_eq!(output.status.code(), Some(1), "landfall {words}");
        String::from_utf8(output.stderr).unwrap()
    }
}
