//! Following what happens: the feed and the inbox.

use super::paging::{bad_cursor, decode, encode};
use super::reads::limited_to;
use super::signals::Topic;
use super::{Call, Ledger};
use crate::api::requests::Following;
use crate::api::views::{Notice, Page};
use crate::domain::Time;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::summary::Summary;
use crate::store;
use crate::store::feed::{Entry, Mark};
use crate::store::listing::Urgency;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use std::time::{Duration, Instant};

/// How much of the feed one query looks through for a reader that sees little of it.
const STRIDE: i64 = 50_000;
const SCAN_TIME: Duration = Duration::from_secs(10);

fn cursor_of(Mark { position, at }: Mark) -> String {
    format!("{position}-{:x}", at.timestamp_micros())
}

pub fn notice(Entry { mark, task_id, seq, version, kind, state, actor }: Entry) -> Notice {
    Notice { task_id, seq, version, kind, state, actor, at: mark.at, cursor: cursor_of(mark) }
}

async fn mark_of(db: &mut PgConnection, cursor: &str) -> Result<Mark> {
    let parse = |(position, at): (&str, &str)| {
        Some(Mark {
            position: position.parse().ok()?,
            at: Time::from_timestamp_micros(i64::from_str_radix(at, 16).ok()?)?,
        })
    };
    let mark = cursor.split_once('-').and_then(parse).ok_or_else(bad_cursor)?;
    if store::feed::mark_at(db, mark.position).await? != mark {
        return Err(Refusal::invalid(
            "The cursor points to an event that this ledger does not have, as after a restore from a backup. Start again without it.",
        ));
    }
    Ok(mark)
}

#[derive(Serialize, Deserialize)]
struct InboxCursor {
    /// The feed's cursor up to which the caller knows of everything.
    seen: Option<String>,
    /// Partway through a listing: the feed's head when it began, and the last task shown.
    partway: Option<(String, Urgency)>,
}

impl Ledger {
    pub async fn feed(&self, call: &Call, query: Following) -> Result<Page<Notice>> {
        let mut wait = self.wait(call, Topic::Feed, query.waiting);
        wait.caller = self.reauthenticate(&call.caller.seat).await?;
        if query.waiting.wait == 0.0 {
            self.published().await;
        }
        let mut reached = match query.after.as_ref().or(query.paging.cursor.as_ref()) {
            Some(cursor) if cursor == "now" => self.published().await,
            Some(cursor) => mark_of(&mut *self.reader().await?, cursor).await?,
            None => Mark::default(),
        };
        let mut scanning_since = Instant::now();
        loop {
            let mut db = self.reader().await?;
            let from = reached.position;
            let end = store::feed::mark_at(&mut db, reached.position + STRIDE).await?;
            let entries =
                store::feed::entries(&mut db, (from, end.position), limited_to(&wait.caller), query.paging.size())
                    .await?;
            drop(db);
            reached = entries.get(query.paging.size() as usize - 1).map_or(end, |last| last.mark);
            if entries.is_empty() && end.position == from + STRIDE && scanning_since.elapsed() < SCAN_TIME {
                continue;
            }
            if !entries.is_empty() || end.position == from + STRIDE || !wait.for_signal().await? {
                return Ok(Page {
                    items: entries.into_iter().map(notice).collect(),
                    next_cursor: Some(cursor_of(reached)),
                });
            }
            scanning_since = Instant::now();
        }
    }

    /// A cursor from which the feed has every event that is not yet committed, and perhaps a few that are.
    pub fn feed_cursor(&self) -> String {
        cursor_of(self.signals.relayed.borrow().1)
    }

    /// Passed as `after`, the cursor gives the rest of the listing and then whatever is new. Passed as `cursor`, it
    /// pages like any list's and ends in null.
    pub async fn inbox(&self, call: &Call, query: Following) -> Result<Page<Summary>> {
        let mut wait = self.wait(call, Topic::Role(call.caller.role.clone()), query.waiting);
        let only_paging = query.after.is_none() && query.paging.cursor.is_some();
        let head = self.published().await;
        let cursor = match query.after.as_ref().or(query.paging.cursor.as_ref()) {
            Some(cursor) if cursor == "now" => Some(InboxCursor { seen: Some(cursor_of(head)), partway: None }),
            cursor => decode(cursor)?,
        };
        let InboxCursor { mut seen, mut partway } = cursor.unwrap_or(InboxCursor { seen: None, partway: None });
        if only_paging && partway.is_none() {
            return Ok(Page { items: vec![], next_cursor: None });
        }
        loop {
            let mut db = self.reader().await?;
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
            let mut tasks = store::listing::inbox(&mut db, &call.caller.role, news, last, size as u32 + 1).await?;
            drop(db);
            if tasks.len() > size {
                tasks.truncate(size);
                partway = tasks
                    .last()
                    .map(|task| (cursor_of(head), (task.terms.priority.into(), task.created_at, task.id.clone())));
            } else {
                seen = Some(cursor_of(head));
            }
            if tasks.is_empty() && !only_paging && (was_partway || wait.for_signal().await?) {
                continue;
            }
            let roster = self.roster().await?;
            let visible = tasks.iter().filter(|task| task.is_visible_to(&wait.caller));
            return Ok(Page {
                items: visible.map(|task| Summary::of(task, &wait.caller, &roster.team)).collect(),
                next_cursor: (!only_paging || partway.is_some()).then(|| encode(&InboxCursor { seen, partway })),
            });
        }
    }
}
