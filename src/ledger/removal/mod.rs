//! Redaction, erasure and retention: finding everywhere that a task's text went.
//!
//! A task, its heirs and their stored replies change in one transaction. Files, which can be large, are edited with no
//! task locked. Each step can be repeated, so a call that failed is finished by sending it again. All of it must run aside.

mod files;

use super::Ledger;
use crate::domain::Time;

use crate::domain::event::{Change, Event};
use crate::domain::evidence::hash_in;
use crate::domain::names::{Project, TaskId};
use crate::domain::permit;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::removal::{self, Eraser, Originals, Redaction, Redactor};
use crate::domain::task::Task;
use crate::domain::team::{Caller, Team};
use crate::domain::visibility::Visibility;
use crate::domain::wording::{Editor, Worded};
use crate::store::changes::{TaskChange, Write};
use crate::store::events::history;
use crate::store::removal::Edited;
use crate::store::snapshot::{LedgerState, TaskRow};
use crate::store::{self, Exclusion};
use chrono::TimeDelta;

use sqlx::PgConnection;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

const INDEX_PATIENCE: Duration = Duration::from_secs(10);
const ERASED_AT_ONCE: i64 = 200;

/// A task and its heirs, locked.
struct Family<'a> {
    /// The task first.
    rows: Vec<TaskRow>,
    team: Arc<Team>,
    actor: &'a Caller,
    now: Time,
    ledger: LedgerState,
}

