//! No secret is in a log, an error, a page or the output of `check`, whether it is right or wrong.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::realm::{krb5, pipeline};
use crate::support::web::Site;
use crate::support::{Sink, assert_contains};
use crate::tls::{answer_http, serve};

const SECRETS: [&str; 2] = ["sesame", "landfall-secret"];

#[track_caller]
fn assert_clean(text: &str) {
    let encoded = BASE64_STANDARD.encode("ann:sesame");
    for line in text.lines() {
        assert!(!SECRETS.iter().any(|secret| line.contains(secret)) && !line.contains(&encoded), "{line}");
    }
}

#[test]
fn secrets_come_from_files_and_variables_and_are_never_shown() {
    let refuser = serve(|mut stream| answer_http(&mut stream, |_| (503, "not now".to_owned())));
    let servers = format!(
        "registry.url = {{ env = 'URL' }}
         solr.url = {{ env = 'URL' }}
         smtp = {{ url = 'smtp://ann:sesame@127.0.0.1:{refuser}', timeout = '1s' }}
         http = {{ listen = '127.0.0.1:0', operators.ann = {{ file = 'word.txt' }} }}
         [kafka]
         brokers = 'localhost:$9094'
         tls = {{ ca_file = '$CLIENT/ca.pem', certificate_file = '$CLIENT/landfall.pem', key_file = 'locked.key' }}
         sasl = {{ mechanism = 'scram-sha-256', user = 'landfall', password = {{ file = 'kafka.txt' }} }}"
    );
    let mut pipeline = pipeline(&[Sink::Email], &[&servers]);
    assert!(krb5(&pipeline, "openssl pkey -in $CLIENT/landfall.key -aes128 -passout pass:sesame -out locked.key"));
    pipeline.file("word.txt", "sesame\n");
    pipeline.file("kafka.txt", "landfall-secret\r\n");
    let webhook = "url = { env = 'URL' }\nhttp_headers.X-Token = { file = 'word.txt' }\n";
    pipeline.overlay(&[Sink::Solr.toml(), Sink::Webhook.toml(), webhook].concat());
    let url = format!("http://ann:sesame@127.0.0.1:{refuser}/sesame");
    let variables = [("URL", &*url), ("LANDFALL_KAFKA__TLS__KEY_PASSWORD", "sesame"), ("LANDFALL_LOG", "trace")];
    pipeline.variables.extend(variables.map(|(name, value)| (name, value.to_owned())));
    pipeline.produce(0..10);

    let process = pipeline.start();
    ["solr", "email", "webhook"].iter().for_each(|sink| process.await_log(&format!("{sink} is blocked")));
    let (site, login) = (Site::of(&process), format!("Basic {}", BASE64_STANDARD.encode("ann:sesame")));
    let pages = [
        "/",
        "/metrics",
        "/readyz",
        "/api/status",
        "/api/pipeline",
        "/api/letters",
        "/api/history",
        "/api/members",
        "/api/dead-letters",
    ];
    let pages = pages.map(|path| site.request(&format!("GET {path}"), &[("authorization", &login)], "").1).concat();
    assert_contains(&pages, &["not now"]);
    assert_clean(&(pages + &process.log()));
    drop(process);

    let check = |cause: &str| {
        let output = pipeline.output("check", b"");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_contains(&text, &[cause]);
        assert_clean(&text);
    };
    check("not now");
    pipeline.file("kafka.txt", "sesame");
    check("invalid credentials");
    for (mistake, cause) in [
        ("kafka.sasl.password = 'sesame", "line 1"),
        ("kafka.sasl = 'ann:sesame'", "kafka.sasl: expected a table"),
        ("kafka.sasl.pasword = 'sesame'", "did you mean `password`"),
        ("solr.url = 'http://ann:sesame/@host'", "solr.url: "),
        ("smtp.url = 'ann:sesame@host'", "smtp.url: "),
    ] {
        pipeline.overlay(mistake);
        check(cause);
    }
}
