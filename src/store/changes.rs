//! Writing a batch: tasks, events, outbox rows and replies, in one statement.

use super::guards::Guards;
use super::parameters::{column, named_query};
use super::replies::StoredReply;
use super::schema::FORMAT;
use super::snapshot::{LedgerState, TaskRow};
use super::ticks::PendingTick;
use super::{Result, actions, digests, flags, tags};
use crate::domain::Time;
use crate::domain::event::Event;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::room::EVENT_KIB;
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
    /// Only gives the task a new revision, so that whatever was decided on the old one is decided again.
    pub fn touching(row: TaskRow) -> TaskChange {
        TaskChange { after: row.task.clone(), before: Some(row), events: vec![], digests: None, needs_tick: false }
    }

    /// Whether it must be written inside a transaction.
    pub fn takes_more_statements(&self) -> bool {
        actions::may_differ(self) || self.is_bulky()
    }

    /// Its events' documents then follow one by one, since a statement is in memory twice while it is sent.
    fn is_bulky(&self) -> bool {
        self.after.bulk_kib > self.old().map_or(0, |task| task.bulk_kib) + 2 * EVENT_KIB
    }

    fn event_docs(&self) -> impl Iterator<Item = String> {
        self.events.iter().map(|(event, _)| if self.is_bulky() { String::new() } else { to_json(event) })
    }

    /// Of the rows that `rows_of` gives for a task, those that it loses and those that it gains.
    fn difference<'a, T: PartialEq + Clone>(&'a self, rows_of: impl Fn(&'a Task) -> Vec<T>) -> [Vec<T>; 2] {
        let old = self.old().map(&rows_of).unwrap_or_default();
        let new = rows_of(&self.after);
        let only_in = |one: &[T], other: &[T]| one.iter().filter(|row| !other.contains(row)).cloned().collect();
        if old == new { [vec![], vec![]] } else { [only_in(&old, &new), only_in(&new, &old)] }
    }

    pub(super) fn old(&self) -> Option<&Task> {
        self.before.as_ref().map(|row| &row.task)
    }
}

/// PostgreSQL runs a `with` part when it is first read, or else at the end. So the final `select` enters the write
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
    insert into taskledger.outbox (task_id, seq, type, at, task_created_at, version, state, actor, news_for, audience)
    select unnest($event_tasks), unnest($event_seqs), unnest($event_types), unnest($event_times::timestamptz[]),
        unnest($event_task_times::timestamptz[]), unnest($event_versions::int[]), unnest($event_states::text[]),
        unnest($event_actors::text[]), unnest($news_for::text[]), unnest($audiences::text[])
), tagged as (
    insert into taskledger.tag (tag, created_at, task_id)
    select unnest($tags::text[]), unnest($tagged_times::timestamptz[]), unnest($tagged_tasks::text[])
), kept as (
    insert into taskledger.reply (kept_at, key, request_digest, doc)
    select $now, unnest($keys::uuid[]), unnest($request_digests::bigint[]), unnest($replies::text[])
), owed as (
    insert into taskledger.pending_tick (task_id, caused_by)
    select waiter, awaited from taskledger.link where awaited = any($stirring)
    union all select awaited, waiter from taskledger.link where waiter = any($stirring) and kind = 'child'
    union all select id, id from unnest($needing_ticks::text[]) id
    returning id, task_id, caused_by
)";

