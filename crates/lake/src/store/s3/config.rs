//! The `[s3]` section, and the variables that stand in for its keys.

use std::path::PathBuf;

use landfall_core::config::{Interval, Secret};
use landfall_core::error::{Error, Result};
use landfall_net::default_timeout;
use landfall_net::tls::TlsConfig;
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct S3Config {
    /// `https://host:port` of a store other than Amazon's; by default, `AWS_ENDPOINT_URL_S3` or `AWS_ENDPOINT_URL`.
    pub endpoint: Option<String>,
    /// By default, `AWS_REGION` or `AWS_DEFAULT_REGION`, or else `us-east-1`.
    pub region: Option<String>,
    /// Whether a bucket's name goes into the URL's path, and not into its host. By default it does with an `endpoint`,
    /// and for a name with a dot.
    pub path_style: Option<bool>,
    /// By default, `AWS_ACCESS_KEY_ID`.
    pub access_key: Option<Secret>,
    /// By default, `AWS_SECRET_ACCESS_KEY`.
    pub secret_key: Option<Secret>,
    /// For temporary keys; by default, `AWS_SESSION_TOKEN`.
    pub session_token: Option<Secret>,
    /// Exchanges a token, such as a Kubernetes service account's, for temporary keys. By default, as
    /// `AWS_WEB_IDENTITY_TOKEN_FILE` and `AWS_ROLE_ARN` say.
    pub web_identity: Option<WebIdentity>,
    /// Where there are no other keys, asks the metadata service of the EC2 instance, the ECS task or the EKS pod.
    pub instance_metadata: bool,
    /// For an `https://` endpoint with a private authority, or that asks for a certificate.
    pub tls: Option<TlsConfig>,
    /// How long the store may take to answer.
    #[serde(default = "default_timeout")]
    pub timeout: Interval,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebIdentity {
    /// It is read anew each time that the keys are renewed.
    pub token_file: PathBuf,
    /// The role to assume.
    pub role_arn: String,
    /// By default, `AWS_ENDPOINT_URL_STS` or `AWS_ENDPOINT_URL`, or else Amazon's in `region`.
    pub sts_endpoint: Option<String>,
}

impl Default for S3Config {
    fn default() -> Self {
        Self {
            endpoint: None,
            region: None,
            path_style: None,
            access_key: None,
            secret_key: None,
            session_token: None,
            web_identity: None,
            instance_metadata: false,
            tls: None,
            timeout: default_timeout(),
        }
    }
}

/// The first of them that is set and not empty.
pub fn variable(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.trim().is_empty())
}

/// An error does not show the text, which may hold a password.
pub fn parse_endpoint(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        let has_more = !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
        matches!(url.scheme(), "http" | "https") && !has_more
    };
    Url::parse(text.trim())
        .ok()
        .filter(is_plain)
        .ok_or_else(|| Error::setup("write it as `https://host:port` or `http://host:port`, with no keys in it"))
}

/// Where requests go.
pub struct Address {
    /// `None` for Amazon's.
    endpoint: Option<Url>,
    pub region: String,
    path_style: Option<bool>,
}

impl Address {
    /// An error starts with the key at fault.
    pub fn of(config: &S3Config) -> Result<Self> {
        let endpoint = config.endpoint.clone().or_else(|| variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]));
        let endpoint = endpoint.as_deref().map(parse_endpoint).transpose().map_err(|error| error.at("endpoint"))?;
        let region = config.region.clone().or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let region = region.as_deref().unwrap_or("us-east-1").trim();
        if region.is_empty() || !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::setup(format_args!("region: {region:?} is not a region's name, such as \"eu-west-1\"")));
        } else if config.tls.is_some() && endpoint.as_ref().is_some_and(|url| url.scheme() == "http") {
            return Err(Error::setup("endpoint: with `tls`, it must start with `https://`"));
        } else if config.path_style == Some(false) && endpoint.as_ref().is_some_and(|url| url.domain().is_none()) {
            return Err(Error::setup("path_style: a bucket's name cannot go in front of an IP address; leave it out"));
        }
        // Another store may have a region with capitals.
        let region = if endpoint.is_none() { region.to_ascii_lowercase() } else { region.to_owned() };
        Ok(Self { endpoint, region, path_style: config.path_style })
    }

    /// Of one of Amazon's services in the region.
    pub fn amazon_url(&self, service: &str) -> String {
        let country = if self.region.starts_with("cn-") { ".cn" } else { "" };
        format!("https://{service}.{}.amazonaws.com{country}", self.region)
    }

    /// With no slash at its end.
    pub fn bucket_url(&self, bucket: &str) -> String {
        let server = self.endpoint.as_ref().map_or_else(|| self.amazon_url("s3"), Url::to_string);
        let server = server.trim_end_matches('/');
        // Amazon's certificate covers only one more name in front of the host.
        let fits_host = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if self.path_style.unwrap_or(self.endpoint.is_some() || !fits_host) {
            format!("{server}/{bucket}")
        } else {
            server.replacen("://", &format!("://{bucket}."), 1)
        }
    }
}

#[cfg(test)]
mod tests {
    use landfall_core::config::parse;

    use super::*;

    #[test]
    fn a_buckets_name_goes_where_its_server_expects_it() {
        let url = |toml: &str, bucket| match Address::of(&parse(&format!("region = 'r'\n{toml}")).unwrap()) {
            Ok(address) => address.bucket_url(bucket),
            Err(error) => error.to_string(),
        };
        assert_eq!(url("endpoint = ' HTTP://Store:9000/'", "b"), "http://store:9000/b");
        assert_eq!(url("endpoint = 'https://store'\npath_style = false", "b"), "https://b.store");
        assert!(url("endpoint = 'http://127.0.0.1'\npath_style = false", "b").starts_with("path_style: "));
        for endpoint in ["store:9000", "http://ann:secret@store", "s3://b"] {
            let refusal = url(&format!("endpoint = '{endpoint}'"), "b");
            assert!(refusal.starts_with("endpoint: write it as") && !refusal.contains("secret"), "{refusal}");
        }
        let amazon = |region: &str, bucket| {
            Address { endpoint: None, region: region.to_owned(), path_style: None }.bucket_url(bucket)
        };
        assert_eq!(amazon("eu-west-1", "b-1"), "https://b-1.s3.eu-west-1.amazonaws.com");
        assert_eq!(amazon("cn-north-1", "a.b"), "https://s3.cn-north-1.amazonaws.com.cn/a.b");
    }
}
