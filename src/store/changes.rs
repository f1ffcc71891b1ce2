//! Writing a batch: tasks, events, outbox rows and replies, in one statement.

use super::replies::Stored;
use super::snapshot::Read;
use super::{Result, links, listing, tasks, to_doc};
use crate::domain::Time;
use crate::domain::event::Event;
use crate::domain::task::Task;
use crate::domain::team::Team;
use sqlx::PgConnection;

/// What a batch did to one task.
pub struct TaskChange {
    /// `None` for a new task.
    pub before: Option<Read>,
    pub after: Task,
    pub events: Vec<(Event, Vec<String>)>,
    /// Set if entries came or went.
    pub digests: Option<Vec<u64>>,
    pub needs_tick: bool,
}

impl TaskChange {
    /// Whether it changes labels, links or locks, and so must be written inside a transaction.
    pub fn takes_more_statements(&self) -> bool {
        listing::loses_tags(self) || links::differ(self)
    }

    pub(super) fn old(&self) -> Option<&Task> {
        self.before.as_ref().map(|read| &read.task)
    }
}

/// The last line runs first, and the first thing that it does is to enter the epoch. Rows are taken only after that.
const WRITE: &str = "
with changed as (
    select * from unnest($1::bigint[], $2::text[], $3::timestamptz[], $4::timestamptz[], $5::int[], $6::smallint[], $7::bool[],
        $8::text[], $9::text[], $10::text[], $11::text[], $12::text[], $13::bytea[])
    as c(read_at, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on, flagged_for, doc, digests)
), created as (
    insert into task (revision, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on, flagged_for, doc, digests)
    select 1, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on, flagged_for, doc, coalesce(digests, '')
    from changed where read_at is null
), updated as (
    update task set revision = revision + 1, timer_at = c.timer_at, seq = c.seq, priority = c.priority, claimable = c.claimable,
        state = c.state, owner = c.owner, waiting_on = c.waiting_on, flagged_for = c.flagged_for, doc = c.doc,
        digests = coalesce(c.digests, task.digests)
    from changed c where task.id = c.id and task.revision = c.read_at and c.read_at is not null
    returning 1
), history as (
    insert into event (task_id, seq, type, doc) select * from unnest($14::text[], $15::int[], $16::text[], $17::text[])
), announced as (
    insert into outbox (task_id, seq, type, at, task_created_at, version, state, actor, news_for)
    select * from unnest($14, $15, $16, $18::timestamptz[], $19::timestamptz[], $20::int[], $21::text[], $22::text[], $23::text[])
), tagged as (
    insert into tag (tag, created_at, task_id) select * from unnest($24::text[], $25::timestamptz[], $26::text[])
    on conflict do nothing
), kept as (
    insert into reply (at, key, request_digest, doc) select $27, * from unnest($28::bytea[], $29::bigint[], $30::text[])
), nudged as (
    insert into nudge (task_id)
    select waiter from link where awaited = any($31)
    union all select awaited from link where waiter = any($31) and kind = 'child'
    union all select unnest($32::text[])
    returning 1
)
select case when enter_epoch($33) then case when still_holds((select count(*) from updated) = $34) then exists (select from nudged) end end";

/// Fails as a race, and writes nothing, unless the tasks and the epoch are as they were read. Says whether any task was nudged.
pub async fn write(
    db: &mut PgConnection,
    changes: &[TaskChange],
    replies: &[Stored],
    team: &Team,
    now: Time,
    epoch: i64,
) -> Result<bool> {
    fn column<'a, R, T>(rows: &'a [R], cell: impl Fn(&'a R) -> T) -> Vec<T> {
        rows.iter().map(cell).collect()
    }
    let events: Vec<_> =
        changes.iter().flat_map(|c| c.events.iter().map(|(event, news_for)| (event, news_for, &c.after))).collect();
    let tags: Vec<_> =
        changes.iter().flat_map(|c| listing::tags_gained(c).into_iter().map(|tag| (tag, &c.after))).collect();
    let nudged = sqlx::query_scalar(WRITE)
        .bind(column(changes, |c| c.before.as_ref().map(|read| read.revision)))
        .bind(column(changes, |c| c.after.id.as_str()))
        .bind(column(changes, |c| c.after.created_at))
        .bind(column(changes, |c| c.after.next_timer(team)))
        .bind(column(changes, |c| c.after.seq as i32))
        .bind(column(changes, |c| i16::from(c.after.terms.priority)))
        .bind(column(changes, |c| c.after.is_claimable()))
        .bind(column(changes, |c| <&str>::from(c.after.state())))
        .bind(column(changes, |c| c.after.owner.as_str()))
        .bind(column(changes, |c| c.after.waiting_on()))
        .bind(column(changes, |c| c.after.flagged_for()))
        .bind(column(changes, |c| to_doc(&c.after)))
        .bind(column(changes, |c| c.digests.as_deref().map(tasks::pack)))
        .bind(column(&events, |(event, ..)| event.task_id.as_str()))
        .bind(column(&events, |(event, ..)| event.seq as i32))
        .bind(column(&events, |(event, ..)| event.change.name()))
        .bind(column(&events, |(event, ..)| to_doc(event)))
        .bind(column(&events, |(event, ..)| event.at))
        .bind(column(&events, |(.., task)| task.created_at))
        .bind(column(&events, |(event, ..)| event.version as i32))
        .bind(column(&events, |(event, ..)| <&str>::from(event.state)))
        .bind(column(&events, |(event, ..)| event.actor.as_str()))
        .bind(column(&events, |(_, news_for, _)| news_for.join(" ")))
        .bind(column(&tags, |(tag, _)| tag.as_str()))
        .bind(column(&tags, |(_, task)| task.created_at))
        .bind(column(&tags, |(_, task)| task.id.as_str()))
        .bind(now)
        .bind(column(replies, |reply| &reply.key.id[..]))
        .bind(column(replies, |reply| reply.key.request_digest))
        .bind(column(replies, |reply| reply.doc.as_str()))
        .bind(changes.iter().filter(|c| c.after.stirs_links(c.old())).map(|c| c.after.id.as_str()).collect::<Vec<_>>())
        .bind(changes.iter().filter(|c| c.needs_tick).map(|c| c.after.id.as_str()).collect::<Vec<_>>())
        .bind(epoch)
        .bind(changes.iter().filter(|c| c.before.is_some()).count() as i64)
        .fetch_one(&mut *db)
        .await?;
    for change in changes.iter().filter(|change| change.takes_more_statements()) {
        listing::drop_lost_tags(db, change).await?;
        links::sync(db, change).await?;
    }
    Ok(nudged)
}