/// Most batches have none of these, and each part costs a little even when it has no rows.
const OTHER_ROWS: &str = ", untagged as (
    delete from taskledger.tag where (tag, created_at, task_id) in (
        select * from unnest($lost_tags::text[], $untagged_times::timestamptz[], $untagged_tasks::text[]))
), unlinked as (
    delete from taskledger.link where (waiter, awaited, kind) in (
        select * from unnest($lost_waiters::text[], $lost_awaited::text[], $lost_kinds::text[]))
), linked as (
    insert into taskledger.link (waiter, awaited, kind)
    select unnest($new_waiters::text[]), unnest($new_awaited::text[]), unnest($new_kinds::text[])
), unlocked as (
    delete from taskledger.lock where (resource, task_id) in (select * from unnest($freed::text[], $freed_by::text[]))
), locked as (
    insert into taskledger.lock (resource, task_id) select distinct unnest($locked::text[]), unnest($locked_by::text[])
), unflagged as (
    delete from taskledger.flag where (role, priority, created_at, task_id) in (select * from unnest(
        $unflagged_roles::text[], $unflagged_priorities::smallint[], $unflagged_times::timestamptz[], $unflagged_tasks::text[]))
), flagged as (
    insert into taskledger.flag (role, priority, created_at, task_id) select * from unnest(
        $flagged_roles::text[], $flagged_priorities::smallint[], $flagged_times::timestamptz[], $flagged_tasks::text[])
), paid as (
    delete from taskledger.pending_tick where id = any($paid_ticks)
)";

const CHECKS: &str = "
select case when taskledger.enter_write($epoch, $format, $since::text::pg_snapshot, $slots, $changed_slots, $row_patience) then
    case when taskledger.still_holds((select count(*) from updated) = $update_count) then
        array(select (id, task_id, caused_by) from owed)
    end
end as owed";

pub struct Write<'a> {
    pub changes: &'a [TaskChange],
    pub replies: &'a [StoredReply],
    /// The pending ticks that these changes settle.
    pub paid_ticks: &'a [i64],
    /// How the ledger stood when the first of what they rest on was read.
    pub since: &'a LedgerState,
    pub guards: &'a Guards,
    pub team: &'a Team,
    pub now: Time,
}

fn differences<'a, T: PartialEq + Clone>(
    changes: &'a [TaskChange],
    rows_of: impl Fn(&'a Task) -> Vec<T>,
) -> [Vec<T>; 2] {
    let [mut lost, mut gained] = [vec![], vec![]];
    for [own_lost, own_gained] in changes.iter().map(|change| change.difference(&rows_of)) {
        lost.extend(own_lost);
        gained.extend(own_gained);
    }
    [lost, gained]
}

