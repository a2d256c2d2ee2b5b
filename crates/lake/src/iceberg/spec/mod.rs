//! Version 2 of Iceberg's table format, as its specification defines it. No I/O.

mod avro;
mod literal;
mod manifest;
mod manifest_list;
mod metadata;
mod partition;
mod transform;
mod types;

pub use self::literal::Literal;
pub use self::manifest::{Content, DataFile, Entry, Metrics, Status, read_manifest, write_manifest};
pub use self::manifest_list::{ManifestFile, read_manifest_list, write_manifest_list};
pub use self::metadata::{MAIN, Metadata, Snapshot, Update};
pub use self::partition::{PartitionField, PartitionSpec, Partitioning, Tuple};
pub use self::transform::Transform;
pub use self::types::{Field, Nesting, Primitive, Schema, Type};
