//! The short queue between the dispatcher and one task, and what that task wants of the dispatcher.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use landfall_api::writer::GATHER_SHARE;
use landfall_core::record::{Offsets, Partition, Rows};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::flow::Flow;

/// Tasks share their batches, so this is about what one worker holds.
const CAPACITY: usize = 12 << 20;
/// That of all the tasks of a sink that has one for each topic.
const POOL_CAPACITY: usize = 4 * CAPACITY;
/// How long the other sinks wait for one that is opening, or is full and does not move.
const PATIENCE: Duration = Duration::from_secs(3);
/// Longer would save next to nothing.
const LONGEST_GATHER: Duration = Duration::from_millis(250);
/// So much is worth a task's turn, and is still in the processor's cache.
const ENOUGH_GATHERED: usize = 256 << 10;

/// The part of a batch that is new to one task.
pub struct Delivery {
    pub flow: Rc<Flow>,
    pub span: Range<i64>,
    /// The flow's size when it was admitted.
    bytes: usize,
    /// The inbox's `changes` at that time.
    admitted_at: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// It takes batches. The number changes whenever its cursors were reset.
    Ready(u64),
    /// Wait for it, but no longer than this.
    Busy(Instant),
    /// Go on without it.
    Absent,
}

/// What the inboxes of one sink hold together.
pub struct Pool {
    bytes: Cell<usize>,
    moved_at: Cell<Instant>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { bytes: Cell::new(0), moved_at: Cell::new(Instant::now()) }
    }
}

pub struct Inbox {
    /// The index of its task among the stage's, and the topic if each has a task of its own.
    pub task: usize,
    pub topic: Option<Arc<str>>,
    pool: Rc<Pool>,
    state: RefCell<State>,
    /// Wakes the task at once.
    pub needed: Notify,
    arrived: Notify,
    /// Tells all who wait that the task has committed, attached or detached.
    pub progressed: Notify,
    /// Whether a sink waits for the task's next commit.
    pub is_hurried: Cell<bool>,
    /// How long records may gather before the task gets them.
    gather: Cell<Duration>,
    /// How long the readers let them gather, which is less if another task cannot wait as long.
    pub gathered_by_readers: Cell<Duration>,
    has_attached: Cell<bool>,
    /// Shared by all inboxes of a dispatcher.
    demand_changed: Rc<Notify>,
}

struct State {
    /// The next offsets not yet handed to the task. `None` while it is detached.
    cursors: Option<Offsets>,
    /// How often it has attached or detached.
    changes: u64,
    /// Each with its rows, which may reach beyond its span.
    queue: VecDeque<(Delivery, Vec<Rows>)>,
    /// Of all that is admitted and not popped yet.
    bytes: usize,
    moved_at: Instant,
}

impl Inbox {
    pub fn new(task: usize, topic: Option<Arc<str>>, pool: Rc<Pool>, demand_changed: Rc<Notify>) -> Self {
        let state = State { cursors: None, changes: 0, queue: VecDeque::new(), bytes: 0, moved_at: Instant::now() };
        Self {
            task,
            topic,
            pool,
            state: RefCell::new(state),
            needed: Notify::new(),
            arrived: Notify::new(),
            progressed: Notify::new(),
            is_hurried: Cell::new(false),
            gather: Cell::new(LONGEST_GATHER),
            gathered_by_readers: Cell::new(LONGEST_GATHER),
            has_attached: Cell::new(false),
            demand_changed,
        }
    }

    /// Drops what is queued. With `None` the task is detached.
    pub fn reset(&self, cursors: Option<Offsets>) {
        self.has_attached.set(self.has_attached() || cursors.is_some());
        let changes = self.state.borrow().changes + 1;
        let old =
            self.state.replace(State { cursors, changes, queue: VecDeque::new(), bytes: 0, moved_at: Instant::now() });
        self.pool.bytes.update(|bytes| bytes - old.bytes);
        self.demand_changed.notify_one();
        self.progressed.notify_waiters();
    }

    /// Goes by the interval of the task's writers, if it has any open.
    pub fn pace(&self, interval: Option<Duration>) {
        self.gather.set(interval.map_or(LONGEST_GATHER, |interval| interval.mul_f64(GATHER_SHARE).min(LONGEST_GATHER)));
    }

    pub fn gather(&self) -> Duration {
        self.gather.get()
    }

    /// Returns when the task should look at its queue. Small batches wait here for the rest of their time to gather, so
    /// that a sink which sends each row at once does not have the others woken as often.
    pub async fn turn(&self) {
        let gathering = async {
            self.arrived.notified().await;
            let rest = self.gather().saturating_sub(self.gathered_by_readers.get());
            if !rest.is_zero() {
                sleep(rest).await;
            }
        };
        tokio::select! { biased;
            () = self.needed.notified() => {}
            () = gathering => {}
        }
    }

    pub fn hurry(&self) {
        self.is_hurried.set(true);
        self.needed.notify_one();
    }

