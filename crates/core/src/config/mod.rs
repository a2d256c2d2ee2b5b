//! Loading and layering the TOML, and the kinds of value that any section may hold.

mod load;
mod mistake;
mod schema;
mod secret;
mod tree;
mod units;
mod zone;

pub use self::load::{Layers, load, parse};
pub use self::schema::json_schema;
pub use self::secret::Secret;
pub use self::units::{Interval, Size, Start};
pub use self::zone::Zone;
