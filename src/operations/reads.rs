//! Reading tasks.

use super::context::visible_task;
use super::paging::{decode, page};
use super::prelude::*;
use crate::domain::authority::{self, Intent, Ruling};
use crate::domain::event::{Change, Event};
use crate::domain::pack::{Pack, Source};
use crate::domain::record::Record;
use crate::domain::search::Tokenizer;
use crate::domain::summary::Summary;
use crate::domain::task::Task;
use crate::domain::team::Caller;
use crate::domain::text::excerpt;
use crate::ledger::signals::Topic;
use crate::store::events::Selection;
use crate::store::listing::Filter;
use crate::store::tasks::Visible;
use sqlx::PgConnection;

const HELD_TASKS_SHOWN: usize = 200;

pub(super) fn rows() -> Vec<Operation> {
    let any = |name, route, summary| row(name, route, Callers::AnyToken, summary);
    vec![
        any("list", "GET /tasks", "List or search the tasks that you may see, newest first").reads(list),
        any("show", "GET /tasks/{task_id}", "A task with its record, handoffs and result").reads(show),
        any("context", "GET /tasks/{task_id}/context", "The context pack: what you need to act, within a token budget")
            .reads(context),
        any("log", "GET /tasks/{task_id}/events", "A task's audit trail").reads(log),
        any("messages", "GET /tasks/{task_id}/messages", "A task's messages").reads(messages),
        any("handoff", "GET /tasks/{task_id}/handoffs/{handoff_id}", "A packet as it stood when offered")
            .reads(handoff),
        any("me", "GET /me", "Your role, what it may do, and the tasks that it holds").reads(me),
        any("authorize", "POST /authorize", "Ask whether you may use a tool for a task")
            .reads(authorize)
            .example("{task_id: export-stall-23, tool: patch_write, repository: backend-orders}"),
    ]
}

pub(super) async fn record_of(db: &mut PgConnection, caller: &Caller, task: &Visible) -> Result<Record> {
    let of_record = Selection { skips_chatter: true, ..Selection::default() };
    Ok(Record::from_events(&store::events::of_task(db, &caller.visibility, task, of_record).await?))
}

async fn dossier(db: &mut PgConnection, caller: &Caller, task: Visible) -> Result<Dossier> {
    let record = record_of(db, caller, &task).await?;
    let mut task = task.into_task();
    store::tasks::hide_links(db, &caller.visibility, &mut task).await?;
    let children =
        store::links::children(db, std::slice::from_ref(&task.id)).await?.remove(&task.id).unwrap_or_default();
    let evidence = store::evidence::load(db, &record.commits_in_play(&task), &[]).await?;
    Ok(Dossier { task, record, children, evidence })
}

async fn show(reading: Reading, OnTask { task_id, rest }: OnTask<Watching>, _: Nothing) -> Result<TaskView> {
    let mut wait = reading.wait(Topic::Task(task_id.clone()), rest.waiting);
    let mut after_seq = rest.after_seq;
    let (mut db, task) = loop {
        let mut db = reading.db().await?;
        let task = visible_task(&mut db, &wait.caller, &task_id).await?;
        if after_seq.is_none_or(|seq| task.seq > seq) {
            break (db, task);
        }
        drop(db);
        if !wait.for_signal().await? {
            after_seq = None;
        }
    };
    let dossier = dossier(&mut db, &wait.caller, task).await?;
    drop(db);
    Ok(TaskView::of(dossier, &wait.caller, &*reading.team().await?))
}

async fn context(reading: Reading, OnTask { task_id, rest }: OnTask<PackQuery>, _: Nothing) -> Result<Context> {
    let team = reading.team().await?;
    let caller = reading.caller().clone();
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, &caller, &task_id).await?;
    let Dossier { task, record, children, evidence } = dossier(&mut db, &caller, task).await?;
    drop(db);
    // Counting tokens takes milliseconds, and the first count loads the vocabulary.
    let building = tokio::task::spawn_blocking(move || {
        let since = rest.since.unwrap_or(0);
        let source = Source {
            task: &task,
            record: &record,
            children: &children,
            evidence: &evidence,
            caller: &caller,
            team: &team,
            since,
        };
        let pack = Pack::build(source, rest.max_tokens.unwrap_or(2000) as usize);
        if rest.format == Some(PackFormat::Json) {
            Context::Json(Box::new(pack))
        } else {
            Context::Markdown(pack.markdown())
        }
    });
    Ok(building.await.expect("building a pack does not panic"))
}

