//! Signing in to the board. A session stands for a token, so it ends when that token does.

use super::{Call, Ledger, random_secret, unauthenticated};
use crate::domain::Time;
use crate::domain::refusal::Result;
use crate::store::{self, Exclusion};
use chrono::TimeDelta;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;

pub const SESSION_TIME: TimeDelta = TimeDelta::days(7);
pub const LINK_TIME: TimeDelta = TimeDelta::minutes(10);

/// Gives the code of a link that signs the caller in once.
pub async fn add_link(db: &mut PgConnection, call: &Call, now: Time) -> Result<String> {
    let code = random_secret();
    store::sessions::add(db, &Sha256::digest(&code), &Sha256::digest(&call.bearer), true, now, now + LINK_TIME).await?;
    Ok(code)
}

/// Gives the session's secret.
pub async fn sign_in_with_token(ledger: &Ledger, token: &str) -> Result<String> {
    ledger.authenticate(Some(token), None).await?;
    begin(ledger, &Sha256::digest(token)).await
}

pub async fn sign_in_with_link(ledger: &Ledger, code: &str) -> Result<String> {
    let token_hash = take(ledger, code, true).await?;
    begin(ledger, &token_hash.ok_or_else(unauthenticated)?).await
}

pub async fn resume(ledger: &Ledger, secret: &str) -> Result<Call> {
    let token_hash = store::sessions::find(&mut *ledger.reader().await?, &Sha256::digest(secret), ledger.now()).await?;
    Ok(Call::new(ledger.caller_with(&token_hash.ok_or_else(unauthenticated)?, None).await?, secret))
}

pub async fn sign_out(ledger: &Ledger, secret: &str) -> Result<()> {
    take(ledger, secret, false).await.map(drop)
}

async fn begin(ledger: &Ledger, token_hash: &[u8]) -> Result<String> {
    let secret = random_secret();
    let now = ledger.now();
    let mut db = ledger.readers.begin_with(store::begin_statement(Exclusion::Nobody)).await?;
    store::sessions::add(&mut db, &Sha256::digest(&secret), token_hash, false, now, now + SESSION_TIME).await?;
    db.commit().await?;
    Ok(secret)
}

async fn take(ledger: &Ledger, secret: &str, is_link: bool) -> Result<Option<Vec<u8>>> {
    let mut db = ledger.readers.begin_with(store::begin_statement(Exclusion::Nobody)).await?;
    let token_hash = store::sessions::take(&mut db, &Sha256::digest(secret), is_link, ledger.now()).await?;
    db.commit().await?;
    Ok(token_hash)
}
