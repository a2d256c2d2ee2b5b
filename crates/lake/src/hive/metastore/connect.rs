//! Makes the client from the `[hive]` section and Hive's own files.

use std::sync::Arc;

use landfall_api::missing_section;
use landfall_core::error::{Error, Result};
use landfall_net::site::Site;
use landfall_net::thrift::value::{self, Value};
use landfall_net::thrift::{Input, Output, Pool, Service};
use landfall_net::{fields, kerberos};
use thrift::protocol::TType;

use super::Metastore;
use super::client::Client;
use super::config::HiveConfig;

/// Only checks the settings: connections are made on demand.
///
/// Without the section, Hive's own files may stand in for it, and what is wrong with those matters only to a pipeline
/// that needs the metastore.
pub fn connect(section: Option<&HiveConfig>) -> Result<landfall_api::Client<dyn Metastore>> {
    section.map_or_else(|| Ok(client(HiveConfig::default())), |config| client(config.clone()).map(Ok))
}

fn client(config: HiveConfig) -> Result<Arc<dyn Metastore>> {
    let config = &config.completed(&Site::load("HIVE_CONF_DIR", &["hive-site.xml", "metastore-site.xml"])?)?;
    if config.metastore.is_empty() {
        return Err(missing_section("hive.metastore"));
    }
    let ticket_holder = config.server_principal.as_ref().and_then(|_| kerberos::user());
    let user = match ticket_holder.or(std::env::var("HADOOP_USER_NAME").ok()) {
        Some(user) if !user.is_empty() => user,
        _ => whoami::username()
            .map_err(|error| Error::setup(format_args!("this user has no name ({error}); set HADOOP_USER_NAME")))?,
    };
    // The metastore then makes directories as this user, who can therefore write into them.
    let identity = fields! { 1: &user, 2: Value::List(TType::String, Vec::new()) };
    let set_ugi = move |input: Input, output: Output| value::call(input, output, "set_ugi", &identity)?.done();
    let service = Service {
        name: "metastore",
        section: "hive",
        key: "metastore",
        transport: config.transport.unwrap_or_default(),
        principal: config.server_principal.clone(),
        qop: config.qop,
        tls: config.tls.clone(),
        timeout: config.timeout,
        // With Kerberos, the ticket says who calls.
        advice: None,
        greeting: if config.server_principal.is_none() { Some(Box::new(set_ugi)) } else { None },
    };
    Ok(Arc::new(Client::new(Pool::new(service, &config.metastore)?, user)))
}
