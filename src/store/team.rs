//! Roles, tokens and scopes.

use super::schema::FORMAT;
use super::{Result, documents, tags};
use crate::domain::Time;
use crate::domain::names::{Project, RoleName};
use crate::domain::scope::Scope;
use crate::domain::team::{Role, ScopeKind, Team, Token, ToolMeaning};
use crate::domain::visibility::Visibility;
use crate::to_json;
use sqlx::PgConnection;
use std::collections::HashMap;

pub async fn ledger_id(db: &mut PgConnection) -> Result<uuid::Uuid> {
    sqlx::query_scalar("select id from taskledger.ledger_state").fetch_one(db).await
}

/// Every request rests on this, so a replica that the store has outgrown stops answering.
pub async fn revision(db: &mut PgConnection) -> Result<i64> {
    let sql = "select team_revision from taskledger.ledger_state where taskledger.require_format($1)";
    sqlx::query_scalar(sql).bind(FORMAT).fetch_one(db).await
}

/// Makes a new revision of the team, in which the row that `kind` and `name` stand for has changed.
async fn note_change(db: &mut PgConnection, kind: &str, name: &str) -> Result<()> {
    let sql =
        "with revised as (update taskledger.ledger_state set team_revision = team_revision + 1 returning team_revision)
        insert into taskledger.team_change (revision, kind, name) select team_revision, $1, $2 from revised
        on conflict (kind, name) do update set revision = excluded.revision";
    sqlx::query(sql).bind(kind).bind(name).execute(db).await.map(drop)
}

// The kinds of change. A scope's is that of its layer, and tools change by the project.
const ROLE: &str = "role";
const TOKEN: &str = "token";
const TOOLS: &str = "tools";

#[derive(sqlx::FromRow)]
struct TeamRows {
    team_revision: i64,
    changed: Vec<(String, String)>,
    roles: Vec<(RoleName, String, Option<String>)>,
    tokens: Vec<(String, String, Vec<u8>)>,
    scopes: Vec<(String, String, String, Project)>,
    tools: Vec<(Project, String, String)>,
}

/// Reads only what has changed since `known`, if there is one. One statement, so that the rows and the revision agree.
pub async fn load(db: &mut PgConnection, known: Option<&Team>) -> Result<Team> {
    const WHOLE: &str =
        "select team_revision, array(select (kind, name) from taskledger.team_change limit 0) as changed,
            array(select (name, doc, gate_secret) from taskledger.role) as roles,
            array(select (id, doc, sha256) from taskledger.token) as tokens,
            array(select (kind, name, doc, project) from taskledger.scope) as scopes,
            array(select (project, name, doc) from taskledger.tool) as tools
        from taskledger.ledger_state";
    const CHANGED: &str =
        "with changed as (select kind, name from taskledger.team_change where revision > $1 order by revision)
        select team_revision, array(select (kind, name) from changed) as changed,
            array(select (name, doc, gate_secret) from taskledger.role
                where name = any(array(select name from changed where kind = 'role'))) as roles,
            array(select (id, doc, sha256) from taskledger.token
                where id = any(array(select name from changed where kind = 'token'))) as tokens,
            array(select (kind, name, doc, project) from taskledger.scope join changed using (kind, name)) as scopes,
            array(select (project, name, doc) from taskledger.tool
                where project = any(array(select name from changed where kind = 'tools'))) as tools
        from taskledger.ledger_state";
    let query = match known {
        Some(team) => sqlx::query_as(CHANGED).bind(team.revision),
        None => sqlx::query_as(WHOLE),
    };
    let rows: TeamRows = query.fetch_one(db).await?;
    let mut team = Team { revision: rows.team_revision, ..known.cloned().unwrap_or_default() };
    rows.changed.iter().for_each(|(kind, name)| forget(&mut team, kind, name));
    take_in(&mut team, rows);
    Ok(team)
}

fn forget(team: &mut Team, kind: &str, name: &str) {
    match (kind, kind.parse::<ScopeKind>()) {
        (_, Ok(layer)) => {
            team.scopes.remove(&(layer, name.to_owned()));
            team.scope_projects.remove(&(layer, name.to_owned()));
        }
        (ROLE, _) => {
            team.roles.remove(&RoleName::from(name));
            team.gate_secrets.remove(&RoleName::from(name));
        }
        // Its secret's hash stays, and leads to no token.
        (TOKEN, _) => drop(team.tokens.remove(name)),
        _ => drop(team.tools.remove(&Project::from(name))),
    }
}

