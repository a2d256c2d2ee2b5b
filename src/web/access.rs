//! Who may do what, and keeping other sites' pages out.
//!
//! A browser sends its user's password, and reaches loopback, for any page that it shows. So a page
//! must not get in by posting from afar, by framing ours, or by pointing its own name at 127.0.0.1.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::{Error, Result};
use openssl::sha::sha256;

use super::Refusal;
use super::config::{HttpConfig, Role};

const FOR_OPERATORS: &str = "this is for operators, and you are a viewer";

pub struct Access {
    /// By the digest of `name:password`, so that the time a look-up takes tells nothing of a password.
    users: BTreeMap<[u8; 32], Role>,
    anonymous: Option<Role>,
    is_loopback: bool,
}

impl Access {
    pub fn new(config: &HttpConfig, address: IpAddr) -> Result<Self> {
        let mut users = BTreeMap::new();
        for (key, role, listed) in
            [("viewers", Role::Viewer, &config.viewers), ("operators", Role::Operator, &config.operators)]
        {
            for (name, password) in listed {
                let password = password.expose();
                if name.contains(':') || password.is_empty() {
                    return Err(Error::setup(format_args!(
                        "http.{key}.{name}: a user needs a name without `:`, and a password"
                    )));
                }
                users.insert(sha256(format!("{name}:{password}").as_bytes()), role);
            }
        }
        let is_loopback = address.to_canonical().is_loopback();
        let anonymous = config.anonymous.or((is_loopback && users.is_empty()).then_some(Role::Operator));
        if anonymous.is_none() && users.is_empty() {
            return Err(Error::setup(format_args!(
                "http.listen: others can reach {address}. Name users in http.operators or http.viewers, or waive passwords with http.anonymous = \"viewer\" or \"operator\""
            )));
        }
        Ok(Self { users, anonymous, is_loopback })
    }

    fn admit(&self, request: &Request, needed: Role) -> Result<Role, Refusal> {
        let refuse = |code, why: &str| Err(Refusal(code, why.to_owned()));
        if (needed == Role::Operator || !request.method().is_safe()) && is_from_another_site(request) {
            return refuse(StatusCode::FORBIDDEN, "another site's page may not do this");
        }
        if let Some(credentials) = header_of(request, "authorization") {
            return match self.user(credentials).map(|role| role.max(self.anonymous.unwrap_or(role))) {
                Some(role) if role >= needed => Ok(role),
                Some(_) => refuse(StatusCode::FORBIDDEN, FOR_OPERATORS),
                None => refuse(StatusCode::UNAUTHORIZED, "the name or the password is wrong"),
            };
        }
        match self.anonymous {
            Some(_) if self.is_loopback && !host(request).is_some_and(is_beyond_dns) => {
                refuse(StatusCode::FORBIDDEN, "without a password, call this host `localhost` or by its address")
            }
            Some(role) if role >= needed => Ok(role),
            _ => refuse(StatusCode::UNAUTHORIZED, "this needs a name and a password"),
        }
    }

    fn user(&self, authorization: &str) -> Option<Role> {
        let (_, encoded) = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        self.users.get(&sha256(&BASE64_STANDARD.decode(encoded.trim()).ok()?)).copied()
    }
}

/// Lets in those who have the role, and leaves theirs among the request's extensions.
pub async fn guard(State((access, needed)): State<(Arc<Access>, Role)>, mut request: Request, next: Next) -> Response {
    match access.admit(&request, needed) {
        Ok(role) => {
            request.extensions_mut().insert(role);
            next.run(request).await
        }
        Err(refusal) => turn_away(&request, refusal),
    }
}

