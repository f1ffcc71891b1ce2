//! Writing a batch: tasks, events, outbox rows and replies, in one statement.

use super::parameters::{column, named_query};
use super::replies::StoredReply;
use super::schema::FORMAT;
use super::snapshot::TaskRow;
use super::{Result, actions, digests, flags, links, locks, tags};
use crate::domain::Time;
use crate::domain::event::Event;
use crate::domain::names::RoleName;
use crate::domain::task::Task;
use crate::domain::team::Team;
use crate::to_json;
use sqlx::{PgConnection, Row};

/// What a batch did to one task.
pub struct TaskChange {
    /// `None` for a new task.
    pub before: Option<TaskRow>,
    pub after: Task,
    /// Each event, and the roles whose inbox it is news for.
    pub events: Vec<(Event, Vec<RoleName>)>,
    /// All of them, if they were read. They always are if entries came or went.
    pub digests: Option<Vec<u64>>,
    pub needs_tick: bool,
}

impl TaskChange {
    /// Whether it changes labels, links, locks, flags or actions, and so must be written inside a transaction.
    pub fn takes_more_statements(&self) -> bool {
        tags::may_be_lost(self)
            || actions::may_differ(self)
            || links::differ(self)
            || locks::differ(self)
            || flags::differ(self)
    }

    pub(super) fn old(&self) -> Option<&Task> {
        self.before.as_ref().map(|row| &row.task)
    }
}

/// PostgreSQL runs a `with` part when it is first read, or else at the end. So the final `select` enters the epoch
/// before any row is touched, and a write that lost a race fails whole.
/// `unnest` is in select lists, since in `from` it would first copy each array into a store of its own.
const WRITE: &str = "
with changed as (
    select unnest($read_revisions::bigint[]) as read_revision, unnest($ids::text[]) as id,
        unnest($creation_times::timestamptz[]) as created_at, unnest($timers::timestamptz[]) as timer_at,
        unnest($seqs::int[]) as seq, unnest($priorities::smallint[]) as priority, unnest($claimable::bool[]) as claimable,
        unnest($states::text[]) as state, unnest($owners::text[]) as owner, unnest($awaited::text[]) as waiting_on,
        unnest($holders::text[]) as holder, unnest($kept_since::timestamptz[]) as kept_since, unnest($docs::text[]) as doc,
        unnest($older_digests::bytea[]) as older, unnest($newest_digests::bytea[]) as newest
), created as (
    insert into taskledger.task (revision, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on,
        holder, kept_since, doc, older_digests, newest_digests)
    select $revision, id, created_at, timer_at, seq, priority, claimable, state, owner, waiting_on,
        holder, kept_since, doc, coalesce(older, ''), coalesce(newest, '')
    from changed where read_revision is null
), updated as (
    update taskledger.task set revision = $revision, seq = c.seq, priority = c.priority, claimable = c.claimable,
        state = c.state, owner = c.owner, waiting_on = c.waiting_on, holder = c.holder, kept_since = c.kept_since, doc = c.doc,
        older_digests = coalesce(c.older, older_digests), newest_digests = coalesce(c.newest, newest_digests),
        -- A timer that is put off a little stays as it is, so that most heartbeats touch no index. Firing early is harmless.
        timer_at = case when c.timer_at - task.timer_at between '0' and task.timer_at - $now then task.timer_at else c.timer_at end
    from changed c where task.id = c.id and task.revision = c.read_revision and c.read_revision is not null
    returning 1
), history as (
    insert into taskledger.event (task_id, seq, type, doc)
    select unnest($event_tasks::text[]), unnest($event_seqs::int[]), unnest($event_types::text[]), unnest($event_docs::text[])
), announced as (
    insert into taskledger.outbox (task_id, seq, type, at, task_created_at, version, state, actor, news_for)
    select unnest($event_tasks), unnest($event_seqs), unnest($event_types), unnest($event_times::timestamptz[]),
        unnest($event_task_times::timestamptz[]), unnest($event_versions::int[]), unnest($event_states::text[]),
        unnest($event_actors::text[]), unnest($news_for::text[])
), tagged as (
    insert into taskledger.tag (tag, created_at, task_id)
    select unnest($tags::text[]), unnest($tagged_times::timestamptz[]), unnest($tagged_tasks::text[])
), kept as (
    insert into taskledger.reply (kept_at, key, request_digest, doc)
    select $now, unnest($keys::uuid[]), unnest($request_digests::bigint[]), unnest($replies::text[])
), owed as (
    insert into taskledger.pending_tick (task_id)
    select waiter from taskledger.link where awaited = any($stirring)
    union all select awaited from taskledger.link where waiter = any($stirring) and kind = 'child'
    union all select unnest($needing_ticks::text[])
    returning 1
)
select case when taskledger.enter_epoch($epoch, $format) then
    case when taskledger.still_holds((select count(*) from updated) = $update_count) then exists (select from owed) end
