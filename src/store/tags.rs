//! The tags that tasks are found by.

use super::Result;
use super::changes::TaskChange;
use crate::domain::evidence::commit_prefix;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::{State, Task};
use crate::domain::visibility::Visibility;
use sqlx::PgConnection;

/// The tag that every task has.
pub(super) const ALL: &str = "";
/// The tag that no task has.
const NONE: &str = "none";
pub(super) const CANCELED: &str = "canceled";
pub(super) const ROLE_PREFIX: &str = "role:";
pub(super) const COMMIT_PREFIX: &str = "commit:";
pub(super) const FOLLOWS_PREFIX: &str = "follows:";

/// [`Visibility::admits`] for SQL: a caller sees exactly the tasks that have this tag.
pub(super) fn visible(visibility: &Visibility) -> String {
    match visibility {
        Visibility::All => ALL.into(),
        Visibility::TasksOf(name) => role(name),
        Visibility::Nothing => NONE.into(),
    }
}

pub(super) fn role(name: &RoleName) -> String {
    format!("{ROLE_PREFIX}{name}")
}

/// With the event that names the commit, so that naming it again makes another tag.
fn commit(hash: &str, seq: u32) -> String {
    format!("{COMMIT_PREFIX}{}#{seq}", commit_prefix(hash))
}

/// The owner of a live task changes, and is found through the task's own row.
pub(super) fn ended(owner: &RoleName) -> String {
    format!("ended:{owner}")
}

pub(super) fn label(key: &str, value: &str) -> String {
    format!("label:{key}={value}")
}

fn follows(task_id: &TaskId) -> String {
    format!("{FOLLOWS_PREFIX}{task_id}")
}

/// The tags that an amendment can change, of which `task` has these and `other` has not.
fn terms_only_in(task: &Task, other: Option<&Task>) -> Vec<String> {
    let tags = |Task { terms, .. }: &Task| -> Vec<String> {
        terms.labels.iter().map(|(key, value)| label(key, value)).chain(terms.follows.as_ref().map(follows)).collect()
    };
    let others = other.map(tags).unwrap_or_default();
    tags(task).into_iter().filter(|tag| !others.contains(tag)).collect()
}

/// None of them is stored yet, which spares the write a lookup for each.
pub(super) fn gained(change: &TaskChange) -> Vec<String> {
    let before = change.old();
    let after = &change.after;
    let mut tags = terms_only_in(after, before);
    if before.is_none() {
        tags.push(ALL.into());
    }
    if after.has_ended() && !before.is_some_and(Task::has_ended) {
        tags.push(ended(&after.owner));
        if after.phase == State::Canceled {
            tags.push(CANCELED.into());
        }
    }
    tags.extend(after.participants[before.map_or(0, |task| task.participants.len())..].iter().map(role));
    for (event, _) in &change.events {
        tags.extend(event.commits().iter().map(|hash| commit(hash, event.seq)));
    }
    tags.sort_unstable();
    tags.dedup();
    tags
}

pub(super) fn lost(change: &TaskChange) -> Vec<String> {
    change.old().map(|before| terms_only_in(before, Some(&change.after))).unwrap_or_default()
}

pub(super) async fn drop_lost(db: &mut PgConnection, change: &TaskChange) -> Result<()> {
    let lost = lost(change);
    if !lost.is_empty() {
        let query = sqlx::query("delete from taskledger.tag where tag = any($1) and created_at = $2 and task_id = $3");
        query.bind(lost).bind(change.after.created_at).bind(&change.after.id).execute(db).await?;
    }
    Ok(())
}
