//! Writing a batch: tasks, events, outbox rows and replies, in one statement.

use super::replies::Stored;
use super::snapshot::Read;
use super::{Result, digests, links, listing, to_doc};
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
    /// All of them, if they were read. They always are if entries came or went.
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
/// `unnest` is in select lists, since in `from` it would first copy each array into a store of its own.
const WRITE: &str = "
with changed (read_at, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on, flagged_for, doc, older, newest) as (
    select unnest($5::bigint[]), unnest($6::text[]), unnest($7::timestamptz[]), unnest($8::timestamptz[]), unnest($9::int[]),
        unnest($10::smallint[]), unnest($11::bool[]), unnest($12::text[]), unnest($13::text[]), unnest($14::text[]),
        unnest($15::text[]), unnest($16::text[]), unnest($17::bytea[]), unnest($18::bytea[])
), created as (
    insert into task (revision, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on, flagged_for, doc,
        older_digests, newest_digests)
    select $3, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on, flagged_for, doc,
        coalesce(older, ''), coalesce(newest, '')
    from changed where read_at is null
), updated as (
    update task set revision = $3, seq = c.seq, priority = c.priority, claimable = c.claimable,
        state = c.state, owner = c.owner, waiting_on = c.waiting_on, flagged_for = c.flagged_for, doc = c.doc,
        older_digests = coalesce(c.older, older_digests), newest_digests = coalesce(c.newest, newest_digests),
        -- A timer that is put off a little stays as it is, so that most heartbeats touch no index. Firing early is harmless.
        timer_at = case when c.timer_at - task.timer_at between '0' and task.timer_at - $4 then task.timer_at else c.timer_at end
    from changed c where task.id = c.id and task.revision = c.read_at and c.read_at is not null
    returning 1
), history as (
    insert into event (task_id, seq, type, doc)
    select unnest($19::text[]), unnest($20::int[]), unnest($21::text[]), unnest($22::text[])
), announced as (
    insert into outbox (task_id, seq, type, at, task_created_at, version, state, actor, news_for)
    select unnest($19), unnest($20), unnest($21), unnest($23::timestamptz[]), unnest($24::timestamptz[]), unnest($25::int[]),
        unnest($26::text[]), unnest($27::text[]), unnest($28::text[])
), tagged as (
    insert into tag (tag, created_at, task_id) select unnest($29::text[]), unnest($30::timestamptz[]), unnest($31::text[])
), kept as (
    insert into reply (at, key, request_digest, doc) select $4, unnest($32::uuid[]), unnest($33::bigint[]), unnest($34::text[])
), nudged as (
    insert into nudge (task_id)
    select waiter from link where awaited = any($35)
    union all select awaited from link where waiter = any($35) and kind = 'child'
    union all select unnest($36::text[])
    returning 1
)
select case when enter_epoch($1) then case when still_holds((select count(*) from updated) = $2) then exists (select from nudged) end end";

#[derive(Clone, Copy, Default)]
pub struct Written {
    /// What the tasks' rows now have.
    pub revision: i64,
    pub task_bytes: usize,
    /// Whether any task was nudged.
    pub nudged: bool,
}

/// Fails as a race, and writes nothing, unless the tasks and the epoch are as they were read and the keys are new.
pub async fn write(
    db: &mut PgConnection,
    changes: &[TaskChange],
    replies: &[Stored],
    team: &Team,
    now: Time,
    epoch: i64,
) -> Result<Written> {
    fn column<'a, R, T>(rows: &'a [R], cell: impl Fn(&'a R) -> T) -> Vec<T> {
        rows.iter().map(cell).collect()
    }
    let events: Vec<_> =
        changes.iter().flat_map(|c| c.events.iter().map(|(event, news_for)| (event, news_for, &c.after))).collect();
    let tags: Vec<_> =
        changes.iter().flat_map(|c| listing::tags_gained(c).into_iter().map(|tag| (tag, &c.after))).collect();
    let docs = column(changes, |c| to_doc(&c.after));
    let revision = rand::random::<i64>();
    let (older_digests, newest_digests): (Vec<_>, Vec<_>) = changes.iter().map(digests::columns).unzip();
    let nudged = sqlx::query_scalar(WRITE)
        .bind(epoch)
        .bind(changes.iter().filter(|c| c.before.is_some()).count() as i64)
        .bind(revision)
        .bind(now)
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
        .bind(&docs)
        .bind(older_digests)
        .bind(newest_digests)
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
        .bind(column(replies, |reply| reply.key.id))
        .bind(column(replies, |reply| reply.key.request_digest))
        .bind(column(replies, |reply| reply.doc.as_str()))
        .bind(changes.iter().filter(|c| c.after.stirs_links(c.old())).map(|c| c.after.id.as_str()).collect::<Vec<_>>())
        .bind(changes.iter().filter(|c| c.needs_tick).map(|c| c.after.id.as_str()).collect::<Vec<_>>())
        .fetch_one(&mut *db)
        .await?;
    for change in changes.iter().filter(|change| change.takes_more_statements()) {
        listing::drop_lost_tags(db, change).await?;
        links::sync(db, change).await?;
    }
    Ok(Written { revision, task_bytes: docs.iter().map(String::len).sum(), nudged })
}
