//! The part of an upgrade that takes the rules. A task's row follows from its history, so a new format has it worked
//! out afresh, and only events ever need converting.

use super::parameters::{column, named_query};
use super::{Result, documents, flags, tags, team};
use crate::domain::event::{Change, Event};
use crate::domain::names::TaskId;
use crate::domain::task::{Route, Task};
use crate::domain::team::{LEDGER, Team};
use crate::domain::terms::Term;
use crate::to_json;
use futures_util::TryStreamExt;
use sqlx::{Executor, PgConnection};
use strum::VariantArray;

const TASKS_AT_ONCE: i64 = 500;
const UNPUBLISHED_AUDIENCES: &str = "update taskledger.outbox set audience = array_to_string(participants, ' ')
    from taskledger.tasks where outbox.task_id = tasks.task_id";

#[derive(sqlx::FromRow)]
struct History {
    id: TaskId,
    doc: String,
    events: Vec<String>,
}

pub(super) async fn rebuild(db: &mut PgConnection, from_format: i64) -> Result<()> {
    let team = team::load(db, None).await?;
    for name in team.roles.keys() {
        team::put_role(db, name, &team).await?;
    }
    db.execute(UNPUBLISHED_AUDIENCES).await?;
    db.execute("set local enable_seqscan = off; set local jit = off; delete from taskledger.flag").await?;
    let sql = "select id, doc, array(select doc from taskledger.event where task_id = id order by seq) as events
        from taskledger.task where id > $1 order by id limit $2";
    let mut after = TaskId::default();
    loop {
        let mut tasks = Vec::new();
        let mut converted = Vec::new();
        let mut history_tags = Vec::new();
        let before = after.clone();
        let mut rows = sqlx::query_as::<_, History>(sql).bind(&before).bind(TASKS_AT_ONCE).fetch(&mut *db);
        while let Some(history) = rows.try_next().await? {
            // A task whose history is damaged stays as it is.
            if let Ok(events) = documents::events(&history.id, &history.events) {
                history_tags.push(events.iter().flat_map(tags::of_event).collect::<Vec<_>>());
                tasks.push(replay(&history, events, from_format, &mut converted));
            }
            after = history.id;
        }
        drop(rows);
        if after == before {
            return Ok(());
        }
        store(db, &tasks, &converted, &team).await?;
        let mut tagged = Vec::new();
        for (task, own) in tasks.iter().zip(history_tags) {
            tagged.extend(own.into_iter().chain(tags::of_projects(task, &team)).map(|tag| (tag, task)));
        }
        tags::add(db, &tagged).await?;
    }
}

fn replay(history: &History, events: Vec<Event>, from_format: i64, converted: &mut Vec<Event>) -> Task {
    let mut task = Task::default();
    for mut event in events {
        let is_converted = from_format == 1 && convert_from_format_1(&mut event, &task);
        task.apply(&event);
        if is_converted {
            converted.push(event);
        }
    }
    // A heartbeat leaves no event, so this alone comes from the old row.
    if let Some(holder) = &mut task.holder {
        let old: serde_json::Value = serde_json::from_str(&history.doc).unwrap_or_default();
        let last_seen = old["holder"]["last_seen"].as_i64().and_then(chrono::DateTime::from_timestamp_micros);
        holder.last_seen = last_seen.unwrap_or(holder.last_seen);
    }
    task
}

/// Adds what format 1 did not write down, as far as the task `before` the event shows it. True if there was anything.
fn convert_from_format_1(event: &mut Event, before: &Task) -> bool {
    let is_reassignment = matches!(event.change, Change::Reassigned { .. });
    match &mut event.change {
        // A packet that restated the allowances cannot be told from one that was silent, so it counts as silent.
        Change::Offered { offer, .. } | Change::Reassigned { offer, .. } => {
            let standing =
                before.offer.as_ref().filter(|standing| standing.authority.allows_the_same_as(&offer.authority));
            offer.authority_written_by = match standing {
                Some(standing) => standing.authority_written_by.clone(),
                None if offer.route == Route::OwnRole || offer.authority.allows_the_same_as(&before.authority) => {
                    before.authority_written_by.clone()
                }
                None => (!is_reassignment).then(|| event.actor.clone()),
            };
            offer.authority_written_by.is_some()
        }
        Change::Amended { charter, sets, grants, .. } => {
            let was_set = |term: &Term| match term {
                Term::Authority => *grants,
                Term::Acceptance => !event.retired.is_empty(),
                other => other.is_changed_by(charter, before),
            };
            *sets = Term::VARIANTS.iter().copied().filter(was_set).collect();
            !sets.is_empty()
        }
        Change::Resumed { blocker, .. } if event.actor == LEDGER => {
            *blocker = before.blocked_on().cloned();
            true
        }
        // This list is closed: it is of format 1, which has no other events to convert.
        _ => false,
    }
}

async fn store(db: &mut PgConnection, tasks: &[Task], converted: &[Event], team: &Team) -> Result<()> {
    const SQL: &str = "with converted as (
            update taskledger.event set doc = new.doc
            from unnest($event_tasks::text[], $seqs::int[], $event_docs::text[]) new(task_id, seq, doc)
            where (event.task_id, event.seq) = (new.task_id, new.seq)
        )
        update taskledger.task set doc = new.doc, holder = new.holder, timer_at = new.timer_at, kept_since = new.kept_since
        from unnest($ids::text[], $docs::text[], $holders::text[], $timers::timestamptz[], $kept_since::timestamptz[])
            new(id, doc, holder, timer_at, kept_since)
        where task.id = new.id";
    named_query!(
        SQL,
        event_tasks = column(converted, |event| &event.task_id),
        seqs = column(converted, |event| event.seq as i32),
        event_docs = column(converted, to_json),
        ids = column(tasks, |task| &task.id),
        docs = column(tasks, to_json),
        holders = column(tasks, Task::seat_key),
        kept_since = column(tasks, Task::kept_since),
        timers = column(tasks, |task| task.next_timer(team)),
    )
    .execute(&mut *db)
    .await?;
    flags::add(db, tasks).await
}
