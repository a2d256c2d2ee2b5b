//! Where the keys for S3 come from. The metadata service and STS are stand-ins, which hand out the real server's keys.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::partitions::send;
use crate::stores::{ids, pipeline};
use crate::support::stores::Store::S3;
use crate::support::{Pipeline, assert_contains, s3};

struct StandIn {
    url: String,
    /// The first line of each.
    requests: Arc<Mutex<Vec<String>>>,
}

impl StandIn {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stand_in = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, [key, secret, token]) = (stand_in.requests.clone(), s3::temporary_keys());
        let expiry = (chrono::Utc::now() + chrono::Duration::hours(1)).to_rfc3339();
        let of_role = json!({ "AccessKeyId": key, "SecretAccessKey": secret, "Token": token, "Expiration": expiry });
        let assumed = format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>{key}\
             </AccessKeyId><SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{token}</SessionToken><Expiration>\
             {expiry}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        );
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let Some(request) = Vec::from_iter(head).into_iter().next() else { continue };
                let (status, body) = match request.split(' ').nth(1).unwrap() {
                    "/latest/api/token" => (200, "session".to_owned()),
                    "/latest/meta-data/iam/security-credentials/" => (200, "role".to_owned()),
                    "/latest/meta-data/iam/security-credentials/role" | "/pod" => (200, of_role.to_string()),
                    target if target.ends_with("WebIdentityToken=good-token") => (200, assumed.clone()),
                    _ => {
                        (400, "<ErrorResponse><Error><Code>InvalidIdentityToken</Code></Error></ErrorResponse>".into())
                    }
                };
                requests.lock().unwrap().push(request);
                let _ = write!(
                    client,
                    "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        stand_in
    }

    fn take_requests(&self) -> String {
        std::mem::take(&mut *self.requests.lock().unwrap()).join("\n")
    }
}

/// Every service that could be asked for keys is the stand-in.
fn without_keys() -> (Pipeline, StandIn) {
    let (mut pipeline, stand_in) = (pipeline(S3, "id INT", "out", ""), StandIn::start());
    let unset = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    pipeline.variables.extend(unset.map(|name| (name, String::new())));
    let services = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL_STS"];
    pipeline.variables.extend(services.map(|name| (name, stand_in.url.clone())));
    send(&pipeline.name, 0, [json!({ "id": 7 })]);
    (pipeline, stand_in)
}

#[test]
fn the_metadata_service_is_asked_only_if_the_toml_says_so() {
    let (mut pipeline, stand_in) = without_keys();
    for command in ["check", "run --until-end"] {
        assert_contains(&pipeline.fails(command), &["s3.access_key is not set", "s3.instance_metadata = true"]);
    }
    assert_eq!(stand_in.take_requests(), "");

    pipeline.overlay("s3.instance_metadata = true");
    pipeline.run_to_end();
    assert_eq!(ids(S3, &pipeline), [7]);
    assert_eq!(stand_in.take_requests().matches("/security-credentials/role").count(), 1);

    let token_file = pipeline.file("token", "any").display().to_string();
    pipeline.variables.push(("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token_file));
    pipeline.variables.push(("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/pod", stand_in.url)));
    assert_contains(&pipeline.ok("check"), &["keys: from the metadata service"]);
    assert_eq!(stand_in.take_requests(), "GET /pod HTTP/1.1");
}

#[test]
fn a_web_identity_comes_from_the_toml_or_the_variables() {
    let (mut pipeline, stand_in) = without_keys();
    pipeline.file("token", "good-token");
    pipeline.overlay("s3.web_identity = { token_file = 'token', role_arn = 'first' }");
    pipeline.run_to_end();
    assert_eq!(ids(S3, &pipeline), [7]);
    assert_contains(&stand_in.take_requests(), &["RoleArn=first&RoleSessionName=landfall"]);

    pipeline.overlay("");
    pipeline.variables.extend([("AWS_WEB_IDENTITY_TOKEN_FILE", "token".into()), ("AWS_ROLE_ARN", "second".into())]);
    assert_contains(&pipeline.ok("check"), &["keys: from a web identity"]);
    assert_contains(&stand_in.take_requests(), &["RoleArn=second"]);

    pipeline.file("token", "bad-token");
    let complaint = pipeline.fails("check");
    assert_contains(&complaint, &["cannot get keys from a web identity: InvalidIdentityToken"]);
    assert!(!complaint.contains("bad-token"), "{complaint}");
}

#[test]
fn temporary_keys_come_from_the_variables_and_the_toml_wins() {
    let (mut pipeline, stand_in) = without_keys();
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    pipeline.variables.extend(names.into_iter().zip(s3::temporary_keys()));
    pipeline.overlay("s3.instance_metadata = true");
    assert_contains(&pipeline.ok("check"), &["keys: from AWS_ACCESS_KEY_ID"]);

    // The variables' session token does not go with these.
    pipeline.overlay(&format!("s3 = {{ access_key = '{}', secret_key = '{}' }}", s3::ACCESS_KEY, s3::SECRET_KEY));
    assert_contains(&pipeline.ok("check"), &["keys: from the TOML"]);
    assert_eq!(stand_in.take_requests(), "");
}
