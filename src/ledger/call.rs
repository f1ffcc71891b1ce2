//! One request's identity, and what makes repeating it safe.

use super::admission::Permit;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::secrets::TOKEN_PREFIX;
use crate::domain::team::Caller;
use crate::domain::text::check_format;
use crate::store::replies::Key;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use std::sync::{Arc, Mutex};

/// A file being received. Reading it blocks.
pub type Upload = Box<dyn std::io::Read + Send>;

pub struct Call {
    pub caller: Caller,
    pub idempotency_key: Option<String>,
    /// Tells a repeat from another request under the same key.
    pub request_digest: i64,
    pub traceparent: Option<String>,
    pub upload: Mutex<Option<Upload>>,
    pub(super) bearer: String,
    /// Shared by all the calls of one request, so that a wait in any of them gives it back.
    pub(super) permit: Arc<Mutex<Option<Permit>>>,
}

pub fn random_secret() -> String {
    format!("{TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

impl Call {
    pub(super) fn new(caller: Caller, bearer: &str) -> Call {
        Call {
            caller,
            idempotency_key: None,
            request_digest: 0,
            traceparent: None,
            upload: Mutex::default(),
            bearer: bearer.into(),
            permit: Arc::default(),
        }
    }

    /// A further call by the same caller, for a door that makes several in one request.
    pub fn another(&self) -> Call {
        Call {
            traceparent: self.traceparent.clone(),
            permit: self.permit.clone(),
            ..Call::new(self.caller.clone(), &self.bearer)
        }
    }

    pub fn take_upload(&self) -> Upload {
        self.upload.lock().unwrap().take().unwrap_or_else(|| Box::new(std::io::empty()))
    }

    /// For a request that goes on to wait or to stream, and so no longer counts as work under way.
    pub fn give_back_permit(&self) {
        *self.permit.lock().unwrap() = None;
        crate::heavy::give_back_turn();
    }

    /// Takes the key quoted or bare.
    pub fn set_idempotency_key(&mut self, key: &str) -> Result<()> {
        let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key);
        if key.is_empty() || check_format("line", key).is_err() {
            return Err(Refusal::invalid("An Idempotency-Key must be one line of 1 to 256 characters."));
        }
        self.idempotency_key = Some(key.into());
        Ok(())
    }

    /// An invalid one is ignored, as W3C Trace Context asks.
    pub fn set_traceparent(&mut self, header: &str) {
        let is_hex = |part: &str, length| {
            part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|byte| byte != b'0');
        if let [version, trace, parent, flags] = header.split('-').collect::<Vec<_>>()[..]
            && is_hex(version, 2)
            && version != "ff"
            && is_id(trace, 32)
            && is_id(parent, 16)
            && is_hex(flags, 2)
        {
            self.traceparent = Some(header.into());
        }
    }

    pub fn key(&self) -> Option<Key> {
        let seat = &self.caller.seat;
        let parts = [&seat.token_id, seat.instance.as_deref().unwrap_or_default(), self.idempotency_key.as_ref()?];
        let id = *Sha256::digest(parts.join("\0")).first_chunk().expect("SHA-256 has 32 bytes");
        Some(Key { id: uuid::Uuid::from_bytes(id), request_digest: self.request_digest })
    }

    /// A secret that a repeat of this call can make again, and that nobody can work out from the database.
    pub fn derive_secret(&self, for_id: &str) -> String {
        let Some(key) = &self.idempotency_key else { return random_secret() };
        let mac = Hmac::<Sha256>::new_from_slice(self.bearer.as_bytes()).expect("HMAC takes any key");
        format!(
            "{TOKEN_PREFIX}{}",
            URL_SAFE_NO_PAD.encode(mac.chain_update(for_id).chain_update(key).finalize().into_bytes())
        )
    }
}