async fn list(reading: Reading, query: TaskFilter, _: Nothing) -> Result<Page<Listed>> {
    let labels = query.label.iter().map(|label| {
        label
            .split_once(['=', ':'])
            .ok_or_else(|| Refusal::invalid(format!("`label` must be `key=value`, not `{}`.", excerpt(label))))
    });
    let filter = Filter {
        visibility: &reading.caller().visibility,
        states: &query.state,
        owner: query.owner.as_ref(),
        labels: labels.collect::<Result<_>>()?,
        before: decode(query.paging.cursor.as_ref())?,
        terms: query.q.as_deref().filter(|q| !q.trim().is_empty()).map(|q| Tokenizer::default().terms([q])),
    };
    let rows = match &filter.terms {
        Some(terms) if terms.is_empty() => vec![],
        _ => store::listing::list(&mut *reading.db().await?, &filter, query.paging.size() + 1).await?,
    };
    let Page { items, next_cursor } = page(rows, &query.paging, |row| (row.created_at, row.id.clone()));
    let team = reading.team().await?;
    let tasks = items.iter().filter_map(|row| row.task.as_ref());
    Ok(Page { items: tasks.map(|task| Listed::of(task, reading.caller(), &team)).collect(), next_cursor })
}

async fn log(reading: Reading, on: OnTask<History>, _: Nothing) -> Result<Page<Event>> {
    events_of_type(&reading, on, None).await
}

async fn messages(reading: Reading, on: OnTask<History>, _: Nothing) -> Result<Page<MessageView>> {
    let events = events_of_type(&reading, on, Some("message")).await?;
    Ok(events.map(|Event { seq, actor, at, sentiment, change, .. }| {
        let Change::Message(message) = change else { unreachable!("only messages were selected") };
        MessageView { seq, actor, at, text: message.text, sentiment }
    }))
}

async fn events_of_type(reading: &Reading, on: OnTask<History>, only_type: Option<&str>) -> Result<Page<Event>> {
    let OnTask { task_id, rest: History { after_seq, paging } } = on;
    let after_seq = decode(paging.cursor.as_ref())?.or(after_seq).unwrap_or(0);
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, reading.caller(), &task_id).await?;
    let wanted = Selection { after_seq, only_type, limit: Some(paging.size() + 1), skips_chatter: false };
    let events = store::events::of_task(&mut db, &reading.caller().visibility, &task, wanted).await?;
    Ok(page(events, &paging, |event| event.seq))
}

async fn handoff(reading: Reading, OnTask { task_id, rest }: OnTask<HandoffPath>, _: Nothing) -> Result<OfferedPacket> {
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, reading.caller(), &task_id).await?;
    let events = store::events::of_task(&mut db, &reading.caller().visibility, &task, Selection::default()).await?;
    let handoffs = Record::from_events(&events).handoffs;
    let by_number = || handoffs.get(rest.handoff_id.strip_prefix("handoff-")?.parse::<usize>().ok()?.checked_sub(1)?);
    let handoff = handoffs.iter().rfind(|handoff| handoff.handoff_id == rest.handoff_id).or_else(by_number).cloned();
    let handoff = handoff
        .ok_or_else(|| Code::NotFound.because(format!("There is no such handoff. GET /tasks/{task_id} lists them.")))?;
    let until_then = || events.iter().take_while(|event| event.seq <= handoff.seq);
    let then = Task::replay(until_then());
    let offer = then.offer.expect("the last event replayed made an offer");
    Ok(OfferedPacket {
        lists: Record::from_events(until_then()).live().collect(),
        handoff_id: handoff.handoff_id,
        task_id,
        seq: handoff.seq,
        from_role: handoff.from_role,
        to_role: handoff.to_role,
        offered_at: handoff.offered_at,
        goal: offer.goal.unwrap_or(then.goal),
        next_required: offer.next_required,
        reason: handoff.reason,
        authority: offer.authority,
        sentiment: then.sentiment,
    })
}

async fn authorize(reading: Reading, _: Nothing, intent: Intent) -> Result<Ruling> {
    let task = visible_task(&mut *reading.db().await?, reading.caller(), &intent.task_id).await?;
    Ok(authority::authorize(&task, reading.caller(), &*reading.team().await?, &intent))
}

async fn me(reading: Reading, _: Nothing, _: Nothing) -> Result<Me> {
    let caller = reading.caller();
    let team = reading.team().await?;
    let role = team.role(&caller.role).clone();
    let limit = HELD_TASKS_SHOWN as u32 + 1;
    let rows = store::listing::owned_by(&mut *reading.db().await?, &caller.visibility, &caller.role, limit).await?;
    let tasks = rows.iter().take(HELD_TASKS_SHOWN).filter_map(|row| row.task.as_ref());
    Ok(Me {
        more_tasks: rows.len() > HELD_TASKS_SHOWN,
        tasks: tasks.map(|task| Summary::of(task, caller, &team)).collect(),
        can_handoff_to: team.workers().filter(|name| role.lists_target(name)).cloned().collect(),
        role: caller.role.clone(),
        kind: caller.kind,
        token_id: caller.seat.token_id.clone(),
        instance: caller.seat.instance.clone(),
        user: caller.user.clone(),
        scope: role.scope,
        retest_scope: role.retest_scope,
        escalate_to: role.escalate_to,
        instructions: role.instructions,
        lease_seconds: role.lease_seconds,
    })
}
