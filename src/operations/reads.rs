//! Reading tasks.

use super::context::{ids_like, visible_task};
use super::paging::{decode, page};
use super::prelude::*;
use crate::domain::authority::{self, Intent, Ruling};
use crate::domain::event::{Change, Event};
use crate::domain::fit::label_pairs;
use crate::domain::names::TaskId;
use crate::domain::pack::{Pack, Source};
use crate::domain::record::Record;
use crate::domain::search::Query;
use crate::domain::summary::Summary;
use crate::domain::task::Task;
use crate::domain::team::{Caller, Team};
use crate::ledger::signals::Topic;
use crate::store::events::Selection;
use crate::store::filter::Filter;
use crate::store::tasks::Visible;
use sqlx::PgConnection;

const CHANGES_LOOKED_AT: i64 = 10_000;
const OWN_TASKS_SHOWN: usize = 200;
const SESSION_TASKS_SHOWN: u32 = 5000;

pub(super) fn rows() -> Vec<Operation> {
    let any = |name, route, summary| row(name, route, Callers::AnyToken, summary);
    vec![
        any("list", "GET /tasks", "List or search the tasks that you may see, newest first").reads(list).bare("q"),
        any("show", "GET /tasks/{task_id}", "A task with its record, handoffs and result").reads(show),
        any("context", "GET /tasks/{task_id}/context", "The context pack: what you need to act, within a token budget")
            .reads(context),
        any("log", "GET /tasks/{task_id}/events", "A task's audit trail").reads(log),
        any("messages", "GET /tasks/{task_id}/messages", "A task's messages").reads(messages),
        any("handoff", "GET /tasks/{task_id}/handoffs/{handoff_id}", "A packet as it stood when offered")
            .reads(handoff),
        any("me", "GET /me", "Your role, what it may do, and the tasks that it holds").reads(me),
        any("session", "GET /session", "The tasks that this instance holds, and what the team's tools stand for")
            .reads(session),
        any("authorize", "POST /authorize", "Ask whether you may use a tool for a task")
            .reads(authorize)
            .example("{task_id: export-stall-23, tool: patch_write, repository: backend-orders}"),
    ]
}

pub(super) async fn record_of(db: &mut PgConnection, caller: &Caller, task: &Visible) -> Result<Record> {
    let of_record = Selection { skips_chatter: true, ..Selection::default() };
    Ok(Record::from_events(store::events::of_task(db, &caller.visibility, task, of_record).await?))
}

async fn dossier(db: &mut PgConnection, caller: &Caller, team: &Team, task: Visible) -> Result<Dossier> {
    let record = record_of(db, caller, &task).await?;
    let mut task = task.into_task();
    if task.interrupted.as_ref() == Some(&caller.seat) {
        store::read_marks::advance(db, &task.id, &caller.seat.key(), task.seq).await?;
    }
    store::tasks::hide_links(db, &caller.visibility, &mut task).await?;
    let children =
        store::links::children(db, std::slice::from_ref(&task.id)).await?.remove(&task.id).unwrap_or_default();
    let projects = team.projects_of(&task.participants);
    let evidence = store::evidence::load(db, Some(&projects), &record.commits_in_play(&task), &[]).await?;
    Ok(Dossier { task, record, children, evidence })
}

async fn show(reading: Reading, OnTask { task_id, rest }: OnTask<Watching>, _: Nothing) -> Result<TaskView> {
    let mut wait = reading.wait(rest.waiting).listening_to(Topic::Task(task_id.clone()));
    let mut after_seq = rest.after_seq;
    let (team, mut db, task) = loop {
        let team = reading.team().await?;
        let mut db = reading.db().await?;
        let task = visible_task(&mut db, &wait.caller, &task_id).await?;
        if after_seq.is_none_or(|seq| task.seq > seq) {
            break (team, db, task);
        }
        drop(db);
        if !wait.for_signal().await? {
            after_seq = None;
        }
    };
    let dossier = dossier(&mut db, &wait.caller, &team, task).await?;
    let mut followed_by = vec![];
    if dossier.task.has_ended() {
        followed_by = store::tasks::follow_ups(&mut db, &wait.caller.visibility, &task_id).await?;
    }
    drop(db);
    Ok(TaskView::of(dossier, followed_by, &wait.caller, &team))
}

