//! The names under which positions are kept: `files`, `dead_letters.files` and `dead_letters`.

use std::fmt;

pub const DEAD_LETTERS: &str = "dead_letters";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskName<'a> {
    Sink(&'a str),
    /// The dead letters of one sink.
    LettersOf(&'a str),
    /// Those of the spout and the bolts.
    StageLetters,
}

impl<'a> TaskName<'a> {
    pub fn of(name: &'a str) -> Self {
        match name.split_once('.') {
            Some((DEAD_LETTERS, sink)) => Self::LettersOf(sink),
            None if name == DEAD_LETTERS => Self::StageLetters,
            _ => Self::Sink(name),
        }
    }

    /// What `--sink` calls it. The stage's own dead letters count as a sink.
    pub fn sink(self) -> &'a str {
        match self {
            Self::Sink(sink) | Self::LettersOf(sink) => sink,
            Self::StageLetters => DEAD_LETTERS,
        }
    }

    pub fn is_letters(self) -> bool {
        !matches!(self, Self::Sink(_))
    }
}

impl fmt::Display for TaskName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LettersOf(sink) => write!(formatter, "{DEAD_LETTERS}.{sink}"),
            _ => formatter.write_str(self.sink()),
        }
    }
}

/// The end of a message that stops the run: how to go on.
pub fn remedy(sink: &str, options: &str) -> String {
    format!("`landfall offsets set FILE... --sink {sink} {options}`")
}
