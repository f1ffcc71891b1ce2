//! A reply as a model reads it.

use super::ToolCall;
use crate::domain::refusal::{Code, Refusal};
use serde_json::{Map, Value, json};

/// Fields that only a program would want, each after the field that it is in. A name alone would also match a user's label.
const FOR_PROGRAMS: [(&str, &str); 9] = [
    ("", "sha256"),
    ("", "token_id"),
    ("", "trace_id"),
    ("items", "token_id"),
    ("data", "token_id"),
    ("result", "token_id"),
    ("holder", "token_id"),
    ("holder", "last_seen"),
    ("offer", "packet_digest"),
];
/// The fields of a summary that a write leaves as they were, or that its `state` and `waiting_on` imply.
const ECHOED: [&str; 7] = ["goal", "priority", "owner", "holder", "offered_to", "verifier", "hops"];

/// What is needed of a call to word its reply.
pub struct Asked {
    operation: &'static str,
    is_write: bool,
    waits: bool,
    after_seq: Option<f64>,
}

impl Asked {
    pub fn of(call: &ToolCall) -> Asked {
        let number =
            |name| call.arguments.get(name).and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
        Asked {
            operation: call.operation.name,
            is_write: call.operation.is_write(),
            waits: number("wait").is_some_and(|seconds| seconds > 0.0),
            after_seq: number("after_seq"),
        }
    }

    pub fn reply(&self, mut reply: Value) -> String {
        const TIMED_OUT: &str = "The wait timed out with nothing new.";
        match &mut reply {
            Value::Null if self.waits => return "Nothing to claim: the wait timed out.".into(),
            Value::Null => return "Nothing to claim. Pass `wait` to wait for an offer.".into(),
            Value::String(markdown) => return std::mem::take(markdown),
            Value::Object(fields) if self.is_write && self.operation != "claim" => {
                fields.retain(|name, _| !ECHOED.contains(&name.as_str()));
            }
            _ => {}
        }
        match self.operation {
            "inbox" if self.waits && reply["items"] == json!([]) => reply["note"] = TIMED_OUT.into(),
            "show" if self.waits && self.after_seq.is_some() && reply["seq"].as_f64() <= self.after_seq => {
                reply = json!({"state": reply["state"], "version": reply["version"], "seq": reply["seq"], "note": TIMED_OUT});
            }
            "team" => {
                if let Some(roles) = reply["items"].as_array_mut() {
                    roles.retain_mut(|role| role["may_hand_to"].take() == true);
                }
            }
            _ => {}
        }
        shorten(&mut reply, "");
        reply.to_string()
    }
}

/// An attachment's image in base64, and its media type.
pub fn take_image(reply: &mut Value) -> Option<(String, String)> {
    let media_type = reply["media_type"].as_str()?.to_owned();
    let Value::String(data) = reply.as_object_mut()?.shift_remove("image")? else { return None };
    Some((data, media_type))
}

/// Drops what is empty, what only a program would want, and the tail of a long goal in a summary.
fn shorten(value: &mut Value, within: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, within)),
        Value::Object(fields) => {
            let is_summary = fields.get("next").is_some_and(Value::is_array);
            if is_summary && fields.get("escalated") == Some(&false.into()) {
                fields.shift_remove("escalated");
            }
            if is_summary
                && !fields.contains_key("acceptance")
                && let Some(Value::String(goal)) = fields.get_mut("goal")
                && let Some((end, _)) = goal.char_indices().nth(200)
            {
                goal.replace_range(end.., "…");
            }
            for verb in fields.get_mut("next").and_then(Value::as_array_mut).into_iter().flatten() {
                *verb = as_tools(verb.as_str().unwrap_or_default()).into();
            }
            fields.retain(|name, field| {
                shorten(field, name);
                let is_empty = field.is_null()
                    || field.as_array().is_some_and(Vec::is_empty)
                    || field.as_object().is_some_and(Map::is_empty);
                name == "items" || !(is_empty || FOR_PROGRAMS.contains(&(within, name)))
            });
        }
        _ => {}
    }
}

/// A command has one name for a model: its tool's.
fn as_tools(text: &str) -> String {
    text.replace("submit-result", "submit_result")
}

pub fn refusal(refusal: &Refusal) -> String {
    let effect = match refusal.code {
        Code::Unavailable => "Call again shortly; for a write, with the same `idempotency_key`.",
        Code::VersionConflict => "Nothing changed. Call `context` to see what has happened, then decide again.",
        _ if refusal.changed => "The task was escalated to a human: stop working on it.",
        _ => "Nothing changed.",
    };
    let detail = as_tools(&refusal.detail).replace("the body", "the arguments").replace("the query", "the arguments");
    format!("{}: {detail} {effect}", <&str>::from(refusal.code))
}
