//! Where files are kept.

mod contract;
pub mod hdfs;
pub mod local;
mod rename_cell;
mod rights;
pub mod s3;
mod stores;

pub use self::contract::{Cell, Contents, FileSystem, Renamed, Store, Upload};
pub use self::rename_cell::RenameCell;
pub(crate) use self::rights::{FolderResource, need_folder};
pub use self::stores::Stores;
