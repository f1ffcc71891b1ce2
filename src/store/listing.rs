//! Lists of tasks, and the tags that they are found by.

use super::changes::TaskChange;
use super::{Result, from_docs};
use crate::domain::Time;
use crate::domain::evidence::commit_prefix;
use crate::domain::task::{State, Task};
use sqlx::{PgConnection, Postgres, QueryBuilder};

/// The tag that every task has.
pub(super) const ALL: &str = "";
const CANCELED: &str = "canceled";

pub(super) fn role_tag(role: &str) -> String {
    format!("role:{role}")
}

pub(super) fn commit_tag(commit: &str) -> String {
    format!("commit:{}", commit_prefix(commit))
}

fn label_tag(key: &str, value: &str) -> String {
    format!("label:{key}={value}")
}

pub(super) fn follows_tag(task_id: &str) -> String {
    format!("follows:{task_id}")
}

/// The tags that an amendment can change, of which `task` has these and `other` has not.
fn terms_only_in(task: &Task, other: Option<&Task>) -> Vec<String> {
    let tags = |Task { terms, .. }: &Task| -> Vec<String> {
        terms
            .labels
            .iter()
            .map(|(key, value)| label_tag(key, value))
            .chain(terms.follows.as_deref().map(follows_tag))
            .collect()
    };
    let others = other.map(tags).unwrap_or_default();
    tags(task).into_iter().filter(|tag| !others.contains(tag)).collect()
}

pub(super) fn tags_gained(change: &TaskChange) -> Vec<String> {
    let (before, TaskChange { after, events, .. }) = (change.old(), change);
    let mut tags = terms_only_in(after, before);
    tags.extend(before.is_none().then(|| ALL.to_owned()));
    tags.extend((after.phase == State::Canceled).then(|| CANCELED.to_owned()));
    tags.extend(
        after.participants[before.map_or(0, |task| task.participants.len())..].iter().map(|role| role_tag(role)),
    );
    tags.extend(events.iter().flat_map(|(event, _)| event.commits()).map(|commit| commit_tag(&commit)));
    tags
}

fn tags_lost(change: &TaskChange) -> Vec<String> {
    change.old().map(|before| terms_only_in(before, Some(&change.after))).unwrap_or_default()
}

pub(super) fn loses_tags(change: &TaskChange) -> bool {
    !tags_lost(change).is_empty()
}

pub(super) async fn drop_lost_tags(db: &mut PgConnection, change: &TaskChange) -> Result<()> {
    let (lost, after) = (tags_lost(change), &change.after);
    if !lost.is_empty() {
        let query = sqlx::query("delete from tag where tag = any($1) and created_at = $2 and task_id = $3");
        query.bind(lost).bind(after.created_at).bind(&after.id).execute(db).await?;
    }
    Ok(())
}

pub async fn has_taken_part(db: &mut PgConnection, role: &str) -> Result<bool> {
    let sql = "select exists (select from tag where tag = $1) or exists (select from task where waiting_on = $2)
        or exists (select from task where flagged_for = $2)";
    sqlx::query_scalar(sql).bind(role_tag(role)).bind(role).fetch_one(db).await
}

pub async fn is_involved_in_live_task(db: &mut PgConnection, role: &str) -> Result<bool> {
    let sql = "select exists (select from task where waiting_on is not null
        and (waiting_on = $2 or exists (select from tag t where (t.tag, t.created_at, t.task_id) = ($1, task.created_at, id))))";
    sqlx::query_scalar(sql).bind(role_tag(role)).bind(role).fetch_one(db).await
}

#[derive(Debug, Default)]
pub struct Filter<'a> {
    /// `None` for a caller that sees every task.
    pub participant: Option<&'a str>,
    pub states: &'a [State],
    pub owner: Option<&'a str>,
    pub labels: Vec<(&'a str, &'a str)>,
    pub terms: Option<Vec<i64>>,
    pub before: Option<(Time, String)>,
}

