//! Each way of logging in to Kafka. Every pipeline reads, joins its group, and writes in transactions.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use crate::realm::{KEYTAB, assert_refused, krb5, pipeline};
use crate::support::{Pipeline, Sink};
use crate::tls::{answer_http, serve};

fn client(port: u16, settings: &str) -> Pipeline {
    let tls = if port == 9092 { "" } else { "tls.ca_file = '$CLIENT/ca.pem'" };
    pipeline(&[Sink::Kafka], &[KEYTAB, &format!("[kafka]\nbrokers = 'localhost:${port}'\n{tls}\n{settings}")])
}

fn sasl(mechanism: &str, password: &str) -> String {
    format!("sasl = {{ mechanism = '{mechanism}', user = 'landfall', password = '{password}' }}")
}

/// With an identity provider that knows one client.
fn oauth(password: &str) -> String {
    let port = serve(|mut stream| {
        answer_http(&mut stream, |request| {
            let claims = format!(r#"{{"sub":"landfall","exp":{}}}"#, chrono::Utc::now().timestamp() + 3600);
            let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
            let is_known =
                request.contains(&BASE64_STANDARD.encode("landfall:client-secret")) && request.contains("scope=kafka");
            if is_known { (200, format!(r#"{{"access_token":"{header}.{claims}."}}"#)) } else { (401, "{}".to_owned()) }
        })
    });
    sasl("oauthbearer", password)
        .replace(" }", &format!(", token_url = 'http://127.0.0.1:{port}/token', scope = 'kafka' }}"))
}

#[test]
fn each_mechanism_lands_every_record() {
    let mutual = client(
        9095,
        "tls.certificate_file = '$CLIENT/landfall.pem'\ntls.key_file = 'locked.key'\ntls.key_password = 'sesame'",
    );
    assert!(krb5(&mutual, "openssl pkey -in $CLIENT/landfall.key -aes128 -passout pass:sesame -out locked.key"));
    let keystore = client(
        9095,
        "[kafka.properties]\n'ssl.keystore.location' = 'own.p12'\n'ssl.keystore.password' = 'sesame'\n\
         'broker.address.family' = 'v4'\n'socket.receive.buffer.bytes' = '1048576'",
    );
    let export = "openssl pkcs12 -export -in $CLIENT/landfall.pem -inkey $CLIENT/landfall.key -passout pass:sesame";
    assert!(krb5(&keystore, &format!("{export} -out own.p12")));
    let pipelines = [
        mutual,
        keystore,
        client(9092, "sasl.mechanism = 'gssapi'"),
        client(9094, "sasl.mechanism = 'GSSAPI'"),
        client(9094, &sasl("plain", "landfall-secret")),
        client(9092, &sasl("scram-sha-256", "landfall-secret")),
        client(9094, &sasl("SCRAM-SHA-512", "landfall-secret")),
        client(9094, &oauth("client-secret")),
    ];
    // Or a fall back on librdkafka would pass unseen.
    pipelines.iter().for_each(|pipeline| pipeline.overlay("spout.fetcher = 'native'"));
    std::thread::scope(|threads| {
        for pipeline in &pipelines {
            threads.spawn(|| {
                pipeline.produce(0..500);
                pipeline.run_to_end();
                Sink::Kafka.assert_holds(pipeline, 0..500);
            });
        }
    });
}

#[test]
fn a_refusal_is_named() {
    let guest = "tls.certificate_file = '$CLIENT/guest.pem'\ntls.key_file = '$CLIENT/guest.key'";
    assert_refused([
        (client(9094, &sasl("plain", "wrong")), &["Invalid username or password"]),
        (client(9094, &sasl("scram-sha-512", "wrong")), &["invalid credentials with SASL mechanism SCRAM-SHA-512"]),
        (client(9094, &oauth("wrong")), &["OAUTHBEARER token"]),
        (client(9095, ""), &["SSL"]),
        (client(9095, guest), &["authorization failed"]),
        (client(9092, "sasl.mechanism = 'plain'"), &["kafka.sasl.user: PLAIN needs it"]),
        (client(9092, &sasl("gssapi", "x")), &["kafka.sasl.user: GSSAPI has no use for it"]),
    ]);
}