fn turn_away(request: &Request, Refusal(code, why): Refusal) -> Response {
    // A browser asks for another password only after a 401.
    let code = if why == FOR_OPERATORS && request.uri().path() == "/login" { StatusCode::UNAUTHORIZED } else { code };
    let mut response = if header_of(request, "accept").is_some_and(|kinds| kinds.starts_with("text/html")) {
        // Each reason is a sentence of ours, with nothing of the request in it.
        let home = "../".repeat(request.uri().path().matches('/').count().saturating_sub(1)) + "./";
        let page = include_str!("page/refusal.html").replace("{why}", &why).replace("{home}", &home);
        (code, Html(page)).into_response()
    } else {
        Refusal(code, why).into_response()
    };
    // The page's own polling would hang behind the browser's prompt.
    if code == StatusCode::UNAUTHORIZED && header_of(request, "x-requested-with").is_none() {
        let challenge = HeaderValue::from_static(r#"Basic realm="landfall", charset="UTF-8""#);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

/// Tells browsers to run only our own script, to make no markup of text, and to show an answer in no other page.
pub async fn confine(mut response: Response) -> Response {
    const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn header_of<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// HTTP/2 has it in the URI.
fn host(request: &Request) -> Option<&str> {
    request.uri().authority().map(Authority::as_str).or_else(|| header_of(request, "host"))
}

/// No other site can have a page under such a name.
fn is_beyond_dns(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}

/// Browsers send `Sec-Fetch-Site` only to loopback and over HTTPS. Other clients send neither header.
/// It is `none` for an address that the user has typed.
fn is_from_another_site(request: &Request) -> bool {
    match (header_of(request, "sec-fetch-site"), header_of(request, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, origin)| Some(origin) != host(request)),
        (None, None) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USERS: &str = "viewers.vic = 'v'\noperators.opal = \"o:1\\n\"\n";

    fn access(address: &str, toml: &str) -> Result<Access> {
        Access::new(&landfall_core::config::parse(&format!("listen = ''\n{toml}"))?, address.parse().unwrap())
    }

    /// The answers to a viewer's GET and to an operator's POST.
    fn answers(access: &Access, headers: &[(&str, &str)]) -> [u16; 2] {
        [("GET", Role::Viewer), ("POST", Role::Operator)].map(|(method, needed)| {
            let all = headers.iter().chain(&[("host", "localhost:80")]);
            let request =
                all.fold(Request::builder().method(method), |request, header| request.header(header.0, header.1));
            let outcome = access.admit(&request.body(().into()).unwrap(), needed);
            outcome.map_or_else(|refusal| refusal.0.as_u16(), |_| 200)
        })
    }

    fn answers_to(access: &Access, user: &str) -> [u16; 2] {
        answers(access, &[("authorization", &format!("basic {}", BASE64_STANDARD.encode(user)))])
    }

    #[test]
    fn only_loopback_is_open_unasked() {
        for address in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(answers(&access(address, "").unwrap(), &[]), [200, 200]);
        }
        for address in ["0.0.0.0", "::", "192.0.2.1"] {
            assert!(access(address, "").err().unwrap().to_string().contains("http.anonymous"));
        }
        assert_eq!(answers(&access("0.0.0.0", "anonymous = 'viewer'").unwrap(), &[]), [200, 401]);
        assert_eq!(
            answers(&access("0.0.0.0", "anonymous = 'operator'").unwrap(), &[("host", "a.example")]),
            [200, 200]
        );
    }

    #[test]
    fn users_have_their_roles_even_on_loopback() {
        let guarded = access("127.0.0.1", USERS).unwrap();
        assert_eq!(answers(&guarded, &[]), [401, 401]);
        assert_eq!(answers_to(&guarded, "vic:v"), [200, 403]);
        assert_eq!(answers_to(&guarded, "opal:o:1"), [200, 200]);
        for wrong in ["opal:v", "opal:", "opal", ":", ""] {
            assert_eq!(answers_to(&guarded, wrong), [401, 401], "{wrong}");
        }
        for empty in ["''", "\"\\n\""] {
            assert!(access("127.0.0.1", &format!("operators.opal = {empty}")).is_err());
        }
    }

    #[test]
    fn another_site_cannot_ask_what_an_operator_may() {
        let open = access("127.0.0.1", "").unwrap();
        let admits = |site: &str| {
            let request = Request::builder().header("host", "localhost:80").header("sec-fetch-site", site);
            open.admit(&request.body(().into()).unwrap(), Role::Operator).is_ok()
        };
        assert_eq!(["same-origin", "none", "same-site", "cross-site"].map(admits), [true, true, false, false]);
    }

    #[test]
    fn another_site_cannot_drive_it() {
        let open = access("127.0.0.1", "").unwrap();
        for (header, expected) in [
            (("sec-fetch-site", "same-origin"), [200, 200]),
            (("sec-fetch-site", "same-site"), [200, 403]),
            (("sec-fetch-site", "cross-site"), [200, 403]),
            (("origin", "http://localhost:80"), [200, 200]),
            (("origin", "http://localhost:81"), [200, 403]),
            (("origin", "null"), [200, 403]),
            (("host", "[::1]:80"), [200, 200]),
            (("host", "localhost.example:80"), [403, 403]),
            (("host", "127.0.0.1.example"), [403, 403]),
        ] {
            assert_eq!(answers(&open, &[header]), expected, "{header:?}");
        }
    }
}
