//! Calls to the cluster's servers, over connections that are kept for the next call.
//!
//! Only connecting takes a thread. A call whose future is dropped loses its connection, but may still arrive.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use landfall_core::config::Interval;
use landfall_core::sync::lock;
use landfall_net::channel::Channel;
use landfall_net::kerberos::{self, Gssapi};
use landfall_net::socket::{dial, host_of};
use prost::Message;

use super::cell_block::CODEC;
use super::connection::{Call, Connection, Login};
use super::failure::{Failure, Remedy};
use super::settings::{Identity, Security};

/// Firewalls forget a quiet connection without telling either end.
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
/// A machine that is off does not refuse, and meanwhile its regions move.
const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Regions,
    /// The same service, on connections that carry cells in blocks. The cells of an answer would come so too.
    Mutations,
    Master,
    /// Where the masters tell what ZooKeeper would.
    Registry,
}

pub struct Servers {
    security: Security,
    pub timeout: Interval,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    address: String,
    service: Service,
    connection: Connection,
    since: Instant,
}

impl Servers {
    pub fn new(security: Security, timeout: Interval) -> Arc<Self> {
        Arc::new(Self { security, timeout, idle: Mutex::default() })
    }

    /// The call may arrive twice.
    pub async fn call<R: Message + Default>(
        self: &Arc<Self>,
        address: &str,
        service: Service,
        call: Call,
    ) -> Result<R, Failure> {
        let outcome = self.try_connections(address, service, &call).await;
        outcome.map_err(|failure| failure.at(format_args!("{} {address}: {} failed", service.server(), call.method)))
    }

    /// One that was kept, and then a new one.
    async fn try_connections<R: Message + Default>(
        self: &Arc<Self>,
        address: &str,
        service: Service,
        call: &Call,
    ) -> Result<R, Failure> {
        let mut reused = self.take_idle(address, service);
        loop {
            let is_fresh = reused.is_none();
            let mut connection = match reused.take() {
                Some(connection) => connection,
                None => {
                    let (servers, address) = (self.clone(), address.to_owned());
                    let connecting = tokio::task::spawn_blocking(move || servers.connect(&address, service));
                    connecting.await.unwrap_or_else(|error| Err(Failure::new(Remedy::None, error)))?
                }
            };
            match connection.call(call, self.timeout.0).await {
                Ok(Ok(response)) => {
                    let address = address.to_owned();
                    lock(&self.idle).push(Idle { address, service, connection, since: Instant::now() });
                    return Ok(response);
                }
                // The server hangs up after some exceptions, so the connection is not kept.
                Ok(Err(exception)) => return Err(advise(Failure::thrown(&exception))),
                Err(error) => {
                    lock(&self.idle).retain(|idle| idle.address != address);
                    if is_fresh || error.kind() == ErrorKind::TimedOut {
                        return Err(self.broken(&error, is_fresh));
                    }
                }
            }
        }
    }

    fn take_idle(&self, address: &str, service: Service) -> Option<Connection> {
        let mut idle = lock(&self.idle);
        idle.retain(|idle| idle.since.elapsed() < MAX_IDLE_TIME);
        let found = idle.iter().rposition(|idle| idle.service == service && idle.address == address)?;
        Some(idle.remove(found).connection)
    }

    fn connect(&self, address: &str, service: Service) -> Result<Connection, Failure> {
        let (host, Security { identity, tls }) = (host_of(address), &self.security);
        let socket = dial(address, self.timeout.0.min(MAX_CONNECT_TIME)).map_err(|error| {
            let advice = "check that the server is up, and that this machine can reach it by that name";
            Failure::new(Remedy::Relocate, format_args!("cannot connect: {error}; {advice}"))
        })?;
        let channel = Channel::new(socket, tls.as_ref().map(|tls| (tls, host)), self.timeout.0)
            .map_err(|error| Failure::new(Remedy::None, format_args!("TLS failed: {error}; check `hbase.tls`")))?;
        let (login, principal) = match identity {
            Identity::User(user) => (Login::Simple(user), ""),
            Identity::Ticket { master, region_server, qop } => {
                let principal = if service.is_of_regions() { region_server } else { master };
                let gssapi = kerberos::log_in().and_then(|()| Gssapi::new(principal, host, *qop));
                (Login::Kerberos(gssapi.map_err(|error| Failure::new(Remedy::None, error))?), principal.as_str())
            }
        };
        let codec = (service == Service::Mutations).then_some(CODEC);
        Connection::open(channel, service.name(), codec, login).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                Failure::new(Remedy::None, format_args!("cannot log in to {principal}: {error}"))
            }
            _ => self.broken(&error, true),
        })
    }

    fn broken(&self, error: &io::Error, is_fresh: bool) -> Failure {
        let symptom = match error.kind() {
            ErrorKind::TimedOut => format!("no answer within {} (`hbase.timeout`)", self.timeout),
            ErrorKind::UnexpectedEof => "the server hung up".to_owned(),
            ErrorKind::InvalidData => format!("the answer makes no sense ({error})"),
            _ => error.to_string(),
        };
        let advice = "; if that lasts, check the port, and in [hbase] `server_principal` if the server asks for Kerberos, and `tls` if for TLS";
        Failure::new(Remedy::Relocate, symptom + if is_fresh { advice } else { "" })
    }
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::Regions | Self::Mutations => "ClientService",
            Self::Master => "MasterService",
            Self::Registry => "ClientMetaService",
        }
    }

    fn is_of_regions(self) -> bool {
        matches!(self, Self::Regions | Self::Mutations)
    }

    pub fn server(self) -> &'static str {
        if self.is_of_regions() { "HBase region server" } else { "HBase master" }
    }
}

fn advise(mut failure: Failure) -> Failure {
    if failure.message.contains("Authentication is required") {
        failure.message += "; set `hbase.server_principal`, such as \"hbase/_HOST@EXAMPLE.COM\", or HBASE_CONF_DIR";
    } else if failure.is("UnknownServiceException") {
        failure.message += "; `hbase.masters` needs masters of HBase 2.3 or later, so otherwise set `hbase.zookeeper`";
    }
    failure
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_server_that_neither_reads_nor_answers_is_given_up_in_time() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let security = Security { identity: Identity::User("test".to_owned()), tls: None };
        let servers = Servers::new(security, Interval(Duration::from_millis(500)));
        for bytes in [1, 32 << 20] {
            let call = Call { method: "Multi", request: vec![0; bytes], cells: Vec::new(), priority: 0 };
            let outcome = servers.call::<()>(&silent.local_addr().unwrap().to_string(), Service::Regions, call).await;
            let Failure { message, remedy, .. } = outcome.err().unwrap();
            assert!(remedy == Remedy::Relocate && message.contains("Multi failed: no answer within"), "{message}");
        }
    }
}
