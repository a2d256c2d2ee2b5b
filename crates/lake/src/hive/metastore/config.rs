//! The `[hive]` section, and what hive-site.xml adds to it.

use landfall_core::config::Interval;
use landfall_core::error::Result;
use landfall_net::default_timeout;
use landfall_net::kerberos::Qop;
use landfall_net::site::{Site, is_true, list};
use landfall_net::thrift::Transport;
use landfall_net::tls::TlsConfig;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HiveConfig {
    /// Metastores on one database, as `thrift://host:port`; by default, as hive-site.xml says.
    #[serde(default)]
    pub metastore: Vec<String>,
    /// Must match the metastores'; by default, `"buffered"`.
    pub transport: Option<Transport>,
    /// The metastores' Kerberos principal, with `_HOST` for the host in each one's address. It turns SASL on.
    pub server_principal: Option<String>,
    /// The least protection that will do; by default, `"auth"`. The strongest on offer is used.
    pub qop: Option<Qop>,
    /// Turns TLS on, even if it is empty.
    pub tls: Option<TlsConfig>,
    /// How long one call may take.
    #[serde(default = "default_timeout")]
    pub timeout: Interval,
}

impl Default for HiveConfig {
    fn default() -> Self {
        Self {
            metastore: Vec::new(),
            transport: None,
            server_principal: None,
            qop: None,
            tls: None,
            timeout: default_timeout(),
        }
    }
}

impl HiveConfig {
    pub fn completed(mut self, site: &Site) -> Result<Self> {
        if self.metastore.is_empty() {
            self.metastore = list(setting(site, "thrift.uris").or_else(|| setting(site, "uris")));
        }
        if is_true(setting(site, "sasl.enabled")) {
            self.server_principal = self.server_principal.or_else(|| setting(site, "kerberos.principal"));
            self.qop = self.qop.or(site.qop("hadoop.rpc.protection")?).or(Some(Qop::Auth));
        }
        self.tls = self.tls.or(is_true(setting(site, "use.SSL")).then(TlsConfig::default));
        let is_framed = is_true(setting(site, "thrift.framed.transport.enabled"));
        self.transport = self.transport.or(is_framed.then_some(Transport::Framed));
        Ok(self)
    }
}

/// Since Hive 3, the metastore's properties also have names without `hive.`, and those count first.
fn setting(site: &Site, name: &str) -> Option<String> {
    site.get(&format!("metastore.{name}")).or_else(|| site.get(&format!("hive.metastore.{name}")))
}

#[cfg(test)]
mod tests {
    use landfall_core::config::parse;
    use landfall_net::kerberos::Qop;
    use landfall_net::site::Site;

    use super::*;

    #[test]
    fn hive_site_supplies_what_the_section_leaves_out() {
        let site = Site::from_iter([
            ("hive.metastore.uris", "thrift://a:1,\n thrift://b:2"),
            ("hive.metastore.sasl.enabled", "TRUE"),
            ("hive.metastore.kerberos.principal", "old/_HOST@R"),
            ("metastore.kerberos.principal", "hive/_HOST@R"),
            ("hadoop.rpc.protection", "privacy,Integrity"),
            ("hive.metastore.use.SSL", "true"),
        ]);
        let hive = HiveConfig::default().completed(&site).unwrap();
        assert_eq!(hive.metastore, ["thrift://a:1", "thrift://b:2"]);
        assert_eq!((hive.server_principal.as_deref(), hive.qop), (Some("hive/_HOST@R"), Some(Qop::AuthInt)));
        assert!(hive.tls.is_some());
        let own: HiveConfig = parse("metastore = 'c:3'\nserver_principal = 'p'\nqop = 'auth'").unwrap();
        let own = own.completed(&site).unwrap();
        assert_eq!((&*own.metastore[0], own.server_principal.as_deref(), own.qop), ("c:3", Some("p"), Some(Qop::Auth)));
    }
}
