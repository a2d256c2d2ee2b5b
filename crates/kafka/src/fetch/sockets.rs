//! The socket to a broker, as librdkafka's settings describe it.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use landfall_net::socket::dial;
use socket2::SockRef;

use super::answers::Address;
use crate::settings::TIMEOUT;

pub struct Sockets {
    /// `any`, `v4` or `v6`.
    pub family: String,
    /// In bytes. With 0 the kernel sizes them.
    pub receive_buffer: usize,
    pub send_buffer: usize,
}

impl Sockets {
    /// The broker may then be silent for as long as `patience`.
    pub fn connect(&self, address: &Address, patience: Duration) -> io::Result<TcpStream> {
        let is_allowed = |found: &SocketAddr| self.family != if found.is_ipv4() { "v6" } else { "v4" };
        let allowed = Vec::from_iter((address.host.as_str(), address.port).to_socket_addrs()?.filter(is_allowed));
        let socket = dial(&allowed[..], TIMEOUT)?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        if self.receive_buffer > 0 {
            SockRef::from(&socket).set_recv_buffer_size(self.receive_buffer)?;
        }
        if self.send_buffer > 0 {
            SockRef::from(&socket).set_send_buffer_size(self.send_buffer)?;
        }
        Ok(socket)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn the_family_and_the_buffers_are_followed() {
        let broker = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Address { host: "127.0.0.1".to_owned(), port: broker.local_addr().unwrap().port() };
        let connect = |family: &str| {
            Sockets { family: family.to_owned(), receive_buffer: 20_000, send_buffer: 30_000 }
                .connect(&address, TIMEOUT)
        };
        assert_eq!(connect("v6").unwrap_err().to_string(), "the host has no address");
        let socket = connect("v4").unwrap();
        let socket = SockRef::from(&socket);
        // Linux doubles them, for its own bookkeeping.
        assert_eq!((socket.recv_buffer_size().unwrap(), socket.send_buffer_size().unwrap()), (40_000, 60_000));
    }
}
