//! Where the keys come from. `object_store` falls back on the metadata service by itself, so it is never left to choose.

use std::sync::Arc;

use async_trait::async_trait;
use landfall_core::config::Secret;
use landfall_core::error::{Error, Locate, Result};
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider};

use super::config::{Address, S3Config, WebIdentity, parse_endpoint, variable};
use super::errors::cause;

#[derive(Debug)]
pub struct Keys {
    provider: AwsCredentialProvider,
    /// For messages.
    pub source: &'static str,
}

/// Finds the keys that do not go together. An error starts with the key at fault.
pub fn validate(config: &S3Config) -> Result<()> {
    let has_key = config.access_key.is_some();
    if has_key != config.secret_key.is_some() {
        return Err(Error::setup("access_key: it goes together with `secret_key`; set both, or neither"));
    } else if config.session_token.is_some() && !has_key {
        return Err(Error::setup("session_token: it needs its own `access_key` and `secret_key`"));
    } else if has_key && config.web_identity.is_some() {
        return Err(Error::setup("web_identity: there is an `access_key` too; keep one of them"));
    }
    let endpoint = config.web_identity.as_ref().and_then(|identity| identity.sts_endpoint.as_deref());
    endpoint.map(parse_endpoint).transpose().map(drop).at("web_identity.sts_endpoint")
}

fn secret_variable(name: &str) -> Option<Secret> {
    variable(&[name]).map(|value| value.as_str().into())
}

impl Keys {
    /// Asks no server. `builder` says how those are reached.
    pub fn find(config: &S3Config, address: &Address, builder: AmazonS3Builder) -> Result<Self> {
        let (source, settings) = choose(config, address)?;
        let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let client = builder.with_bucket_name("any").build().map_err(|error| Error::setup(cause(&error)))?;
        Ok(Self { provider: client.credentials().clone(), source })
    }
}

type Settings = Vec<(Key, String)>;

fn choose(config: &S3Config, address: &Address) -> Result<(&'static str, Settings)> {
    let fixed = |key: Secret, secret: Secret, token: Option<Secret>| {
        let all = [(Key::AccessKeyId, Some(key)), (Key::SecretAccessKey, Some(secret)), (Key::Token, token)];
        Vec::from_iter(all.into_iter().filter_map(|(name, value)| Some((name, value?.expose().trim().to_owned()))))
    };
    if let (Some(key), Some(secret)) = (config.access_key.clone(), config.secret_key.clone()) {
        return Ok(("the TOML", fixed(key, secret, config.session_token.clone())));
    } else if let Some(identity) = &config.web_identity {
        return web_identity(identity.clone(), address);
    }
    match (secret_variable("AWS_ACCESS_KEY_ID"), secret_variable("AWS_SECRET_ACCESS_KEY")) {
        (Some(key), Some(secret)) => {
            return Ok(("AWS_ACCESS_KEY_ID", fixed(key, secret, secret_variable("AWS_SESSION_TOKEN"))));
        }
        (None, None) => {}
        _ => return Err(Error::setup("s3: only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")),
    }
    if let (Some(file), Some(role_arn)) = (variable(&["AWS_WEB_IDENTITY_TOKEN_FILE"]), variable(&["AWS_ROLE_ARN"])) {
        return web_identity(WebIdentity { token_file: file.into(), role_arn, sts_endpoint: None }, address);
    } else if !config.instance_metadata {
        return Err(Error::setup(
            "s3.access_key is not set; add it and s3.secret_key, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
             s3.web_identity. For the role of an instance, a task or a pod, set s3.instance_metadata = true",
        ));
    }
    let variables = [
        (Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
        (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        (Key::ContainerAuthorizationTokenFile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        (Key::MetadataEndpoint, "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
    ];
    let set = |(key, name): (Key, &str)| Some((key, variable(&[name])?.trim().trim_end_matches('/').to_owned()));
    Ok(("the metadata service", variables.into_iter().filter_map(set).collect()))
}

fn web_identity(identity: WebIdentity, address: &Address) -> Result<(&'static str, Settings)> {
    let endpoint = identity.sts_endpoint.or_else(|| variable(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]));
    let endpoint = parse_endpoint(&endpoint.unwrap_or_else(|| address.amazon_url("sts"))).at("s3: STS's endpoint")?;
    let settings = vec![
        (Key::WebIdentityTokenFile, identity.token_file.display().to_string()),
        (Key::RoleArn, identity.role_arn),
        (Key::RoleSessionName, variable(&["AWS_ROLE_SESSION_NAME"]).unwrap_or_else(|| "landfall".to_owned())),
        (Key::StsEndpoint, endpoint.to_string()),
    ];
    Ok(("a web identity", settings))
}

#[async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    /// Its error must not pass for an answer of S3's.
    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.provider.get_credential().await.map_err(|error| object_store::Error::Generic {
            store: "S3",
            source: format!("cannot get keys from {}: {}", self.source, cause(&error)).into(),
        })
    }
}
