//! A process that speaks Storm's multilang protocol: JSON messages, each followed by a line `end`.
//!
//! A thread serves each of its pipes, so it never blocks on us, and any worker can use it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::thread;

use landfall_core::config::Secret;
use landfall_core::record::text::excerpt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedSender};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;
const MAX_LOG_LINE_BYTES: u64 = 8 << 10;
const END: &[u8] = b"\nend\n";

/// Anything that a bolt says. Which keys it has depends on `command`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    pub pid: Option<u64>,
    pub command: String,
    pub id: Value,
    pub anchors: Option<Vec<Value>>,
    pub stream: Option<String>,
    pub tuple: Vec<Box<RawValue>>,
    pub msg: Value,
    pub level: Option<u8>,
    task: Value,
    need_task_ids: Option<bool>,
}

/// Dropping it kills the process, and those that it has started.
pub struct Child {
    process: std::process::Child,
    input: UnboundedSender<Vec<u8>>,
    output: Receiver<Result<Message, String>>,
}

impl Child {
    /// Its standard error goes to the log, under `label`.
    pub fn spawn(command: &mut Command, label: &str) -> std::io::Result<Self> {
        landfall_net::kerberos::restore_cache(command);
        Secret::withhold_from(command);
        // In a group of its own, it does not get the Ctrl-C that asks landfall to finish.
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut process = command.spawn()?;
        let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all three are piped") };
        let ((input, mut unsent), (heard, output)) = (mpsc::unbounded_channel::<Vec<u8>>(), mpsc::channel(64));
        let (replies, label) = (input.clone(), label.to_owned());
        let child = Self { process, input, output };
        let thread = || thread::Builder::new().name("exec".to_owned());
        thread().spawn(move || while unsent.blocking_recv().is_some_and(|bytes| stdin.write_all(&bytes).is_ok()) {})?;
        thread().spawn(move || listen(stdout, &heard, &replies))?;
        thread().spawn(move || {
            let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
            while stderr.by_ref().take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                tracing::warn!("{label}: {}", String::from_utf8_lossy(&line).trim_end());
                line.clear();
            }
        })?;
        Ok(child)
    }

    /// Each message is JSON on one line. That the process is gone shows in `next`.
    pub fn send(&self, messages: impl IntoIterator<Item = String>) {
        let mut bytes = Vec::new();
        for message in messages {
            bytes.extend_from_slice(message.as_bytes());
            bytes.extend_from_slice(END);
        }
        let _ = self.input.send(bytes);
    }

    /// The error says what the process did instead. Cancel-safe.
    pub async fn next(&mut self) -> Result<Message, String> {
        self.output.recv().await.unwrap_or_else(|| Err("ended".to_owned()))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer. The process has not been waited for, so the group's id is still ours.
        unsafe { libc::killpg(self.process.id() as libc::pid_t, libc::SIGKILL) };
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn listen(stdout: ChildStdout, heard: &Sender<Result<Message, String>>, replies: &UnboundedSender<Vec<u8>>) {
    let mut stdout = BufReader::new(stdout);
    while let Some(message) = read_message(&mut stdout) {
        if let Ok(Message { command, task: Value::Null, need_task_ids: None | Some(true), .. }) = &message
            && command == "emit"
        {
            // The bolt waits to hear which tasks its tuple went to.
            let _ = replies.send([b"[2]", END].concat());
        }
        if heard.blocking_send(message).is_err() {
            return;
        }
    }
}

/// `None` at the end of the output.
fn read_message(output: &mut impl BufRead) -> Option<Result<Message, String>> {
    let (mut output, mut text) = (output.take(MAX_MESSAGE_BYTES), Vec::new());
    loop {
        let start = text.len();
        if output.read_until(b'\n', &mut text).ok()? == 0 {
            return (output.limit() == 0).then(|| Err("sent a message of more than 64 MiB".to_owned()));
        }
        if text[start..].trim_ascii() == b"end" {
            return Some(serde_json::from_slice(&text[..start]).map_err(|error| {
                let text = excerpt(String::from_utf8_lossy(&text[..start]).trim());
                format!("printed `{text}`, which is no multilang message ({error})")
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_may_span_lines_that_end_in_any_way() {
        let mut output = &b"\n{\"command\":\r\n\"sync\"}\r\nend\r\nhello\n{}\nend\n{\"cut"[..];
        assert_eq!(read_message(&mut output).unwrap().unwrap().command, "sync");
        let complaint = read_message(&mut output).unwrap().err().unwrap();
        assert!(complaint.starts_with(r"printed `hello\n{}`, which is no multilang message"), "{complaint}");
        assert!(read_message(&mut output).is_none());
        let mut endless = BufReader::with_capacity(1 << 20, std::io::repeat(b'x'));
        assert_eq!(read_message(&mut endless).unwrap().err().unwrap(), "sent a message of more than 64 MiB");
    }
}
