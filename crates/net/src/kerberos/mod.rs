//! The process's one Kerberos identity, and what its failures mean.
//!
//! Thrift's SASL, hdfs-native and librdkafka all take GSSAPI's default credentials. With a keytab, those are in a cache
//! in memory that only the login here fills, so that no one picks another of the keytab's principals.

mod config;
mod keytab;
mod sasl;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};
use std::time::Duration;

use dns_lookup::AddrInfoHints;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::oid::{GSS_MECH_KRB5, OidSet};

pub use self::config::{KerberosConfig, Qop};
pub use self::sasl::Gssapi;

const CACHE_VARIABLE: &str = "KRB5CCNAME";
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

static IDENTITY: OnceLock<Identity> = OnceLock::new();
static HAS_LOGGED_IN: AtomicBool = AtomicBool::new(false);
/// Why the last login from the keytab failed, if it did.
static LOGIN_FAILURE: Mutex<Option<Error>> = Mutex::new(None);

struct Identity {
    /// With `_HOST` filled in.
    config: KerberosConfig,
    /// What `KRB5CCNAME` was.
    inherited_cache: Option<OsString>,
}

/// Takes on this identity. It asks no KDC yet.
///
/// # Safety
/// This sets an environment variable, so the process must have only one thread.
pub unsafe fn adopt(mut config: KerberosConfig) -> Result<()> {
    if config.keytab.is_some() && config.principal.is_none() {
        return Err(Error::setup("kerberos.principal: say whose keys to take from the keytab; `klist -k` lists them"));
    }
    config.principal = config.principal.map(|principal| with_host(principal.trim())).transpose()?;
    let inherited_cache = std::env::var_os(CACHE_VARIABLE);
    if config.keytab.is_some() {
        // SAFETY: as the caller promises.
        unsafe { std::env::set_var(CACHE_VARIABLE, keytab::CACHE) };
    }
    IDENTITY.get_or_init(|| Identity { config, inherited_cache });
    Ok(())
}

/// Whether the pipeline has a `[kerberos]` section.
pub fn is_configured() -> bool {
    IDENTITY.get().is_some()
}

/// Gives a child the ticket cache that landfall was started with, since ours is out of its reach.
pub fn restore_cache(child: &mut Command) {
    match IDENTITY.get().map(|identity| &identity.inherited_cache) {
        Some(Some(cache)) => drop(child.env(CACHE_VARIABLE, cache)),
        Some(None) => drop(child.env_remove(CACHE_VARIABLE)),
        None => {}
    }
}

/// To be called before tickets are needed. The first call logs in, and blocks. Once that has worked, this never fails:
/// connections that stand need no ticket.
pub fn log_in() -> Result<()> {
    static FIRST_LOGIN: Once = Once::new();
    if HAS_LOGGED_IN.load(Relaxed) {
        return Ok(());
    }
    match IDENTITY.get().map(|identity| &identity.config) {
        Some(KerberosConfig { principal: Some(principal), keytab: Some(keytab) }) => {
            FIRST_LOGIN.call_once(|| {
                let lifetime = renew(principal, keytab);
                std::thread::spawn(move || stay_logged_in(principal, keytab, lifetime));
            });
            lock(&LOGIN_FAILURE).clone().map_or(Ok(()), Err)?;
        }
        config => check_cache(config.and_then(|config| config.principal.as_deref()))?,
    }
    HAS_LOGGED_IN.store(true, Relaxed);
    Ok(())
}

/// The principal's first part, which is what Hadoop's default rule makes of it.
pub fn user() -> Option<String> {
    let principal = IDENTITY.get().and_then(|identity| identity.config.principal.clone()).or_else(|| cached().ok())?;
    principal.split(['/', '@']).next().map(str::to_owned)
}

/// Logs in again when half of a ticket's life is over, which leaves the other half for a KDC or a keytab to mend.
fn stay_logged_in(principal: &str, keytab: &Path, mut lifetime: Option<Duration>) {
    let mut pause = FIRST_PAUSE;
    loop {
        std::thread::sleep(lifetime.map_or(pause, |lifetime| FIRST_PAUSE.max(lifetime / 2)));
        pause = if lifetime.is_some() { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
        lifetime = renew(principal, keytab);
        if let Some(failure) = &*lock(&LOGIN_FAILURE) {
            tracing::warn!("{failure}");
        }
    }
}

fn renew(principal: &str, keytab: &Path) -> Option<Duration> {
    let outcome = keytab::log_in(principal, keytab);
    *lock(&LOGIN_FAILURE) = outcome.clone().err();
    let lifetime = outcome.ok()?;
    tracing::info!("logged in to Kerberos as {principal}, for {}", humantime::format_duration(lifetime));
    Some(lifetime)
}

/// Whose valid ticket the cache holds.
fn cached() -> Result<String, libgssapi::error::Error> {
    let mut mechanisms = OidSet::new();
    mechanisms.add(GSS_MECH_KRB5)?;
    Ok(Cred::acquire(None, None, CredUsage::Initiate, Some(&mechanisms))?.name()?.to_string())
}

fn check_cache(wanted: Option<&str>) -> Result<()> {
    let found = cached().map_err(|error| Error::setup(failure(error)))?;
    match wanted.filter(|wanted| found != *wanted && !found.starts_with(&format!("{wanted}@"))) {
        Some(wanted) => Err(Error::setup(format_args!(
            "kerberos.principal: the ticket cache is that of {found}, not of {wanted}; run `kinit`, or set kerberos.keytab"
        ))),
        None => Ok(()),
    }
}

/// Like Hadoop, this takes the host's name as the resolver completes it, in lower case.
fn with_host(principal: &str) -> Result<String> {
    if !principal.contains("/_HOST") {
        return Ok(principal.to_owned());
    }
    let host = dns_lookup::get_hostname().map_err(|error| Error::setup(error).at("kerberos.principal: _HOST"))?;
    let hints = AddrInfoHints { flags: libc::AI_CANONNAME, ..AddrInfoHints::default() };
    let found = dns_lookup::getaddrinfo(Some(&host), None, Some(hints)).ok();
    let full = found.and_then(|mut found| found.next()?.ok()?.canonname);
    Ok(principal.replace("/_HOST", &format!("/{}", full.unwrap_or(host).to_lowercase())))
}

fn failure(error: libgssapi::error::Error) -> Error {
    Error::outage(explain(format_args!("Kerberos: {error}")))
}

/// Adds what to do to a message that may tell of a failure of Kerberos, ours or a server's.
pub fn explain(message: impl Display) -> String {
    let message = message
        .to_string()
        .replace("Unspecified GSS failure.  Minor code may provide more information", "failed")
        .replace(" (Success)", "");
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let advice = if says(&["Clock skew", "not yet valid"]) {
        "the clocks of this machine, the KDC and the server must agree within a few minutes".to_owned()
    } else if says(&["Ticket expired", "credential has expired", "No Kerberos credentials", "No credentials"]) {
        let failure = lock(&LOGIN_FAILURE).as_ref().map(Error::to_string);
        failure.unwrap_or_else(|| "run `kinit`, or set kerberos.principal and kerberos.keytab".to_owned())
    } else if says(&["not found in Kerberos database"]) && says(&["Server "]) {
        "the server's principal is wrong, or its address does not name the host in it".to_owned()
    } else if says(&["GSS initiate failed", "invalid credentials with SASL mechanism GSSAPI"]) {
        // Java's servers keep the reason to their own log.
        "the server refuses the ticket: its principal is another, or there is clock skew between it and this machine"
            .to_owned()
    } else {
        return message;
    };
    format!("{message}; {advice}")
}
