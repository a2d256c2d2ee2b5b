//! The fetcher's reading of librdkafka's settings, so that both reach the same brokers in the same way.

use std::time::Duration;

use rdkafka::config::ClientConfig;

use super::answers::Address;
use super::oauth::{self, OAuth};
use super::pace::USUAL_LEAST_GATHER;
use super::sasl::Mechanism;
use super::sockets::Sockets;
use super::tls::{self, Tls};

/// These change how librdkafka connects or reads, as does any other of `ssl.*` and `sasl.*`, and any of `https.*`.
const BEYOND: &[&str] = &["plugin.library.paths", "topic.blacklist"];
const BEYOND_VALUES: &[(&str, &str)] =
    &[("ssl.ca.location", "probe"), ("client.dns.lookup", "resolve_canonical_bootstrap_servers_only")];

/// Those for Kerberos have librdkafka's other clients fill the ticket cache, which the fetcher shares.
const SASL: &[&str] = &[
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.username",
    "sasl.password",
    "sasl.kerberos.service.name",
    "sasl.kerberos.principal",
    "sasl.kerberos.keytab",
    "sasl.kerberos.kinit.cmd",
    "sasl.kerberos.min.time.before.relogin",
];

/// A column's offsets have 31 bits.
const LARGEST: usize = 1 << 30;
const LEAST_SHARE: i32 = 256 << 10;

pub struct Options {
    pub bootstrap: Vec<Address>,
    pub client_id: String,
    /// Brokers may send a reader that names its rack to a replica there.
    pub rack: String,
    pub sockets: Sockets,
    pub tls: Option<Tls>,
    pub sasl: Option<Mechanism>,
    pub wait: Duration,
    pub min_bytes: i32,
    /// Of one round of fetches from all leaders.
    pub max_bytes: i32,
    pub partition_bytes: i32,
    /// Of an answer, and of a batch once it is decompressed.
    pub limit: usize,
}

impl Options {
    /// At the end of the log, fetches start at least this far apart, or a trickle would cost one for each record.
    pub fn least_gather(&self) -> Duration {
        self.wait.clamp(Duration::from_millis(1), USUAL_LEAST_GATHER)
    }

    /// The error names a setting that is beyond the fetcher.
    pub fn new(config: &ClientConfig) -> Result<Self, String> {
        // This knows the defaults and the aliases.
        let effective = config.create_native_config().or(Err("kafka.properties"))?;
        let text = |name: &str| effective.get(name).unwrap_or_default();
        let number = |name: &str| text(name).parse::<i32>().map_err(|_| format!("`{name}`"));

        let protocol = text("security.protocol");
        let secret = |name: &str| config.get(name).unwrap_or_default().to_owned();
        let sasl = protocol.starts_with("sasl").then(|| match text("sasl.mechanisms").as_str() {
            "GSSAPI" => Ok(Mechanism::Gssapi { service: text("sasl.kerberos.service.name") }),
            "OAUTHBEARER" => {
                OAuth::new(config).map(Mechanism::OAuth).ok_or("OAUTHBEARER without `token_url`".to_owned())
            }
            name => Mechanism::with_password(name, secret("sasl.username"), secret("sasl.password"))
                .ok_or_else(|| format!("the SASL mechanism {name}")),
        });
        let sasl = sasl.transpose()?;

        let is_beyond = |name: &&str| match name.split_once('.') {
            Some(("ssl", _)) => !tls::SETTINGS.contains(name),
            Some(("sasl", _)) => !SASL.contains(name) && !oauth::SETTINGS.contains(name),
            Some(("https", _)) => true,
            _ => BEYOND.contains(name),
        };
        if let Some(name) = config.config_map().into_keys().find(is_beyond) {
            return Err(format!("the setting `{name}`"));
        } else if let Some((name, value)) = BEYOND_VALUES.iter().find(|(name, value)| text(name) == *value) {
            return Err(format!("the setting `{name} = {value}`"));
        }

        let brokers = config.get("bootstrap.servers").unwrap_or_default().split([',', ' ']);
        let address = |text: &str| parse_address(text).ok_or_else(|| format!("the address `{text}`"));
        let bootstrap: Vec<Address> = brokers.filter(|text| !text.is_empty()).map(address).collect::<Result<_, _>>()?;
        if bootstrap.is_empty() {
            return Err("an empty list of brokers".to_owned());
        }
        let max_bytes = number("fetch.max.bytes")?;
        // As librdkafka does, this leaves room for a full answer.
        let limit = number("receive.message.max.bytes")?.max(max_bytes.saturating_add(512));
        let verifies = text("enable.ssl.certificate.verification") == "true";
        let checks_name = text("ssl.endpoint.identification.algorithm") == "https";
        let wait = Duration::from_millis(number("fetch.wait.max.ms")? as u64);
        Ok(Self {
            bootstrap,
            client_id: text("client.id"),
            rack: text("client.rack"),
            sockets: Sockets {
                family: text("broker.address.family"),
                receive_buffer: number("socket.receive.buffer.bytes")? as usize,
                send_buffer: number("socket.send.buffer.bytes")? as usize,
            },
            tls: protocol.ends_with("ssl").then(|| Tls::new(config.clone(), verifies, checks_name)),
            sasl,
            wait,
            min_bytes: number("fetch.min.bytes")?,
            max_bytes,
            partition_bytes: number("fetch.message.max.bytes")?,
            limit: LARGEST.min(limit as usize),
        })
    }

