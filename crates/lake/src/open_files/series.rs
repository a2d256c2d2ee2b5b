//! What a sink tells the set of open files about one run of files.

use landfall_core::error::Result;
use landfall_core::record::Rows;
use landfall_formats::file::{FileEncoder, Room};

pub trait Series {
    /// What the sink needs to know of a file when it commits.
    type Label: Clone;

    fn next_file(&self) -> Result<NewFile<Self::Label>>;

    /// Where its files will be published, if the store may be unable to move them there.
    fn destination(&self) -> Option<String> {
        None
    }

    /// The path under which a file will be published. A store that is no file system must know it from the start.
    fn final_path(&self, _label: &Self::Label) -> Option<String> {
        None
    }

    /// The rows with the columns of its files.
    fn arrange(&self, rows: &Rows) -> Result<Rows> {
        Ok(rows.clone())
    }

    /// What a file of so many bytes and rows still takes.
    fn room(&self, _bytes: u64, _rows: u64) -> Room {
        Room::UNLIMITED
    }
}

pub struct NewFile<L> {
    pub label: L,
    pub staged_path: String,
    pub encoder: Box<dyn FileEncoder>,
}
