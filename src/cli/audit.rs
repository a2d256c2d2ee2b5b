//! `landfall audit`

use landfall_api::task_name::TaskName;
use landfall_core::error::{Error, Result};
use landfall_core::record::Totals;
use landfall_engine::operate::audit::{Audited, differences, examine};

use super::Positioned;
use super::terminal::{say, table};

pub async fn execute(pipeline: Positioned) -> Result<()> {
    let audited = examine(&pipeline.topology().await?).await?;
    let rows = audited.iter().flat_map(|Audited { sink, positions, .. }| {
        positions.iter().map(|(partition, position)| {
            let totals = position.totals;
            let counts = [totals.read, totals.added, totals.filtered, totals.rejected, totals.written]
                .map(|count| count.to_string());
            [sink.clone(), partition.to_string(), position.next.to_string()].into_iter().chain(counts).collect()
        })
    });
    table(&["sink", "partition", "next", "read", "added", "filtered", "dead-lettered", "written"], rows);
    say("");
    for Audited { sink, row_count, .. } in &audited {
        let Some(row_count) = row_count else { continue };
        let rows = if row_count.counted == 1 { "row" } else { "rows" };
        let counted = format!("{sink}: counted {} {rows} in its files", row_count.counted);
        match row_count.open {
            0 => say(counted),
            open => say(format_args!("{counted}; open files, which cannot be read, hold {open} more")),
        }
    }
    let mut verdict = "every record is accounted for";
    for Audited { sink, positions, .. } in audited.iter().filter(|task| !TaskName::of(&task.sink).is_letters()) {
        for (partition, Totals { skipped, repeated, .. }) in
            positions.iter().map(|(partition, position)| (partition, position.totals))
        {
            if skipped + repeated > 0 {
                say(format_args!(
                    "{sink}, {partition}: `offsets set` skipped {skipped} offsets and repeated {repeated}"
                ));
                verdict = "apart from that, every record is accounted for";
            }
        }
    }
    match differences(&audited) {
        found if !found.is_empty() => Err(Error::halt(found.join("\nerror: "))),
        _ if audited.iter().all(|task| task.positions.is_empty()) => {
            Err(Error::setup("this pipeline has never run, so there is nothing to audit"))
        }
        _ => {
            say(verdict);
            Ok(())
        }
    }
}
