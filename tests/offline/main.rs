//! The commands that need no server, driven as a user would.

mod cases;
mod changes;
mod check;
mod examples;
mod exec;
mod formats;
mod framings;
mod infer;
mod links;
mod operating;
mod reference;
mod shapes;
#[path = "../support/source.rs"]
mod source;
mod state;
mod stores;
mod structure;
mod trial;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// At any depth, but for git's own and for what a build has made.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let own = paths.filter(|path| !path.ends_with(".git") && !path.ends_with("target"));
    own.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

struct Outcome {
    succeeded: bool,
    out: String,
    err: String,
}

/// Runs `words` in a folder that holds `pipeline.toml`.
fn landfall(words: &str, pipeline: &str, input: impl AsRef<[u8]>) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("pipeline.toml"), pipeline).unwrap();
    fs::write(folder.path().join("input"), input).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_landfall"))
        .args(words.split(' '))
        .envs([("S3_ACCESS_KEY", "key"), ("S3_SECRET_KEY", "secret")])
        .current_dir(&folder)
        .stdin(File::open(folder.path().join("input")).unwrap())
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { succeeded: output.status.success(), out, err }
}

impl Outcome {
    /// The lines of a success that are not empty, with single spaces between a table's cells.
    #[track_caller]
    fn lines(&self) -> Vec<String> {
        assert!(self.succeeded, "{}", self.err);
        let lines = self.out.lines().filter(|line| !line.is_empty());
        lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    }

    #[track_caller]
    fn complaint(&self) -> &str {
        assert!(!self.succeeded, "{}", self.out);
        self.err.trim_end()
    }
}
