//! The groups of a stateful bolt, and their changelog: a record for each, of which Kafka keeps the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use landfall_core::error::Result;

use crate::definition::State;
use crate::measure::Value;
use crate::wire::{Outbox, Write};

/// What a group costs besides its key and its values: its place in the map, and two allocations.
const OVERHEAD: usize = 120;

/// In the order of their arrival, so that a simulation's seed decides everything.
pub type Groups<T> = IndexMap<Arc<[u8]>, T, RandomState>;

#[derive(Default)]
pub struct Table {
    /// By the window's end, or 0 if there are no windows. None is empty.
    windows: BTreeMap<i64, Groups<Group>>,
    /// What the changelog does not know yet.
    changes: Vec<(i64, Arc<[u8]>)>,
    memory_size: usize,
}

#[derive(Default)]
pub struct Group {
    /// When it last changed, or for `dedupe` the time of the row that passed.
    pub time: i64,
    pub values: Box<[Value<'static>]>,
    is_changed: bool,
}

impl Group {
    fn memory_size(&self, key: &[u8]) -> usize {
        OVERHEAD + key.len() + self.values.iter().map(Value::memory_size).sum::<usize>()
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.windows.values().map(Groups::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    pub fn memory_size(&self) -> usize {
        self.memory_size
    }

    pub(super) fn changes(&self) -> usize {
        self.changes.len()
    }

    pub(super) fn windows(&self) -> impl Iterator<Item = i64> {
        self.windows.keys().copied()
    }

    pub(super) fn get(&self, window: i64, key: &[u8]) -> Option<&Group> {
        self.windows.get(&window)?.get(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (i64, &[u8], &Group)> {
        self.windows.iter().flat_map(|(&window, groups)| groups.iter().map(move |(key, group)| (window, &**key, group)))
    }

    /// A new group has no values.
    pub(super) fn update(&mut self, window: i64, key: &[u8], change: impl FnOnce(&mut Group)) {
        let groups = self.windows.entry(window).or_default();
        let index = groups.get_index_of(key).unwrap_or_else(|| {
            self.memory_size += Group::default().memory_size(key);
            groups.insert_full(key.into(), Group::default()).0
        });
        let Some((key, group)) = groups.get_index_mut(index) else { return };
        self.memory_size -= group.memory_size(key);
        change(group);
        self.memory_size += group.memory_size(key);
        if !std::mem::replace(&mut group.is_changed, true) {
            self.changes.push((window, key.clone()));
        }
    }

    /// Removes up to `most` of a window's groups for which `goes` is true, and returns them in the order of their keys.
    pub(super) fn remove(
        &mut self,
        window: i64,
        most: usize,
        goes: impl Fn(&Group) -> bool,
    ) -> Vec<(Arc<[u8]>, Group)> {
        let Some(groups) = self.windows.get_mut(&window) else { return Vec::new() };
        let mut removed = Vec::from_iter(groups.extract_if(.., |_, group| goes(group)).take(most));
        if groups.is_empty() {
            self.windows.remove(&window);
        }
        removed.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        for (key, group) in &removed {
            self.memory_size -= group.memory_size(key);
            self.changes.extend((!group.is_changed).then(|| (window, key.clone())));
        }
        removed
    }

    /// Writes what has changed, and shows each changed group that is still there to `each`.
    pub(super) fn log(&mut self, changelog: &mut Outbox, mut each: impl FnMut(&[u8], &Group)) {
        for (window, key) in self.changes.drain(..) {
            let mut group = self.windows.get_mut(&window).and_then(|groups| groups.get_mut(&key));
            if let Some(group) = &mut group {
                group.is_changed = false;
                each(&key, group);
            }
            let write_key = |out: &mut Vec<u8>| {
                out.number(window);
                out.extend_from_slice(&key);
            };
            let write_value = group.map(|group| {
                |out: &mut Vec<u8>| {
                    out.number(group.time);
                    group.values.iter().for_each(|value| value.write(out));
                }
            });
            changelog.push_keyed(write_key, write_value);
        }
    }

    /// Takes in a record of the changelog. Returns its content if it is no group's, but a shard's own.
    pub fn restore<'a>(&mut self, state: &State, key: &[u8], value: Option<&'a [u8]>) -> Result<Option<&'a [u8]>> {
        let (mut key, value) = (state.seal.open(key)?, value.map(|value| state.seal.open(value)).transpose()?);
        if key.is_empty() {
            return Ok(value.map(|value| value.0));
        }
        let (window, key) = (key.number()?, key.0);
        let groups = self.windows.entry(window).or_default();
        let old = match value {
            None => groups.swap_remove(key),
            Some(mut value) => {
                let (time, mut values) = (value.number()?, Vec::with_capacity(state.measures.len()));
                for _ in &state.measures {
                    values.push(Value::read(&mut value)?.to_owned());
                }
                let group = Group { time, values: values.into(), is_changed: false };
                self.memory_size += group.memory_size(key);
                groups.insert(key.into(), group)
            }
        };
        if groups.is_empty() {
            self.windows.remove(&window);
        }
        self.memory_size -= old.map_or(0, |old| old.memory_size(key));
        Ok(None)
    }
}
