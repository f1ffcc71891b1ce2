//! Lists of tasks.

use super::connection::begin_scan;
use super::{Result, documents, tags};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::search::{Joints, Query};
use crate::domain::task::{State, Task};
use crate::domain::team::Caller;
use crate::domain::visibility::Visibility;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Postgres, QueryBuilder, Row};

/// A place in a list.
pub struct ListedRow {
    pub priority: i16,
    pub created_at: Time,
    pub id: TaskId,
    /// `None` if it is unreadable or hidden. The place still counts, so that paging goes on past it.
    pub task: Option<Task>,
}

impl ListedRow {
    pub fn urgency(&self) -> Urgency {
        (self.priority, self.created_at, self.id.clone())
    }
}

pub(super) fn listed(rows: Vec<PgRow>, visibility: &Visibility) -> Result<Vec<ListedRow>> {
    let read = |row: &PgRow| {
        let id = row.try_get("id")?;
        let task = documents::task(&id, row.try_get("doc")?).ok().filter(|task| visibility.admits(task));
        Ok(ListedRow { priority: row.try_get("priority")?, created_at: row.try_get("created_at")?, id, task })
    };
    rows.iter().map(read).collect()
}

#[derive(Debug)]
pub struct Filter<'a> {
    pub visibility: &'a Visibility,
    pub states: &'a [State],
    pub owner: Option<&'a RoleName>,
    pub labels: Vec<(&'a str, &'a str)>,
    pub words: Option<Query>,
    pub before: Option<(Time, TaskId)>,
}

impl Filter<'_> {
    /// Whether the task has the state, the owner and the labels that are asked for.
    pub fn has_terms_of(&self, task: &Task) -> bool {
        (self.states.is_empty() || self.states.contains(&task.state()))
            && self.owner.is_none_or(|owner| *owner == task.owner)
            && self.labels.iter().all(|(key, value)| task.terms.labels.get(*key).is_some_and(|own| own == value))
    }
}

