//! Reads schemas from a Confluent Schema Registry, or one with the same REST interface.

use std::collections::HashSet;

use landfall_core::config::{Interval, Secret};
use landfall_core::error::{Error, Locate, Result};
use landfall_net::default_timeout;
use landfall_net::http::Http;
use landfall_net::tls::TlsConfig;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegistryConfig {
    /// The Schema Registry, as `http://host:port` or `https://user:password@host:port`.
    pub url: Secret,
    /// For `https://`.
    pub tls: Option<TlsConfig>,
    /// How long one call may take.
    #[serde(default = "default_timeout")]
    pub timeout: Interval,
}

/// Bounds the calls that one schema can cause.
const MAX_REFERENCES: usize = 1000;

/// The codes for an unknown subject, version and id. Any other 404 comes from a wrong URL or a proxy.
const NOT_REGISTERED: [u32; 3] = [40401, 40402, 40403];

#[derive(Debug, PartialEq, Eq)]
pub struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub format: String,
    pub text: String,
    /// The text of each schema that it refers to, directly or not.
    pub references: Vec<String>,
}

#[derive(Deserialize)]
struct Answer {
    schema: String,
    #[serde(rename = "schemaType")]
    format: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Identified {
    id: u32,
}

#[derive(Deserialize)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

#[derive(Clone)]
pub struct Registry(Http);

impl Registry {
    /// Does not connect.
    pub fn new(config: &RegistryConfig) -> Result<Self> {
        Http::new(&config.url, config.tls.as_ref(), config.timeout).map(Self).map_err(|error| error.within("registry"))
    }

    /// `None` if the registry says that it has none.
    pub async fn by_id(&self, id: u32) -> Result<Option<Registered>> {
        // Ids are Java's `int`, and a larger one gets a 404 without the code.
        if i32::try_from(id).is_err() { Ok(None) } else { self.fetch(format!("schemas/ids/{id}")).await }
    }

    /// `None` if the registry says that it has none.
    pub async fn newest(&self, subject: &str) -> Result<Option<Registered>> {
        self.fetch(version_path(subject, "latest")).await
    }

    /// The numbers of a subject's versions, with those that were deleted softly, whose records may still be read.
    pub async fn versions(&self, subject: &str) -> Result<Vec<i32>> {
        Ok(self.named(self.get(&format!("{}?deleted=true", versions_path(subject))).await)?.unwrap_or_default())
    }

    /// The id of a version's schema. `None` if the registry says that it has none.
    pub async fn id(&self, subject: &str, version: i32) -> Result<Option<u32>> {
        let found = self.get(&version_path(subject, &format!("{version}?deleted=true"))).await;
        Ok(self.named(found)?.map(|Identified { id }| id))
    }

    async fn fetch(&self, path: String) -> Result<Option<Registered>> {
        self.named(self.with_references(&path).await)
    }

    fn named<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.at(format_args!("the registry at {}", self.0.address))
    }

    async fn with_references(&self, path: &str) -> Result<Option<Registered>> {
        let Some(answer) = self.get::<Answer>(path).await? else { return Ok(None) };
        let format = answer.format.unwrap_or_else(|| "AVRO".to_owned());
        let mut registered = Registered { format, text: answer.schema, references: Vec::new() };
        let (mut pending, mut seen) = (answer.references.unwrap_or_default(), HashSet::new());
        while let Some(Reference { subject, version }) = pending.pop() {
            // A version that was deleted softly still serves those that refer to it.
            let path = version_path(&subject, &format!("{version}?deleted=true"));
            if !seen.insert(path.clone()) {
                continue;
            } else if seen.len() > MAX_REFERENCES {
                return Err(Error::outage(format_args!("a schema refers to more than {MAX_REFERENCES} others")));
            }
            let missing =
                || Error::outage(format_args!("version {version} of `{subject}` is referred to, but missing"));
            let answer: Answer = self.get(&path).await?.ok_or_else(missing)?;
            registered.references.push(answer.schema);
            pending.extend(answer.references.unwrap_or_default());
        }
        Ok(Some(registered))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let reply = self.0.get(path).await?;
        let is_unknown = |no: Refusal| NOT_REGISTERED.contains(&no.error_code);
        match reply.status.as_u16() {
            200 if let Ok(answer) = serde_json::from_str(&reply.body) => Ok(Some(answer)),
            404 if serde_json::from_str(&reply.body).is_ok_and(is_unknown) => Ok(None),
            _ => Err(Error::outage(format_args!("/{path} gave no schema, but {}", reply.summary()))),
        }
    }
}

