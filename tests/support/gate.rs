//! A proxy before one of the sandbox's servers, which holds up one request or loses its reply.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

use super::{sandbox, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Open,
    /// For the next request that has this text.
    WillHold(&'static str),
    WillLoseReply(&'static str),
    Holding,
    AwaitingReply,
}

#[derive(Clone)]
pub struct Gate {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Gate {
    pub fn before(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gate =
            Self { address: listener.local_addr().unwrap().to_string(), state: Arc::new(Mutex::new(State::Open)) };
        let own = gate.clone();
        spawn(move || listener.incoming().flatten().for_each(|client| own.relay(client, port)));
        gate
    }

    /// Returns once `cause` has led to a request with that text, which the server does not get yet.
    pub fn hold(&self, text: &'static str, cause: impl FnOnce()) {
        self.set(State::WillHold(text));
        cause();
        wait_until("the request is held up", || self.state() == State::Holding);
    }

    /// Returns once the server has answered the request that was held up, even if its sender has gone.
    pub fn release(&self) {
        self.set(State::AwaitingReply);
        wait_until("the late request is answered", || self.state() == State::Open);
    }

    /// Returns once `cause` has led to a request with that text, and its sender was cut off in place of the reply.
    pub fn lose_reply(&self, text: &'static str, cause: impl FnOnce()) {
        self.set(State::WillLoseReply(text));
        cause();
        wait_until("the reply is lost", || self.state() == State::Open);
    }

    fn state(&self) -> State {
        *self.state.lock().unwrap()
    }

    fn set(&self, state: State) {
        *self.state.lock().unwrap() = state;
    }

    fn relay(&self, client: TcpStream, port: u16) {
        let server = TcpStream::connect(sandbox::address(port)).unwrap();
        let ends = |stream: &TcpStream| (stream.set_nodelay(true).and_then(|()| stream.try_clone())).unwrap();
        let (mut from_client, mut to_client, mut from_server, mut to_server) =
            (ends(&client), client, ends(&server), server);
        let (is_watched, loses) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let (gate, watch, lose) = (self.clone(), is_watched.clone(), loses.clone());
        spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from_client.read(&mut buffer) {
                if let Some(caught) = gate.catch(&buffer[..length]) {
                    while gate.state() == State::Holding {
                        sleep(Duration::from_millis(20));
                    }
                    lose.store(caught == State::AwaitingReply, Ordering::Relaxed);
                    watch.store(true, Ordering::Relaxed);
                }
                if to_server.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            let _ = to_server.shutdown(Shutdown::Write);
        });
        let gate = self.clone();
        spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from_server.read(&mut buffer) {
                if is_watched.swap(false, Ordering::Relaxed) {
                    gate.set(State::Open);
                }
                if loses.load(Ordering::Relaxed) || to_client.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            let _ = to_client.shutdown(Shutdown::Both);
        });
    }

    /// The new state, if this is the request that was waited for.
    fn catch(&self, request: &[u8]) -> Option<State> {
        let has = |text: &str| request.windows(text.len()).any(|bytes| bytes == text.as_bytes());
        let mut state = self.state.lock().unwrap();
        *state = match *state {
            State::WillHold(text) if has(text) => State::Holding,
            State::WillLoseReply(text) if has(text) => State::AwaitingReply,
            _ => return None,
        };
        Some(*state)
    }
}
