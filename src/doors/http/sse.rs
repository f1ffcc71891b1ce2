//! The feed as server-sent events.

use crate::api::views::{Notice, Page};
use crate::domain::refusal::Result;
use crate::ledger::{Call, Ledger};
use crate::operations::named;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use std::convert::Infallible;

const KEEP_ALIVE_SECONDS: u32 = 15;
const PAGE_SIZE: u32 = 500;

/// `query` is that of the operation `events`. Any later failure ends the stream: the client reconnects with its
/// `Last-Event-ID`, and is then told the cause.
pub async fn stream(ledger: Ledger, call: Call, mut query: Value, last_event_id: Option<String>) -> Result<Response> {
    if let Some(id) = last_event_id.filter(|id| !id.is_empty()) {
        query["after"] = id.into();
    }
    query["wait"] = 0.into();
    let first = read(&ledger, &call, query).await?;
    call.give_back_permit();
    let opening = frames(&first);
    let rest = stream::unfold((ledger, call, first.next_cursor), |(ledger, call, after)| async move {
        let page = read(&ledger, &call, json!({"after": after, "wait": KEEP_ALIVE_SECONDS})).await.ok()?;
        (!ledger.draining.is_cancelled()).then(|| (frames(&page), (ledger, call, page.next_cursor)))
    });
    Ok(respond(Body::from_stream(stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>))))
}

pub fn respond(frames: Body) -> Response {
    ([("content-type", "text/event-stream"), ("cache-control", "no-cache"), ("x-accel-buffering", "no")], frames)
        .into_response()
}

async fn read(ledger: &Ledger, call: &Call, mut query: Value) -> Result<Page<Notice>> {
    query["limit"] = PAGE_SIZE.into();
    Ok(named("events").invoke(ledger, call.another(), query, json!({})).await?.into_view())
}

fn frames(page: &Page<Notice>) -> String {
    if page.items.is_empty() {
        // An id with no data is no event. It gives a client that began at `now` a place to come back to.
        return format!(": waiting\nid: {}\n\n", page.next_cursor.as_deref().unwrap_or_default());
    }
    page.items.iter().map(|notice| format!("id: {}\ndata: {}\n\n", notice.cursor, json!(notice))).collect()
}
