//! The `[kerberos]` section, and the protection that a server's section may ask for.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KerberosConfig {
    /// Who landfall is, such as `landfall/_HOST@EXAMPLE.COM`. `_HOST` stands for this machine's full name.
    pub principal: Option<String>,
    /// The file with that principal's keys, read anew at every login. Without it, the ticket cache is used.
    pub keytab: Option<PathBuf>,
}

/// SASL's quality of protection, from the weakest up: the login alone, signed messages, encrypted messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Qop {
    Auth,
    AuthInt,
    AuthConf,
}

impl fmt::Display for Qop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Auth => "auth",
            Self::AuthInt => "auth-int",
            Self::AuthConf => "auth-conf",
        })
    }
}
