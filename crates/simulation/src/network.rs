//! Carries a request from a process to a server, under the faults, and checks the invariants once it has arrived.
//!
//! A request that has left is a task of its own, so it takes effect even if its caller has
//! given up, frozen or died by then.

use std::time::Duration;

use landfall_core::error::{Error, Result};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::checks::invariants;
use crate::faults::{Delivery, Signal};
use crate::random::{chance, millis};
use crate::request::Request;
use crate::world::{Shared, World};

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
        let (delivery, max_latency) = self.depart(&request);
        let (reply, answer) = oneshot::channel();
        let reply = (!matches!(delivery, Delivery::Stray(_))).then_some(reply);
        tokio::task::spawn_local(async move {
            let delay =
                if let Delivery::Slow(delay) | Delivery::Stray(delay) = delivery { delay } else { Duration::ZERO };
            sleep(delay + millis(1..max_latency)).await;
            if delivery == Delivery::Lost {
                return;
            }
            if delivery == Delivery::Resent {
                drop(link.arrive(&request, &mut effect));
                sleep(millis(1..300)).await;
            }
            let outcome = link.arrive(&request, &mut effect);
            if let Some(reply) = reply.filter(|_| delivery != Delivery::ReplyLost) {
                drop(reply.send(outcome));
            }
        });
        match timeout(limit, answer).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(Error::outage("the connection broke")),
            Err(_) => Err(Error::outage("no answer in time")),
        }
    }

    fn depart(&self, request: &Request) -> (Delivery, u64) {
        let world = &mut *self.world.lock();
        let risk = world.faults.risk(request.kind);
        let delivery = world.faults.delivery(request, self.process, risk);
        if delivery != Delivery::Answered {
            world.note(format_args!("p{} {} {} is {delivery:?}", self.process, request.kind, request.subject));
        }
        if chance(world.faults.signal_rate * risk) {
            world.signal(self.process, Signal::draw());
        }
        (delivery, world.faults.max_latency)
    }

    fn arrive<T>(&self, request: &Request, effect: &mut impl FnMut(&mut World) -> Result<T>) -> Result<T> {
        let world = &mut *self.world.lock();
        let outcome = effect(world);
        let refusal = outcome.as_ref().err().map_or_else(String::new, |error| format!(" is refused: {error}"));
        world.note(format_args!("p{} {} {}{refusal}", self.process, request.kind, request.subject));
        let verdict = invariants::after(world, request);
        world.check(verdict);
        outcome
    }
}