/// The index that yields a list's candidates, newest first. It is chosen here, since the planner cannot know that
/// a task's tags, row and terms go together, and would read them all.
#[derive(Clone, Copy)]
enum Candidates<'a> {
    Tagged(&'a str),
    Matching(&'a [i64]),
    OwnedBy(&'a RoleName),
    Live,
}

/// Newest first.
pub async fn list(db: &mut PgConnection, filter: &Filter<'_>, limit: u32) -> Result<Vec<ListedRow>> {
    // These statements have no name, and outside a transaction PgBouncer would parse one on one connection and run it on another.
    let mut transaction = begin_scan(db).await?;
    let tasks = find(&mut transaction, filter, limit).await?;
    transaction.commit().await?;
    Ok(tasks)
}

async fn find(db: &mut PgConnection, filter: &Filter<'_>, limit: u32) -> Result<Vec<ListedRow>> {
    let mut tags: Vec<String> = filter.labels.iter().map(|(key, value)| tags::label(key, value)).collect();
    if filter.states == [State::Canceled] {
        tags.push(tags::CANCELED.into());
    }
    let has_rare_tag = !tags.is_empty();
    tags.push(tags::visible(filter.visibility));
    let tag = &tags[0].clone();
    tags.retain(|tag| tag != tags::ALL);
    let only_live = !filter.states.is_empty() && !filter.states.iter().any(|state| state.is_final());
    let candidates = match filter.owner {
        _ if only_live => Candidates::Live,
        Some(owner) if !has_rare_tag => Candidates::OwnedBy(owner),
        _ => Candidates::Tagged(tag),
    };
    let Some(Query { required: terms, .. }) = &filter.words else {
        return select(db, candidates, None, &tags, filter, limit).await;
    };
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
        let tagged = "(select created_at, task_id from taskledger.tag where tag = ";
        let live = "(select created_at, task_id from (select *, id as task_id from taskledger.task) t where waiting_on is not null";
        match self {
            Candidates::Tagged(tag) => page(sql.push(tagged).push_bind(tag)),
            Candidates::Matching(terms) => {
                page(sql.push("(select created_at, task_id from taskledger.search where terms @> ").push_bind(terms));
            }
            Candidates::OwnedBy(owner) => {
                page(sql.push("(").push(tagged).push_bind(tags::ended(owner)));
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
) -> Result<Vec<ListedRow>> {
    let mut sql = QueryBuilder::<Postgres>::new("select found.* from ");
    candidates.push_to(&mut sql, at_most, filter);
    // `offset 0` and the scalar subqueries keep each of these a lookup for one candidate.
    sql.push(", lateral (select priority, created_at, id, doc from taskledger.task where id = c.task_id");
    if !filter.states.is_empty() {
        sql.push(" and state = any(").push_bind(filter.states.iter().map(<&str>::from).collect::<Vec<_>>()).push(")");
    }
    if let Some(owner) = filter.owner {
        sql.push(" and owner = ").push_bind(owner);
    }
    for tag in tags {
        sql.push(" and (select true from taskledger.tag where (created_at, task_id, tag) = (c.created_at, c.task_id, ");
        sql.push_bind(tag).push("))");
    }
    if let Some(Query { required, joints }) = &filter.words {
        sql.push(" and (select terms @> ").push_bind(required);
        for Joints { pairs, at_least } in joints {
            sql.push(" and (select count(*) from unnest(").push_bind(pairs).push(") pair where pair = any(terms)) >= ");
            sql.push_bind(*at_least as i64);
        }
        sql.push(" from taskledger.search where task_id = c.task_id)");
    }
    sql.push(" offset 0) found order by c.created_at desc, c.task_id desc limit ").push_bind(i64::from(limit));
    // A plan cached while the tables were small would not suit them later.
    listed(sql.build().persistent(false).fetch_all(db).await?, filter.visibility)
}

/// A task's place in an inbox: priority, creation, id.
pub type Urgency = (i16, Time, TaskId);

/// The live tasks that this agent holds, most urgent first. With `or_its_token`, also those of its token's other instances.
pub async fn held_by(db: &mut PgConnection, caller: &Caller, or_its_token: bool, limit: u32) -> Result<Vec<ListedRow>> {
    let sql = "select priority, created_at, id, doc from taskledger.task
        where holder between $1 and $2 and waiting_on is not null order by priority + 0, created_at, id limit $3";
    let token_id = &caller.seat.token_id;
    let (first, last) = if or_its_token {
        (format!("{token_id} "), format!("{token_id}!"))
    } else {
        (caller.seat.key(), caller.seat.key())
    };
    listed(sqlx::query(sql).bind(first).bind(last).bind(i64::from(limit)).fetch_all(db).await?, &caller.visibility)
}

/// What a role can claim, most urgent first.
pub async fn claimable(
    db: &mut PgConnection,
    caller: &Caller,
    after: Option<Urgency>,
    limit: u32,
) -> Result<Vec<ListedRow>> {
    let sql = "select priority, created_at, id, doc from taskledger.task
        where claimable and waiting_on = $1 and (priority, created_at, id) > ($2, $3, $4) order by 1, 2, 3 limit $5";
    let (priority, created_at, id) = after.unwrap_or((-1, Time::UNIX_EPOCH, TaskId::default()));
    let query = sqlx::query(sql).bind(&caller.role).bind(priority).bind(created_at).bind(id).bind(i64::from(limit));
    listed(query.fetch_all(db).await?, &caller.visibility)
}

/// The live tasks that a role owns, most urgent first.
pub async fn owned_by(
    db: &mut PgConnection,
    visibility: &Visibility,
    role: &RoleName,
    limit: u32,
) -> Result<Vec<ListedRow>> {
    let sql = "select priority, created_at, id, doc from taskledger.task
        where waiting_on is not null and owner = $1 and state <> 'OPEN' order by priority, created_at, id limit $2";
    let mut db = begin_scan(db).await?;
    let rows = sqlx::query(sql).bind(role).bind(i64::from(limit)).fetch_all(&mut *db).await?;
    db.commit().await?;
    listed(rows, visibility)
}
