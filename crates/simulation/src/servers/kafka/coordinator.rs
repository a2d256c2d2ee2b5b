//! Consumer groups: generations, sessions, eager rebalances, and commits that only current members may make.
//!
//! `tick` stands for librdkafka's thread too, which sends heartbeats for as long as its process runs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use landfall_api::kafka::{Commits, Event};
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::random::{chance, pick};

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
    pub members: Vec<MemberState>,
    generation: u64,
    rebalancing: bool,
    partitions_assigned: usize,
}

pub struct MemberState {
    process: usize,
    phase: Phase,
    /// `None` while the coordinator does not count it as a member.
    heard_at: Option<Instant>,
    /// The generation in which its commits count.
    generation: Option<u64>,
    /// That of its last assignment, which it goes by even when it has been expelled.
    assigned_in: Option<u64>,
    pub events: VecDeque<Event>,
    pub has_events: Arc<Notify>,
}

/// As the member sees it, which may be out of date.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Joining,
    Holding,
    Releasing,
    Closed,
}

/// How a member's process stands to the coordinator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connection {
    Up,
    /// The process runs, but cannot reach Kafka.
    Down,
    /// The process is dead or frozen.
    Silent,
}

/// What a member sends with a commit, so that the coordinator can refuse a zombie.
pub struct MemberGeneration {
    pub group: String,
    member: usize,
    generation: Option<u64>,
}

impl Coordinator {
    pub fn draw() -> Self {
        Self { groups: BTreeMap::new(), session: Duration::from_secs(pick(&[3, 6, 20])) }
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.to_owned()).or_default()
    }

    /// As the member itself believes it to be.
    pub fn generation_of(&self, group: &str, member: usize) -> MemberGeneration {
        let generation = self.groups[group].members[member].assigned_in;
        MemberGeneration { group: group.to_owned(), member, generation }
    }

    pub fn check(&self, MemberGeneration { group, member, generation }: &MemberGeneration) -> Result<()> {
        let group = &self.groups[group];
        let is_current = *generation == Some(group.generation) && group.members[*member].generation == *generation;
        is_current.then_some(()).ok_or_else(|| Error::outage("unknown member or illegal generation"))
    }

    /// Takes heartbeats, expels the silent and ends rebalances. Returns what happened, for the trace.
    pub fn tick(
        &mut self,
        partitions_of: impl Fn(&str) -> Vec<Partition>,
        connection_of: impl Fn(usize) -> Connection,
    ) -> Vec<String> {
        let mut events = Vec::new();
        for (name, group) in &mut self.groups {
            let partitions = partitions_of(&group.topic);
            group.rebalancing |= group.partitions_assigned != partitions.len() && chance(0.2);
            for member in 0..group.members.len() {
                let process = group.members[member].process;
                match connection_of(process) {
                    Connection::Up => group.heartbeat(member),
                    Connection::Down if chance(0.2) => group.members[member].notice_loss(),
                    Connection::Down | Connection::Silent => {}
                }
                if group.members[member].heard_at.is_some_and(|heard_at| heard_at.elapsed() > self.session) {
                    group.expel(member);
                    events.push(format!("{name} expels a member of p{process}"));
                }
            }
            if group.assign(&partitions) {
                events.push(format!("{name} is in generation {}", group.generation));
            }
        }
        events
    }
}

impl Group {
    /// Returns the new member's index.
    pub fn join(&mut self, process: usize, topic: String) -> usize {
        self.topic = topic;
        self.members.push(MemberState {
            process,
            phase: Phase::Joining,
            heard_at: None,
            generation: None,
            assigned_in: None,
            events: VecDeque::new(),
            has_events: Arc::default(),
        });
        self.members.len() - 1
    }

    /// Members learn things late, and not all at once.
    fn heartbeat(&mut self, member: usize) {
        let member = &mut self.members[member];
        match (member.phase, member.heard_at) {
            (Phase::Closed, _) | (Phase::Releasing, None) => return,
            (Phase::Holding, None) if chance(0.4) => return member.notice_loss(),
            (Phase::Holding, None) => return,
            (Phase::Joining, None) => self.rebalancing = true,
            (Phase::Holding, Some(_)) if self.rebalancing && chance(0.7) => {
                member.tell(Event::Revoked, Phase::Releasing)
            }
            (_, Some(_)) => {}
        }
        member.heard_at = Some(Instant::now());
    }

    pub fn expel(&mut self, member: usize) {
        self.rebalancing |= self.members[member].heard_at.take().is_some();
        self.members[member].generation = None;
    }

    /// Starts the next generation once every member has asked for it. One that has died or frozen
    /// since it asked still gets its share.
    fn assign(&mut self, partitions: &[Partition]) -> bool {
        let mut members: Vec<&mut MemberState> =
            self.members.iter_mut().filter(|member| member.heard_at.is_some()).collect();
        let fresh = |member: &&mut MemberState| member.heard_at == Some(Instant::now());
        if !self.rebalancing
            || !members.iter().any(fresh)
            || members.iter().any(|member| member.phase != Phase::Joining)
        {
            return false;
        }
        (self.generation, self.rebalancing, self.partitions_assigned) = (self.generation + 1, false, partitions.len());
        fastrand::shuffle(&mut members);
        let count = members.len();
        for (place, member) in members.into_iter().enumerate() {
            (member.generation, member.assigned_in) = (Some(self.generation), Some(self.generation));
            member
                .tell(Event::Assigned(partitions.iter().skip(place).step_by(count).cloned().collect()), Phase::Holding);
        }
        true
    }
}

impl MemberState {
    pub fn release(&mut self) -> Result<()> {
        let phase = std::mem::replace(&mut self.phase, Phase::Joining);
        (phase == Phase::Releasing).then_some(()).ok_or_else(|| Error::halt("no revocation awaits an answer"))
    }

    pub fn close(&mut self) {
        self.phase = Phase::Closed;
    }

    fn tell(&mut self, event: Event, phase: Phase) {
        self.phase = phase;
        self.events.push_back(event);
        self.has_events.notify_one();
    }

    fn notice_loss(&mut self) {
        if self.phase == Phase::Holding && self.heard_at.is_none() {
            self.tell(Event::Lost, Phase::Releasing);
        }
    }
}
