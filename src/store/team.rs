//! Roles, tokens and scopes.

use super::{Result, from_doc, to_doc};
use crate::domain::scope::Scope;
use crate::domain::team::{Role, ScopeKind, Team, Token};
use sqlx::PgConnection;
use std::collections::HashMap;

/// The team and its secrets, as of one revision.
#[derive(Debug, Clone, Default)]
pub struct Roster {
    pub revision: i64,
    pub team: Team,
    /// Token ids by the SHA-256 of their secret.
    pub token_ids: HashMap<Vec<u8>, String>,
    pub gate_secrets: HashMap<String, String>,
}

pub async fn revision(db: &mut PgConnection) -> Result<i64> {
    sqlx::query_scalar("select team_revision from ledger").fetch_one(db).await
}

pub async fn bump_revision(db: &mut PgConnection) -> Result<()> {
    sqlx::query("update ledger set team_revision = team_revision + 1").execute(db).await.map(drop)
}

/// One statement, so that the rows and the revision agree.
pub async fn load(db: &mut PgConnection) -> Result<Roster> {
    let sql = "select team_revision, items.* from ledger, (
            select 'role', name, doc, gate_secret, null::bytea from role
            union all select 'token', id, doc, null, sha256 from token
            union all select kind, name, doc, null, null from scope
        ) items";
    type Row = (i64, String, String, String, Option<String>, Option<Vec<u8>>);
    let mut roster = Roster::default();
    for (revision, kind, name, doc, gate_secret, sha256) in sqlx::query_as::<_, Row>(sql).fetch_all(db).await? {
        roster.revision = revision;
        roster.gate_secrets.extend(gate_secret.map(|secret| (name.clone(), secret)));
        roster.token_ids.extend(sha256.map(|sha256| (sha256, name.clone())));
        match kind.as_str() {
            "role" => roster.team.roles.extend([(name, from_doc(&doc)?)]),
            "token" => roster.team.tokens.extend([(name, from_doc(&doc)?)]),
            kind => roster.team.scopes.extend([((from_doc(&to_doc(&kind))?, name), from_doc(&doc)?)]),
        }
    }
    Ok(roster)
}

pub async fn put_role(db: &mut PgConnection, name: &str, role: &Role, gate_secret: Option<&String>) -> Result<()> {
    let sql = "insert into role values ($1, $2, $3, $4) on conflict (name) do update set doc = $2, sees_all = $3, gate_secret = $4";
    sqlx::query(sql).bind(name).bind(to_doc(role)).bind(role.sees_all()).bind(gate_secret).execute(db).await.map(drop)
}

pub async fn delete_role(db: &mut PgConnection, name: &str) -> Result<()> {
    sqlx::query("delete from role where name = $1").bind(name).execute(db).await.map(drop)
}

pub async fn add_token(db: &mut PgConnection, token: &Token, sha256: &[u8]) -> Result<()> {
    let query = sqlx::query("insert into token values ($1, $2, $3, $4)");
    query.bind(&token.id).bind(&token.role).bind(sha256).bind(to_doc(token)).execute(db).await.map(drop)
}

pub async fn delete_token(db: &mut PgConnection, id: &str) -> Result<()> {
    sqlx::query("delete from token where id = $1").bind(id).execute(db).await.map(drop)
}

pub async fn put_scope(db: &mut PgConnection, kind: ScopeKind, name: &str, scope: &Scope) -> Result<()> {
    let query = sqlx::query("insert into scope values ($1, $2, $3) on conflict (kind, name) do update set doc = $3");
    query.bind(<&str>::from(kind)).bind(name).bind(to_doc(scope)).execute(db).await.map(drop)
}

pub async fn delete_scope(db: &mut PgConnection, kind: ScopeKind, name: &str) -> Result<bool> {
    let query = sqlx::query("delete from scope where (kind, name) = ($1, $2)");
    Ok(query.bind(<&str>::from(kind)).bind(name).execute(db).await?.rows_affected() > 0)
}
