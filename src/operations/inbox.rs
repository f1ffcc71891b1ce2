//! What waits on a role: the caller's inbox, and each role's queue.

use super::feed::{STRIDE, cursor_of, mark_of};
use super::paging::{decode, encode, page_of_keys};
use super::prelude::*;
use crate::domain::names::RoleName;
use crate::domain::summary::Summary;
use crate::domain::task::Task;
use crate::ledger::signals::Topic;
use crate::store::listing::Urgency;
use crate::store::read_marks::{self, unread_cancels};
use serde::{Deserialize, Serialize};

const QUESTION_CHARS_SHOWN: usize = 500;
/// In the inbox of the agent that held the task, unless it reads the task before then.
const CANCEL_SHOWN_FOR: chrono::TimeDelta = chrono::TimeDelta::days(1);
const AT_WORK_SHOWN: i64 = 5;

pub(super) fn rows() -> Vec<Operation> {
    vec![
        row("inbox", "GET /inbox", Callers::AnyToken, "What waits on your role, most urgent first").reads(inbox),
        row(
            "queues",
            "GET /queues",
            Callers::AnyToken,
            "For each role whose tasks you may see: what waits on it, and who is at work",
        )
        .reads(queues),
    ]
}

#[derive(Serialize, Deserialize)]
struct InboxCursor {
    /// The feed's cursor up to which the caller knows of everything.
    seen: Option<String>,
    /// Partway through a listing: the feed's head when it began, and the last task shown.
    partway: Option<(String, Urgency)>,
}

/// Passed as `after`, the cursor gives the rest of the listing and then whatever is new. Passed as `cursor`, it
/// pages like any list's and ends in null.
async fn inbox(reading: Reading, wanted: Fitting<InboxQuery>, _: Nothing) -> Result<Page<InboxItem>> {
    let Fitting { query: InboxQuery { part, following: query }, fit } = wanted;
    fit.check()?;
    let role = &reading.caller().role;
    let mut wait = reading.wait(query.waiting).listening_to(Topic::Role(role.clone()));
    let only_paging = query.after.is_none() && query.paging.cursor.is_some();
    let published = reading.signals().published_for(role).await;
    let cursor = match query.after.as_ref().or(query.paging.cursor.as_ref()) {
        Some(cursor) if cursor == "now" => Some(InboxCursor { seen: Some(cursor_of(published)), partway: None }),
        cursor => decode(cursor)?,
    };
    let InboxCursor { mut seen, mut partway } = cursor.unwrap_or(InboxCursor { seen: None, partway: None });
    if only_paging && partway.is_none() {
        return Ok(Page { items: vec![], next_cursor: None });
    }
    loop {
        let team = reading.team().await?;
        let mut db = reading.db().await?;
        let (head, last) = match partway.take() {
            Some((head, last)) => (mark_of(&mut db, &head).await?, Some(last)),
            None => (store::feed::head(&mut db).await?, None),
        };
        let news = match &seen {
            Some(seen) => Some((mark_of(&mut db, seen).await?.position, head.position)),
            None => None,
        };
        // After a long absence, listing all that waits is cheaper than finding what is new among it.
        let news = news.filter(|(from, to)| to - from <= STRIDE);
        let size = query.paging.size() as usize;
        let was_partway = last.is_some();
        let listing = store::inbox::Wanted { role, part, news, after: last, limit: size as u32 + 1 };
        let mut rows = store::inbox::list(&mut db, &wait.caller.visibility, listing).await?;
        let mut cancels =
            if was_partway || part.is_some() { vec![] } else { unread_cancels(&mut db, &wait.caller.seat).await? };
        cancels.retain(|cancel| {
            reading.now() - cancel.task.updated_at < CANCEL_SHOWN_FOR && !(cancel.was_listed && seen.is_some())
        });
        if rows.len() > size {
            rows.truncate(size);
            partway = rows.last().map(|row| (cursor_of(head), row.urgency()));
        } else {
            seen = Some(cursor_of(head));
        }
        let tasks: Vec<_> =
            rows.iter().filter_map(|row| row.task.as_ref()).filter(|task| fit.admits(task, &team)).collect();
        // A cancel ends a wait only once, or a caller that never reads it could never wait again.
        let mut has_news = !tasks.is_empty();
        for cancel in cancels.iter().filter(|cancel| !cancel.was_listed) {
            read_marks::advance(&mut db, &cancel.task.id, &wait.caller.seat.key(), read_marks::ONLY_LISTED).await?;
            has_news = true;
        }
        let tasks: Vec<_> = cancels.iter().map(|cancel| &cancel.task).chain(tasks).collect();
        let unread = read_marks::with_unread(&mut db, role, &tasks).await?;
        drop(db);
        // An empty page is never given while more are to come.
        if !has_news && partway.is_some() {
            continue;
        }
        // What came while an old listing was being paged through is there to be had without waiting.
        if !has_news && !only_paging && (was_partway || wait.for_signal().await?) {
            continue;
        }
        let item = |task: &Task| InboxItem {
            summary: Summary::of(task, &wait.caller, &team),
            question: task.open_question().map(|pause| pause.text.chars().take(QUESTION_CHARS_SHOWN).collect()),
            unread_messages: unread.contains(&task.id),
        };
        return Ok(Page {
            items: tasks.into_iter().map(item).collect(),
            next_cursor: (!only_paging || partway.is_some()).then(|| encode(&InboxCursor { seen, partway })),
        });
    }
}

async fn queues(reading: Reading, QueueFilter { role, paging }: QueueFilter, _: Nothing) -> Result<Page<Queue>> {
    let team = reading.team().await?;
    let caller = reading.caller();
    let is_wanted = |name: &&RoleName| role.as_ref().is_none_or(|role| role == *name);
    let seen =
        team.workers().filter(is_wanted).filter(|name| **name == caller.role || caller.visibility.admits_all_of(name));
    let page = page_of_keys(seen, &paging)?;
    let mut db = reading.db_with_sightings().await?;
    let last_seen = store::team::role_sightings(&mut db, &page.items).await?;
    let counts = store::inbox::counts(&mut db, &page.items).await?;
    let at_work = store::inbox::at_work(&mut db, &caller.visibility, &page.items, AT_WORK_SHOWN).await?;
    Ok(page.map(|name| {
        let settings = team.role(name);
        let held = at_work.iter().filter_map(|row| row.task.as_ref()).filter(|task| task.owner == *name);
        Queue {
            role: name.clone(),
            kind: settings.kind,
            project: settings.project().clone(),
            can_handoff_to: settings.can_handoff_to.clone(),
            on_stall: settings.on_stall.clone(),
            on_breach: settings.on_breach.clone(),
            escalate_to: settings.escalate_to.clone(),
            counts: counts[name],
            at_work: held.map(|task| Summary::of(task, caller, &team)).collect(),
            last_seen: last_seen.get(name).copied(),
        }
    }))
}
