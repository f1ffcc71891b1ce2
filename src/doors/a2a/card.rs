//! The agent card. It is open to all, so it names no role.

use axum::Json;
use axum::http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub async fn card(headers: HeaderMap) -> Response {
    let card = card_at(&crate::doors::http::request::origin(&headers));
    let tag = format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(card.to_string().as_bytes()));
    let is_held =
        headers.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok()).is_some_and(|tags| tags.contains(&tag));
    // Its addresses come from the request's headers, so a shared cache must not hand it to anyone else.
    let caching = [(CACHE_CONTROL, "private, max-age=3600".to_owned()), (ETAG, tag)];
    if is_held { (StatusCode::NOT_MODIFIED, caching).into_response() } else { (caching, Json(card)).into_response() }
}

fn card_at(origin: &str) -> Value {
    json!({
        "name": "taskledger",
        "description": "Hands a task to a team of agents, and holds it until the result is proven.",
        "version": env!("CARGO_PKG_VERSION"),
        "documentationUrl": format!("{origin}/docs"),
        "supportedInterfaces": [{"url": format!("{origin}/a2a"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": true, "pushNotifications": false, "extendedAgentCard": false},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
        "defaultInputModes": ["application/json", "text/plain"],
        "defaultOutputModes": ["application/json", "text/plain"],
        "skills": [{
            "id": "handoff",
            "name": "Hand off a task",
            "description": "Send a packet as a data part. When input is required, reply with text to answer a question, \
                or with a data part of `passed`, `tested` and `criteria_met` to retest the result.",
            "tags": ["handoff", "delegation"],
            "examples": [r#"{"to_role": "backend-agent", "goal": "Fix the export", "acceptance": ["It takes under 5 s"], "next_required": "A fix commit"}"#],
        }],
    })
}
