//! The feed as server-sent events.

use crate::api::requests::{Following, Paging, Waiting};
use crate::api::views::{Notice, Page};
use crate::domain::refusal::Result;
use crate::ledger::{Call, Ledger};
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use std::convert::Infallible;
use std::time::Duration;

const KEEP_ALIVE_SECONDS: f64 = 15.0;

/// Any failure ends the stream. The client reconnects with its `Last-Event-ID`, and is then told the cause.
pub async fn stream(ledger: Ledger, call: Call, query: Following, last_event_id: Option<&str>) -> Result<Response> {
    let after = last_event_id.filter(|id| !id.is_empty()).map(Into::into).or(query.after).or(query.paging.cursor);
    let first = read(&ledger, &call, after, 0.0).await?;
    let opening = frames(&first);
    let rest = stream::unfold((ledger, call, first.next_cursor), |(ledger, call, after)| async move {
        let reading = tokio::time::timeout(Duration::from_secs(45), read(&ledger, &call, after, KEEP_ALIVE_SECONDS));
        let page = reading.await.ok()?.ok().filter(|_| !ledger.draining.is_cancelled())?;
        Some((frames(&page), (ledger, call, page.next_cursor)))
    });
    Ok(respond(Body::from_stream(stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>))))
}

pub fn respond(frames: Body) -> Response {
    ([("content-type", "text/event-stream"), ("cache-control", "no-cache"), ("x-accel-buffering", "no")], frames)
        .into_response()
}

async fn read(ledger: &Ledger, call: &Call, after: Option<String>, wait: f64) -> Result<Page<Notice>> {
    ledger
        .feed(call, Following { after, waiting: Waiting { wait }, paging: Paging { cursor: None, limit: Some(500) } })
        .await
}

fn frames(page: &Page<Notice>) -> String {
    let frame = |notice: &Notice| format!("id: {}\ndata: {}\n\n", notice.cursor, serde_json::json!(notice));
    if page.items.is_empty() { ": waiting\n\n".into() } else { page.items.iter().map(frame).collect() }
}
