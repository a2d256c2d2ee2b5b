//! The client's side of SASL's GSSAPI mechanism (RFC 4752), with the process's default credentials.
//!
//! The first step may ask the KDC, so it belongs on a thread that may block.

use landfall_core::error::{Error, Result};
use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL};
use libgssapi::util::Buf;

use super::config::Qop;
use super::failure;

/// Each security layer and its bit in the server's offer, the strongest first.
const LAYERS: [(Qop, u8); 3] = [(Qop::AuthConf, 4), (Qop::AuthInt, 2), (Qop::Auth, 1)];

pub struct Gssapi {
    context: ClientCtx,
    least: Qop,
    agreed: Option<Qop>,
}

impl Gssapi {
    /// `principal` is the server's: `service/host@REALM`, or `service/_HOST` for that service on `host`, whose full
    /// name and realm are then found as krb5.conf says. The strongest protection on offer is taken, if it is `least`.
    pub fn new(principal: &str, host: &str, least: Qop) -> Result<Self> {
        let name = match principal.split_once("/_HOST") {
            Some((service, _)) => Name::new(format!("{service}@{host}").as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE)),
            None => Name::new(principal.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL)),
        };
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG
            | CtxFlags::GSS_C_SEQUENCE_FLAG
            | CtxFlags::GSS_C_INTEG_FLAG
            | CtxFlags::GSS_C_CONF_FLAG;
        let context = ClientCtx::new(None, name.map_err(failure)?, flags, Some(GSS_MECH_KRB5));
        Ok(Self { context, least, agreed: None })
    }

    /// Answers a challenge; the first is empty. Every answer is to be sent, even an empty one and the last.
    pub fn step(&mut self, challenge: &[u8]) -> Result<Vec<u8>> {
        if !self.context.is_complete() {
            let token = self.context.step((!challenge.is_empty()).then_some(challenge), None).map_err(failure)?;
            return Ok(token.map(|token| token.to_vec()).unwrap_or_default());
        }
        let offer = self.unwrap(challenge)?.first().copied().unwrap_or_default();
        let strongest = LAYERS.into_iter().find(|(_, bit)| offer & bit != 0);
        let (qop, bit) = strongest.ok_or_else(|| Error::outage("the server offers no known `qop`"))?;
        if qop < self.least {
            return Err(Error::outage(format_args!("the server offers only {qop}, and `qop` asks for {}", self.least)));
        }
        self.agreed = Some(qop);
        // Three bytes give the size of the longest wrapped message that we take.
        let size = if qop == Qop::Auth { 0 } else { u8::MAX };
        Ok(self.context.wrap(false, &[bit, size, size, size]).map_err(failure)?.to_vec())
    }

    /// `None` until the last step. Above `Auth`, all further messages must be wrapped.
    pub fn agreed(&self) -> Option<Qop> {
        self.agreed
    }

    pub fn wrap(&mut self, message: &[u8]) -> Result<Buf> {
        self.context.wrap(self.agreed == Some(Qop::AuthConf), message).map_err(failure)
    }

    pub fn unwrap(&mut self, message: &[u8]) -> Result<Buf> {
        self.context.unwrap(message).map_err(failure)
    }
}
