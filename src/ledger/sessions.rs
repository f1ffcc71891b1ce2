//! Signing in to the board. A session stands for a token, so it ends when that token does.

use super::{Call, Ledger, random_secret, unauthenticated};
use crate::domain::Time;
use crate::domain::refusal::Result;
use crate::store::sessions::Session;
use crate::store::{self, Exclusion};
use chrono::TimeDelta;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;

pub const SESSION_TIME: TimeDelta = TimeDelta::days(7);
pub const LINK_TIME: TimeDelta = TimeDelta::minutes(10);

/// Gives the code of a link that signs the caller in once.
pub async fn add_link(db: &mut PgConnection, call: &Call, now: Time) -> Result<String> {
    let code = random_secret();
    let link = Session { token_sha256: Sha256::digest(&call.bearer).to_vec(), link_sha256: None };
    store::sessions::add(db, &Sha256::digest(&code), &link, true, now, now + LINK_TIME).await?;
    Ok(code)
}

/// Gives the session's secret.
pub async fn sign_in_with_token(ledger: &Ledger, token: &str) -> Result<String> {
    ledger.authenticate(Some(token), None).await?;
    begin(ledger, Session { token_sha256: Sha256::digest(token).to_vec(), link_sha256: None }).await
}

/// The link is used up only when the session's cookie comes back. So a chat's preview, which keeps no cookies, leaves it good.
pub async fn sign_in_with_link(ledger: &Ledger, code: &str) -> Result<String> {
    let link_sha256 = Sha256::digest(code).to_vec();
    let link = find(ledger, &link_sha256, true).await?;
    begin(ledger, Session { link_sha256: Some(link_sha256), ..link }).await
}

/// Also gives what the session's forms must carry. Another site cannot know it, and it is the same for each session
/// of one token, so that signing in again leaves the forms in other tabs good.
pub async fn resume(ledger: &Ledger, secret: &str) -> Result<(Call, String)> {
    let sha256 = Sha256::digest(secret);
    let mut session = find(ledger, &sha256, false).await?;
    if let Some(link_sha256) = &session.link_sha256 {
        let mut db = transaction(ledger).await?;
        store::sessions::use_link(&mut db, &sha256, link_sha256, ledger.now()).await?;
        db.commit().await?;
        session = find(ledger, &sha256, false).await?;
    }
    if session.link_sha256.is_some() {
        return Err(unauthenticated());
    }
    let csrf_token = hex::encode(&Sha256::new_with_prefix("csrf").chain_update(&session.token_sha256).finalize()[..16]);
    Ok((Call::new(ledger.caller_with(&session.token_sha256, None).await?, secret), csrf_token))
}

pub async fn sign_out(ledger: &Ledger, secret: &str) -> Result<()> {
    let mut db = transaction(ledger).await?;
    store::sessions::remove(&mut db, &Sha256::digest(secret)).await?;
    Ok(db.commit().await?)
}

async fn find(ledger: &Ledger, sha256: &[u8], is_link: bool) -> Result<Session> {
    store::sessions::find(&mut *ledger.reader().await?, sha256, is_link, ledger.now())
        .await?
        .ok_or_else(unauthenticated)
}

async fn begin(ledger: &Ledger, session: Session) -> Result<String> {
    let secret = random_secret();
    let now = ledger.now();
    let mut db = transaction(ledger).await?;
    store::sessions::add(&mut db, &Sha256::digest(&secret), &session, false, now, now + SESSION_TIME).await?;
    db.commit().await?;
    Ok(secret)
}

async fn transaction(ledger: &Ledger) -> sqlx::Result<sqlx::PgTransaction<'static>> {
    ledger.readers.begin_with(store::begin_statement(Exclusion::Nobody)).await
}
