//! The JSON of our stored formats.

use landfall_core::error::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Each of our stored formats holds its version in the key `landfall`.
pub fn refuse_newer(json: &[u8], known: u32) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        landfall: u32,
    }
    match serde_json::from_slice::<Versioned>(json) {
        Ok(Versioned { landfall: version }) if version > known => {
            Err(Error::halt(format_args!("a newer landfall wrote it (format {version}); upgrade this one")))
        }
        _ => Ok(()),
    }
}

pub fn parse_versioned<T: DeserializeOwned>(json: &[u8], known: u32) -> Result<T> {
    refuse_newer(json, known)?;
    serde_json::from_slice(json).map_err(|error| Error::halt(format_args!("it is damaged ({error})")))
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::halt(format_args!("internal error: {error}")))
}