end as left_ticks";

#[derive(Clone, Copy, Default)]
pub struct Written {
    /// What the tasks' rows now have.
    pub revision: i64,
    pub task_bytes: usize,
    /// Whether any task is now owed a tick.
    pub left_ticks: bool,
}

/// Fails as a race, and writes nothing, unless the tasks and the epoch are as they were read and the keys are new.
pub async fn write(
    db: &mut PgConnection,
    changes: &[TaskChange],
    replies: &[StoredReply],
    team: &Team,
    now: Time,
    epoch: i64,
) -> Result<Written> {
    let events: Vec<_> =
        changes.iter().flat_map(|c| c.events.iter().map(|(event, news_for)| (event, news_for, &c.after))).collect();
    let tags: Vec<_> =
        changes.iter().flat_map(|c| tags::gained(c, team).into_iter().map(|tag| (tag, &c.after))).collect();
    let docs = column(changes, |c| to_json(&c.after));
    let revision = rand::random::<i64>();
    let (older_digests, newest_digests): (Vec<_>, Vec<_>) = changes.iter().map(digests::columns).unzip();
    let ids_where =
        |holds: fn(&TaskChange) -> bool| changes.iter().filter(|c| holds(c)).map(|c| &c.after.id).collect::<Vec<_>>();
    let query = named_query!(
        WRITE,
        epoch = epoch,
        format = FORMAT,
        update_count = changes.iter().filter(|c| c.before.is_some()).count() as i64,
        revision = revision,
        now = now,
        read_revisions = column(changes, |c| c.before.as_ref().map(|row| row.revision)),
        ids = column(changes, |c| &c.after.id),
        creation_times = column(changes, |c| c.after.created_at),
        timers = column(changes, |c| c.after.next_timer(team)),
        seqs = column(changes, |c| c.after.seq as i32),
        priorities = column(changes, |c| i16::from(c.after.terms.priority)),
        claimable = column(changes, |c| c.after.is_claimable()),
        states = column(changes, |c| <&str>::from(c.after.state())),
        owners = column(changes, |c| &c.after.owner),
        awaited = column(changes, |c| c.after.waiting_on()),
        holders = column(changes, |c| c.after.seat_key()),
        kept_since = column(changes, |c| c.after.kept_since()),
        docs = &docs,
        older_digests = older_digests,
        newest_digests = newest_digests,
        event_tasks = column(&events, |(event, ..)| &event.task_id),
        event_seqs = column(&events, |(event, ..)| event.seq as i32),
        event_types = column(&events, |(event, ..)| event.change.name()),
        event_docs = column(&events, |(event, ..)| to_json(event)),
        event_times = column(&events, |(event, ..)| event.at),
        event_task_times = column(&events, |(.., task)| task.created_at),
        event_versions = column(&events, |(event, ..)| event.version as i32),
        event_states = column(&events, |(event, ..)| <&str>::from(event.state)),
        event_actors = column(&events, |(event, ..)| &event.actor),
        news_for = column(&events, |(_, news_for, _)| news_for.join(" ")),
        tags = column(&tags, |(tag, _)| tag.as_str()),
        tagged_times = column(&tags, |(_, task)| task.created_at),
        tagged_tasks = column(&tags, |(_, task)| &task.id),
        keys = column(replies, |reply| reply.key.id),
        request_digests = column(replies, |reply| reply.key.request_digest),
        replies = column(replies, |reply| reply.doc.as_str()),
        stirring = ids_where(|c| c.after.stirs_links(c.old())),
        needing_ticks = ids_where(|c| c.needs_tick),
    );
    let left_ticks = query.fetch_one(&mut *db).await?.try_get("left_ticks")?;
    for change in changes {
        tags::drop_lost(db, change, team).await?;
        actions::sync(db, change).await?;
        links::sync(db, change).await?;
        locks::sync(db, change).await?;
    }
    flags::sync(db, changes).await?;
    Ok(Written { revision, task_bytes: docs.iter().map(String::len).sum(), left_ticks })
}
