//! Follows a page of the manual as a reader would, in one shell and with the page's own words.
//!
//! Only the blocks below a numbered heading are steps. A `toml` block is saved under the name that the sentence before
//! it ends with, or is added to that file if the sentence says "to the end of". An `sh` block must succeed. In a
//! `console` block, each command must also print what follows it, where `...` stands for any text.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use regex::{Captures, Regex};

use crate::support::{PROGRAM, closed_port, sandbox};

/// Parts one step's output from the next.
const MARK: &str = "--- end of a step ---";

struct Step {
    commands: String,
    prints: Option<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let part = Regex::new(r"(?ms)^#+ (?<number>\d\. )?|^```(?<kind>\w+)\n(?<body>.*?)^```").unwrap();
    let file = Regex::new(r"(to the end of\s+)?`([\w.]+)`:\s*$").unwrap();
    let (mut steps, mut is_numbered) = (Vec::new(), false);
    for part in part.captures_iter(page) {
        let Some(kind) = part.name("kind") else {
            is_numbered = part.name("number").is_some();
            continue;
        };
        let body = &part["body"];
        match kind.as_str() {
            _ if !is_numbered => {}
            "toml" => {
                let file = file.captures(&page[..part.get(0).unwrap().start()]).expect("the text names the file");
                let redirect = if file.get(1).is_some() { ">>" } else { ">" };
                steps.push(Step { commands: format!("cat {redirect} {} <<'END'\n{body}END", &file[2]), prints: None });
            }
            "sh" => steps.push(Step { commands: body.to_owned(), prints: None }),
            "console" => steps.extend(format!("\n{body}").split("\n$ ").skip(1).map(|exchange| {
                let (command, prints) = exchange.split_once('\n').unwrap_or((exchange, ""));
                Step { commands: command.to_owned(), prints: Some(prints.to_owned()) }
            })),
            other => panic!("a step cannot be a block of {other}"),
        }
    }
    steps
}

/// Without what differs from run to run: the widths of a table's columns, the present time, and ages.
fn steady(text: &str) -> String {
    let time = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z?|\b\d+s\b").unwrap();
    let lines = text.trim().lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    time.replace_all(&Vec::from_iter(lines).join("\n"), "TIME").into_owned()
}

fn is_as_shown(printed: &str, shown: &str) -> bool {
    let parts = Vec::from_iter(steady(shown).split("...").map(regex::escape));
    Regex::new(&format!("(?s)^{}$", parts.join(".*"))).unwrap().is_match(&steady(printed))
}

/// With the ports of this sandbox, and for the dashboard one that is free.
fn readdressed(text: &str) -> String {
    let dashboard = closed_port().1;
    let own = |found: &Captures| match found[2].parse::<u16>().unwrap() {
        8080 => dashboard.clone(),
        usual => format!("{}:{}", &found[1], sandbox::port(usual)),
    };
    Regex::new(r"(127\.0\.0\.1|localhost):(\d+)").unwrap().replace_all(text, own).into_owned()
}

/// `name` is the word that the page's topics, folders and tables are named after. It gets a suffix, so that a sandbox
/// can serve many runs.
pub fn follow(page: &str, name: &str) {
    let own_name = format!("{name}{:08x}", fastrand::u32(..));
    let steps = steps(&readdressed(&page.replace(name, &own_name)));
    assert!(steps.iter().any(|step| step.prints.is_some()), "the page shows no result");

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("servers.toml"), readdressed(include_str!("../../config/local.toml"))).unwrap();
    let script = String::from_iter(steps.iter().map(|step| format!("{}\necho '{MARK}'\n", step.commands)));
    let script = format!("set -eo pipefail\ntrap 'jobs -p | xargs -r kill -9' EXIT\n{script}");
    let programs = Path::new(PROGRAM).parent().unwrap().display();
    let path = format!("{programs}:{}/scripts/sandbox:{}", env!("CARGO_MANIFEST_DIR"), env::var("PATH").unwrap());
    let mut shell = Command::new("timeout");
    shell.args(["10m", "bash", "-c", &script]).env("PATH", path).current_dir(&folder).stdin(Stdio::null());
    let output = shell.output().unwrap();

    let [out, log] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let printed = Vec::from_iter(out.split(MARK));
    let mut stumbles = Vec::new();
    for (place, (Step { commands, prints }, text)) in steps.iter().zip(&printed).enumerate() {
        if place + 1 == printed.len() {
            stumbles.push(format!("$ {commands}{text}failed with {}. The log is:\n{log}", output.status));
        } else if let Some(shown) = prints.as_ref().filter(|shown| !is_as_shown(text, shown)) {
            stumbles.push(format!("$ {commands}{text}but the page shows:\n{shown}"));
        }
    }
    assert!(stumbles.is_empty(), "{}", stumbles.join("\n\n").replace(&own_name, name));
}
