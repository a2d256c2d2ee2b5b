//! `landfall backfill`

use clap::Args;
use landfall_api::Limits;
use landfall_core::config::Interval;
use landfall_core::error::Result;
use landfall_engine::Topology;
use landfall_engine::excerpt::spell_time;
use landfall_engine::operate::backfill::{self, Addition, Proposal};
use landfall_engine::operate::journal::{Backfill, Request};
use landfall_engine::plan::Plan;
use landfall_engine::run::Ending;

use super::rows::counted;
use super::sample::{range, time};
use super::terminal::{confirmed, legible, or_dash, say, table};
use super::{Pipeline, run};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    /// The sink to write
    #[arg(long, value_name = "NAME")]
    sink: String,
    /// The first of Kafka's timestamps to land, such as 2026-03-01T09:00:00Z, or `earliest`
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: i64,
    /// The first that is left out
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: i64,
    /// SQL that chooses among the sink's rows, as its own `where` does
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    /// Land the range once more, though the same backfill has been finished before
    #[arg(long)]
    again: bool,
    /// Do it without asking
    #[arg(long)]
    yes: bool,
    /// Fail if a server has not answered for this long since the start
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    patience: Interval,
}

pub async fn execute(Options { pipeline, sink, from, until, condition, again, yes, patience }: Options) -> Result<()> {
    let request = Request { sink, range: range(from, until)?, condition: condition.map(|sql| sql.trim().to_owned()) };
    let live = Topology::new(plan(&pipeline, &request).await?)?;
    let Proposal { backfill, has_begun, warnings } = backfill::propose(&live, request.clone(), again).await?;
    let (name, begun_at) =
        (format!("the backfill of `{}` {}", request.sink, request.range), spell_time(backfill.begun_at));
    if backfill.is_finished {
        say(format_args!("{name} was begun at {begun_at} and is finished; to land that range once more, add --again"));
        return Ok(());
    } else if has_begun {
        say(format_args!("{name} was begun at {begun_at}, and goes on where it stopped"));
    } else {
        preview(&live, &backfill).await?;
    }
    warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    if !(yes || confirmed()?) {
        say("nothing was changed; add --yes to do this");
        return Ok(());
    }
    let backfill = if has_begun { backfill } else { backfill::begin(&live, backfill).await? };
    let prepare = async || Ok((backfill::topology(&live, plan(&pipeline, &request).await?, &backfill).await?, None));
    run::complete(prepare, Ending::AtEnd, patience.0).await?;
    backfill::finish(plan(&pipeline, &request).await?, &backfill).await?;
    say(format_args!("{name} is finished"));
    Ok(())
}

/// The pipeline's, with the request's condition added to the sink's own.
async fn plan(pipeline: &Pipeline, request: &Request) -> Result<Plan> {
    let config = pipeline.config()?;
    let clients = config.clients()?;
    let mut definition = config.definition(&clients, Limits::default());
    if let Request { sink: name, condition: Some(added), .. } = request.clone() {
        let unchanged = definition.components;
        definition.components = Box::new(move || {
            let mut components = unchanged()?;
            for sink in components.sinks.iter_mut().filter(|sink| sink.name == name) {
                let own = sink.keys.condition.take();
                // On lines of their own, in case one ends in a comment.
                sink.keys.condition =
                    Some(own.map_or_else(|| added.clone(), |own| format!("({own}\n) AND ({added}\n)")));
            }
            Ok(components)
        });
    }
    Plan::new(definition).await
}

async fn preview(live: &Topology, backfill: &Backfill) -> Result<()> {
    let additions = backfill::preview(live, backfill).await?;
    let Request { sink, range, .. } = &backfill.request;
    let rows: u64 = additions.iter().map(|addition| addition.rows).sum();
    say(format_args!("the records {range} make {} for `{sink}`", counted(rows, "row")));
    if additions.iter().any(|addition| !addition.place.is_empty()) {
        let row = |Addition { place, rows, held }: &Addition| vec![legible(place), rows.to_string(), or_dash(*held)];
        table(&["place", "rows to land", "rows there now"], additions.iter().map(row));
    }
    for Addition { place, rows, held } in &additions {
        if let Some(others @ 1..) = held.map(|held| held.saturating_sub(*rows)) {
            say(format_args!(
                "warning: {} also holds {} that this backfill does not land. Before you delete it, widen the range to cover them",
                legible(place),
                counted(others, "row"),
            ));
        }
    }
    if additions.iter().any(|addition| addition.held != Some(0)) {
        say(
            "warning: a backfill deletes nothing, so unless the sink keeps one row for each key, rows that are still there come twice",
        );
    }
    Ok(())
}
