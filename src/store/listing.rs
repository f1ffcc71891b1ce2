//! Lists of tasks, and the tags that they are found by.

use super::changes::TaskChange;
use super::{Result, from_docs};
use crate::domain::Time;
use crate::domain::evidence::commit_prefix;
use crate::domain::task::{State, Task};
use sqlx::{Connection, PgConnection, Postgres, QueryBuilder};

/// The tag that every task has.
pub(super) const ALL: &str = "";
const CANCELED: &str = "canceled";

pub(super) fn role_tag(role: &str) -> String {
    format!("role:{role}")
}

/// With the event that names the commit, so that naming it again makes another tag.
pub(super) fn commit_tag(commit: &str, seq: impl std::fmt::Display) -> String {
    format!("commit:{}#{seq}", commit_prefix(commit))
}

/// The owner of a live task changes, and is found through the task's own row.
fn ended_tag(owner: &str) -> String {
    format!("ended:{owner}")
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

/// None of them is stored yet, which spares the write a lookup for each.
pub(super) fn tags_gained(change: &TaskChange) -> Vec<String> {
    let before = change.old();
    let TaskChange { after, events, .. } = change;
    let mut tags = terms_only_in(after, before);
    tags.extend(before.is_none().then(|| ALL.to_owned()));
    if after.has_ended() && !before.is_some_and(Task::has_ended) {
        tags.push(ended_tag(&after.owner));
        tags.extend((after.phase == State::Canceled).then(|| CANCELED.to_owned()));
    }
    tags.extend(
        after.participants[before.map_or(0, |task| task.participants.len())..].iter().map(|role| role_tag(role)),
    );
    for (event, _) in events {
        tags.extend(event.commits().iter().map(|commit| commit_tag(commit, event.seq)));
    }
    tags.sort_unstable();
    tags.dedup();
    tags
}

fn tags_lost(change: &TaskChange) -> Vec<String> {
    change.old().map(|before| terms_only_in(before, Some(&change.after))).unwrap_or_default()
}

pub(super) fn loses_tags(change: &TaskChange) -> bool {
    !tags_lost(change).is_empty()
}

pub(super) async fn drop_lost_tags(db: &mut PgConnection, change: &TaskChange) -> Result<()> {
    let lost = tags_lost(change);
    let after = &change.after;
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

/// The index that yields a list's candidates, newest first. It is chosen here, since the planner cannot know that
/// a task's tags, row and terms go together, and would read them all.
#[derive(Clone, Copy)]
enum Candidates<'a> {
    Tagged(&'a str),
    Matching(&'a [i64]),
    OwnedBy(&'a str),
    Live,
}

/// Newest first.
pub async fn list(db: &mut PgConnection, filter: &Filter<'_>, limit: u32) -> Result<Vec<Task>> {
    // These statements have no name, and outside a transaction PgBouncer would parse one on one connection and run it on another.
    let mut transaction = db.begin().await?;
    let tasks = find(&mut transaction, filter, limit).await?;
    transaction.commit().await?;
    Ok(tasks)
}

async fn find(db: &mut PgConnection, filter: &Filter<'_>, limit: u32) -> Result<Vec<Task>> {
    let mut tags: Vec<String> = filter.labels.iter().map(|(key, value)| label_tag(key, value)).collect();
    tags.extend((filter.states == [State::Canceled]).then(|| CANCELED.to_owned()));
    let has_rare_tag = !tags.is_empty();
    tags.extend(filter.participant.map(role_tag));
    let tag = tags.first().map_or(ALL, String::as_str);
    let only_live = !filter.states.is_empty() && !filter.states.iter().any(|state| state.is_final());
    let candidates = match filter.owner {
        _ if only_live => Candidates::Live,
        Some(owner) if !has_rare_tag => Candidates::OwnedBy(owner),
        _ => Candidates::Tagged(tag),
    };
    let Some(terms) = &filter.terms else { return select(db, candidates, None, &tags, filter, limit).await };
    // A common word fills the page from the newest candidates. For a rare one, the search index has few rows to sort.
    let newest = i64::from(limit) * 40;
    let found = select(db, candidates, Some(newest), &tags, filter, limit).await?;
    if found.len() == limit as usize || count(db, candidates, newest, filter).await? < newest {
        return Ok(found);
    }
    select(db, Candidates::Matching(terms), None, &tags, filter, limit).await
}

impl Candidates<'_> {
    /// Adds the subquery `c`.
    fn push_to(self, sql: &mut QueryBuilder<Postgres>, at_most: Option<i64>, filter: &Filter) {
        let newest_first = |sql: &mut QueryBuilder<Postgres>| {
            sql.push(" order by 1 desc, 2 desc limit ");
            match at_most {
                Some(at_most) => sql.push_bind(at_most),
                // No limit, but the planner expects one, and so walks the index where it would have sorted every row.
                None => sql.push("(select null::bigint)"),
            };
            sql.push(")");
        };
        let page = |sql: &mut QueryBuilder<Postgres>| {
            if let Some((created_at, id)) = &filter.before {
                sql.push(" and (created_at, task_id) < (").push_bind(created_at).push(", ").push_bind(id).push(")");
            }
            newest_first(sql);
        };
        let tagged = "(select created_at, task_id from tag where tag = ";
        let live =
            "(select created_at, task_id from (select *, id as task_id from task) t where waiting_on is not null";
        match self {
            Candidates::Tagged(tag) => page(sql.push(tagged).push_bind(tag)),
            Candidates::Matching(terms) => {
                page(sql.push("(select created_at, task_id from search where terms @> ").push_bind(terms));
            }
            Candidates::OwnedBy(owner) => {
                page(sql.push("(").push(tagged).push_bind(ended_tag(owner)));
                page(sql.push(" union all ").push(live).push(" and owner = ").push_bind(owner));
                newest_first(sql);
            }
            Candidates::Live => page(sql.push(live)),
        }
        sql.push(" c");
    }
}

async fn count(db: &mut PgConnection, candidates: Candidates<'_>, at_most: i64, filter: &Filter<'_>) -> Result<i64> {
    let mut sql = QueryBuilder::<Postgres>::new("select count(*) from ");
    candidates.push_to(&mut sql, Some(at_most), filter);
    sql.build_query_scalar().persistent(false).fetch_one(db).await
}

async fn select(
    db: &mut PgConnection,
    candidates: Candidates<'_>,
    at_most: Option<i64>,
    tags: &[String],
    filter: &Filter<'_>,
    limit: u32,
) -> Result<Vec<Task>> {
    let mut sql = QueryBuilder::<Postgres>::new("select doc from ");
    candidates.push_to(&mut sql, at_most, filter);
    // `offset 0` and the scalar subqueries keep each of these a lookup for one candidate.
    sql.push(", lateral (select doc from task where id = c.task_id");
    if !filter.states.is_empty() {
        sql.push(" and state = any(").push_bind(filter.states.iter().map(<&str>::from).collect::<Vec<_>>()).push(")");
    }
    if let Some(owner) = filter.owner {
        sql.push(" and owner = ").push_bind(owner);
    }
    for tag in tags {
        sql.push(" and (select true from tag where (created_at, task_id, tag) = (c.created_at, c.task_id, ");
        sql.push_bind(tag).push("))");
    }
    if let Some(terms) = &filter.terms {
        sql.push(" and (select terms @> ").push_bind(terms).push(" from search where task_id = c.task_id)");
    }
    sql.push(" offset 0) found order by c.created_at desc, c.task_id desc limit ").push_bind(i64::from(limit));
    // A plan cached while the tables were small would not suit them later.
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