    /// How much to ask of each of so many leaders, so that memory does not grow with their number.
    pub fn share_of(&self, leaders: usize) -> i32 {
        (self.max_bytes / leaders.max(1) as i32).max(self.max_bytes.min(LEAST_SHARE))
    }
}

/// `[PROTOCOL://]HOST[:PORT]`, with an IPv6 address in brackets.
fn parse_address(text: &str) -> Option<Address> {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let (host, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, "9092"));
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None => Some(host).filter(|host| !host.is_empty() && !host.contains(':'))?,
    };
    Some(Address { host: host.to_owned(), port: port.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(settings: &[(&str, &str)]) -> Result<Options, String> {
        let mut config = ClientConfig::new();
        for (name, value) in [("bootstrap.servers", "a")].iter().chain(settings) {
            config.set(*name, *value);
        }
        Options::new(&config)
    }

    #[test]
    fn addresses_are_read_as_librdkafka_reads_them() {
        let options = options(&[("bootstrap.servers", "a:1, b,SSL://c:2,[::1]:3,[::2]")]).unwrap();
        let addresses = Vec::from_iter(options.bootstrap.iter().map(Address::to_string));
        assert_eq!(addresses, ["a:1", "b:9092", "c:2", "[::1]:3", "[::2]:9092"]);
    }

    #[test]
    fn aliases_and_letter_case_do_not_matter() {
        let settings =
            [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "PLAIN"), ("max.partition.fetch.bytes", "5000")];
        let options = options(&settings).unwrap();
        assert_eq!((options.sasl.unwrap().name(), options.partition_bytes), ("PLAIN", 5000));
        assert!(options.tls.is_some());
    }

    #[test]
    fn a_short_wait_of_the_brokers_shortens_the_least_gather() {
        let gather = |settings: &[(&str, &str)]| options(settings).unwrap().least_gather().as_millis();
        assert_eq!(gather(&[]), 10);
        assert_eq!(["0", "2", "50"].map(|wait| gather(&[("fetch.wait.max.ms", wait)])), [1, 2, 10]);
    }

    #[test]
    fn what_is_beyond_the_fetcher_is_named() {
        let oauth = [("security.protocol", "sasl_ssl"), ("sasl.mechanism", "OAUTHBEARER")];
        assert_eq!(options(&oauth).err().unwrap(), "OAUTHBEARER without `token_url`");
        for name in ["topic.blacklist", "ssl.crl.location", "sasl.oauthbearer.config"] {
            assert_eq!(options(&[(name, "x")]).err().unwrap(), format!("the setting `{name}`"));
        }
    }
}
