//! Between rows and a table's Parquet files.

mod convert;
mod deletes;
mod encoder;
mod evolve;
mod file_set;
mod layout;
mod mapping;
mod reader;
mod router;

pub use self::deletes::{Deletes, read_deletes, write_deletes};
pub use self::evolve::{evolved, new_fields};
pub use self::file_set::FileSet;
pub use self::layout::Layout;
pub use self::mapping::Mapping;
pub use self::reader::FileReader;
pub use self::router::Router;