impl<'a> Family<'a> {
    /// No task can gain an heir while `db` lasts.
    async fn lock(ledger: &Ledger, db: &mut PgConnection, id: &TaskId, actor: &'a Caller) -> Result<Family<'a>> {
        store::tasks::get(db, &actor.visibility, id).await?.ok_or_else(|| Refusal::no_task(id))?;
        let mut ids = vec![id.clone()];
        // Only a task that is locked is sure to gain no more.
        loop {
            store::tasks::lock(db, &Vec::from_iter(&ids)).await?;
            let heirs = store::links::heirs(db, id).await?;
            if heirs.len() < ids.len() {
                break;
            }
            ids.splice(1.., heirs);
        }
        let ids = Vec::from_iter(&ids);
        let mut snapshot = store::snapshot::read(db, &ids, &[], &[]).await?;
        let team = ledger.team.at(db, snapshot.ledger.team_revision, snapshot.ledger.asked).await?;
        let rows = ids.iter().filter_map(|id| snapshot.tasks.remove(*id)).collect();
        Ok(Family {
            rows,
            team,
            actor,
            now: ledger.settings.clock.shifted(snapshot.ledger.now()),
            ledger: snapshot.ledger,
        })
    }

    /// The projects whose reports count for the task. `None` stands for the admin, whose reports count for all.
    fn posters_for(&self, task: &Task) -> BTreeSet<Option<&Project>> {
        self.team.projects_of(&task.participants).into_iter().map(Some).chain([None]).collect()
    }

    /// The commits that a history names, and what they were merged as.
    async fn commits(&self, db: &mut PgConnection, task: &Task, events: &[Event]) -> Result<BTreeSet<String>> {
        let named: Vec<_> = events.iter().flat_map(Event::commits).collect();
        let evidence = store::evidence::load(db, Some(&self.team.projects_of(&task.participants)), &named, &[]).await?;
        Ok(evidence.lineage(&named).into_iter().collect())
    }

    /// Those of the task's commits, and of one that the person names. Gives their ids.
    async fn redact_reports(
        &self,
        db: &mut PgConnection,
        task: &Task,
        events: &[Event],
        also: Option<String>,
        redactor: &mut Redactor,
    ) -> Result<Vec<String>> {
        let projects = Vec::from_iter(self.posters_for(task));
        let mut ids = Vec::new();
        for commit in self.commits(db, task, events).await? {
            ids.extend(store::removal::reword_reports(db, &commit, &projects, redactor).await?);
        }
        if let Some(commit) = also {
            let own = self.team.bound_of(&self.actor.role).map_or(projects, |project| vec![Some(project), None]);
            ids.extend(store::removal::reword_reports(db, &commit, &own, redactor).await?);
        }
        Ok(ids)
    }

    async fn store(&self, db: &mut PgConnection, row: &TaskRow, edited: Edited, note: Change) -> Result<()> {
        let (after, event) = removal::conclude(&row.task, &edited.events, note, self.actor, self.now);
        let change = TaskChange { after, events: vec![(event, vec![])], ..TaskChange::touching(row.clone()) };
        store::removal::rewrite(db, &change, edited).await?;
        let write = Write {
            changes: &[change],
            replies: &[],
            paid_ticks: &[],
            since: &self.ledger,
            guards: &Default::default(),
            team: &self.team,
            now: self.now,
        };
        Ok(store::changes::write(db, write).await.map(drop)?)
    }
}

/// What a redaction found, in the tasks that the person may see.
#[derive(Default)]
pub struct Found {
    pub replaced: u64,
    pub tasks: Vec<TaskId>,
    /// Tasks that a redacted entry was copied from.
    pub sources: BTreeSet<TaskId>,
}

pub async fn redact(
    ledger: &Ledger,
    actor: &Caller,
    id: &TaskId,
    Redaction { text, mut reason, commit }: Redaction,
) -> Result<Found> {
    let mut redactor = Redactor::of(&text)?;
    redactor.clone().edit(&mut reason);
    let mut actor = actor.clone();
    actor.seat.instance.reword(&mut redactor.clone());
    // Files are searched first and changed last, so that the history tells of a text that was only in one.
    let mut connection = ledger.reader().await?;
    let files = files::with_text(&mut connection, &actor.visibility, id, &mut redactor).await?;
    let mut db = store::begin(&mut connection, Exclusion::RuleChanges).await?;
    let family = Family::lock(ledger, &mut db, id, &actor).await?;
    let mut found = Found::default();
    let mut subjects = Vec::new();
    for row in &family.rows {
        let task = &row.task;
        let events = history(&mut db, &task.id).await?;
        let count = redactor.replaced;
        let is_seen = actor.visibility.admits(task);
        let is_follow_up = task.terms.follows.is_some();
        // A reply has its task's goal, which a follow-up copies.
        subjects.extend((is_seen || is_follow_up).then(|| task.id.to_string()));
        let edited = if is_seen {
            let also = commit.as_deref().and_then(hash_in).filter(|_| task.id == *id);
            subjects.extend(family.redact_reports(&mut db, task, &events, also, &mut redactor).await?);
            Edited::of(events, |event| {
                found.sources.extend(sources_in(event, &redactor).filter(|_| task.id == *id));
                event.reword(&mut redactor);
            })
        } else {
            let mut uncounted = redactor.clone();
            Edited::of(events, |event| removal::redact_copies(event, &mut uncounted, is_follow_up))
        };
        if edited.differs() || redactor.replaced > count || files.iter().any(|file| file.task_id == task.id) {
            family.store(&mut db, row, edited, Change::Redacted { reason: reason.clone() }).await?;
            found.tasks.extend(is_seen.then(|| task.id.clone()));
        }
    }
    found.replaced = redactor.replaced;
    store::removal::reword_replies(&mut db, &subjects, &mut redactor).await?;
    db.commit().await?;
    ledger.signals.note_commit([]);
    for file in &files {
        files::redact(&mut connection, &file.id, &mut redactor).await?;
    }
    drop(connection);
    await_index(ledger).await;
    Ok(found)
}

/// The tasks that its entries with the text were copied from.
fn sources_in(event: &Event, redactor: &Redactor) -> impl Iterator<Item = TaskId> {
    let mut counter = redactor.clone();
    event.entries.iter().filter_map(move |entry| {
        let source = entry.inherited_from.clone()?;
        let count = counter.replaced;
        entry.clone().reword(&mut counter);
        (counter.replaced > count).then_some(source)
    })
}

pub async fn erase(ledger: &Ledger, actor: &Caller, id: &TaskId) -> Result<()> {
    erase_task(ledger, actor, id).await?;
    await_index(ledger).await;
    Ok(())
}

async fn erase_task(ledger: &Ledger, actor: &Caller, id: &TaskId) -> Result<()> {
    let mut connection = ledger.reader().await?;
    let mut db = store::begin(&mut connection, Exclusion::RuleChanges).await?;
    let family = Family::lock(ledger, &mut db, id, actor).await?;
    let (own, heirs) = family.rows.split_first().expect("it was found");
    permit::may_erase(&own.task)?;
    if own.task.erased {
        return Ok(());
    }
    let mut subjects = vec![id.to_string()];
    let mut originals = Originals::default();
    let events = history(&mut db, id).await?;
    let commits = family.commits(&mut db, &own.task, &events).await?;
    family.store(&mut db, own, Edited::of(events, |event| originals.take_from(event)), Change::Erased).await?;
    for row in heirs {
        let events = history(&mut db, &row.task.id).await?;
        let is_follow_up = row.task.terms.follows.is_some();
        let edited = Edited::of(events, |event| originals.erase_copies(event, is_follow_up));
        if edited.differs() {
            subjects.extend(is_follow_up.then(|| row.task.id.to_string()));
            let reason = "A task that it copied from was erased.".into();
            family.store(&mut db, row, edited, Change::Redacted { reason }).await?;
        }
    }
    for commit in commits {
        let naming = store::evidence::tasks_naming(&mut db, &commit).await?;
        let others = store::tasks::get_many(&mut db, &Visibility::All, &naming).await?;
        let mut posters = Vec::from_iter(family.posters_for(&own.task));
        posters.retain(|poster| !others.iter().any(|other| family.posters_for(other).contains(poster)));
        subjects.extend(store::removal::reword_reports(&mut db, &commit, &posters, &mut Eraser).await?);
    }
    store::attachments::delete_of_task(&mut db, id).await?;
    store::removal::reword_replies(&mut db, &subjects, &mut Eraser).await?;
    db.commit().await?;
    ledger.signals.note_commit([]);
    Ok(())
}

/// So that search and statistics have followed.
async fn await_index(ledger: &Ledger) {
    crate::heavy::give_back_turn();
    ledger.signals.index_is_current(INDEX_PATIENCE).await;
}

/// Erases one batch of the tasks that ended longer ago than the retention.
pub async fn retire(ledger: &Ledger) -> Result<()> {
    let Some(retention) = ledger.settings.retention else { return Ok(()) };
    let limit = ledger.now() - retention;
    let due = store::removal::ended_before(&mut *ledger.worker().await?, limit, ERASED_AT_ONCE).await?;
    for id in &due {
        match erase_task(ledger, &Caller::ledger(), id).await {
            // A damaged row has been logged, and must not hold the others up.
            Err(refusal) if refusal.code == Code::Internal => {
                store::removal::put_off(&mut *ledger.worker().await?, id, limit + TimeDelta::days(1)).await?
            }
            outcome => outcome?,
        }
    }
    Ok(())
}
