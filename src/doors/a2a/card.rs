//! The agent card. It is open to all, so it names no role.

use axum::Json;
use axum::http::HeaderMap;
use serde_json::{Value, json};

pub async fn card(headers: HeaderMap) -> Json<Value> {
    let origin = crate::doors::http::request::origin(&headers);
    Json(json!({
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
    }))
}
