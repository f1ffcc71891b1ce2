//! Board sessions, and the one-time links that start them.

use super::Result;
use crate::domain::Time;
use sqlx::PgConnection;

pub async fn add(
    db: &mut PgConnection,
    sha256: &[u8],
    token_sha256: &[u8],
    is_link: bool,
    now: Time,
    expires_at: Time,
) -> Result<()> {
    let sql = "with expired as (delete from taskledger.board_session where expires_at < $5) insert into taskledger.board_session values ($1, $2, $3, $4)";
    sqlx::query(sql)
        .bind(sha256)
        .bind(token_sha256)
        .bind(is_link)
        .bind(expires_at)
        .bind(now)
        .execute(db)
        .await
        .map(drop)
}

/// The hash of the token that the session stands for.
pub async fn find(db: &mut PgConnection, sha256: &[u8], now: Time) -> Result<Option<Vec<u8>>> {
    let sql = "select token_sha256 from taskledger.board_session where sha256 = $1 and not is_link and expires_at > $2";
    sqlx::query_scalar(sql).bind(sha256).bind(now).fetch_optional(db).await
}

/// Deletes a session or a link. Gives its token's hash if it was still good.
pub async fn take(db: &mut PgConnection, sha256: &[u8], is_link: bool, now: Time) -> Result<Option<Vec<u8>>> {
    let sql = "with taken as (delete from taskledger.board_session where sha256 = $1 and is_link = $2 returning *) select token_sha256 from taken where expires_at > $3";
    sqlx::query_scalar(sql).bind(sha256).bind(is_link).bind(now).fetch_optional(db).await
}
