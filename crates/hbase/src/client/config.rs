//! The `[hbase]` section, and what hbase-site.xml adds to it.

use landfall_core::config::{Interval, Size};
use landfall_core::error::{Error, Locate, Result};
use landfall_net::default_timeout;
use landfall_net::kerberos::Qop;
use landfall_net::site::{Site, is_true};
use landfall_net::thrift::Transport;
use landfall_net::tls::TlsConfig;
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_FRAME: &str = "hbase.regionserver.thrift.framed.max_frame_size_in_mb";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HBaseConfig {
    /// `host:port` of Thrift 1 gateways. Workers spread over them, and move on when one fails.
    pub thrift: Vec<String>,
    /// Must match the gateways'; by default, `"buffered"`.
    pub transport: Option<Transport>,
    /// The largest call that framed gateways take; by default as hbase-site.xml says, or else 2 MiB. A larger row is a dead letter.
    pub max_frame_size: Option<Size>,
    /// The gateways' Kerberos principal, with `_HOST` for the host in each one's address. It turns SASL on.
    pub server_principal: Option<String>,
    /// The least protection that will do; by default, `"auth"`. The strongest on offer is used.
    pub qop: Option<Qop>,
    /// Turns TLS on, even if it is empty.
    pub tls: Option<TlsConfig>,
    /// How long one call may take.
    #[serde(default = "default_timeout")]
    pub timeout: Interval,
}

impl HBaseConfig {
    /// No file names the gateways.
    pub fn completed(mut self, site: &Site) -> Result<Self> {
        if let Some(qop) = site.qop("hbase.thrift.security.qop")? {
            self.server_principal = self.server_principal.or_else(|| site.get("hbase.thrift.kerberos.principal"));
            self.qop = self.qop.or(Some(qop));
        }
        let is_framed = is_true(site.get("hbase.regionserver.thrift.framed"));
        self.transport = self.transport.or(is_framed.then_some(Transport::Framed));
        let frame_mib =
            site.get(MAX_FRAME).map(|text| text.parse::<u32>().map_err(Error::setup).at(MAX_FRAME)).transpose()?;
        self.max_frame_size = self.max_frame_size.or(frame_mib.map(|mib| Size::mib(mib.into())));
        if self.max_frame_size.is_some_and(|size| size.0 < 1 << 20) {
            return Err(Error::setup("hbase.max_frame_size: it must be at least 1 MiB, as it is on any gateway"));
        }
        Ok(self)
    }
}
