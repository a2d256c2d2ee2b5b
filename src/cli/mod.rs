//! The command line: a file per subcommand.

mod audit;
mod backfill;
mod cases;
mod check;
mod infer;
mod init;
mod input;
mod log;
mod offsets;
mod offsets_csv;
mod operate;
mod outcomes;
mod peek;
mod query;
mod recognize;
mod replay;
mod rows;
mod run;
mod sample;
mod send;
mod tap;
mod terminal;
mod trace;
mod trial;

use std::backtrace::Backtrace;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{Args, CommandFactory, Parser, Subcommand};
use landfall_core::config::{Layers, json_schema, load};
use landfall_core::error::{Error, Result};
use landfall_engine::Topology;
use landfall_engine::run::WORKER_THREAD;
use landfall_net::kerberos;

use crate::config::PipelineConfig;

#[derive(Parser)]
#[command(name = "landfall", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// With `json`, each line of the log is an object
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: log::LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented pipeline to start from, or one for a topic that exists
    Init(init::Options),
    /// Run a pipeline until it is stopped
    Run(run::Options),
    /// Validate a pipeline, print its plan and the rights that it needs, and try each server
    Check(check::Options),
    /// Show what a pipeline makes of the lines of standard input or of a topic's records, and write nothing
    Try(trial::Options),
    /// Run the pipeline's [[tests]], with no server
    Test(Pipeline),
    /// Print `format` and `schema` for the lines of standard input, or for a topic's records
    Infer(infer::Options),
    /// Show a topic's latest records, or those from a time or an offset, decoded
    Peek(peek::Options),
    /// Show where a record went: each bolt's verdict, each sink's row, and whether that is committed
    Trace(trace::Options),
    /// Produce the lines of standard input to the spout's topic
    Send(send::Options),
    /// Print the committed values of an aggregate
    Query(query::Options),
    /// Feed the dead letters through the mended pipeline, to the sinks that lack them
    Replay(replay::Options),
    /// Land a range of time once more in one sink, beside the running pipeline
    Backfill(backfill::Options),
    /// Show or move the positions of the sinks
    #[command(subcommand)]
    Offsets(offsets::Command),
    /// Check that every record read is accounted for
    Audit(audit::Options),
    /// Show the state, pace and lag of running processes
    Status(operate::StatusOptions),
    /// Have running processes stop reading, and keep their partitions
    Pause(operate::Processes),
    /// Have paused processes read on
    Resume(operate::Processes),
    /// Change the number of workers in running processes
    Rebalance(operate::Rebalance),
    /// Follow a sample of the rows that leave a component of a running process, as JSON lines
    Tap(tap::Options),
    /// Print a JSON Schema of the TOML, for editors
    Schema,
    /// Print the script that completes landfall's commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
struct Pipeline {
    /// TOML files, each laid over those before it
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Pipeline {
    /// A process has one pipeline. Its files are read once, since they may be pipes.
    fn layers(&self) -> Result<&'static Layers> {
        static LAYERS: OnceLock<Result<Layers>> = OnceLock::new();
        LAYERS.get_or_init(|| load(&self.files)).as_ref().map_err(Error::clone)
    }

    fn config(&self) -> Result<PipelineConfig> {
        PipelineConfig::read(self.layers()?)
    }

    async fn topology(&self) -> Result<Topology> {
        Topology::new(self.config()?.plan().await?)
    }
}

/// A pipeline and its replays keep positions of their own.
#[derive(Args)]
struct Positioned {
    #[command(flatten)]
    pipeline: Pipeline,
    /// Instead of the pipeline's positions, those of `landfall replay` among the dead letters
    #[arg(long)]
    replay: bool,
}

impl Positioned {
    async fn topology(&self) -> Result<Topology> {
        if self.replay {
            landfall_engine::operate::replay::topology(self.pipeline.config()?.plan().await?, &[])
        } else {
            self.pipeline.topology().await
        }
    }
}

/// The `landfall` program.
pub fn main() -> ! {
    crate::memory::tune_allocator();
    let Cli { command, log_format } = Cli::parse();
    let write_log = log::open(log_format);
    // SAFETY: no thread has been started yet.
    let adopted = unsafe { command.adopt_kerberos() };
    if let Err(error) = std::thread::Builder::new().name("log".to_owned()).spawn(write_log) {
        eprintln!("error: cannot start a thread: {error}");
        exit(1);
    }
    std::panic::set_hook(Box::new(|panic| {
        log::failure(&Error::halt(format_args!("internal error: {panic}\n{}", Backtrace::capture())));
        // Its partitions would stand still, and the process would look healthy. To end like this is as safe as a kill.
        if matches!(std::thread::current().name(), Some("main" | WORKER_THREAD)) {
            exit(101);
        }
    }));
    exit(adopted.and_then(|()| command.start()).inspect_err(log::failure).map_or(1, |()| 0))
}

