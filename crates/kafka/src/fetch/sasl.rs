//! The client's side of the SASL mechanisms PLAIN, SCRAM (RFC 5802), GSSAPI and OAUTHBEARER.

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::{Error, Result};
use landfall_net::kerberos::{self, Gssapi, Qop};
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::oauth::OAuth;

/// Kafka allows 4,096 to 16,384. Fewer would make the password cheap to guess, and far more would take for ever.
const ITERATIONS: std::ops::RangeInclusive<usize> = 4096..=1_000_000;

/// No `Debug`: it may hold a password.
pub enum Mechanism {
    Plain(Account),
    Scram256(Account),
    Scram512(Account),
    Gssapi { service: String },
    OAuth(OAuth),
}

pub struct Account {
    user: String,
    password: String,
}

/// Sends a message to the broker, and returns its answer.
pub type Exchange<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>>;

impl Mechanism {
    pub fn with_password(name: &str, user: String, password: String) -> Option<Self> {
        let account = Account { user, password };
        match name {
            "PLAIN" => Some(Self::Plain(account)),
            "SCRAM-SHA-256" => Some(Self::Scram256(account)),
            "SCRAM-SHA-512" => Some(Self::Scram512(account)),
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram256(_) => "SCRAM-SHA-256",
            Self::Scram512(_) => "SCRAM-SHA-512",
            Self::Gssapi { .. } => "GSSAPI",
            Self::OAuth(_) => "OAUTHBEARER",
        }
    }

    pub fn log_in(&self, host: &str, exchange: Exchange<'_>) -> Result<()> {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        match self {
            Self::Plain(Account { user, password }) => exchange(format!("\0{user}\0{password}").into()).map(drop),
            Self::Scram256(account) => scram(account, MessageDigest::sha256(), &nonce, exchange),
            Self::Scram512(account) => scram(account, MessageDigest::sha512(), &nonce, exchange),
            Self::Gssapi { service } => gssapi(service, host, exchange),
            Self::OAuth(oauth) => oauth.log_in(exchange),
        }
    }
}

fn gssapi(service: &str, host: &str, exchange: Exchange<'_>) -> Result<()> {
    kerberos::log_in()?;
    let (mut context, mut challenge) = (Gssapi::new(&format!("{service}/_HOST"), host, Qop::Auth)?, Vec::new());
    while context.agreed().is_none() {
        challenge = exchange(context.step(&challenge)?)?;
    }
    Ok(())
}

fn scram(account: &Account, digest: MessageDigest, own_nonce: &str, exchange: Exchange<'_>) -> Result<()> {
    let mut say = |text: String| exchange(text.into()).map(|answer| String::from_utf8_lossy(&answer).into_owned());
    let greeting = format!("n={},r={own_nonce}", account.user.replace('=', "=3D").replace(',', "=2C"));
    let challenge = say(format!("n,,{greeting}"))?;

    let nonce = attribute(&challenge, "r=").filter(|nonce| nonce.starts_with(own_nonce));
    let salt = attribute(&challenge, "s=").and_then(|salt| BASE64_STANDARD.decode(salt).ok());
    let iterations = attribute(&challenge, "i=").and_then(|count| count.parse().ok());
    let (Some(nonce), Some(salt), Some(iterations)) = (nonce, salt, iterations.filter(|n| ITERATIONS.contains(n)))
    else {
        return Err(Error::outage("the broker's SCRAM challenge is malformed or weak"));
    };
    // `biws` is the greeting's `n,,` in Base64.
    let reply = format!("c=biws,r={nonce}");
    let transcript = format!("{greeting},{challenge},{reply}");
    let [proof, signature] = sign(&account.password, digest, &salt, iterations, &transcript).map_err(Error::outage)?;
    match attribute(&say(format!("{reply},p={proof}"))?, "v=") {
        Some(given) if given == signature => Ok(()),
        _ => Err(Error::outage("the broker did not prove that it knows the password")),
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}

/// The client's proof, and the signature that the broker must give, in Base64.
fn sign(
    password: &str,
    digest: MessageDigest,
    salt: &[u8],
    iterations: usize,
    transcript: &str,
) -> Result<[String; 2], ErrorStack> {
    let hmac = |key: &[u8], text: &str| Signer::new(digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(text.as_bytes());
    let mut salted = vec![0; digest.size()];
    openssl::pkcs5::pbkdf2_hmac(password.as_bytes(), salt, iterations, digest, &mut salted)?;
    let (client_key, server_key) = (hmac(&salted, "Client Key")?, hmac(&salted, "Server Key")?);
    let mask = hmac(&hash(digest, &client_key)?, transcript)?;
    let proof = Vec::from_iter(client_key.iter().zip(mask).map(|(key, mask)| key ^ mask));
    Ok([proof, hmac(&server_key, transcript)?].map(|bytes| BASE64_STANDARD.encode(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    // The example of RFC 7677.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const CHALLENGE: &str = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
    const SIGNATURE: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    /// What the client says to a broker that gives these answers.
    fn talk(user: &str, answers: [&str; 2]) -> (Vec<String>, Result<()>) {
        let (account, mut said) = (Account { user: user.into(), password: "pencil".into() }, Vec::new());
        let outcome = scram(&account, MessageDigest::sha256(), NONCE, &mut |message| {
            said.push(String::from_utf8(message).unwrap());
            Ok(answers[said.len() - 1].into())
        });
        (said, outcome)
    }

    #[test]
    fn scram_follows_the_standard() {
        let (said, outcome) = talk("user", [CHALLENGE, SIGNATURE]);
        outcome.unwrap();
        assert_eq!(said[0], format!("n,,n=user,r={NONCE}"));
        assert!(said[1].ends_with("hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{said:?}");
        assert!(talk("a=b,c", [CHALLENGE, SIGNATURE]).0[0].starts_with("n,,n=a=3Db=2Cc,r="));
    }

    #[test]
    fn scram_distrusts_a_broker_that_does_not() {
        assert!(talk("user", [CHALLENGE, "v=AAAA"]).1.unwrap_err().to_string().contains("did not prove"));
        for (sound, unsound) in [("i=4096", "i=1"), ("i=4096", "i=2000000000"), ("r=rO", "r=xx"), ("s=", "t=")] {
            let (said, outcome) = talk("user", [&CHALLENGE.replace(sound, unsound), SIGNATURE]);
            assert!(outcome.is_err() && said.len() == 1, "{unsound}");
        }
    }
}
