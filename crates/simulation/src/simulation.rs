//! Tries one seed after another.

use std::sync::Mutex;

use landfall_core::sync::lock;

use crate::world::{Shared, Verdict, World};
use crate::{schedule, time};

pub const DEFAULT_RUNS: u64 = if cfg!(debug_assertions) { 100 } else { 500 };

/// Returns the world as the run left it.
fn simulate(seed: u64, traced: bool) -> Shared {
    act(seed, traced, schedule::play)
}

pub fn act<F: Future<Output = Verdict> + 'static>(seed: u64, traced: bool, play: impl FnOnce(Shared) -> F) -> Shared {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        time::begin(seed);
        let world = Shared::new(World::draw(traced));
        let outcome = tokio::task::spawn_local(play(world.clone())).await;
        world.lock().check(outcome.unwrap_or_else(|panic| Err(panic.to_string())));
        world
    })
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn every_record_lands_once_whatever_happens() {
    try_seeds("every_record_lands", DEFAULT_RUNS, schedule::play);
}

/// `test` is how its name starts.
pub fn try_seeds<F: Future<Output = Verdict> + 'static>(test: &str, default_runs: u64, play: fn(Shared) -> F) {
    let (first, runs) = (setting("SIMULATION_SEED"), setting("SIMULATION_RUNS"));
    let traced = first.is_some() && runs.is_none();
    let runs = runs.unwrap_or(if traced { 1 } else { default_runs });
    let seeds = Mutex::new((first.unwrap_or(0)..).take(runs as usize));
    let try_some = || {
        let log =
            tracing_subscriber::fmt().with_test_writer().without_time().with_env_filter("landfall=debug").finish();
        let _logging = traced.then(|| tracing::subscriber::set_default(log));
        for seed in std::iter::from_fn(|| lock(&seeds).next()) {
            if let Some(failure) = act(seed, traced, play).lock().failure.take() {
                panic!(
                    "seed {seed}: {failure}\nTo see its trace: SIMULATION_SEED={seed} scripts/test --unit {test} --nocapture"
                );
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|threads| (0..cores).for_each(|_| _ = threads.spawn(try_some)));
}

#[test]
fn a_seed_decides_the_whole_trace() {
    let trace = |seed: u64| simulate(seed, true).lock().trace.take();
    for seed in 0..3 {
        assert!(trace(seed) == trace(seed), "seed {seed} gave two traces");
    }
    assert!(trace(0) != trace(1));
}
