//! A pipeline of a test's own, and the processes that run it.

use std::fs::{self, File};
use std::io::PipeWriter;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};

use rdkafka::producer::Producer;
use tempfile::TempDir;

use super::sandbox::address;
use super::{Sink, kafka, key_of, wait_until};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_landfall");

pub struct Pipeline {
    /// Also of its topic, group, folder and tables. `$NAME` in its TOML stands for it.
    pub name: String,
    pub partitions: i32,
    /// For its processes. The last of a name counts.
    pub variables: Vec<(&'static str, String)>,
    /// The `landfall` that its commands and processes run: at first, this checkout's.
    pub program: PathBuf,
    folder: TempDir,
    processes: AtomicU32,
}

impl Pipeline {
    /// With its topic made, and nothing configured but the servers.
    pub fn new(partitions: i32) -> Self {
        let name = format!("t{:012x}", fastrand::u64(..1 << 48));
        let (folder, processes) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
        let pipeline = Self { name, partitions, variables: Vec::new(), program: PROGRAM.into(), folder, processes };
        kafka::create_topic(&pipeline.name, partitions, &[("max.message.bytes", "20000000")]);
        let [kafka, hdfs, hbase, hive, solr, smtp] = [9092, 8020, 2181, 9083, 8983, 2525].map(address);
        let servers = format!(
            "kafka = {{ brokers = '{kafka}', properties = {{ 'session.timeout.ms' = 6000 }} }}
             hdfs.url = 'hdfs://{hdfs}'
             hbase.zookeeper = ['{hbase}']
             hive.metastore = ['thrift://{hive}']
             solr.url = 'http://{solr}/solr'
             smtp.url = 'smtp://{smtp}'"
        );
        pipeline.file("servers.toml", &servers);
        pipeline.overlay("");
        pipeline
    }

    /// From now on it reaches HBase through the Thrift gateway, and does not know ZooKeeper.
    pub fn use_gateway(&self) {
        let servers = fs::read_to_string(self.folder().join("servers.toml")).unwrap();
        let [own, gateway] =
            [("zookeeper", 2181), ("thrift", 9090)].map(|(key, port)| format!("{key} = ['{}']", address(port)));
        self.file("servers.toml", &servers.replace(&own, &gateway));
    }

    /// Reads numbered records into `sinks`.
    pub fn into_sinks(partitions: i32, sinks: &[Sink]) -> Self {
        let pipeline = Self::new(partitions);
        pipeline.set_sinks(sinks);
        pipeline
    }

    pub fn set_sinks(&self, sinks: &[Sink]) {
        self.define(
            &sinks
                .iter()
                .fold("name = '$NAME'\nspout.topics = ['$NAME']\n".to_owned(), |toml, sink| toml + &sink.set_up(self)),
        );
    }

    pub fn define(&self, toml: &str) {
        self.file("pipeline.toml", toml);
    }

