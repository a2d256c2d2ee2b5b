//! Certificates are verified, against a private CA if one is named.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslStream, SslVerifyMode};

use crate::realm::{HBASE, HDFS, HIVE, KEYTAB, OPEN_KAFKA, assert_refused, fill, pipeline};
use crate::support::sandbox::client_file;
use crate::support::{Pipeline, Sink, assert_contains};

const CA: &str = "ca_file = '$CLIENT/ca.pem'";
const IDENTITY: &str = "certificate_file = '$CLIENT/landfall.pem', key_file = '$CLIENT/landfall.key'";

/// Returns the port.
pub fn serve(talk: impl Fn(TcpStream) -> Option<()> + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (stream, talk) in listener.incoming().flatten().zip(std::iter::repeat(talk)) {
            std::thread::spawn(move || talk(stream));
        }
    });
    port
}

/// `answer` gets the whole request, and gives a status and a body.
pub fn answer_http(stream: &mut (impl Read + Write), answer: impl Fn(&str) -> (u16, String)) -> Option<()> {
    let mut reader = BufReader::new(&mut *stream);
    let head = Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut request = head.join("\n");
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    let (status, body) = answer(&request);
    write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()
}

/// As `localhost`, and only for a client with a certificate.
fn accept(stream: TcpStream) -> Option<SslStream<TcpStream>> {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate_chain_file(client_file("localhost.pem")).unwrap();
    tls.set_private_key_file(client_file("localhost.key"), SslFiletype::PEM).unwrap();
    tls.set_ca_file(client_file("ca.pem")).unwrap();
    tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    tls.build().accept(stream).ok()
}

/// One answer that passes for a registry's, Solr's and a webhook's.
fn talk_https(stream: TcpStream) -> Option<()> {
    let body = r#"{"schema": "{\"type\":\"record\",\"name\":\"r\",\"fields\":[{\"name\":\"id\",\"type\":\"int\"}]}", "responseHeader": {}, "uniqueKey": "id"}"#;
    answer_http(&mut accept(stream)?, |_| (200, body.to_owned()))
}

fn talk_smtps(stream: TcpStream) -> Option<()> {
    let mut stream = BufReader::new(accept(stream)?);
    stream.get_mut().write_all(b"220 localhost\r\n").ok()?;
    while stream.read_line(&mut String::new()).ok()? > 0 {
        stream.get_mut().write_all(b"250 localhost\r\n").ok()?;
    }
    Some(())
}

#[test]
fn the_registry_solr_smtp_and_webhooks_take_the_same_table() {
    let (https, smtps, pipeline) = (serve(talk_https), serve(talk_smtps), pipeline(&[], &[OPEN_KAFKA]));
    pipeline.produce(0..1);
    let avro = format!(
        "spout.format = {{ type = 'avro', subject = 's' }}\n{}[registry]\n",
        Sink::Webhook.toml().to_owned() + &format!("url = 'http://127.0.0.1:{https}'\n")
    );
    for (words, toml, url) in [
        ("check", avro, format!("https://HOST:{https}")),
        ("check", format!("{}[solr]\n", Sink::Solr.toml()), format!("https://HOST:{https}/solr")),
        ("check", format!("{}[smtp]\n", Sink::Email.toml()), format!("smtps://HOST:{smtps}")),
        ("run --until-end", Sink::Webhook.toml().to_owned(), format!("https://HOST:{https}")),
    ] {
        // A pipeline whose sink has moved to another host would not start.
        let set = |host: &str, tls: &[&str]| {
            pipeline.overlay(&fill(&format!(
                "name = '$NAME-{}'\n{toml}url = '{}'\ntls = {{ {} }}",
                host.replace('.', "-"),
                url.replace("HOST", host),
                tls.join(", ")
            )));
        };
        // A run would retry for ever.
        let refused = |cause: &str| match words {
            "run --until-end" => pipeline.start().await_log(cause),
            _ => assert_contains(&pipeline.fails(words), &[cause]),
        };
        set("localhost", &[IDENTITY]);
        refused("certificate verify failed");
        set("127.0.0.1", &[CA, IDENTITY]);
        refused("IP address mismatch");
        set("localhost", &[CA]);
        refused("localhost:");
        set("localhost", &[CA, IDENTITY]);
        pipeline.ok(words);
        set("127.0.0.1", &["verify = false", IDENTITY]);
        pipeline.ok(words);
    }
}

fn cluster(host: &str, [kafka, hbase, hive]: [&str; 3]) -> Pipeline {
    let pipeline = pipeline(&[Sink::HBase, Sink::Hive], &[KEYTAB, HDFS, HBASE, HIVE]);
    pipeline.overlay(&fill(&format!(
        "kafka = {{ brokers = '{host}:$9094', tls = {{ {kafka} }}, sasl = {{ mechanism = 'plain', user = 'landfall', password = 'landfall-secret' }} }}
         hbase = {{ thrift = '{host}:$9390', server_principal = 'hbase/localhost', tls = {{ {hbase} }} }}
         hive = {{ metastore = '{host}:$9085', server_principal = 'hive/localhost', tls = {{ {hive} }} }}"
    )));
    pipeline
}

#[test]
fn kafka_the_gateway_and_the_metastore_must_show_a_trusted_certificate() {
    let untrusted = ["SSL handshake failed", "certificate verify failed", "check `hbase.tls`", "check `hive.tls`"];
    assert_refused([
        (cluster("localhost", [""; 3]), &untrusted),
        (cluster("127.0.0.1", [CA; 3]), &[&untrusted[..], &["IP address mismatch"]].concat()),
    ]);
    let (no_ca, other_key) = ("ca_file = '$CLIENT/landfall.keytab'", IDENTITY.replace("landfall.key", "guest.key"));
    for (at_fault, server) in ["kafka", "hbase", "hive"].into_iter().enumerate() {
        let with = |tls| cluster("localhost", [0, 1, 2].map(|place| if place == at_fault { tls } else { CA }));
        assert_refused([
            (with(no_ca), &[&format!("{server}.tls.ca_file: "), "no certificate in PEM"]),
            (with(&other_key), &[&format!("{server}.tls.key_file: "), "is not the key"]),
        ]);
    }
    cluster("localhost", [CA; 3]).ok("check");
    cluster("127.0.0.1", ["verify = false"; 3]).ok("check");
}
