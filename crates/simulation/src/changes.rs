//! A database's changes go into the sinks that mirror it, under the same faults as other records. Meanwhile Hive compacts
//! its table, and another user overwrites it.

use std::time::Duration;

use tokio::time::sleep;

use crate::checks::mirrors;
use crate::pipeline::Pipeline;
use crate::random::{chance, pick};
use crate::schedule;
use crate::servers::acid_table;
use crate::servers::kafka::database::Database;
use crate::simulation::{DEFAULT_RUNS, try_seeds};
use crate::world::{Shared, Verdict, World};

#[test]
fn every_mirror_equals_its_source_whatever_happens() {
    try_seeds("every_mirror_equals", DEFAULT_RUNS / 5, play);
}

async fn play(world: Shared) -> Verdict {
    {
        let world = &mut *world.lock();
        (world.pipeline, world.kafka.source.database) = (Pipeline::of_changes(), Some(Database::default()));
        world.note(format!("the pipeline is instead:\n{}", world.pipeline.toml));
    }
    tokio::task::spawn_local(rewrite_the_table(world.clone()));
    schedule::weather(&world).await?;
    // The offsets are at their ends by now.
    mirrors::all_follow_the_source(&mut world.lock())
}

async fn rewrite_the_table(world: Shared) {
    let (compactions, overwrites) = (pick(&[0.0, 0.01, 0.05]), pick(&[0.0, 0.01, 0.05]));
    loop {
        sleep(Duration::from_millis(fastrand::u64(..500))).await;
        let World { hive, hdfs, .. } = &mut *world.lock();
        let Some(folder) = fastrand::choice(Vec::from_iter(hive.folders().map(str::to_owned))) else { continue };
        // One that holds only a base would be rewritten for ever.
        if !hdfs.list(&folder).any(|name| name.contains("delta_")) {
            continue;
        }
        if chance(compactions) {
            acid_table::compact(hive, hdfs, &folder);
        } else if chance(overwrites) {
            acid_table::overwrite(hive, hdfs, &folder);
        } else if chance(0.1) {
            acid_table::clean(hive, hdfs, &folder);
        }
    }
}
