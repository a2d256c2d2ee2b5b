//! Serves connections for as long as one plan runs.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use axum::Router;
use axum_server::Handle;
use axum_server::tls_openssl::{OpenSSLAcceptor, OpenSSLConfig};

/// A connection that sends no whole request head for so long is closed.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// Each connection is a task of its own. One that is kept alive would go on showing a run that has ended, after the
/// process has planned anew.
struct ClosesConnections(Handle<SocketAddr>);

impl Drop for ClosesConnections {
    fn drop(&mut self) {
        self.0.graceful_shutdown(None);
    }
}

/// Once this is dropped, each connection closes after the answer that it is giving.
pub async fn serve(listener: TcpListener, tls: Option<OpenSSLConfig>, router: Router) -> io::Result<()> {
    let closes = ClosesConnections(Handle::new());
    let mut server = axum_server::from_tcp(listener)?.first_request_timeout(HEADER_TIMEOUT).handle(closes.0.clone());
    server.http_builder().http1().header_read_timeout(HEADER_TIMEOUT);
    match tls {
        Some(tls) => server.acceptor(OpenSSLAcceptor::new(tls)).serve(router.into_make_service()).await,
        None => server.serve(router.into_make_service()).await,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_connection_that_is_kept_alive_ends_with_the_server() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.set_read_timeout(Some(HEADER_TIMEOUT / 2)).unwrap();
        let server = tokio::spawn(serve(listener, None, Router::new()));
        client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        client.read_exact(&mut [0]).unwrap();
        server.abort();
        client.read_to_end(&mut Vec::new()).unwrap();
    }
}
