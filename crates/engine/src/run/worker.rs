//! One member of a stage's consumer group, which serves one assignment after another.
//!
//! Rebalancing is eager: a revocation commits and closes everything, and a lost assignment drops
//! everything. A file or a transaction that spans partitions could not shed just one of them.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use landfall_api::kafka::{Event, Member};
use landfall_core::error::{Kind, Result};
use tokio_util::sync::CancellationToken;

use super::assignment::Assignment;
use super::backoff::watch;
use super::controls::Phase;
use super::process::Run;
use crate::plan::Stage;

/// So that a broker that refuses every commit is not asked for one rebalance after another.
const REJOIN_PAUSE: Duration = Duration::from_secs(1);

/// Returns when the stage stops, or an operator asks for too few workers to include this one.
pub async fn work(run: &Run, stage: &Stage, index: usize) {
    let leaving = run.stopping(stage).child_token();
    let dismissal = async {
        run.controls.until_worker_is_wanted(index, false).await;
        leaving.cancel();
        std::future::pending::<Infallible>().await
    };
    tokio::select! { biased;
        never = dismissal => match never {},
        () = attend(run, stage, index, &leaving) => {}
    }
}

async fn attend(run: &Run, stage: &Stage, index: usize, leaving: &CancellationToken) {
    let _turn = run.take_turn(stage).await;
    while !leaving.is_cancelled() {
        let served = async {
            let member = run.kafka.join(&stage.group.id, &stage.group.subscription, &run.member_name(index))?;
            let served = serve(run, stage, index, leaving, &member).await;
            if leaving.is_cancelled() && !run.stopping(stage).is_cancelled() {
                member.resign();
            }
            member.leave().await;
            served
        };
        match served.await {
            // Once it has worked, a refusal is more likely a passing fault in the broker's rights.
            Err(error) if error.kind() == Kind::Setup && run.kafka_meter.has_worked() => {
                run.kafka_meter.blocked(&error);
            }
            outcome => outcome.unwrap_or_else(|error| run.fail(error, ())),
        }
        leaving.run_until_cancelled(tokio::time::sleep(REJOIN_PAUSE)).await;
    }
}

/// Also returns when a commit of this member may still be under way. It cannot reach the group under a new one.
async fn serve(
    run: &Run,
    stage: &Stage,
    index: usize,
    leaving: &CancellationToken,
    member: &Rc<dyn Member>,
) -> Result<()> {
    // Or another worker would see that all has landed, end the stage, and cut short a sink's last upkeep.
    let mut busy = Some(run.busy(stage).subscribe());
    while let Some(event) = leaving.run_until_cancelled(await_assignment(run, stage, member.as_ref())).await {
        if let Event::Assigned(partitions) = event? {
            tracing::debug!("assigned {partitions:?}");
            let _holding = run.controls.hold(&stage.group.id, index, &partitions);
            let assignment = Assignment::new(run, stage, partitions, leaving);
            let mut serving = std::pin::pin!(async {
                let committed = assignment.serve(member.clone()).await;
                if committed && !assignment.closing.is_cancelled() {
                    busy.take();
                    assignment.closing.run_until_cancelled(assignment.await_stage_end()).await;
                    busy.replace(run.busy(stage).subscribe());
                }
                committed
            });
            let committed = tokio::select! { biased;
                event = member.next_event() => {
                    if !matches!(event, Ok(Event::Revoked)) {
                        // Not if only the stage has stopped: it is at its end, so all is committed.
                        if run.phase() == Phase::Stopping {
                            run.report_unsaved(assignment.unsaved(false));
                        }
                        event?;
                        tracing::warn!("a worker was out of touch with its group for too long, and drops what it had not committed");
                        return Ok(());
                    }
                    assignment.closing.cancel();
                    serving.await
                }
                committed = &mut serving => committed,
            };
            if run.stopping(stage).is_cancelled() {
                run.report_unsaved(assignment.unsaved(committed));
            }
            if leaving.is_cancelled() || !committed {
                break;
            }
        }
        member.release()?;
    }
    Ok(())
}

/// The member would wait in silence for a broker that is down.
async fn await_assignment(run: &Run, stage: &Stage, member: &dyn Member) -> Result<Event> {
    let asking = async || run.kafka.topics(&stage.group.subscription).await.map(drop);
    tokio::select! { biased;
        event = member.next_event() => event.inspect(|_| run.kafka_meter.opened()),
        Err(error) = watch(&run.kafka_meter, asking) => Err(error),
    }
}
