//! One request's identity, and what makes repeating it safe.

use super::Ledger;
use super::admission::Permit;
use super::directory::unauthenticated;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::team::Caller;
use crate::domain::text::check_format;
use crate::store::replies::{Key, Stored};
use crate::store::{self, Lock};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use std::sync::Mutex;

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
    pub(super) permit: Mutex<Option<Permit>>,
}

pub fn random_secret() -> String {
    format!("tl_{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

impl Call {
    pub(super) fn new(caller: Caller, bearer: &str) -> Call {
        let (upload, permit) = Default::default();
        Call {
            caller,
            idempotency_key: None,
            request_digest: 0,
            traceparent: None,
            upload,
            bearer: bearer.into(),
            permit,
        }
    }

    /// A further call by the same caller, for a door that makes several in one request.
    pub fn another(&self) -> Call {
        Call { traceparent: self.traceparent.clone(), ..Call::new(self.caller.clone(), &self.bearer) }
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

    pub(super) fn key(&self) -> Option<Key> {
        let seat = &self.caller.seat;
        let parts = [&seat.token_id, seat.instance.as_deref().unwrap_or_default(), self.idempotency_key.as_ref()?];
        let id = *Sha256::digest(parts.join("\0")).first_chunk().expect("SHA-256 has 32 bytes");
        Some(Key { id: uuid::Uuid::from_bytes(id), request_digest: self.request_digest })
    }

    /// A secret that a repeat of this call can make again, and that nobody can work out from the database.
    pub(super) fn derive_secret(&self, for_id: &str) -> String {
        let Some(key) = &self.idempotency_key else { return random_secret() };
        let mac = Hmac::<Sha256>::new_from_slice(self.bearer.as_bytes()).expect("HMAC takes any key");
        format!("tl_{}", URL_SAFE_NO_PAD.encode(mac.chain_update(for_id).chain_update(key).finalize().into_bytes()))
    }
}

/// The first answer, if `key` has been used.
pub(super) fn replay<T: DeserializeOwned>(key: Option<Key>, stored: &[Stored]) -> Option<Result<T>> {
    let key = key?;
    let first = stored.iter().find(|stored| stored.key.id == key.id)?;
    let repeat = (first.key == key).then(|| serde_json::from_str(&first.doc).ok()).flatten();
    Some(repeat.ok_or_else(|| {
        Code::IdempotencyMismatch.because("This Idempotency-Key was used for another request. Use a new key for each.")
    }))
}

pub(super) fn stored(key: Key, reply: &impl Serialize) -> Stored {
    Stored { key, doc: crate::to_json(reply) }
}

/// A write to something other than a task, under way.
pub(super) struct Write {
    transaction: sqlx::PgTransaction<'static>,
    key: Option<Key>,
    pub now: crate::domain::Time,
}

/// Begins a [`Write`] that runs alone, or returns from the function with the first answer if the key has been used.
macro_rules! begin_write {
    ($ledger:expr, $call:expr) => {
        begin_write!($ledger, $call, $call.key())
    };
    ($ledger:expr, $call:expr, $key:expr) => {
        match $ledger.begin_or_replay($call, $key).await? {
            Ok(write) => write,
            Err(first_answer) => return Ok(first_answer),
        }
    };
}
pub(super) use begin_write;

impl Ledger {
    pub(super) async fn begin_or_replay<T: DeserializeOwned>(
        &self,
        call: &Call,
        key: Option<Key>,
    ) -> Result<Result<Write, T>> {
        let mut transaction = self.readers.begin_with(Lock::Alone.statement()).await?;
        self.recent.expect_new_epoch();
        let snapshot = store::snapshot::of_keys(&mut transaction, key.as_slice()).await?;
        let moment = snapshot.moment;
        let now = self.settings.clock.shifted(moment.now());
        // The token may have been revoked since, as during a slow upload.
        let roster = self.roster_at(&mut transaction, moment.team_revision, moment.asked).await?;
        roster.team.caller_in(&call.caller.seat, now).ok_or_else(unauthenticated)?;
        Ok(match replay(key, &snapshot.replies) {
            Some(first_answer) => Err(first_answer?),
            None => Ok(Write { transaction, key, now }),
        })
    }
}

impl Write {
    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }

    pub async fn commit<T: Serialize>(mut self, reply: T) -> Result<T> {
        if let Some(key) = self.key {
            store::replies::keep(&mut self.transaction, &stored(key, &reply), self.now).await?;
        }
        self.transaction.commit().await?;
        Ok(reply)
    }
}
