//! The tags that tasks are found by.

use super::Result;
use super::changes::TaskChange;
use super::parameters::column;
use crate::domain::event::{Change, Event};
use crate::domain::evidence::commit_prefix;
use crate::domain::names::{Project, RoleName, TaskId};
use crate::domain::task::Task;
use crate::domain::team::Team;
use crate::domain::visibility::{Sight, Visibility};
use sqlx::PgConnection;

/// The tag that every task has.
pub(super) const ALL: &str = "";
/// The tag that no task has.
const NONE: &str = "none";
pub(super) const HEIR_PREFIX: &str = "heir:";
pub(super) const COMMIT_PREFIX: &str = "commit:";
pub(super) const FOLLOWS_PREFIX: &str = "follows:";

/// [`Visibility::admits`] for SQL: a caller sees exactly the tasks that have this tag.
pub(super) fn visible(visibility: &Visibility) -> String {
    of_sight(&visibility.sight())
}

pub(super) fn of_sight(sight: &Sight) -> String {
    match sight {
        Sight::All => ALL.into(),
        Sight::Project(name) => project(name),
        Sight::TasksOf(name) => role(name),
        Sight::Nothing => NONE.into(),
    }
}

pub(super) fn role(name: &RoleName) -> String {
    format!("role:{name}")
}

pub(super) fn project(name: &Project) -> String {
    format!("project:{name}")
}

pub(super) fn of_projects(task: &Task, team: &Team) -> Vec<String> {
    team.projects_of(&task.participants).into_iter().map(project).collect()
}

/// For the commits that an event names, and the tasks that it copies from. Each has the event's number, so that naming
/// one again makes another tag.
pub(super) fn of_event(event: &Event) -> Vec<String> {
    let seq = event.seq;
    let mut tags: Vec<_> =
        event.commits().iter().map(|hash| format!("{COMMIT_PREFIX}{}#{seq}", commit_prefix(hash))).collect();
    if let Change::Created(charter) | Change::Amended { charter, .. } = &event.change {
        tags.extend(
            charter.terms.parent.iter().chain(&charter.terms.follows).map(|id| format!("{HEIR_PREFIX}{id}#{seq}")),
        );
    }
    tags
}

pub(super) fn label(key: &str, value: &str) -> String {
    format!("label:{key}={value}")
}

pub(super) fn follows(task_id: &TaskId) -> String {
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
pub(super) fn gained(change: &TaskChange, team: &Team) -> Vec<String> {
    let before = change.old();
    let after = &change.after;
    let mut tags = terms_only_in(after, before);
    if before.is_none() {
        tags.push(ALL.into());
    }
    let newcomers = &after.participants[before.map_or(0, |task| task.participants.len())..];
    if !newcomers.is_empty() {
        let had = before.map(|task| of_projects(task, team)).unwrap_or_default();
        tags.extend(of_projects(after, team).into_iter().filter(|tag| !had.contains(tag)));
        tags.extend(newcomers.iter().map(role));
    }
    tags.extend(change.events.iter().flat_map(|(event, _)| of_event(event)));
    tags.sort_unstable();
    tags.dedup();
    tags
}

pub(super) fn lost(change: &TaskChange, team: &Team) -> Vec<String> {
    let Some(before) = change.old() else { return vec![] };
    let mut lost = terms_only_in(before, Some(&change.after));
    if before.participants != change.after.participants {
        let kept = of_projects(&change.after, team);
        lost.extend(of_projects(before, team).into_iter().filter(|tag| !kept.contains(tag)));
    }
    lost
}

pub(super) async fn remove(db: &mut PgConnection, task: &Task, tags: Vec<String>) -> Result<()> {
    let query = sqlx::query("delete from taskledger.tag where tag = any($1) and created_at = $2 and task_id = $3");
    query.bind(tags).bind(task.created_at).bind(&task.id).execute(db).await.map(drop)
}

/// For tags that may be stored already.
pub(super) async fn add(db: &mut PgConnection, tags: &[(String, &Task)]) -> Result<()> {
    let sql = "insert into taskledger.tag (tag, created_at, task_id)
        select * from unnest($1::text[], $2::timestamptz[], $3::text[]) on conflict do nothing";
    let query =
        sqlx::query(sql).bind(column(tags, |(tag, _)| tag.as_str())).bind(column(tags, |(_, task)| task.created_at));
    query.bind(column(tags, |(_, task)| &task.id)).execute(db).await.map(drop)
}