/// A damaged row grants nothing, and costs the others nothing.
fn take_in(team: &mut Team, rows: TeamRows) {
    for (name, doc, gate_secret) in rows.roles {
        let Ok(mut role) = documents::decode::<Role>("role", &name, &doc) else { continue };
        role.project = Some(role.project().clone());
        team.gate_secrets.extend(gate_secret.map(|secret| (name.clone(), secret)));
        team.roles.insert(name, role);
    }
    for (id, doc, sha256) in rows.tokens {
        let Ok(token) = documents::decode("token", &id, &doc) else { continue };
        team.token_ids.insert(sha256, id.clone());
        team.tokens.insert(id, token);
    }
    for (kind, name, doc, project) in rows.scopes {
        let scope = documents::decode("scope", &name, &doc).unwrap_or_else(|_| Scope::default().denying(&["*".into()]));
        let key = (kind.parse().expect("the table checks its kinds"), name);
        team.scope_projects.insert(key.clone(), project);
        team.scopes.insert(key, scope);
    }
    for (project, name, doc) in rows.tools {
        let meaning = documents::decode("tool", &name, &doc).ok();
        team.tools.entry(project).or_default().extend(meaning.map(|meaning| (name, meaning)));
    }
}

/// As `team` has it.
pub async fn put_role(db: &mut PgConnection, name: &RoleName, team: &Team) -> Result<()> {
    note_change(db, ROLE, name).await?;
    let sql = "insert into taskledger.role (name, doc, visible_tag, gate_secret) values ($1, $2, $3, $4)
        on conflict (name) do update set doc = $2, visible_tag = $3, gate_secret = $4";
    let visible_tag = tags::visible(&Visibility::of(name, team));
    let query = sqlx::query(sql).bind(name).bind(to_json(team.role(name))).bind(visible_tag);
    query.bind(team.gate_secrets.get(name)).execute(db).await.map(drop)
}

pub async fn delete_role(db: &mut PgConnection, name: &RoleName) -> Result<()> {
    note_change(db, ROLE, name).await?;
    sqlx::query("delete from taskledger.role where name = $1").bind(name).execute(db).await.map(drop)
}

pub async fn add_token(db: &mut PgConnection, token: &Token, sha256: &[u8]) -> Result<()> {
    note_change(db, TOKEN, &token.id).await?;
    let query = sqlx::query("insert into taskledger.token values ($1, $2, $3, $4)");
    query.bind(&token.id).bind(&token.role).bind(sha256).bind(to_json(token)).execute(db).await.map(drop)
}

/// A row that another replica is writing is passed over, since that one has seen the token too.
pub async fn note_sightings(db: &mut PgConnection, sightings: HashMap<String, Time>) -> Result<()> {
    let sql = "update taskledger.token set last_seen = greatest(last_seen, seen.at) from unnest($1::text[], $2::timestamptz[]) seen(id, at)
        where token.id = seen.id and token.id = any(array(select id from taskledger.token where id = any($1) for update skip locked))";
    let (ids, times): (Vec<_>, Vec<_>) = sightings.into_iter().unzip();
    sqlx::query(sql).bind(ids).bind(times).execute(db).await.map(drop)
}

/// When each of these tokens was last used.
pub async fn token_sightings(db: &mut PgConnection, ids: &[&String]) -> Result<HashMap<String, Time>> {
    let query =
        sqlx::query_as("select id, last_seen from taskledger.token where id = any($1) and last_seen is not null");
    Ok(query.bind(ids).fetch_all(db).await?.into_iter().collect())
}

/// The same for any of each role's tokens.
pub async fn role_sightings(db: &mut PgConnection, roles: &[&RoleName]) -> Result<HashMap<RoleName, Time>> {
    let sql = "select name, at from unnest($1::text[]) name, lateral (select max(last_seen) as at from taskledger.token where role = name) seen
        where at is not null";
    Ok(sqlx::query_as(sql).bind(roles).fetch_all(db).await?.into_iter().collect())
}

pub async fn delete_token(db: &mut PgConnection, id: &str) -> Result<bool> {
    note_change(db, TOKEN, id).await?;
    Ok(sqlx::query("delete from taskledger.token where id = $1").bind(id).execute(db).await?.rows_affected() > 0)
}

pub async fn put_scope(
    db: &mut PgConnection,
    kind: ScopeKind,
    name: &str,
    scope: &Scope,
    project: &Project,
) -> Result<()> {
    note_change(db, kind.into(), name).await?;
    let sql = "insert into taskledger.scope (kind, name, doc, project) values ($1, $2, $3, $4)
        on conflict (kind, name) do update set doc = $3, project = $4";
    sqlx::query(sql).bind(<&str>::from(kind)).bind(name).bind(to_json(scope)).bind(project).execute(db).await.map(drop)
}

pub async fn put_tool(db: &mut PgConnection, project: &Project, name: &str, meaning: &ToolMeaning) -> Result<()> {
    note_change(db, TOOLS, project).await?;
    let sql = "insert into taskledger.tool values ($1, $2, $3) on conflict (project, name) do update set doc = $3";
    sqlx::query(sql).bind(project).bind(name).bind(to_json(meaning)).execute(db).await.map(drop)
}

pub async fn delete_scope(db: &mut PgConnection, kind: ScopeKind, name: &str) -> Result<bool> {
    note_change(db, kind.into(), name).await?;
    let query = sqlx::query("delete from taskledger.scope where (kind, name) = ($1, $2)");
    Ok(query.bind(<&str>::from(kind)).bind(name).execute(db).await?.rows_affected() > 0)
}
