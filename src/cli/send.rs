//! `landfall send`

use clap::Args;
use landfall_api::kafka::{Outgoing, Producer, Subscription, is_topic_name};
use landfall_core::error::{Error, Locate, Result};

use super::Pipeline;
use super::input::{LineOptions, Lines};
use super::rows::counted;
use super::terminal::say;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    #[command(flatten)]
    input: LineOptions,
    /// Needed if the spout reads several. It is made if it is missing
    #[arg(long)]
    topic: Option<String>,
}

pub async fn execute(Options { pipeline, input, topic }: Options) -> Result<()> {
    let config = pipeline.config()?;
    let topic = match (topic, config.spout.subscription().map_err(|error| error.within("spout"))?) {
        (Some(topic), subscription) if subscription.includes(&topic) && is_topic_name(&topic) => topic,
        (None, Subscription::Topics(mut topics)) if topics.len() == 1 => topics.remove(0),
        (_, subscription) => {
            return Err(Error::setup(format_args!("--topic: name one of the spout's ({subscription})")));
        }
    };
    let kafka = config.clients()?.kafka?;
    if !kafka.has_topic(&topic).await.at("kafka.brokers")? {
        tracing::info!("making the topic {topic}");
        kafka.create_topic(&topic, None, &[]).await?;
    }
    // The broker knows the topic's real limit.
    let producer = kafka.producer(None, Lines::LONGEST + 1024).await?;
    let mut sent = 0;
    let outcome = send_lines(producer.as_ref(), &topic, Lines::of_stdin(input), &mut sent).await;
    producer.flush().await?;
    say(format_args!("sent {} to {topic}", counted(sent, "record")));
    outcome
}

async fn send_lines(producer: &dyn Producer, topic: &str, mut lines: Lines, sent: &mut u64) -> Result<()> {
    while let Some(line) = lines.next()? {
        if !line.is_empty() {
            producer.send(&Outgoing { topic, key: line.key, value: Some(line.value), ..Outgoing::default() }).await?;
            *sent += 1;
        }
    }
    Ok(())
}