    /// Replaces the file that is laid over the others. A first line of `name = '...'` renames the pipeline, as only a
    /// variable can.
    pub fn overlay(&self, toml: &str) {
        let renamed = toml.strip_prefix("name = '").and_then(|rest| rest.split_once('\''));
        let (name, toml) = renamed.unwrap_or(("", toml));
        self.file("name", name);
        self.file("overlay.toml", toml);
    }

    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, self.fill(text)).unwrap();
        path
    }

    /// Where its processes run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Puts a certificate in its folder into the trust store of its processes.
    pub fn trust(&self, certificate: &str) {
        fs::copy(self.folder().join(certificate), self.folder().join("trusted.pem")).unwrap();
    }

    pub fn fill(&self, text: &str) -> String {
        text.replace("$NAME", &self.name)
    }

    /// Each id is a record's value. Records with the same key go to the same partition.
    pub fn produce(&self, ids: Range<u64>) {
        let producer = kafka::producer(&[]);
        ids.for_each(|id| self.send(&producer, id));
        producer.flush(kafka::TIMEOUT).unwrap();
    }

    pub fn send(
        &self,
        producer: &rdkafka::producer::ThreadedProducer<rdkafka::producer::DefaultProducerContext>,
        id: u64,
    ) {
        let (key, value) = (format!("k{}", key_of(id)), id.to_string());
        let partition = (key_of(id) % self.partitions as u64) as i32;
        kafka::send(
            producer,
            kafka::Record::to(&self.name).key(key.as_bytes()).payload(value.as_bytes()).partition(partition),
        );
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(super::s3::variables());
        command.env("SSL_CERT_FILE", self.folder().join("trusted.pem")).envs(self.variables.clone());
        let name = fs::read_to_string(self.folder().join("name")).unwrap();
        command.envs((!name.is_empty()).then_some(("LANDFALL_NAME", name)));
        command.current_dir(&self.folder).args(self.fill(words).split(' ')).args([
            "--",
            "servers.toml",
            "pipeline.toml",
            "overlay.toml",
        ]);
        command
    }

    /// `words` is a command line, less the files.
    pub fn output(&self, words: &str, input: &[u8]) -> Output {
        super::output_of(&mut self.command(words), input)
    }

    /// Its standard output, if it succeeds.
    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        let output = self.output(words, b"");
        assert!(output.status.success(), "landfall {words}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Its standard error, if it fails with a message.
    #[track_caller]
    pub fn fails(&self, words: &str) -> String {
        let output = self.output(words, b"");
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && complaint.contains("error: "),
            "landfall {words}: {}\n{complaint}",
            output.status
        );
        complaint
    }

    #[track_caller]
    pub fn run_to_end(&self) -> String {
        self.ok("run --until-end")
    }

    /// Runs to the end, and returns the process's peak memory in MiB, less the pages of the program's own file.
    pub fn peak_memory_to_end(&self) -> u64 {
        let (mut process, mut peak) = (self.spawn("run --until-end"), 0);
        wait_until("it has ended", || {
            peak = process
                .peak_memory_if_running()
                .zip(process.mib_of("RssFile"))
                .map_or(peak, |(all, file)| all.saturating_sub(file));
            !process.is_running()
        });
        assert_eq!(process.exit_code(), Some(0), "{}", process.log());
        peak
    }

    pub fn start(&self) -> Process {
        self.spawn("run")
    }

    /// As `spawn`, but with each of the two fetchers in turn.
    pub fn spawn_alternating(&self, words: &str) -> Process {
        let fetcher = ["native", "librdkafka"][self.processes.load(Ordering::Relaxed) as usize % 2];
        self.launch(self.command(words).env("LANDFALL_SPOUT__FETCHER", fetcher))
    }

    pub fn spawn(&self, words: &str) -> Process {
        self.launch(&mut self.command(words))
    }

    /// Its log and its standard output go to `pipe`, and not to `Process::log`.
    pub fn spawn_into(&self, words: &str, pipe: PipeWriter) -> Process {
        let child = self.command(words).stdout(pipe.try_clone().unwrap()).stderr(pipe).spawn().unwrap();
        Process { child, log: self.file("unused.log", "") }
    }

    fn launch(&self, command: &mut Command) -> Process {
        let log = self.folder.path().join(format!("{}.log", self.processes.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&log).unwrap();
        Process { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    pub fn lag(&self) -> i64 {
        kafka::lag(&self.name, &self.name)
    }

    #[track_caller]
    pub fn await_no_lag(&self) {
        wait_until("the group has no lag", || self.lag() == 0);
    }

    /// The sum of a sink's next offsets, as the group has them.
    pub fn reached(&self, sink: Sink) -> i64 {
        self.task_reached(&sink.name())
    }

    pub fn task_reached(&self, task: &str) -> i64 {
        let next = |(_, metadata): &(i64, String)| {
            serde_json::from_str::<serde_json::Value>(metadata).ok()?["sinks"][task][0].as_i64()
        };
        kafka::committed(&self.name, &self.name).iter().filter_map(next).sum()
    }

    #[track_caller]
    pub fn await_reached(&self, sink: Sink, offsets: i64) {
        self.await_task(&sink.name(), offsets);
    }

    #[track_caller]
    pub fn await_task(&self, task: &str, offsets: i64) {
        wait_until(&format!("{task} has reached {offsets}"), || self.task_reached(task) >= offsets);
    }

    /// The dead letters of `DEAD_LETTERS`, by offset.
    pub fn letters(&self) -> Vec<serde_json::Value> {
        let lines = super::hdfs::lines(&self.fill("/$NAME/letters"));
        let mut letters: Vec<serde_json::Value> =
            lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
        letters.sort_by_key(|letter| letter["offset"].as_i64());
        letters
    }
}

/// A `landfall` that is running. Dropping it is a `kill -9`.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status().unwrap().success());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        wait_until(&format!("the log says `{text}`"), || self.log().contains(text));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until("the process has ended", || !self.is_running());
        self.child.wait().unwrap().code()
    }

    /// Returns its log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        // Until it listens for the signal, that would just kill it.
        self.await_log("is reading");
        self.signal("TERM");
        assert_eq!(self.exit_code(), Some(0));
        self.log()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        self.peak_memory_if_running().unwrap()
    }

    pub fn peak_memory_if_running(&self) -> Option<u64> {
        self.mib_of("VmHWM")
    }

    fn mib_of(&self, figure: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure))?;
        Some(line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024)
    }

    pub fn threads(&self) -> usize {
        fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().count()
    }

    /// User and system time, which Linux gives in hundredths until the exit code is collected.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1;
        after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {} ---\n{}", self.log.display(), self.log());
        }
    }
}