/// Fails as a race, and writes nothing, unless the tasks, the guards and the epoch are as they were read and the keys are
/// new. Gives the ticks that are now owed, each with the task that caused it.
pub async fn write(db: &mut PgConnection, write: Write<'_>) -> Result<Vec<(PendingTick, TaskId)>> {
    let Write { changes, replies, paid_ticks, since, guards, team, now } = write;
    let events: Vec<_> =
        changes.iter().flat_map(|c| c.events.iter().map(|(event, news_for)| (event, news_for, &c.after))).collect();

    let tags: Vec<_> =
        changes.iter().flat_map(|c| tags::gained(c, team).into_iter().map(|tag| (tag, &c.after))).collect();
    let (older_digests, newest_digests): (Vec<_>, Vec<_>) = changes.iter().map(digests::columns).unzip();
    let ids_where =
        |holds: fn(&TaskChange) -> bool| changes.iter().filter(|c| holds(c)).map(|c| &c.after.id).collect::<Vec<_>>();
    // Both forms of the statement number their parameters alike, and the shorter has only the first of them.
    macro_rules! statement {
        ($sql:expr $(, $name:ident = $value:expr)*) => { named_query!(
        $sql,
        epoch = since.epoch,
        since = &since.transactions,
        slots = guards.slots(),
        changed_slots = guards.changed(),
        row_patience = super::connection::row_patience(),
        format = FORMAT,
        update_count = changes.iter().filter(|c| c.before.is_some()).count() as i64,
        revision = rand::random::<i64>(),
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
        docs = column(changes, |c| to_json(&c.after)),
        older_digests = older_digests,
        newest_digests = newest_digests,
        event_tasks = column(&events, |(event, ..)| &event.task_id),
        event_seqs = column(&events, |(event, ..)| event.seq as i32),
        event_types = column(&events, |(event, ..)| event.change.name()),
        event_docs = Vec::from_iter(changes.iter().flat_map(TaskChange::event_docs)),
        event_times = column(&events, |(event, ..)| event.at),
        event_task_times = column(&events, |(.., task)| task.created_at),
        event_versions = column(&events, |(event, ..)| event.version as i32),
        event_states = column(&events, |(event, ..)| <&str>::from(event.state)),
        event_actors = column(&events, |(event, ..)| &event.actor),
        news_for = column(&events, |(_, news_for, _)| news_for.join(" ")),
        audiences = column(&events, |(.., task)| task.participants.join(" ")),
        tags = column(&tags, |(tag, _)| tag.as_str()),
        tagged_times = column(&tags, |(_, task)| task.created_at),
        tagged_tasks = column(&tags, |(_, task)| &task.id),
        keys = column(replies, |reply| reply.key.id),
        request_digests = column(replies, |reply| reply.key.request_digest),
        replies = column(replies, |reply| reply.doc.as_str()),
        stirring = ids_where(|c| c.after.stirs_links(c.old())),
        needing_ticks = ids_where(|c| c.needs_tick)
        $(, $name = $value)*
    ) };
    }
    let untagged: Vec<_> =
        changes.iter().flat_map(|c| tags::lost(c, team).into_iter().map(|tag| (tag, &c.after))).collect();
    let [unlinked, linked] = differences(changes, Task::links);
    let [unlocked, locked] =
        differences(changes, |task| column(&task.locks, |lock| (lock.resource.as_str(), &task.id)));
    let [unflagged, flagged] = differences(changes, flags::rows_of);
    let other_rows = [
        untagged.len(),
        unlinked.len() + linked.len(),
        unlocked.len() + locked.len(),
        unflagged.len() + flagged.len(),
        paid_ticks.len(),
    ];
    let query = if other_rows == [0; 5] {
        statement!(&[WRITE, CHECKS].concat())
    } else {
        statement!(
            &[WRITE, OTHER_ROWS, CHECKS].concat(),
            lost_tags = column(&untagged, |(tag, _)| tag.as_str()),
            untagged_times = column(&untagged, |(_, task)| task.created_at),
            untagged_tasks = column(&untagged, |(_, task)| &task.id),
            lost_waiters = column(&unlinked, |link| &link.waiter),
            lost_awaited = column(&unlinked, |link| &link.awaited),
            lost_kinds = column(&unlinked, |link| <&str>::from(link.kind)),
            new_waiters = column(&linked, |link| &link.waiter),
            new_awaited = column(&linked, |link| &link.awaited),
            new_kinds = column(&linked, |link| <&str>::from(link.kind)),
            freed = column(&unlocked, |(resource, _)| *resource),
            freed_by = column(&unlocked, |(_, id)| *id),
            locked = column(&locked, |(resource, _)| *resource),
            locked_by = column(&locked, |(_, id)| *id),
            unflagged_roles = column(&unflagged, |flag| flag.role),
            unflagged_priorities = column(&unflagged, |flag| flag.priority),
            unflagged_times = column(&unflagged, |flag| flag.created_at),
            unflagged_tasks = column(&unflagged, |flag| flag.task_id),
            flagged_roles = column(&flagged, |flag| flag.role),
            flagged_priorities = column(&flagged, |flag| flag.priority),
            flagged_times = column(&flagged, |flag| flag.created_at),
            flagged_tasks = column(&flagged, |flag| flag.task_id),
            paid_ticks = paid_ticks
        )
    };
    let owed: Vec<(i64, TaskId, TaskId)> = query.fetch_one(&mut *db).await?.try_get("owed")?;
    for change in changes {
        actions::sync(db, change).await?;
        for (event, _) in change.events.iter().filter(|_| change.is_bulky()) {
            put_event_doc(db, event).await?;
        }
    }
    Ok(owed.into_iter().map(|(id, task_id, cause)| (PendingTick { id, task_id }, cause)).collect())
}

/// For an event that has its row.
pub(super) async fn put_event_doc(db: &mut PgConnection, event: &Event) -> Result<()> {
    let query = sqlx::query("update taskledger.event set doc = $3 where task_id = $1 and seq = $2");
    query.bind(&event.task_id).bind(event.seq as i32).bind(to_json(event)).execute(db).await.map(drop)
}