    /// Whether the task has opened its sink, now or earlier.
    pub fn has_attached(&self) -> bool {
        self.has_attached.get()
    }

    /// Has the task, and those that wait for it, look again at where their run ends.
    pub fn wake(&self) {
        self.needed.notify_one();
        self.progressed.notify_waiters();
    }

    /// Whether the task has been handed all before `next`.
    pub fn has(&self, partition: &Partition, next: i64) -> bool {
        self.state.borrow().cursors.as_ref().is_some_and(|cursors| cursors.get(partition) >= Some(&next))
    }

    pub fn demand(&self) -> Demand {
        let state = self.state.borrow();
        let waits_for_pool = state.cursors.is_some() && state.bytes < CAPACITY;
        let moved_at = if waits_for_pool { self.pool.moved_at.get() } else { state.moved_at };
        match (&state.cursors, moved_at + PATIENCE) {
            (Some(_), _) if self.has_room(&state) => Demand::Ready(state.changes),
            (None, _) if state.changes > 0 => Demand::Absent,
            (_, until) if Instant::now() < until => Demand::Busy(until),
            _ => Demand::Absent,
        }
    }

    fn has_room(&self, state: &State) -> bool {
        // A few topics that are stuck can fill the pool, and must not keep the others from taking a batch each.
        state.bytes < CAPACITY
            && self.pool.bytes.get() < if state.bytes == 0 { 2 * POOL_CAPACITY } else { POOL_CAPACITY }
    }

    /// `None` unless it takes batches.
    pub fn cursor(&self, partition: &Partition) -> Option<i64> {
        let state = self.state.borrow();
        state.cursors.as_ref().filter(|_| self.has_room(&state))?.get(partition).copied()
    }

    /// Takes the span, which starts at the cursor, into account. Its rows may come later, in the same order.
    pub fn admit(&self, flow: Rc<Flow>, span: Range<i64>) -> Delivery {
        let mut state = self.state.borrow_mut();
        if let Some(cursor) = state.cursors.as_mut().and_then(|cursors| cursors.get_mut(&flow.source.partition)) {
            *cursor = span.end;
        }
        if state.bytes == 0 {
            state.moved_at = Instant::now();
        }
        if self.pool.bytes.get() == 0 {
            self.pool.moved_at.set(Instant::now());
        }
        let bytes = flow.memory_size();
        state.bytes += bytes;
        self.pool.bytes.update(|pooled| pooled + bytes);
        Delivery { flow, span, bytes, admitted_at: state.changes }
    }

    /// Not if it was reset since it admitted the delivery.
    pub fn awaits(&self, delivery: &Delivery) -> bool {
        delivery.admitted_at == self.state.borrow().changes
    }

    pub fn deliver(&self, delivery: Delivery, rows: Vec<Rows>) {
        if self.awaits(&delivery) {
            self.state.borrow_mut().queue.push_back((delivery, rows));
            self.announce();
        }
    }

    fn announce(&self) {
        let state = self.state.borrow();
        let may_wait = state.bytes < ENOUGH_GATHERED && self.has_room(&state) && !self.is_hurried.get();
        if may_wait { &self.arrived } else { &self.needed }.notify_one();
    }

    pub fn pop(&self) -> Option<(Delivery, Vec<Rows>)> {
        let mut state = self.state.borrow_mut();
        let (delivery, rows) = state.queue.pop_front()?;
        if !self.has_room(&state) {
            self.demand_changed.notify_one();
        }
        state.bytes -= delivery.bytes;
        self.pool.bytes.update(|pooled| pooled - delivery.bytes);
        self.pool.moved_at.set(Instant::now());
        state.moved_at = Instant::now();
        Some((delivery, rows))
    }

    pub fn len(&self) -> usize {
        self.state.borrow().queue.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long after a batch has arrived the task gets its turn, in milliseconds.
    async fn wait(interval: u64, by_readers: u64, prepare: impl FnOnce(&Inbox)) -> u128 {
        let (inbox, began) = (Inbox::new(0, None, Rc::default(), Rc::default()), Instant::now());
        inbox.pace(Some(Duration::from_millis(interval)));
        inbox.gathered_by_readers.set(Duration::from_millis(by_readers));
        prepare(&inbox);
        inbox.announce();
        inbox.turn().await;
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_waits_only_for_what_is_left_of_its_time_to_gather() {
        assert_eq!(wait(1000, 0, |_| {}).await, 50);
        assert_eq!(wait(1000, 20, |_| {}).await, 30);
        assert_eq!(wait(1000, 50, |_| {}).await, 0);
        assert_eq!(wait(0, 0, |_| {}).await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn it_does_not_wait_if_that_would_hold_others_up() {
        assert_eq!(wait(1000, 0, |inbox| inbox.is_hurried.set(true)).await, 0);
        assert_eq!(wait(1000, 0, |inbox| inbox.state.borrow_mut().bytes = ENOUGH_GATHERED).await, 0);
        assert_eq!(wait(1000, 0, |inbox| inbox.pool.bytes.set(2 * POOL_CAPACITY)).await, 0);
    }
}
