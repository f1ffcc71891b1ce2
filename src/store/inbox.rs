//! What waits on a role or is flagged for it.

use super::Result;
use super::connection::begin_scan;
use super::listing::{ListedRow, Urgency, listed, live_states};
use super::parameters::named_query;
use crate::domain::Time;
use crate::domain::inbox::{MOST_COUNTED, Part, PartCounts};
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::State;
use crate::domain::visibility::Visibility;
use sqlx::PgConnection;
use std::collections::HashMap;

pub struct Wanted<'a> {
    pub role: &'a RoleName,
    pub part: Option<Part>,
    /// Keeps to tasks with news in this stretch of the feed.
    pub news: Option<(i64, i64)>,
    pub after: Option<Urgency>,
    pub limit: u32,
}

/// Most urgent first.
pub async fn list(db: &mut PgConnection, visibility: &Visibility, wanted: Wanted<'_>) -> Result<Vec<ListedRow>> {
    const WHOLE: &str = "select place.*, (select doc from taskledger.task where id = place.id) from (
            select waiting.* from unnest(coalesce($states::text[], $live_states)) s(name), lateral (
                select priority, created_at, id from taskledger.task where waiting_on = $role and state = s.name
                    and (priority, created_at, id) > ($priority, $created_at, $id) order by 1, 2, 3 limit $limit
            ) waiting
            union (select priority, created_at, task_id from taskledger.flag
                where $has_flags and role = $role and (priority, created_at, task_id) > ($priority, $created_at, $id)
                    and ($states is null or (select waiting_on from taskledger.task where id = task_id) is distinct from $role)
                order by 1, 2, 3 limit $limit)
            order by 1, 2, 3 limit $limit
        ) place order by 1, 2, 3";
    const NEWS: &str = "select priority, created_at, id, doc from taskledger.task t
        where id = any(array(
            select distinct task_id from taskledger.feed
            where position > $from and position <= $to and $role = any(string_to_array(news_for, ' '))
        )) and (priority, created_at, id) > ($priority, $created_at, $id)
        and case when waiting_on = $role then $states::text[] is null or state = any($states) else $has_flags and (
            select true from taskledger.flag where (role, priority, created_at, task_id) = ($role, t.priority, t.created_at, t.id)
        ) end
        order by priority, created_at, id limit $limit";
    let (priority, created_at, id) = wanted.after.unwrap_or((-1, Time::UNIX_EPOCH, TaskId::default()));
    macro_rules! query {
        ($sql:expr $(, $name:ident = $value:expr)*) => {
            named_query!(
                $sql,
                role = wanted.role,
                states = wanted.part.map(|part| part.states().iter().map(<&str>::from).collect::<Vec<_>>()),
                has_flags = wanted.part.is_none_or(|part| part == Part::Flags),
                priority = priority,
                created_at = created_at,
                id = id,
                limit = i64::from(wanted.limit)
                $(, $name = $value)*
            )
        };
    }
    let query = match wanted.news {
        None => query!(WHOLE, live_states = live_states()),
        Some((from, to)) => query!(NEWS, from = from, to = to),
    };
    listed(query.fetch_all(db).await?, visibility)
}

/// By role.
pub async fn counts(db: &mut PgConnection, roles: &[&RoleName]) -> Result<HashMap<RoleName, PartCounts>> {
    // A flag's row has no state, since it counts only where its task does not wait on the role.
    let sql = "select r.name, state, count(*) from unnest($1::text[]) r(name), lateral (
            select state from unnest($3::text[]) s(name), lateral (
                select state from taskledger.task where waiting_on = r.name and state = s.name limit $2
            ) waiting
            union all (select null from taskledger.flag where role = r.name
                and (select waiting_on from taskledger.task where id = task_id) is distinct from r.name limit $2)
        ) inbox group by 1, 2";
    let mut db = begin_scan(db).await?;
    let rows: Vec<(RoleName, Option<String>, i64)> =
        sqlx::query_as(sql).bind(roles).bind(MOST_COUNTED).bind(live_states()).fetch_all(&mut *db).await?;
    db.commit().await?;
    let count = |role: &RoleName, part: Part| {
        let is_in_part = |state: &Option<String>| match state.as_ref().and_then(|state| state.parse::<State>().ok()) {
            Some(state) => part.states().contains(&state),
            None => part == Part::Flags,
        };
        let own = rows.iter().filter(|(name, state, _)| name == role && is_in_part(state));
        own.map(|(.., count)| count).sum::<i64>().min(MOST_COUNTED)
    };
    Ok(roles.iter().map(|role| ((*role).clone(), PartCounts::by(|part| count(role, part)))).collect())
}

/// For each of these roles, the most urgent tasks that its agents are working on.
pub async fn at_work(
    db: &mut PgConnection,
    visibility: &Visibility,
    roles: &[&RoleName],
    each: i64,
) -> Result<Vec<ListedRow>> {
    let sql = "select held.* from unnest($1::text[]) r(name), lateral (
            select own.* from unnest(array['ACCEPTED', 'IN_PROGRESS']) s(name), lateral (
                select priority, created_at, id, doc from taskledger.task
                where waiting_on = r.name and state = s.name and holder is not null order by 1, 2, 3 limit $2
            ) own order by 1, 2, 3 limit $2
        ) held";
    listed(sqlx::query(sql).bind(roles).bind(each).fetch_all(db).await?, visibility)
}
