//! `landfall audit`

use super::Positioned;
use super::terminal::{say, table};
use crate::commit::LaneName;
use crate::error::{Error, Result};
use crate::record::Totals;
use crate::topology::audit::{Audited, differences, examine};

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
    for Audited { sink, census, .. } in &audited {
        let Some(census) = census else { continue };
        let rows = if census.counted == 1 { "row" } else { "rows" };
        let counted = format!("{sink}: counted {} {rows} in its files", census.counted);
        match census.open {
            0 => say(counted),
            open => say(format_args!("{counted}; open files, which cannot be read, hold {open} more")),
        }
    }
    let mut verdict = "every record is accounted for";
    for Audited { sink, positions, .. } in audited.iter().filter(|lane| !LaneName::of(&lane.sink).is_letters()) {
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
        _ if audited.iter().all(|lane| lane.positions.is_empty()) => {
            Err(Error::setup("this pipeline has never run, so there is nothing to audit"))
        }
        _ => {
            say(verdict);
            Ok(())
        }
    }
}
