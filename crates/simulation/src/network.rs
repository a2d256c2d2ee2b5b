//! What can happen to a request between a process and a server.
//!
//! A request that has left is a task of its own, so it takes effect even if its caller has
//! given up, frozen or died by then.

use std::time::Duration;

use indexmap::IndexSet;
use landfall_core::error::{Error, Result};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use crate::checks;
use crate::process::Blow;
use crate::world::{Shared, World, chance, millis, pick};

const LONGEST_DELAY: u64 = 45_000;
/// One in so many kinds of request is singled out in each run.
const SORE_KINDS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Kafka,
    Hdfs,
    HBase,
    Metastore,
}

impl Server {
    pub const ALL: [Self; 4] = [Self::Kafka, Self::Hdfs, Self::HBase, Self::Metastore];

    fn timeout(self) -> Duration {
        Duration::from_secs(if self == Self::Kafka { 10 } else { 30 })
    }
}

#[derive(Debug)]
pub struct Outage {
    pub server: Server,
    /// The one process that is cut off, if not all are.
    pub only: Option<usize>,
    /// A frozen server answers what has queued up once it is back. A dead one refuses.
    pub frozen: bool,
    pub until: Instant,
}

pub struct Network {
    pub outages: Vec<Outage>,
    /// When the last request that was held up arrives.
    pub drained_at: Instant,
    slowest_hop: u64,
    /// The chances that a request goes wrong, and that its sender is struck as it leaves.
    mishaps: f64,
    blows: f64,
    /// Rare steps would seldom be hit if all requests ran the same risk.
    kinds: IndexSet<&'static str>,
    sore: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Answered,
    Lost,
    ReplyLost,
    /// It is held up, while the caller waits.
    Slow(Duration),
    /// It is held up, and the caller is told at once that the connection broke.
    Stray(Duration),
    /// The reply is lost, and the client sends the request again by itself.
    Resent,
}

impl Network {
    pub fn draw() -> Self {
        Self {
            outages: Vec::new(),
            drained_at: Instant::now(),
            slowest_hop: pick(&[3, 10, 40]),
            mishaps: pick(&[0.0, 0.002, 0.01]),
            blows: pick(&[0.0, 0.001, 0.004]),
            kinds: IndexSet::new(),
            sore: fastrand::usize(..SORE_KINDS),
        }
    }

    pub fn calm(&mut self) {
        (self.mishaps, self.blows) = (0.0, 0.0);
        self.outages.clear();
    }

    pub fn outage(&self, server: Server, process: usize) -> Option<&Outage> {
        self.outages.iter().find(|outage| {
            outage.server == server && outage.only.is_none_or(|only| only == process) && outage.until > Instant::now()
        })
    }

    fn risk(&mut self, kind: &'static str) -> f64 {
        if self.kinds.insert_full(kind).0 % SORE_KINDS == self.sore { 15.0 } else { 1.0 }
    }

    fn fate(&mut self, request: &Request, process: usize, risk: f64) -> Fate {
        let fate = match self.outage(request.server, process) {
            Some(outage) if outage.frozen => Fate::Slow(outage.until - Instant::now() + millis(0..200)),
            Some(_) => Fate::Lost,
            None if chance(self.mishaps * risk) => {
                let delay = millis(0..pick(&[500, 6000, LONGEST_DELAY]));
                let resent = if request.resendable { Fate::Resent } else { Fate::ReplyLost };
                pick(&[Fate::Lost, Fate::ReplyLost, Fate::Slow(delay), Fate::Stray(delay), resent])
            }
            None => Fate::Answered,
        };
        if let Fate::Slow(delay) | Fate::Stray(delay) = fate {
            self.drained_at = self.drained_at.max(Instant::now() + delay);
        }
        fate
    }
}

pub struct Request {
    pub server: Server,
    pub kind: &'static str,
    /// The path, group or transaction that it changes or reads.
    pub subject: String,
    resendable: bool,
}

impl Request {
    pub fn new(server: Server, kind: &'static str, subject: impl ToString) -> Self {
        Self { server, kind, subject: subject.to_string(), resendable: true }
    }

    /// For a request that the real client never sends twice.
    pub fn once(self) -> Self {
        Self { resendable: false, ..self }
    }
}

/// One process's client for all the servers.
#[derive(Clone)]
pub struct Link {
    pub world: Shared,
    pub process: usize,
}

impl Link {
    pub async fn send<T: 'static>(
        &self,
        request: Request,
        mut effect: impl FnMut(&mut World) -> Result<T> + 'static,
    ) -> Result<T> {
        let (link, limit) = (self.clone(), request.server.timeout());
        let (fate, slowest_hop) = self.depart(&request);
        let (reply, answer) = oneshot::channel();
        let reply = (!matches!(fate, Fate::Stray(_))).then_some(reply);
        tokio::task::spawn_local(async move {
            let delay = if let Fate::Slow(delay) | Fate::Stray(delay) = fate { delay } else { Duration::ZERO };
            sleep(delay + millis(1..slowest_hop)).await;
            if fate == Fate::Lost {
                return;
            }
            if fate == Fate::Resent {
                drop(link.arrive(&request, &mut effect));
                sleep(millis(1..300)).await;
            }
            let outcome = link.arrive(&request, &mut effect);
            if let Some(reply) = reply.filter(|_| fate != Fate::ReplyLost) {
                drop(reply.send(outcome));
            }
        });
        match timeout(limit, answer).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(Error::outage("the connection broke")),
            Err(_) => Err(Error::outage("no answer in time")),
        }
    }

    fn depart(&self, request: &Request) -> (Fate, u64) {
        let world = &mut *self.world.lock();
        let risk = world.network.risk(request.kind);
        let fate = world.network.fate(request, self.process, risk);
        if fate != Fate::Answered {
            world.note(format_args!("p{} {} {} is {fate:?}", self.process, request.kind, request.subject));
        }
        if chance(world.network.blows * risk) {
            world.strike(self.process, Blow::draw());
        }
        (fate, world.network.slowest_hop)
    }

    fn arrive<T>(&self, request: &Request, effect: &mut impl FnMut(&mut World) -> Result<T>) -> Result<T> {
        let world = &mut *self.world.lock();
        let outcome = effect(world);
        let refusal = outcome.as_ref().err().map_or_else(String::new, |error| format!(" is refused: {error}"));
        world.note(format_args!("p{} {} {}{refusal}", self.process, request.kind, request.subject));
        let verdict = checks::after(world, request);
        world.check(verdict);
        outcome
    }
}
