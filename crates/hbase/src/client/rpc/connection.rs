//! One connection to one service of a server. It carries one call at a time.

use std::io::{self, Read, Write};
use std::time::Duration;

use landfall_net::channel::{AsyncChannel, Channel};
use landfall_net::frame::{frame, read_frame, take_frame};
use landfall_net::kerberos::{Gssapi, Qop, explain};
use prost::Message;

use super::messages::{
    CellBlockMeta, ConnectionHeader, Pair, RequestHeader, ResponseHeader, UserInformation, VersionInfo,
};

const PREAMBLE_SIMPLE: &[u8] = b"HBas\0\x50";
const PREAMBLE_KERBEROS: &[u8] = b"HBas\0\x51";
/// In place of a token's length: the server has no security, and goes on without.
const SWITCH_TO_SIMPLE: i32 = -88;
/// Servers end an answer after the row that takes it past 100 MiB.
const MAX_REPLY_BYTES: u64 = 256 << 20;
const MAX_TOKEN_BYTES: u64 = 1 << 20;
const JOINED_BYTES: usize = 32 << 10;
/// Servers tell a client of this version why they refuse a call, and split large answers.
const SPOKEN_VERSION: &str = "2.0.0";

pub enum Login<'a> {
    /// The server takes the user's name on trust.
    Simple(&'a str),
    Kerberos(Gssapi),
}

pub struct Call {
    pub method: &'static str,
    pub request: Vec<u8>,
    /// Only on a connection that has a codec.
    pub cells: Vec<u8>,
    /// Calls to `hbase:meta` have handlers of their own, which a flood of puts cannot fill.
    pub priority: u32,
}

pub struct Connection {
    channel: AsyncChannel,
    /// Signs or encrypts all that follows the login.
    protection: Option<Gssapi>,
    /// What has arrived under that protection, and is not a whole token yet.
    wrapped: Vec<u8>,
    calls: u32,
}

impl Connection {
    /// This blocks. Without a `codec`, cells travel inside the messages.
    pub fn open(mut channel: Channel, service: &str, codec: Option<&str>, login: Login<'_>) -> io::Result<Self> {
        let (preamble, user, mut protection) = match login {
            Login::Simple(user) => (PREAMBLE_SIMPLE, Some(UserInformation { effective_user: user.to_owned() }), None),
            // A user beside the ticket would be taken for someone to impersonate.
            Login::Kerberos(gssapi) => (&[][..], None, log_in(&mut channel, gssapi)?),
        };
        let version_info = VersionInfo { version: SPOKEN_VERSION.to_owned(), ..VersionInfo::default() };
        let (service_name, cell_block_codec_class) = (service.to_owned(), codec.map(str::to_owned));
        let header = ConnectionHeader { user, service_name, cell_block_codec_class, version_info };
        let header = frame(&[&header.encode_to_vec()]);
        channel.write_all(&match &mut protection {
            Some(gssapi) => wrap(gssapi, &header)?,
            None => [preamble, &header].concat(),
        })?;
        Ok(Self { channel: channel.into_async()?, protection, wrapped: Vec::new(), calls: 0 })
    }

    /// Returns the response, or else the exception that the server throws.
    pub async fn call<R: Message + Default>(&mut self, call: &Call, timeout: Duration) -> io::Result<Result<R, Pair>> {
        self.calls = self.calls % (i32::MAX as u32) + 1;
        let header = RequestHeader {
            call_id: self.calls,
            method_name: call.method.to_owned(),
            request_param: true,
            cell_block_meta: (!call.cells.is_empty()).then_some(CellBlockMeta { length: call.cells.len() as u32 }),
            priority: call.priority,
            timeout: timeout.as_millis().min(i32::MAX as u128) as u32,
        };
        let mut head = header.encode_length_delimited_to_vec();
        prost::encode_length_delimiter(call.request.len(), &mut head)?;
        let length = (head.len() + call.request.len() + call.cells.len()) as u32;
        let exchange = async {
            let sent = self.send(&[&length.to_be_bytes(), &head, &call.request, &call.cells]).await;
            // A server that hangs up on a request may have said why.
            self.receive().await.map_err(|error| sent.err().unwrap_or(error))
        };
        let answer = tokio::time::timeout(timeout, exchange).await??;

        let mut answer = &answer[..];
        match ResponseHeader::decode_length_delimited(&mut answer)? {
            ResponseHeader { exception: Some(exception), .. } => Ok(Err(exception)),
            header if header.call_id == self.calls => Ok(Ok(R::decode_length_delimited(answer)?)),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "the answer is to another call")),
        }
    }

    async fn send(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        if let Some(gssapi) = &mut self.protection {
            return self.channel.write_all(&wrap(gssapi, &parts.concat())?).await;
        }
        // Small parts go out together, and large ones are not copied.
        for parts in parts.chunk_by(|one, next| one.len().max(next.len()) <= JOINED_BYTES) {
            match parts {
                [part] => self.channel.write_all(part).await?,
                small => self.channel.write_all(&small.concat()).await?,
            }
        }
        Ok(())
    }

    /// Nothing follows an answer, since no other call is under way.
    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut arrived = Vec::new();
        loop {
            if let Some(answer) = take_frame(&mut arrived, MAX_REPLY_BYTES)? {
                return Ok(answer);
            }
            match (&mut self.protection, take_frame(&mut self.wrapped, MAX_REPLY_BYTES)?) {
                (Some(gssapi), Some(token)) => arrived.extend(&*gssapi.unwrap(&token).map_err(io::Error::other)?),
                (Some(_), None) => self.channel.read_more(&mut self.wrapped).await?,
                (None, _) => self.channel.read_more(&mut arrived).await?,
            }
        }
    }
}

fn wrap(gssapi: &mut Gssapi, message: &[u8]) -> io::Result<Vec<u8>> {
    Ok(frame(&[&gssapi.wrap(message).map_err(io::Error::other)?]))
}

/// Returns the context if later messages must be wrapped. A refusal is a `PermissionDenied`.
fn log_in(channel: &mut Channel, mut gssapi: Gssapi) -> io::Result<Option<Gssapi>> {
    let denied = |reason: String| io::Error::new(io::ErrorKind::PermissionDenied, reason);
    channel.write_all(PREAMBLE_KERBEROS)?;
    let mut challenge = Vec::new();
    loop {
        let token = gssapi.step(&challenge).map_err(|error| denied(error.to_string()))?;
        channel.write_all(&frame(&[&token]))?;
        if let Some(qop) = gssapi.agreed() {
            return Ok((qop > Qop::Auth).then_some(gssapi));
        }
        let (mut status, mut length) = ([0; 4], [0; 4]);
        channel.read_exact(&mut status)?;
        channel.read_exact(&mut length)?;
        if length == SWITCH_TO_SIMPLE.to_be_bytes() {
            return Err(denied("the server has no Kerberos, and landfall never goes on without a login".to_owned()));
        }
        challenge = read_frame(&mut length.chain(&mut *channel), MAX_TOKEN_BYTES)?;
        // Then that was an exception's class, and its message follows.
        if status != [0; 4] {
            let reason = read_frame(channel, MAX_TOKEN_BYTES).unwrap_or(challenge);
            return Err(denied(explain(format_args!("{:.400}", String::from_utf8_lossy(&reason)))));
        }
    }
}
