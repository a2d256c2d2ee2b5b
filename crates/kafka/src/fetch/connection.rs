//! A blocking connection to a broker: TLS, the choice of versions, the login, and one request at a time.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, RequestHeader, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use landfall_core::error::{Error, Locate, Result};

use super::answers::{Address, Answer, Challenge, Handshake, Versions};
use super::options::Options;
use super::sasl::Mechanism;
use super::wire::Wire;
use crate::settings::TIMEOUT;

pub trait Request: Encodable + HeaderVersion {
    const KEY: ApiKey;
    type Answer: Answer;
}

impl Request for ApiVersionsRequest {
    const KEY: ApiKey = ApiKey::ApiVersions;
    type Answer = Versions;
}

impl Request for SaslHandshakeRequest {
    const KEY: ApiKey = ApiKey::SaslHandshake;
    type Answer = Handshake;
}

impl Request for SaslAuthenticateRequest {
    const KEY: ApiKey = ApiKey::SaslAuthenticate;
    type Answer = Challenge;
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// After an error it is unusable. One of the kind `Setup` names what the fetcher cannot do; any other is an outage.
pub struct Connection {
    options: Arc<Options>,
    stream: Box<dyn Stream>,
    versions: Versions,
    requests: i32,
    /// Shortly before the broker's limit on a login, if it has one.
    expiry: Option<Instant>,
}

impl Connection {
    pub fn open(address: &Address, options: &Arc<Options>) -> Result<Self> {
        let socket = options.sockets.connect(address, TIMEOUT + options.wait).map_err(broken)?;
        let stream: Box<dyn Stream> = match &options.tls {
            Some(tls) => Box::new(tls.connect(&address.host, socket).map_err(Error::outage).at("TLS")?),
            None => Box::new(socket),
        };
        let mut connection =
            Self { options: options.clone(), stream, versions: Versions::default(), requests: 0, expiry: None };
        connection.versions = connection.call(&ApiVersionsRequest::default(), 0, &mut Bytes::new())?;
        if let Some(mechanism) = &options.sasl {
            connection.log_in(mechanism, &address.host)?;
        }
        Ok(connection)
    }

    /// Whether it is time to log in again, for which a new connection does as well as this one.
    pub fn has_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= Instant::now())
    }

    fn log_in(&mut self, mechanism: &Mechanism, host: &str) -> Result<()> {
        let (name, began) = (mechanism.name(), Instant::now());
        let handshake = self.ask(&SaslHandshakeRequest::default().with_mechanism(name.into()))?;
        if handshake.error != 0 {
            let offer = handshake.mechanisms.join(", ");
            return Err(Error::outage(format_args!("it does not offer the SASL mechanism {name}, but [{offer}]")));
        }
        let outcome = mechanism.log_in(host, &mut |message| {
            let challenge = self.ask(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))?;
            if challenge.error != 0 {
                return Err(Error::outage(format_args!("it refused the login by {name}: {}", challenge.message)));
            }
            if let Ok(lifetime @ 1..) = u64::try_from(challenge.lifetime_ms) {
                self.expiry = began.checked_add(Duration::from_millis(lifetime).mul_f32(0.8));
            }
            Ok(challenge.bytes.into())
        });
        outcome.map_err(Error::outage)
    }

    /// The newest that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16> {
        let theirs = self.versions.0.iter().find(|(key, _)| *key == R::KEY as i16);
        let shared = theirs.and_then(|(_, theirs)| R::Answer::VERSIONS.rev().find(|version| theirs.contains(version)));
        shared.ok_or_else(|| Error::setup("this version of Kafka"))
    }

    pub fn ask<R: Request>(&mut self, request: &R) -> Result<R::Answer> {
        self.call(request, self.version::<R>()?, &mut Bytes::new())
    }

    /// The answer borrows from `buffer`, which is replaced if it is too small or still in use.
    pub fn call<R: Request>(&mut self, request: &R, version: i16, buffer: &mut Bytes) -> Result<R::Answer> {
        self.requests = self.requests.wrapping_add(1);
        self.send(request, version)?;
        let mut wire = Wire::new(self.receive(buffer)?, version, R::header_version(version) > 1);
        let header = wire.i32().filter(|&request| request == self.requests).and_then(|_| wire.skip_tags());
        header.and_then(|()| R::Answer::read(&mut wire)).ok_or_else(|| Error::outage("its answer is malformed"))
    }

    fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<()> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(self.requests)
            .with_client_id(Some(StrBytes::from_string(self.options.client_id.clone())));
        let mut frame = BytesMut::zeroed(4);
        header.encode(&mut frame, R::header_version(version)).map_err(Error::outage)?;
        request.encode(&mut frame, version).map_err(Error::outage)?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.stream.write_all(&frame).map_err(broken)
    }

    fn receive(&mut self, buffer: &mut Bytes) -> Result<Bytes> {
        let mut prefix = [0; 4];
        self.stream.read_exact(&mut prefix).map_err(broken)?;
        let length = u32::from_be_bytes(prefix) as usize;
        if length > self.options.limit {
            return Err(Error::outage(format_args!(
                "its answer of {length} bytes is over `receive.message.max.bytes`, or the port speaks another protocol"
            )));
        }
        // The buffer keeps its full length, so that it is zeroed only once.
        let reused = std::mem::take(buffer).try_into_mut().ok().filter(|reused| reused.len() >= length);
        let mut space = reused.unwrap_or_else(|| BytesMut::zeroed(length + length / 4));
        self.stream.read_exact(&mut space[..length]).map_err(broken)?;
        *buffer = space.freeze();
        Ok(buffer.slice(..length))
    }
}

fn broken(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => Error::outage("no answer in time"),
        ErrorKind::UnexpectedEof => Error::outage("it closed the connection"),
        _ => Error::outage(error),
    }
}
