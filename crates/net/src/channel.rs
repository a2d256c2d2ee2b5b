//! A connection, plain or in TLS. It blocks, with one deadline for each call, until it is handed to the runtime.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use native_tls::{TlsConnector, TlsStream};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const LEAST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 64 << 10;

pub struct Channel(Stream);

/// For calls so frequent that handing each to a thread would cost more than the call. It has no deadline of its own, and
/// belongs to no one runtime. After a call that fails or is dropped, it is unusable.
pub struct AsyncChannel(Channel);

enum Stream {
    Plain(Timed),
    Tls(TlsStream<Timed>),
}

impl Channel {
    /// `tls` has the name that the certificate must bear. The handshake, and any login, must end within `timeout`.
    pub fn new(socket: TcpStream, tls: Option<(&TlsConnector, &str)>, timeout: Duration) -> io::Result<Self> {
        let socket = Timed { socket, deadline: Some(Instant::now() + timeout), last_tried: Interest::READABLE };
        Ok(Self(match tls {
            Some((tls, host)) => {
                Stream::Tls(tls.connect(host, socket).map_err(|error| io::Error::other(error.to_string()))?)
            }
            None => Stream::Plain(socket),
        }))
    }

    /// Begins a call, which must end within `timeout`.
    pub fn allow(&mut self, timeout: Duration) {
        self.timed().deadline = Some(Instant::now() + timeout);
    }

    pub fn into_async(mut self) -> io::Result<AsyncChannel> {
        self.timed().deadline = None;
        self.timed().socket.set_nonblocking(true).map(|()| AsyncChannel(self))
    }

    fn timed(&mut self) -> &mut Timed {
        match &mut self.0 {
            Stream::Plain(socket) => socket,
            Stream::Tls(stream) => stream.get_mut(),
        }
    }
}

impl AsyncChannel {
    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.when_ready(|channel| channel.write(bytes)).await?..];
        }
        Ok(())
    }

    /// Appends what arrives next, which is at least one byte.
    pub async fn read_more(&mut self, arrived: &mut Vec<u8>) -> io::Result<()> {
        let start = arrived.len();
        arrived.resize(start + start.clamp(LEAST_READ, LARGEST_READ), 0);
        let count = self.when_ready(|channel| channel.read(&mut arrived[start..])).await;
        arrived.truncate(start + count.as_ref().unwrap_or(&0));
        count.map(drop)
    }

    async fn when_ready(&mut self, mut transfer: impl FnMut(&mut Channel) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match transfer(&mut self.0) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let Timed { socket, last_tried, .. } = self.0.timed();
                    // SAFETY: the socket is borrowed, so it stays open for as long as it is watched.
                    let watched = unsafe { AsyncFd::register_with_interest(socket.as_fd(), *last_tried) }?;
                    watched.ready(*last_tried).await?.retain_ready();
                }
                outcome => return outcome,
            }
        }
    }
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Stream::Plain(socket) => socket.read(buffer),
            Stream::Tls(stream) => stream.read(buffer),
        }
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Stream::Plain(socket) => socket.write(bytes),
            Stream::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A socket whose reads and writes share one deadline, so that a trickle cannot stretch a call.
#[derive(Debug)]
struct Timed {
    socket: TcpStream,
    /// `None` if it does not block.
    deadline: Option<Instant>,
    /// TLS may have to write in order to read, and the other way round.
    last_tried: Interest,
}

impl Timed {
    fn run(
        &self,
        set_timeout: fn(&TcpStream, Option<Duration>) -> io::Result<()>,
        transfer: impl FnOnce(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let Some(deadline) = self.deadline else { return transfer(&self.socket) };
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        set_timeout(&self.socket, Some(left))?;
        transfer(&self.socket).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        })
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.last_tried = Interest::READABLE;
        self.run(TcpStream::set_read_timeout, |mut socket| socket.read(buffer))
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.last_tried = Interest::WRITABLE;
        self.run(TcpStream::set_write_timeout, |mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn more_than_the_sockets_hold_goes_both_ways_and_an_end_is_an_error() {
        let (listener, mut random) = (TcpListener::bind("127.0.0.1:0").unwrap(), fastrand::Rng::with_seed(1));
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut channel = Channel::new(socket, None, Duration::ZERO).unwrap().into_async().unwrap();
        let (mut sent, mut arrived) = (vec![0; 32 << 20], Vec::new());
        random.fill(&mut sent);
        let mut echo = vec![0; sent.len()];
        // The server starts only once the write has had to wait, so a write that blocked the thread would hang.
        let serving = async {
            std::thread::spawn(move || {
                let (mut server, _) = listener.accept().unwrap();
                server.read_exact(&mut echo).and_then(|()| server.write_all(&echo)).unwrap();
            });
        };
        tokio::join!(biased; channel.write_all(&sent), serving).0.unwrap();
        let end = loop {
            if let Err(error) = channel.read_more(&mut arrived).await {
                break error;
            }
        };
        assert!(arrived == sent && end.kind() == io::ErrorKind::UnexpectedEof, "{end}");
    }
}
