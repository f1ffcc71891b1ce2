//! Reading tasks.

use super::paging::{decode, page};
use super::signals::Topic;
use super::{Call, Ledger};
use crate::api::requests::{HandoffPath, History, Nothing, OnTask, PackFormat, PackQuery, TaskFilter, Watching};
use crate::api::views::{Context, Dossier, Me, MessageView, OfferedPacket, Page, TaskView};
use crate::domain::authority::{Intent, Ruling, authorize};
use crate::domain::event::{Change, Event};
use crate::domain::pack::{Pack, Source};
use crate::domain::record::Record;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::search::Tokenizer;
use crate::domain::summary::Summary;
use crate::domain::task::Task;
use crate::domain::team::{Caller, RoleKind};
use crate::domain::text::excerpt;
use crate::store;
use crate::store::listing::Filter;
use sqlx::PgConnection;

const HELD_TASKS_SHOWN: u32 = 200;

pub(super) async fn visible_task(db: &mut PgConnection, caller: &Caller, id: &str) -> Result<Task> {
    store::tasks::get(db, id).await?.filter(|task| task.is_visible_to(caller)).ok_or_else(|| Refusal::no_task(id))
}

/// The role whose tasks a caller is limited to. A `ci` role gets a name that takes part in none.
pub(super) fn limited_to(caller: &Caller) -> Option<&str> {
    (!caller.sees_all).then_some(if caller.kind == RoleKind::Ci { "" } else { &caller.role })
}

async fn dossier(db: &mut PgConnection, task: Task) -> Result<Dossier> {
    let record = Record::from_events(&store::events::of_record(db, &task.id, task.seq).await?);
    let children =
        store::links::children(db, std::slice::from_ref(&task.id)).await?.into_values().next().unwrap_or_default();
    let evidence = store::evidence::load(db, &record.commits_in_play(&task), &[]).await?;
    Ok(Dossier { task, record, children, evidence })
}

impl Ledger {
    pub async fn show(&self, call: &Call, OnTask { task_id, rest }: OnTask<Watching>) -> Result<TaskView> {
        let mut wait = self.wait(call, Topic::Task(task_id.clone()), rest.waiting);
        let mut after_seq = rest.after_seq;
        let (mut db, task) = loop {
            let mut db = self.reader().await?;
            let task = visible_task(&mut db, &wait.caller, &task_id).await?;
            if after_seq.is_none_or(|seq| task.seq > seq) {
                break (db, task);
            }
            drop(db);
            if !wait.for_signal().await? {
                after_seq = None;
            }
        };
        let dossier = dossier(&mut db, task).await?;
        drop(db);
        Ok(TaskView::of(dossier, &wait.caller, &self.roster().await?.team))
    }

    pub async fn context(&self, call: &Call, OnTask { task_id, rest }: OnTask<PackQuery>) -> Result<Context> {
        let roster = self.roster().await?;
        let caller = call.caller.clone();
        let mut db = self.reader().await?;
        let task = visible_task(&mut db, &caller, &task_id).await?;
        let Dossier { task, record, children, evidence } = dossier(&mut db, task).await?;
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
                team: &roster.team,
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

    pub async fn list(&self, call: &Call, query: TaskFilter) -> Result<Page<Summary>> {
        let tasks = self.tasks(call, query).await?;
        let roster = self.roster().await?;
        Ok(tasks.map(|task| Summary::of(&task, &call.caller, &roster.team)))
    }

    pub async fn tasks(&self, call: &Call, query: TaskFilter) -> Result<Page<Task>> {
        let labels = query.label.iter().map(|label| {
            label
                .split_once(['=', ':'])
                .ok_or_else(|| Refusal::invalid(format!("`label` must be `key=value`, not `{}`.", excerpt(label))))
        });
        let terms = query.q.as_deref().filter(|q| !q.trim().is_empty()).map(|q| Tokenizer::default().terms([q]));
        let filter = Filter {
            participant: limited_to(&call.caller),
            states: &query.state,
            owner: query.owner.as_deref(),
            labels: labels.collect::<Result<_>>()?,
            before: decode(query.paging.cursor.as_ref())?,
            terms,
        };
        let tasks = match &filter.terms {
            Some(terms) if terms.is_empty() => vec![],
            _ => store::listing::list(&mut *self.reader().await?, &filter, query.paging.size() + 1).await?,
        };
        Ok(page(tasks, &query.paging, |task| (task.created_at, task.id.clone())))
    }

    pub async fn history(&self, call: &Call, on: OnTask<History>) -> Result<Page<Event>> {
        self.events_of_type(call, on, None).await
    }

    pub async fn messages(&self, call: &Call, on: OnTask<History>) -> Result<Page<MessageView>> {
        let events = self.events_of_type(call, on, Some("message")).await?;
        Ok(events.map(|Event { seq, actor, at, sentiment, change, .. }| match change {
            Change::Message(message) => MessageView { seq, actor, at, text: message.text, sentiment },
            _ => unreachable!("only messages were selected"),
        }))
    }

    async fn events_of_type(&self, call: &Call, on: OnTask<History>, kind: Option<&str>) -> Result<Page<Event>> {
        let OnTask { task_id, rest: History { after_seq, paging } } = on;
        let after = decode(paging.cursor.as_ref())?.or(after_seq).unwrap_or(0);
        let mut db = self.reader().await?;
        visible_task(&mut db, &call.caller, &task_id).await?;
        Ok(page(store::events::page(&mut db, &task_id, kind, after, paging.size() + 1).await?, &paging, |event| {
            event.seq
        }))
    }

    pub async fn handoff(&self, call: &Call, OnTask { task_id, rest }: OnTask<HandoffPath>) -> Result<OfferedPacket> {
        let mut db = self.reader().await?;
        let task = visible_task(&mut db, &call.caller, &task_id).await?;
        let events = store::events::of_record(&mut db, &task_id, task.seq).await?;
        let handoffs = Record::from_events(&events).handoffs;
        let by_number =
            || handoffs.get(rest.handoff_id.strip_prefix("handoff-")?.parse::<usize>().ok()?.checked_sub(1)?);
        let handoff =
            handoffs.iter().rfind(|handoff| handoff.handoff_id == rest.handoff_id).or_else(by_number).cloned();
        let handoff = handoff.ok_or_else(|| {
            Code::NotFound.because(format!("There is no such handoff. GET /tasks/{task_id} lists them."))
        })?;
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

    pub async fn authorize(&self, call: &Call, intent: Intent) -> Result<Ruling> {
        let task = visible_task(&mut *self.reader().await?, &call.caller, &intent.task_id).await?;
        Ok(authorize(&task, &call.caller, &self.roster().await?.team, &intent))
    }

    pub async fn me(&self, Call { caller, .. }: &Call, _: Nothing) -> Result<Me> {
        let roster = self.roster().await?;
        let team = &roster.team;
        let role = roster.team.role(&caller.role).clone();
        let tasks = store::listing::owned_by(&mut *self.reader().await?, &caller.role, HELD_TASKS_SHOWN + 1).await?;
        Ok(Me {
            more_tasks: tasks.len() > HELD_TASKS_SHOWN as usize,
            tasks: tasks.iter().take(HELD_TASKS_SHOWN as usize).map(|task| Summary::of(task, caller, team)).collect(),
            can_handoff_to: team.workers().filter(|name| role.lists_target(name)).map(Into::into).collect(),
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
}