async fn context(reading: Reading, OnTask { task_id, rest }: OnTask<PackQuery>, _: Nothing) -> Result<Context> {
    let team = reading.team().await?;
    let caller = reading.caller().clone();
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, &caller, &task_id).await?;
    let Dossier { task, record, children, evidence } = dossier(&mut db, &caller, &team, task).await?;
    let terms = &task.terms;
    let links: Vec<_> = terms.parent.iter().chain(&terms.follows).chain(&terms.depends_on).cloned().collect();
    let linked = store::tasks::get_many(&mut db, &caller.visibility, &links).await?;
    let has_unread_messages = !store::read_marks::with_unread(&mut db, &caller.role, &[&task]).await?.is_empty();
    drop(db);
    // Counting tokens takes milliseconds, and the first count loads the vocabulary.
    let building = crate::heavy::compute(move || {
        let since = rest.since.unwrap_or(0);
        let source = Source {
            task: &task,
            record: &record,
            children: &children,
            linked: &linked,
            has_unread_messages,
            door: rest.door.unwrap_or_default(),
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
    Ok(building.await)
}

async fn list(reading: Reading, query: TaskFilter, _: Nothing) -> Result<Page<Listed>> {
    let filter = Filter {
        visibility: &reading.caller().visibility,
        states: &query.state,
        owner: query.owner.as_ref(),
        labels: label_pairs(&query.label)?,
        before: decode(query.paging.cursor.as_ref())?,
        words: query.q.as_deref().filter(|q| !q.trim().is_empty()).map(Query::of),
    };
    if filter.words.is_some() {
        reading.signals().hurry_index();
    }
    let team = reading.team().await?;
    let page = match query.order {
        Some(Order::Changed) => last_changed(&reading, &filter, query.paging.size()).await?,
        Some(Order::Created) | None => newest(&mut *reading.db().await?, &filter, &query).await?,
    };
    let ids: Vec<_> = page.items.iter().map(|task| &task.id).collect();
    let undelivered = store::deliveries::with_dead(&mut *reading.db().await?, &ids).await?;
    Ok(page.map(|task| Listed::of(&task, reading.caller(), &team, undelivered.contains(&task.id))))
}

async fn last_changed(reading: &Reading, filter: &Filter<'_>, size: u32) -> Result<Page<Task>> {
    if filter.words.is_some() || filter.before.is_some() {
        return Err(Refusal::invalid("`order=changed` gives one page, and takes neither `q` nor `cursor`."));
    }
    reading.signals().published().await;
    let mut db = reading.db().await?;
    // With room for the filters to pass over some.
    let ids = store::feed::latest_tasks(&mut db, filter.visibility, CHANGES_LOOKED_AT, i64::from(size) * 4).await?;
    let mut items = store::tasks::get_many(&mut db, filter.visibility, &ids).await?;
    items.retain(|task| filter.has_terms_of(task));
    items.sort_by_key(|task| std::cmp::Reverse(task.updated_at));
    items.truncate(size as usize);
    Ok(Page { items, next_cursor: None })
}

async fn newest(db: &mut PgConnection, filter: &Filter<'_>, query: &TaskFilter) -> Result<Page<Task>> {
    let rows = match &filter.words {
        Some(words) if words.required.is_empty() => vec![],
        _ => store::filter::list(db, filter, query.paging.size() + 1).await?,
    };
    let Page { items, next_cursor } = page(rows, &query.paging, |row| (row.created_at, row.id.clone()));
    let mut tasks: Vec<_> = items.into_iter().filter_map(|row| row.task).collect();
    // Words that name a task find it too, at the top of the first page.
    let named_ids = match query.q.as_deref().filter(|q| q.len() <= 512) {
        Some(q) => ids_like(db, filter.visibility, TaskId::as_typed(q), 0.9).await?,
        None => vec![],
    };
    if filter.before.is_none() {
        let mut named = store::tasks::get_many(db, filter.visibility, &named_ids).await?;
        named.retain(|task| filter.has_terms_of(task) && !tasks.iter().any(|found| found.id == task.id));
        tasks.splice(..0, named);
    } else {
        tasks.retain(|task| !named_ids.contains(&task.id));
    }
    Ok(Page { items: tasks, next_cursor })
}

async fn log(reading: Reading, on: OnTask<History>, _: Nothing) -> Result<Page<Event>> {
    events_of_type(&reading, on, None).await
}

async fn messages(reading: Reading, on: OnTask<History>, _: Nothing) -> Result<Page<MessageView>> {
    let events = events_of_type(&reading, on, Some("message")).await?;
    if let Some(last) = events.items.last() {
        store::read_marks::advance(&mut *reading.db().await?, &last.task_id, &reading.caller().role, last.seq).await?;
    }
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
    let mut events = store::events::of_task(&mut db, &reading.caller().visibility, &task, Selection::default()).await?;
    let handoffs = Record::from_events(events.iter().filter(|event| event.change.is_step())).handoffs;
    let by_number = || handoffs.get(rest.handoff_id.strip_prefix("handoff-")?.parse::<usize>().ok()?.checked_sub(1)?);
    let handoff = handoffs.iter().rfind(|handoff| handoff.handoff_id == rest.handoff_id).or_else(by_number).cloned();
    let handoff =
        handoff.ok_or_else(|| Code::NotFound.because("There is no such handoff. The task's `handoffs` lists them."))?;
    events.truncate(handoff.seq as usize);
    let then = Task::replay(&events);
    let offer = then.offer.expect("the last event replayed made an offer");
    Ok(OfferedPacket {
        lists: Record::from_events(events).entries.into_iter().collect(),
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
    let (task, team, caller) = reading.latest(&intent.task_id).await?;
    Ok(authority::authorize(&task, &caller, &team, &intent))
}

async fn session(reading: Reading, query: SessionQuery, _: Nothing) -> Result<SessionView> {
    let caller = reading.caller();
    let team = reading.team().await?;
    let mut db = reading.db().await?;
    let mut rows = store::listing::held_by(&mut db, caller, false, SESSION_TASKS_SHOWN).await?;
    let held: Vec<_> = rows.drain(..).filter_map(|row| row.task).collect();
    if query.peers {
        rows = store::listing::held_by(&mut db, caller, true, SESSION_TASKS_SHOWN).await?;
    }
    let mut watching = query.watching;
    watching.retain(|id| !held.iter().any(|task| task.id == *id) && !rows.iter().any(|row| row.id == *id));
    let watched = store::tasks::get_many(&mut db, &caller.visibility, &watching).await?;
    let others =
        rows.into_iter().filter_map(|row| row.task).chain(watched).filter(|task| !task.is_held_by(&caller.seat));
    let summary = |task: Task| Summary::of(&task, caller, &team);
    Ok(SessionView {
        role: caller.role.clone(),
        seat: caller.seat.clone(),
        lease_seconds: team.role(&caller.role).lease_seconds,
        now: reading.now(),
        held: held.into_iter().map(summary).collect(),
        others: others.map(summary).collect(),
        tools: team.tools.get(team.role(&caller.role).project()).cloned().unwrap_or_default(),
    })
}

async fn me(reading: Reading, _: Nothing, _: Nothing) -> Result<Me> {
    let caller = reading.caller();
    let team = reading.team().await?;
    let role = team.role(&caller.role).clone();
    let limit = OWN_TASKS_SHOWN as u32 + 1;
    let mut db = reading.db().await?;
    let mut rows = store::listing::held_by(&mut db, caller, false, limit).await?;
    let mut of_role = store::listing::owned_by(&mut db, &caller.visibility, &caller.role, limit).await?;
    of_role.retain(|row| !rows.iter().any(|held| held.id == row.id));
    rows.extend(of_role);
    let tasks = rows.iter().take(OWN_TASKS_SHOWN).filter_map(|row| row.task.as_ref());
    Ok(Me {
        more_tasks: rows.len() > OWN_TASKS_SHOWN,
        tasks: tasks.map(|task| Summary::of(task, caller, &team)).collect(),
        can_handoff_to: team.targets_of(&caller.role).cloned().collect(),
        project: role.project().clone(),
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