fn versions_path(subject: &str) -> String {
    format!("subjects/{}/versions", utf8_percent_encode(subject, NON_ALPHANUMERIC))
}

fn version_path(subject: &str, version: &str) -> String {
    format!("{}/{version}", versions_path(subject))
}

#[cfg(test)]
pub mod mock {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::net::{SocketAddr, TcpListener};
    use std::sync::{Arc, Mutex};

    /// A registry on loopback. It knows nothing but the answers that it is given.
    pub struct MockRegistry {
        pub address: SocketAddr,
        state: Arc<Mutex<State>>,
    }

    #[derive(Default)]
    struct State {
        answers: HashMap<String, (u16, String)>,
        requests: Vec<String>,
    }

    impl MockRegistry {
        pub fn start() -> Self {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mock = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
            let state = mock.state.clone();
            std::thread::spawn(move || {
                for mut stream in listener.incoming().flatten() {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                    let mut state = state.lock().unwrap();
                    let answer = state.answers.get(request.split(' ').nth(1).unwrap()).cloned();
                    let (status, body) = answer.unwrap_or((404, r#"{"error_code":40403}"#.to_owned()));
                    state.requests.push(request);
                    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
                    write!(stream, "{head}\r\n\r\n{body}").unwrap();
                }
            });
            mock
        }

        pub fn answer(&self, path: &str, status: u16, body: impl ToString) {
            self.state.lock().unwrap().answers.insert(path.to_owned(), (status, body.to_string()));
        }

        /// The head of each request so far.
        pub fn requests(&self) -> Vec<String> {
            self.state.lock().unwrap().requests.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use landfall_core::config::parse;
    use landfall_core::error::Kind;
    use serde_json::json;

    use super::mock::MockRegistry;
    use super::*;

    fn registry(url: &str) -> Result<Registry> {
        Registry::new(&parse(&format!("url = '{url}'"))?)
    }

    #[tokio::test]
    async fn a_subject_stays_one_segment_and_references_are_fetched_once() {
        let mock = MockRegistry::start();
        let refers = |text: &str| json!({ "schema": text, "references": [{ "subject": "part", "version": 2 }] });
        mock.answer("/api/subjects/a%2F%2E%2E%3Fb/versions/latest", 200, refers("whole"));
        mock.answer("/api/subjects/part/versions/2?deleted=true", 200, refers("part"));
        let found = registry(&format!("http://{}/api/", mock.address)).unwrap().newest("a/..?b").await.unwrap();
        assert_eq!(
            found,
            Some(Registered { format: "AVRO".into(), text: "whole".into(), references: vec!["part".into()] })
        );
    }

    #[tokio::test]
    async fn only_the_registrys_own_word_makes_an_id_unknown() {
        let mock = MockRegistry::start();
        let registry = registry(&format!("http://ann:secret@{}", mock.address)).unwrap();
        assert_eq!(registry.by_id(1).await.unwrap(), None);
        assert!(mock.requests()[0].contains("Basic YW5uOnNlY3JldA=="));
        for (status, body) in [(404, r#"{"error_code":404}"#), (401, "who?"), (500, ""), (302, ""), (200, "<html>")] {
            mock.answer("/schemas/ids/1", status, body);
            let error = registry.by_id(1).await.unwrap_err();
            assert_eq!(error.kind(), Kind::Outage);
            let start = format!("the registry at {}: /schemas/ids/1 gave no schema, but {status}", mock.address);
            assert!(error.to_string().starts_with(&start), "{error}");
        }
    }

    #[tokio::test]
    async fn silence_is_an_outage() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = parse(&format!("url = 'http://{}'\ntimeout = '50ms'", silent.local_addr().unwrap())).unwrap();
        let error = Registry::new(&config).unwrap().by_id(1).await.unwrap_err();
        assert!(error.kind() == Kind::Outage && error.to_string().contains("timeout"), "{error}");
    }

    #[test]
    fn the_url_is_checked_without_connecting() {
        for url in ["127.0.0.1:8081", "ftp://127.0.0.1", "http://", ""] {
            assert!(registry(url).err().unwrap().to_string().starts_with("registry.url: "), "{url}");
        }
    }
}
