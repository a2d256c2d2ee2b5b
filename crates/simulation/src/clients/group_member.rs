//! A member of a consumer group.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Commits, Event, Generation, Member, Subscription};
use landfall_core::error::Result;
use tokio::time::timeout;

use crate::network::Link;
use crate::request::{Request, Server};
use crate::servers::kafka::coordinator::{MemberGeneration, MemberState};
use crate::world::World;

pub fn join(link: &Link, group: &str, subscription: &Subscription) -> Rc<dyn Member> {
    let index = link.world.lock().kafka.coordinator.group(group).join(link.process, subscription.to_string());
    Rc::new(GroupMember { link: link.clone(), group: group.to_owned(), index })
}

struct GroupMember {
    link: Link,
    group: String,
    index: usize,
}

impl GroupMember {
    fn own_generation(&self) -> MemberGeneration {
        self.link.world.lock().kafka.coordinator.generation_of(&self.group, self.index)
    }

    fn with_state<T>(&self, look: impl FnOnce(&mut MemberState) -> T) -> T {
        look(&mut self.link.world.lock().kafka.coordinator.group(&self.group).members[self.index])
    }
}

#[async_trait(?Send)]
impl Member for GroupMember {
    async fn next_event(&self) -> Result<Event> {
        let has_events = self.with_state(|member| member.has_events.clone());
        loop {
            if let Some(event) = self.with_state(|member| member.events.pop_front()) {
                self.link.world.lock().note(format_args!("p{} in {} hears {event:?}", self.link.process, self.group));
                return Ok(event);
            }
            has_events.notified().await;
        }
    }

    fn release(&self) -> Result<()> {
        self.with_state(MemberState::release)
    }

    async fn commit(&self, commits: &Commits) -> Result<()> {
        let (member, commits) = (self.own_generation(), commits.clone());
        let commit = move |world: &mut World| world.kafka.commit_offsets(&member, &commits);
        self.link.send(Request::new(Server::Kafka, "commit_offsets", &self.group), commit).await
    }

    fn generation(&self) -> Option<Generation> {
        Some(Arc::new(self.own_generation()))
    }

    async fn leave(&self) {
        self.with_state(MemberState::close);
        let (name, index) = (self.group.clone(), self.index);
        let leaving = self.link.send(Request::new(Server::Kafka, "leave", &self.group), move |world| {
            world.kafka.coordinator.group(&name).expel(index);
            Ok(())
        });
        let _ = timeout(Duration::from_secs(3), leaving).await;
    }
}
