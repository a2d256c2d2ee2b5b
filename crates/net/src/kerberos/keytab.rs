//! One login from a keytab, through GSSAPI's credential stores, which the libgssapi crate has no safe call for.
//!
//! GSSAPI could refresh a cache by itself, but it hides why that fails until the ticket has expired, and then too.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use landfall_core::error::{Error, Result};
use libgssapi::error::MajorFlags;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL};
use libgssapi_sys as sys;

use super::explain;

pub const CACHE: &str = "MEMORY:landfall";

/// Puts a new ticket into `CACHE`, and returns its lifetime. A failure leaves the old one there.
pub fn log_in(principal: &str, keytab: &Path) -> Result<Duration> {
    // Only an empty cache makes GSSAPI ask the KDC, so each login has its own. That costs a few kilobytes for good.
    static LOGINS: AtomicU64 = AtomicU64::new(0);
    let path = keytab.display();
    std::fs::File::open(keytab)
        .map_err(|error| Error::setup(format_args!("kerberos.keytab: cannot read {path}: {error}")))?;
    let [keytab, scratch, cache] =
        [format!("FILE:{path}"), format!("{CACHE}-{}", LOGINS.load(Relaxed)), CACHE.to_owned()]
            .map(|name| CString::new(name).unwrap_or_default());
    let error = match acquire(principal, &keytab, &scratch, &cache) {
        Ok(seconds) => {
            LOGINS.fetch_add(1, Relaxed);
            return Ok(Duration::from_secs(seconds.into()));
        }
        Err(error) => error.to_string(),
    };
    // The library's own words are in brackets, after GSSAPI's, which say nothing.
    let cause = error.split_once(" (").map_or(&*error, |(_, cause)| cause.strip_suffix(')').unwrap_or(cause));
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.contains(phrase));
    let failed = format!("cannot log in to Kerberos as {principal}");
    Err(if says(&["No credentials", "No Kerberos credentials", "no suitable keys", "Key table"]) {
        Error::setup(format_args!("{failed}: {path} has no key for it; compare kerberos.principal with `klist -k`"))
    } else if says(&["Preauthentication failed", "Password incorrect", "integrity check failed"]) {
        Error::setup(format_args!("{failed}: {cause}; its key in {path} is not the one that the KDC has now"))
    } else if says(&["Cannot contact any KDC", "Resource temporarily unavailable"]) {
        Error::outage(format_args!("{failed}: {cause}"))
    } else {
        Error::setup(format_args!("{failed}: {}", explain(cause)))
    })
}

fn acquire(principal: &str, keytab: &CStr, scratch: &CStr, cache: &CStr) -> Result<u32, libgssapi::error::Error> {
    let entry = |key: &CStr, value: &CStr| sys::gss_key_value_element_desc { key: key.as_ptr(), value: value.as_ptr() };
    let store =
        |entries: &mut [_]| sys::gss_key_value_set_desc { count: entries.len() as u32, elements: entries.as_mut_ptr() };
    let oid =
        |bytes: &[u8]| sys::gss_OID_desc { length: bytes.len() as u32, elements: bytes.as_ptr().cast_mut().cast() };
    let (mut from, mut to) = ([entry(c"client_keytab", keytab), entry(c"ccache", scratch)], [entry(c"ccache", cache)]);
    let (from, to) = (store(&mut from), store(&mut to));
    let (mut name_type, mut kerberos) = (oid(&GSS_NT_KRB5_PRINCIPAL), oid(&GSS_MECH_KRB5));
    let mut mechanisms = sys::gss_OID_set_desc { count: 1, elements: &mut kerberos };
    let mut text = sys::gss_buffer_desc { length: principal.len(), value: principal.as_ptr().cast_mut().cast() };
    let (mut name, mut credential, mut seconds, mut minor) = (null_mut(), null_mut(), 0, 0);
    let (usage, for_ever) = (sys::GSS_C_INITIATE as sys::gss_cred_usage_t, sys::_GSS_C_INDEFINITE);
    // SAFETY: all that is pointed to outlives the calls, which only read it. What they make is released once, or is null.
    let major = unsafe {
        let mut major = sys::gss_import_name(&mut minor, &mut text, &mut name_type, &mut name);
        if major == sys::GSS_S_COMPLETE {
            major = sys::gss_acquire_cred_from(
                &mut minor,
                name,
                for_ever,
                &mut mechanisms,
                usage,
                &from,
                &mut credential,
                null_mut(),
                &mut seconds,
            );
        }
        if major == sys::GSS_S_COMPLETE {
            major =
                sys::gss_store_cred_into(&mut minor, credential, usage, null_mut(), 1, 0, &to, null_mut(), null_mut());
        }
        sys::gss_release_cred(&mut 0, &mut credential);
        sys::gss_release_name(&mut 0, &mut name);
        major
    };
    match major {
        sys::GSS_S_COMPLETE => Ok(seconds),
        _ => Err(libgssapi::error::Error { major: MajorFlags::from_bits_retain(major), minor }),
    }
}
