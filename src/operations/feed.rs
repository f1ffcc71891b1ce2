//! Following what happens: the feed, and its cursors.

use super::paging::bad_cursor;
use super::prelude::*;
use crate::domain::Time;
use crate::domain::visibility::Visibility;
use crate::ledger::Ledger;
use crate::store::feed::{FeedRow, Mark};
use sqlx::PgConnection;
use std::time::{Duration, Instant};

/// How much of the feed one query looks through for a reader that sees little of it.
pub(super) const STRIDE: i64 = 50_000;
const SCAN_TIME: Duration = Duration::from_secs(10);

pub(super) fn rows() -> Vec<Operation> {
    let of_feed = "The feed of events on the tasks that you may see; SSE with `Accept: text/event-stream`";
    vec![row("events", "GET /events", Callers::AnyToken, of_feed).reads(events)]
}

/// A cursor from which the feed has every event that is not yet committed, and perhaps a few that are.
pub fn current_cursor(ledger: &Ledger) -> String {
    cursor_of(ledger.signals.relayed.borrow().1)
}

pub(super) fn cursor_of(Mark { position, at }: Mark) -> String {
    format!("{position}-{:x}", at.timestamp_micros())
}

pub fn notice(FeedRow { mark, task_id, seq, version, kind, state, actor }: FeedRow) -> Notice {
    Notice { task_id, seq, version, kind, state, actor, at: mark.at, cursor: cursor_of(mark) }
}

fn parse(cursor: &str) -> Result<Mark> {
    let parse = |(position, at): (&str, &str)| {
        Some(Mark {
            position: position.parse().ok()?,
            at: Time::from_timestamp_micros(i64::from_str_radix(at, 16).ok()?)?,
        })
    };
    cursor.split_once('-').and_then(parse).ok_or_else(bad_cursor)
}

pub(super) async fn mark_of(db: &mut PgConnection, cursor: &str) -> Result<Mark> {
    let mark = parse(cursor)?;
    if store::feed::mark_at(db, mark.position).await? != mark {
        return Err(Refusal::invalid(
            "The cursor points to an event that this ledger does not have, as after a restore from a backup. Start again without it.",
        ));
    }
    Ok(mark)
}

async fn events(reading: Reading, query: Following, _: Nothing) -> Result<Page<Notice>> {
    let mut wait = reading.wait(query.waiting);
    // A stream calls this again and again, as the caller that opened it.
    wait.reauthenticate().await?;
    if query.waiting.wait == 0.0 {
        reading.signals().published().await;
    }
    let mut reached = match query.after.as_ref().or(query.paging.cursor.as_ref()) {
        Some(cursor) if cursor == "now" => reading.signals().published().await,
        Some(cursor) if reading.window().has(parse(cursor)?) => parse(cursor)?,
        Some(cursor) => Box::pin(mark_of(&mut *reading.db().await?, cursor)).await?,
        None => Mark::default(),
    };
    let size = query.paging.size();
    loop {
        let visibility = &wait.caller.visibility;
        let recent = reading.window().read(reached, &visibility.sight(), &*reading.team().await?, size as usize);
        let (entries, end, is_cut_short) = match recent {
            Some((entries, end)) => (entries, end, false),
            None => Box::pin(scan(&reading, visibility, reached, size)).await?,
        };
        reached = end;
        if !entries.is_empty() || is_cut_short || !wait.for_feed(&mut reached).await? {
            return Ok(Page {
                items: entries.into_iter().map(notice).collect(),
                next_cursor: Some(cursor_of(reached)),
            });
        }
    }
}

/// The next entries from the database, how far that has looked, and whether it stopped short of the head.
async fn scan(
    reading: &Reading,
    visibility: &Visibility,
    mut after: Mark,
    size: u32,
) -> Result<(Vec<FeedRow>, Mark, bool)> {
    let started = Instant::now();
    loop {
        let mut db = reading.db().await?;
        let end = store::feed::mark_at(&mut db, after.position + STRIDE).await?;
        let entries = store::feed::between(&mut db, visibility, (after.position, end.position), size).await?;
        let has_more = end.position == after.position + STRIDE;
        after = entries.get(size as usize - 1).map_or(end, |last| last.mark);
        if !entries.is_empty() || !has_more || started.elapsed() > SCAN_TIME {
            return Ok((entries, after, has_more));
        }
    }
}
