//! Consumer groups: generations, sessions, eager rebalances, and commits that only current members may make.
//!
//! `tick` stands for librdkafka's thread too, which sends heartbeats for as long as its process runs.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Commits, Event, Generation, Member, Subscription};
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::kafka;
use crate::network::{Link, Request, Server};
use crate::world::{World, chance, pick};

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

pub struct Coordinator {
    pub groups: BTreeMap<String, Group>,
    session: Duration,
}

#[derive(Default)]
pub struct Group {
    pub commits: Commits,
    topic: String,
    /// All that ever joined.
    seats: Vec<Seat>,
    generation: u64,
    rebalancing: bool,
    partitions_dealt: usize,
}

struct Seat {
    process: usize,
    phase: Phase,
    /// `None` while the coordinator does not count it as a member.
    heard_at: Option<Instant>,
    /// The generation in which its commits count.
    generation: Option<u64>,
    /// That of its last assignment, which it goes by even when it has been expelled.
    dealt_in: Option<u64>,
    events: VecDeque<Event>,
    news: Arc<Notify>,
}

/// As the member sees it, which may be out of date.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Joining,
    Holding,
    Releasing,
    Closed,
}

impl Coordinator {
    pub fn draw() -> Self {
        Self { groups: BTreeMap::new(), session: Duration::from_secs(pick(&[3, 6, 20])) }
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.to_owned()).or_default()
    }
}

pub fn tick(world: &mut World) {
    let mut news = Vec::new();
    for (name, group) in &mut world.coordinator.groups {
        let partitions = kafka::topics(&world.log, &world.broker, &Subscription::one(&group.topic)).partitions();
        group.rebalancing |= group.partitions_dealt != partitions.len() && chance(0.2);
        for seat in 0..group.seats.len() {
            let process = group.seats[seat].process;
            let running = world.processes[process].is_running();
            if running && world.network.outage(Server::Kafka, process).is_none() {
                group.hear(seat);
            } else if running && chance(0.2) {
                group.seats[seat].notice_loss();
            }
            if group.seats[seat].heard_at.is_some_and(|heard_at| heard_at.elapsed() > world.coordinator.session) {
                group.expel(seat);
                news.push(format!("{name} expels a member of p{process}"));
            }
        }
        if group.deal(&partitions) {
            news.push(format!("{name} is in generation {}", group.generation));
        }
    }
    news.into_iter().for_each(|event| world.note(event));
}

impl Group {
    /// Members learn things late, and not all at once.
    fn hear(&mut self, seat: usize) {
        let seat = &mut self.seats[seat];
        match (seat.phase, seat.heard_at) {
            (Phase::Closed, _) | (Phase::Releasing, None) => return,
            (Phase::Holding, None) if chance(0.4) => return seat.notice_loss(),
            (Phase::Holding, None) => return,
            (Phase::Joining, None) => self.rebalancing = true,
            (Phase::Holding, Some(_)) if self.rebalancing && chance(0.7) => seat.tell(Event::Revoked, Phase::Releasing),
            (_, Some(_)) => {}
        }
        seat.heard_at = Some(Instant::now());
    }

    fn expel(&mut self, seat: usize) {
        self.rebalancing |= self.seats[seat].heard_at.take().is_some();
        self.seats[seat].generation = None;
    }

    /// Starts the next generation once every member has asked for it. One that has died or frozen
    /// since it asked still gets its share.
    fn deal(&mut self, partitions: &[Partition]) -> bool {
        let mut members: Vec<&mut Seat> = self.seats.iter_mut().filter(|seat| seat.heard_at.is_some()).collect();
        let fresh = |seat: &&mut Seat| seat.heard_at == Some(Instant::now());
        if !self.rebalancing || !members.iter().any(fresh) || members.iter().any(|seat| seat.phase != Phase::Joining) {
            return false;
        }
        (self.generation, self.rebalancing, self.partitions_dealt) = (self.generation + 1, false, partitions.len());
        fastrand::shuffle(&mut members);
        let count = members.len();
        for (place, seat) in members.into_iter().enumerate() {
            (seat.generation, seat.dealt_in) = (Some(self.generation), Some(self.generation));
            seat.tell(Event::Assigned(partitions.iter().skip(place).step_by(count).cloned().collect()), Phase::Holding);
        }
        true
    }
}