/// Standard output needs no flush, since only whole lines are written to it.
fn exit(code: i32) -> ! {
    log::flush();
    // SAFETY: it only ends the process. `exit` would first tear down libkrb5 and OpenSSL under the threads still in them.
    unsafe { libc::_exit(code) }
}

impl Command {
    /// # Safety
    ///
    /// It changes the environment, so no other thread may run.
    unsafe fn adopt_kerberos(&self) -> Result<()> {
        // A mistake in the files is reported by the command, which may have a better one to report first.
        let of_servers = |files: Pipeline| files.layers().ok()?.read::<recognize::Servers>().ok()?.kerberos;
        let config = match self {
            Self::Init(options) => of_servers(options.servers()),
            Self::Infer(options) => of_servers(options.servers()),
            _ => self.pipeline().and_then(|pipeline| pipeline.config().ok()?.kerberos),
        };
        // SAFETY: the caller vouches for it.
        config.map_or(Ok(()), |config| unsafe { kerberos::adopt(config) })
    }

    fn start(self) -> Result<()> {
        // Workers and the HDFS client have runtimes of their own. This one serves signals and the HTTP routes.
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Error::halt)?;
        let outcome = runtime.block_on(self.execute());
        runtime.shutdown_background();
        outcome
    }

    fn pipeline(&self) -> Option<Pipeline> {
        use offsets::Command::{Forget, Resume, Set, Show};
        match self {
            Self::Run(run::Options { pipeline, .. })
            | Self::Check(check::Options { pipeline, .. })
            | Self::Try(trial::Options { pipeline, .. })
            | Self::Send(send::Options { pipeline, .. })
            | Self::Replay(replay::Options { pipeline, .. })
            | Self::Peek(peek::Options { pipeline, .. })
            | Self::Trace(trace::Options { pipeline, .. })
            | Self::Backfill(backfill::Options { pipeline, .. })
            | Self::Audit(audit::Options { pipeline: Positioned { pipeline, .. }, .. })
            | Self::Offsets(
                Show { pipeline: Positioned { pipeline, .. }, .. } | Forget { pipeline, .. } | Resume { pipeline, .. },
            ) => Some(pipeline.clone()),
            Self::Offsets(Set(options)) => Some(options.pipeline.pipeline.clone()),
            Self::Query(options) => Some(options.pipeline()),
            Self::Init(_) | Self::Infer(_) | Self::Test(_) | Self::Schema | Self::Completions { .. } => None,
            Self::Status(_) | Self::Pause(_) | Self::Resume(_) | Self::Rebalance(_) | Self::Tap(_) => None,
        }
    }

    async fn execute(self) -> Result<()> {
        match self {
            Self::Init(options) => init::execute(options).await,
            Self::Run(options) => run::execute(options).await,
            Self::Check(options) => check::execute(options).await,
            Self::Try(options) => trial::execute(options).await,
            Self::Test(pipeline) => cases::execute(pipeline).await,
            Self::Infer(options) => infer::execute(options).await,
            Self::Peek(options) => peek::execute(options).await,
            Self::Trace(options) => trace::execute(options).await,
            Self::Backfill(options) => backfill::execute(options).await,
            Self::Send(options) => send::execute(options).await,
            Self::Query(options) => query::execute(options).await,
            Self::Replay(options) => replay::execute(options).await,
            Self::Offsets(command) => offsets::execute(command).await,
            Self::Audit(options) => audit::execute(options).await,
            Self::Status(options) => operate::status(&options),
            Self::Pause(processes) => operate::switch(&processes, "pause"),
            Self::Resume(processes) => operate::switch(&processes, "resume"),
            Self::Rebalance(options) => operate::rebalance(&options),
            Self::Tap(options) => tap::execute(options),
            Self::Schema => {
                terminal::say(format_args!("{:#}", json_schema::<PipelineConfig>().as_value()));
                Ok(())
            }
            Self::Completions { shell } => {
                // Written straight to a closed pipe, it would panic.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "landfall", &mut script);
                terminal::say(String::from_utf8_lossy(&script));
                Ok(())
            }
        }
    }
}
