//! `landfall init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;
use landfall_core::error::{Error, Locate, Result};

use super::terminal::say;

#[derive(Args)]
pub struct Options {
    /// It must not exist yet
    #[arg(default_value = "pipeline.toml")]
    file: PathBuf,
}

pub fn execute(Options { file }: Options) -> Result<()> {
    let written = File::create_new(&file).and_then(|mut new| new.write_all(include_bytes!("starter.toml")));
    let written = written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::setup("it exists already; name another file"),
        _ => Error::setup(error),
    });
    written.at(file.display())?;
    say(format_args!("wrote {0}; edit it, then try `landfall check {0}`", file.display()));
    Ok(())
}