/// Newest first.
pub async fn list(db: &mut PgConnection, filter: &Filter<'_>, limit: u32) -> Result<Vec<Task>> {
    let mut tags: Vec<String> = filter.labels.iter().map(|(key, value)| label_tag(key, value)).collect();
    tags.extend((filter.states == [State::Canceled]).then(|| CANCELED.to_owned()));
    tags.extend(filter.owner.into_iter().chain(filter.participant).map(role_tag));
    let mut sql = QueryBuilder::<Postgres>::new("select doc from tag t join task on id = t.task_id where t.tag = ");
    sql.push_bind(tags.first().map_or(ALL, String::as_str)).push(" and t.created_at = task.created_at");
    for tag in tags.iter().skip(1) {
        sql.push(
            " and exists (select from tag u where (u.created_at, u.task_id) = (t.created_at, t.task_id) and u.tag = ",
        );
        sql.push_bind(tag).push(")");
    }
    if !filter.states.is_empty() {
        sql.push(" and state = any(").push_bind(filter.states.iter().map(<&str>::from).collect::<Vec<_>>()).push(")");
        if !filter.states.iter().any(|state| state.is_final()) {
            sql.push(" and waiting_on is not null");
        }
    }
    if let Some(owner) = filter.owner {
        sql.push(" and owner = ").push_bind(owner);
    }
    if let Some(terms) = &filter.terms {
        sql.push(" and exists (select from search s where s.task_id = t.task_id and terms @> ")
            .push_bind(terms)
            .push(")");
    }
    if let Some((created_at, id)) = &filter.before {
        sql.push(" and (t.created_at, t.task_id) < (").push_bind(created_at).push(", ").push_bind(id).push(")");
    }
    sql.push(" order by t.created_at desc, t.task_id desc limit ").push_bind(i64::from(limit));
    // The best plan depends on how common the values are, so it is made anew each time.
    from_docs(sql.build_query_scalar().persistent(false).fetch_all(db).await?)
}

/// A task's place in an inbox: priority, creation, id.
pub type Urgency = (i16, Time, String);

/// What waits on a role, most urgent first. `news` keeps to tasks with news in that stretch of the feed.
pub async fn inbox(
    db: &mut PgConnection,
    role: &str,
    news: Option<(i64, i64)>,
    after: Option<Urgency>,
    limit: u32,
) -> Result<Vec<Task>> {
    let (priority, created_at, id) = after.unwrap_or((-1, Time::UNIX_EPOCH, String::new()));
    let query = match news {
        None => sqlx::query_scalar(
            "select doc from (
                (select priority, created_at, id, doc from task where waiting_on = $1 and (priority, created_at, id) > ($2, $3, $4)
                    order by 1, 2, 3 limit $5)
                union all
                (select priority, created_at, id, doc from task where flagged_for = $1 and waiting_on is distinct from $1
                    and (priority, created_at, id) > ($2, $3, $4) order by 1, 2, 3 limit $5)
            ) waiting order by priority, created_at, id limit $5",
        ),
        Some(_) => sqlx::query_scalar(
            "select doc from task where id = any(array(
                select distinct task_id from feed where position > $6 and position <= $7 and $1 = any(string_to_array(news_for, ' '))
            )) and $1 in (waiting_on, flagged_for) and (priority, created_at, id) > ($2, $3, $4)
            order by priority, created_at, id limit $5",
        ),
    };
    let query = query.bind(role).bind(priority).bind(created_at).bind(id).bind(i64::from(limit));
    let query = match news {
        Some((from, to)) => query.bind(from).bind(to),
        None => query,
    };
    from_docs(query.fetch_all(db).await?)
}

/// The live tasks that a role owns, most urgent first.
pub async fn owned_by(db: &mut PgConnection, role: &str, limit: u32) -> Result<Vec<Task>> {
    let sql = "select doc from task where waiting_on is not null and owner = $1 and state <> 'OPEN' order by priority, created_at, id limit $2";
    from_docs(sqlx::query_scalar(sql).bind(role).bind(i64::from(limit)).fetch_all(db).await?)
}