impl Seat {
    fn tell(&mut self, event: Event, phase: Phase) {
        self.phase = phase;
        self.events.push_back(event);
        self.news.notify_one();
    }

    fn notice_loss(&mut self) {
        if self.phase == Phase::Holding && self.heard_at.is_none() {
            self.tell(Event::Lost, Phase::Releasing);
        }
    }
}

pub fn join(link: &Link, group: &str, subscription: &Subscription) -> Rc<dyn Member> {
    let mut world = link.world.lock();
    world.coordinator.group(group).topic = subscription.to_string();
    let (seats, news) = (&mut world.coordinator.group(group).seats, Arc::new(Notify::new()));
    seats.push(Seat {
        process: link.process,
        phase: Phase::Joining,
        heard_at: None,
        generation: None,
        dealt_in: None,
        events: VecDeque::new(),
        news: news.clone(),
    });
    Rc::new(Membership { link: link.clone(), group: group.to_owned(), seat: seats.len() - 1, news })
}

struct Membership {
    link: Link,
    group: String,
    seat: usize,
    news: Arc<Notify>,
}

/// What a member shows to commit.
pub struct Pass {
    pub group: String,
    seat: usize,
    generation: Option<u64>,
}

impl Pass {
    pub fn check(&self, world: &mut World) -> Result<()> {
        let group = world.coordinator.group(&self.group);
        let is_current =
            self.generation == Some(group.generation) && group.seats[self.seat].generation == self.generation;
        is_current.then_some(()).ok_or_else(|| Error::outage("unknown member or illegal generation"))
    }
}

impl Membership {
    fn pass(&self) -> Pass {
        Pass { group: self.group.clone(), seat: self.seat, generation: self.seat(|seat| seat.dealt_in) }
    }

    fn seat<T>(&self, look: impl FnOnce(&mut Seat) -> T) -> T {
        look(&mut self.link.world.lock().coordinator.group(&self.group).seats[self.seat])
    }
}

#[async_trait(?Send)]
impl Member for Membership {
    async fn next_event(&self) -> Result<Event> {
        loop {
            if let Some(event) = self.seat(|seat| seat.events.pop_front()) {
                self.link.world.lock().note(format_args!("p{} in {} hears {event:?}", self.link.process, self.group));
                return Ok(event);
            }
            self.news.notified().await;
        }
    }

    fn release(&self) -> Result<()> {
        let phase = self.seat(|seat| std::mem::replace(&mut seat.phase, Phase::Joining));
        (phase == Phase::Releasing).then_some(()).ok_or_else(|| Error::halt("no revocation awaits an answer"))
    }

    async fn commit(&self, commits: &Commits) -> Result<()> {
        let (pass, commits) = (self.pass(), commits.clone());
        let commit = move |world: &mut World| {
            pass.check(world)?;
            world.broker.supersede(&pass.group, &commits);
            world.coordinator.group(&pass.group).commits.extend(commits.clone());
            Ok(())
        };
        self.link.send(Request::new(Server::Kafka, "commit_offsets", &self.group), commit).await
    }

    fn generation(&self) -> Option<Generation> {
        Some(Arc::new(self.pass()))
    }

    async fn leave(&self) {
        self.seat(|seat| seat.phase = Phase::Closed);
        let (name, seat) = (self.group.clone(), self.seat);
        let leaving = self.link.send(Request::new(Server::Kafka, "leave", &self.group), move |world| {
            world.coordinator.group(&name).expel(seat);
            Ok(())
        });
        let _ = timeout(Duration::from_secs(3), leaving).await;
    }
}
