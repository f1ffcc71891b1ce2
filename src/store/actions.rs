//! Side effects that must happen once in a whole project.

use super::Result;
use super::changes::TaskChange;
use crate::domain::event::Change;
use crate::domain::names::Project;
use crate::domain::record::Outcome;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use std::collections::HashMap;

fn hashed(key: &str) -> Vec<u8> {
    Sha256::digest(key).to_vec()
}

pub(super) fn may_differ(change: &TaskChange) -> bool {
    let mut changes = change.events.iter().map(|(event, _)| &event.change);
    changes.any(|change| matches!(change, Change::ActionBegun { .. } | Change::ActionFinished { .. }))
}

pub(super) async fn sync(db: &mut PgConnection, change: &TaskChange) -> Result<()> {
    let begin = "insert into taskledger.shared_action (key_sha256, task_id, outcome, project) values ($1, $2, $3, $4)
        on conflict (key_sha256, project) do update set task_id = $2, outcome = $3";
    let settle = "update taskledger.shared_action set outcome = $3
        where key_sha256 = $1 and (task_id = $2 or project = $4) and outcome <> 'done'";
    for (event, _) in &change.events {
        let on = |sql: &'static str, key: &str, outcome: Outcome| {
            sqlx::query(sql).bind(hashed(key)).bind(&event.task_id).bind(outcome.to_string())
        };
        let query = match &event.change {
            Change::ActionBegun { key, project: Some(project), .. } => on(begin, key, Outcome::Unknown).bind(project),
            Change::ActionFinished { key, outcome, project, .. } => on(settle, key, *outcome).bind(project),
            _ => continue,
        };
        query.execute(&mut *db).await?;
    }
    Ok(())
}

/// How the latest try ended, in each project that has used the key.
pub async fn outcomes(db: &mut PgConnection, key: &str) -> Result<HashMap<Project, Outcome>> {
    let query = sqlx::query_as("select project, outcome from taskledger.shared_action where key_sha256 = $1");
    let rows: Vec<(Project, String)> = query.bind(hashed(key)).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(project, outcome)| (project, outcome.parse().unwrap_or(Outcome::Unknown))).collect())
}
