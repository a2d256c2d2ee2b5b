//! Says in one line why a request failed.
//!
//! Of an answer's body only the code and the message are shown. The rest may repeat the request, with its session token.

use std::error::Error as StdError;
use std::iter::successors;

use object_store::RetryError;
use reqwest::StatusCode;

fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    successors(Some(error), |&error| error.source())
}

fn answer(error: &object_store::Error) -> Option<(StatusCode, &str)> {
    let failed = chain(error).find_map(|error| error.downcast_ref::<RetryError>())?;
    Some((failed.status()?, failed.body().unwrap_or_default()))
}

pub fn status(error: &object_store::Error) -> Option<StatusCode> {
    answer(error).map(|(status, _)| status)
}

/// Whether an object or an upload is missing, in a bucket that is not.
pub fn is_missing(error: &object_store::Error) -> bool {
    answer(error).is_some_and(|(status, body)| status == StatusCode::NOT_FOUND && !body.contains("NoSuchBucket"))
}

pub fn cause(error: &object_store::Error) -> String {
    match answer(error) {
        Some((status, body)) => refusal(status, body),
        None => root_cause(error),
    }
}

pub fn root_cause(error: &(dyn StdError + 'static)) -> String {
    chain(error).last().map(ToString::to_string).unwrap_or_default()
}

pub fn refusal(status: StatusCode, body: &str) -> String {
    let xml = roxmltree::Document::parse(body).ok();
    let text = |name: &str| xml.as_ref()?.descendants().find(|node| node.tag_name().name() == name)?.text();
    let Some(code) = text("Code") else { return format!("it answered {status}") };
    let advice = match code {
        "NoSuchBucket" => "; make it first, since landfall makes no buckets",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" => "; check the access key and the secret key",
        "AuthorizationHeaderMalformed" | "InvalidRegion" => "; check s3.region",
        _ => "",
    };
    let message = text("Message").unwrap_or_default().trim_end_matches('.');
    format!("{code:.100}: {message:.300}{advice}").replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_does_not_repeat_the_request() {
        let body = "<?xml version=\"1.0\"?>\n<Error><Code>SignatureDoesNotMatch</Code><Message>It\ndiffers.</Message>\
                    <CanonicalRequest>x-amz-security-token:hidden</CanonicalRequest></Error>";
        let expected = "SignatureDoesNotMatch: It differs; check the access key and the secret key";
        assert_eq!(refusal(StatusCode::FORBIDDEN, body), expected);
        assert_eq!(refusal(StatusCode::BAD_GATEWAY, "<html>hidden"), "it answered 502 Bad Gateway");
    }
}
