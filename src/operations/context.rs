//! What a handler is given. Its row decides which of these that is, and nothing else reaches the ledger, so a handler
//! cannot take a lock that its row did not declare.

use crate::api::requests::Waiting;
use crate::domain::attachment::Attachment;
use crate::domain::decide::{Answer, Request};
use crate::domain::delivery::Outcome;
use crate::domain::facts::Subject;
use crate::domain::names::TaskId;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::removal::Redaction;
use crate::domain::task::Task;
use crate::domain::team::{Caller, Team};
use crate::domain::visibility::Visibility;
use crate::heavy;
use crate::ledger::removal::{self, Found};
use crate::ledger::signals::Signals;
use crate::ledger::window::Window;
use crate::ledger::{Call, Ledger, Locks, NotWritten, Transaction, Wait, attachments, commands, sightings};
use crate::outbound::Outbound;
use crate::store;
use crate::store::replies::Key;
use crate::store::subscriptions::Receiver;
use crate::store::tasks::Visible;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use std::collections::HashSet;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// For an operation that locks nothing.
pub struct Reading {
    pub call: Call,
    ledger: Ledger,
}

impl Reading {
    pub(super) fn new(ledger: Ledger, call: Call) -> Self {
        Reading { call, ledger }
    }

    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    pub fn now(&self) -> crate::domain::Time {
        self.ledger.now()
    }

    pub fn signals(&self) -> &Signals {
        &self.ledger.signals
    }

    pub async fn db(&self) -> Result<PoolConnection<Postgres>> {
        self.ledger.reader().await
    }

    /// As of the last half second.
    pub async fn team(&self) -> Result<Arc<Team>> {
        self.ledger.team.current().await
    }

    pub async fn latest_team(&self) -> Result<Arc<Team>> {
        self.ledger.team.since(Instant::now()).await
    }

    /// For a read of when tokens were last used, which this replica may know better than the database.
    pub async fn db_with_sightings(&self) -> Result<PoolConnection<Postgres>> {
        sightings::store(&self.ledger).await?;
        self.db().await
    }

    /// The task, the team and the caller as of one moment, on whichever replica they were last changed.
    pub async fn latest(&self, id: &TaskId) -> Result<(Task, Arc<Team>, Caller)> {
        let mut db = self.db().await?;
        let mut snapshot = store::snapshot::read(&mut db, &[id], &[], &[]).await?;
        let team = self.ledger.team.at(&mut db, snapshot.ledger.team_revision, snapshot.ledger.asked).await?;
        drop(db);
        let caller = self.ledger.reauthenticate(&self.caller().seat).await?;
        let task = snapshot.tasks.remove(id).map(|row| row.task).filter(|task| caller.visibility.admits(task));
        Ok((task.ok_or_else(|| Refusal::no_task(id))?, team, caller))
    }

    pub fn window(&self) -> &Window {
        &self.ledger.window
    }

    /// Each piece, and whether it is the last.
    pub fn file(&self, attachment: &Attachment) -> BoxStream<'static, Result<(Vec<u8>, bool)>> {
        attachments::pieces(self.ledger.clone(), attachment.clone()).boxed()
    }

    /// For text that does not come through the entrance, which masks all that does.
    pub async fn without_own_tokens<T: serde::Serialize + serde::de::DeserializeOwned>(&self, input: T) -> Result<T> {
        let mut value = serde_json::json!(input);
        self.ledger.mask_own_tokens(&mut value).await?;
        crate::api::shape::typed(value)
    }

    pub fn wait(&self, Waiting { wait }: Waiting) -> Wait<'_> {
        Wait::new(&self.ledger, &self.call, wait)
    }
}

/// The task, or the 404 that a hidden one shares with an absent one.
pub async fn visible_task(db: &mut PgConnection, caller: &Caller, id: &TaskId) -> Result<Visible> {
    store::tasks::get(db, &caller.visibility, id).await?.ok_or_else(|| Refusal::no_task(id))
}

/// The few visible ids that are most like `typed`, and at least this much.
pub async fn ids_like(
    db: &mut PgConnection,
    visibility: &Visibility,
    typed: &str,
    likeness: f64,
) -> Result<Vec<TaskId>> {
    if !typed.is_ascii() || typed.is_empty() {
        return Ok(vec![]);
    }
    let mut ids = store::tasks::ids_near(db, visibility, typed).await?;
    ids.retain(|id| id.likeness(typed) >= likeness);
    ids.sort_by(|a, b| b.likeness(typed).total_cmp(&a.likeness(typed)).then(b.cmp(a)));
    ids.truncate(3);
    Ok(ids)
}

/// For an operation that changes a task. The writer locks what the command itself declares.
pub struct Commanding(pub(super) Reading);

impl Commanding {
    pub async fn execute(&self, request: Request) -> Result<Answer> {
        commands::execute(&self.ledger, &self.call, request).await
    }

    pub async fn attach(&self, task: &Visible, name: String, is_run_output: bool) -> Result<Attachment> {
        attachments::attach(&self.ledger, &self.call, &task.id, name, is_run_output).await
    }

    pub async fn redact(&self, id: &TaskId, redaction: Redaction) -> Result<Found> {
        self.step_aside_for(id).await?;
        removal::redact(&self.ledger, self.caller(), id, redaction).await
    }

    pub async fn erase(&self, id: &TaskId) -> Result<()> {
        self.step_aside_for(id).await?;
        removal::erase(&self.ledger, self.caller(), id).await
    }

    /// For work on a task's whole history. Its heirs are taken to be like it.
    async fn step_aside_for(&self, id: &TaskId) -> Result<()> {
        let kib = visible_task(&mut *self.db().await?, self.caller(), id).await?.bulk_kib;
        Ok(heavy::aside(&self.caller().seat.token_id, kib, async {}).await?)
    }

    pub fn being_claimed(&self) -> &Mutex<HashSet<TaskId>> {
        &self.ledger.being_claimed
    }
}

/// For an operation that writes anything else, under the lock that its row declares.
pub struct Writing(pub(super) Reading, pub(super) Locks);

pub type Written<T> = Result<T, NotWritten>;

impl Writing {
    /// If the request is a repeat, this stops the handler, and the caller gets the first reply.
    pub async fn begin(&self) -> Written<Transaction> {
        self.begin_with(self.call.key(), &[]).await
    }

    pub async fn begin_with(&self, key: Option<Key>, changes: &[Subject]) -> Written<Transaction> {
        Transaction::begin(&self.ledger, self.1, changes, &self.call.caller.seat, key).await
    }

    pub async fn send_trial(&self, receiver: &Receiver) -> Outcome {
        crate::notifications::send_trial(&self.ledger, receiver).await
    }

    pub fn public_url(&self) -> Option<&str> {
        self.ledger.settings.public_url.as_deref()
    }

    pub fn outbound(&self) -> &Outbound {
        &self.ledger.outbound
    }
}

impl Deref for Commanding {
    type Target = Reading;
    fn deref(&self) -> &Reading {
        &self.0
    }
}

impl Deref for Writing {
    type Target = Reading;
    fn deref(&self) -> &Reading {
        &self.0
    }
}
