//! The sandbox's S3 server, through curl's own signing.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use super::sandbox;

pub const BUCKET: &str = "lake";
pub const ACCESS_KEY: &str = "landfall";
pub const SECRET_KEY: &str = "landfall-secret";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// As `scripts/sandbox/s3/service.sh` has it.
pub fn address() -> String {
    sandbox::address(if sandbox::port(0) == 0 { 9000 } else { 9001 })
}

/// With these, landfall needs no `[s3]` section.
pub fn variables() -> Vec<(&'static str, String)> {
    let endpoint = format!("http://{}", address());
    let all = [
        ("AWS_ENDPOINT_URL_S3", endpoint.as_str()),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
        ("AWS_SESSION_TOKEN", ""),
    ];
    Vec::from(all.map(|(name, value)| (name, value.to_owned())))
}

fn curl(service: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "--aws-sigv4", &format!("aws:amz:us-east-1:{service}")]);
    curl.args(["--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
    curl
}

/// `path` is `/BUCKET/KEY`, and `query` is sorted. `None` if what it names is missing.
#[track_caller]
fn request(method: &str, path: &str, query: &[(&str, &str)]) -> Option<Vec<u8>> {
    let escape = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let query = Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={}", escape(value)))).join("&");
    let url = format!("http://{}{}?{query}", address(), escape(path).replace("%2F", "/"));
    let options = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", method, url.trim_end_matches('?')];
    let output = curl("s3").args(options).output().unwrap();
    let (complaint, body) = (String::from_utf8_lossy(&output.stderr), &output.stdout);
    assert!(
        output.status.success() || complaint.contains("404"),
        "{url}: {complaint}{}",
        String::from_utf8_lossy(body)
    );
    output.status.success().then_some(output.stdout)
}

/// The text of each XML element of that name.
pub fn elements(xml: &[u8], name: &str) -> Vec<String> {
    let (pattern, xml) = (Regex::new(&format!("<{name}>([^<]*)<")).unwrap(), String::from_utf8_lossy(xml));
    pattern.captures_iter(&xml).map(|found| found[1].replace("&amp;", "&")).collect()
}

/// Of the objects at any depth, below a folder such as `/BUCKET/a`.
pub fn names(folder: &str) -> Vec<String> {
    let (bucket, key) = folder[1..].split_once('/').unwrap();
    let (prefix, mut keys) = (format!("{key}/"), Vec::<String>::new());
    loop {
        let after = keys.last().unwrap_or(&prefix).clone();
        let query = [("list-type", "2"), ("prefix", prefix.as_str()), ("start-after", after.as_str())];
        let page = request("GET", &format!("/{bucket}"), &query).unwrap();
        keys.extend(elements(&page, "Key"));
        if elements(&page, "IsTruncated") != ["true"] {
            return keys.iter().map(|key| key[prefix.len()..].to_owned()).collect();
        }
    }
}

pub fn read(path: &str) -> Option<Vec<u8>> {
    request("GET", path, &[])
}

pub fn delete(path: &str) {
    request("DELETE", path, &[]);
}

/// The key and id of each open multipart upload below a folder of `BUCKET`. MinIO lists all of them, or those of one key.
pub fn uploads(folder: &str) -> Vec<(String, String)> {
    let listing = request("GET", &format!("/{BUCKET}"), &[("uploads", "")]).unwrap();
    let all = elements(&listing, "Key").into_iter().zip(elements(&listing, "UploadId"));
    all.filter(|(key, _)| format!("/{BUCKET}/{key}").starts_with(&format!("{folder}/"))).collect()
}

pub fn abort_upload((key, id): &(String, String)) {
    request("DELETE", &format!("/{BUCKET}/{key}"), &[("uploadId", id)]).unwrap();
}

/// An access key, a secret key and a session token, which work only together.
pub fn temporary_keys() -> [String; 3] {
    let options = ["-d", "Action=AssumeRole&Version=2011-06-15", &format!("http://{}/", address())];
    let answer = curl("sts").args(options).output().unwrap().stdout;
    ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|name| elements(&answer, name).remove(0))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Passes,
    /// The connection is cut before the server sees it.
    IsLost,
    /// The connection is cut once it has taken effect.
    LosesAnswer,
    /// It is answered with a success though its condition fails.
    IgnoresCondition,
}

/// The server behind a proxy, whose URL it returns. `decide` is shown the start of each request, in lower case.
pub fn proxy(decide: impl Fn(&str) -> Fate + Send + Sync + 'static) -> String {
    let (listener, decide) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(decide));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, fate) = (TcpStream::connect(address()).unwrap(), Arc::new(Mutex::new(Fate::Passes)));
            let (decide, decided) = (decide.clone(), fate.clone());
            relay(&client, &server, move |bytes| {
                let start = String::from_utf8_lossy(&bytes[..bytes.len().min(2000)]).to_lowercase();
                if start.lines().next().is_some_and(|line| line.ends_with(" http/1.1")) {
                    *decided.lock().unwrap() = decide(&start);
                }
                (*decided.lock().unwrap() != Fate::IsLost).then(|| bytes.to_vec())
            });
            relay(&server, &client, move |bytes| match *fate.lock().unwrap() {
                Fate::LosesAnswer => None,
                Fate::IgnoresCondition if bytes.starts_with(b"HTTP/1.1 412") => {
                    Some(b"HTTP/1.1 200 OK\r\netag: \"0\"\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".to_vec())
                }
                _ => Some(bytes.to_vec()),
            });
        }
    });
    url
}

/// `change` cuts the connection with `None`.
fn relay(from: &TcpStream, to: &TcpStream, change: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if change(&buffer[..length]).is_none_or(|bytes| to.write_all(&bytes).is_err()) {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
