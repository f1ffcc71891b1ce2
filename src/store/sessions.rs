//! Board sessions, and the one-time links that start them.

use super::Result;
use super::parameters::named_query;
use crate::domain::Time;
use sqlx::PgConnection;

#[derive(sqlx::FromRow)]
pub struct Session {
    pub token_sha256: Vec<u8>,
    /// The link that it came from, until that has been used up.
    pub link_sha256: Option<Vec<u8>>,
}

pub async fn add(
    db: &mut PgConnection,
    sha256: &[u8],
    session: &Session,
    is_link: bool,
    now: Time,
    expires_at: Time,
) -> Result<()> {
    let query = named_query!(
        "with expired as (delete from taskledger.board_session where expires_at < $now)
        insert into taskledger.board_session (sha256, token_sha256, link_sha256, is_link, expires_at)
        values ($own, $token, $link, $is_link, $expires_at)",
        own = sha256,
        token = &session.token_sha256,
        link = &session.link_sha256,
        is_link = is_link,
        expires_at = expires_at,
        now = now,
    );
    query.execute(db).await.map(drop)
}

pub async fn find(db: &mut PgConnection, sha256: &[u8], is_link: bool, now: Time) -> Result<Option<Session>> {
    let sql = "select token_sha256, link_sha256 from taskledger.board_session where sha256 = $1 and is_link = $2 and expires_at > $3";
    sqlx::query_as(sql).bind(sha256).bind(is_link).bind(now).fetch_optional(db).await
}

/// Uses the link up for this session, if it is still good.
pub async fn use_link(db: &mut PgConnection, sha256: &[u8], link_sha256: &[u8], now: Time) -> Result<()> {
    let sql = "with used as (delete from taskledger.board_session where sha256 = $2 and expires_at > $3 returning 1)
        update taskledger.board_session set link_sha256 = null where sha256 = $1 and exists (select from used)";
    sqlx::query(sql).bind(sha256).bind(link_sha256).bind(now).execute(db).await.map(drop)
}

pub async fn remove(db: &mut PgConnection, sha256: &[u8]) -> Result<()> {
    sqlx::query("delete from taskledger.board_session where sha256 = $1").bind(sha256).execute(db).await.map(drop)
}
