//! Where files are kept.

mod contract;
pub mod hdfs;
mod rename_cell;
mod rights;

pub use self::contract::{Cell, Contents, FileSystem, Renamed, Store, Upload};
pub use self::rename_cell::RenameCell;
pub(crate) use self::rights::{FolderResource, need_folder};
