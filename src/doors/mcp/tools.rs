//! What a model sees of the ledger. Every word here costs tokens in each of its requests.

use super::ToolCall;
use crate::api::shape::{Field, Shape};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::operations;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

pub const INSTRUCTIONS: &str = "taskledger records who is responsible for a task. \
To take work: `inbox` or `claim`, read `context`, `accept`, `record` what you learn, then `submit_result` with proof, or `offer` it on. \
To hand work over: `create` with `to_role`, wait with `inbox`, then `retest`. \
Send the `version` that you last saw as `expected_version`, and the same `idempotency_key` when you retry. `next` lists the commands that you may send: each is a tool, or an operation of `command`. \
Where a message names a REST call, POST /tasks/ID/X is the tool or operation X, and GET /tasks/ID is `read` show.";

pub struct Definition {
    name: &'static str,
    description: &'static str,
    /// With several, an `operation` argument chooses.
    operations: &'static [&'static str],
}

const TOOLS: [Definition; 12] = [
    Definition {
        name: "inbox",
        operations: &["inbox"],
        description: "What waits on your role, most urgent first. To wait for more, pass the last `next_cursor` as `after`, with `wait` (seconds, at most 55).",
    },
    Definition {
        name: "claim",
        operations: &["claim"],
        description: "Accept the most urgent offer, or take over an abandoned task. You become responsible: read its `context` next.",
    },
    Definition {
        name: "context",
        operations: &["context"],
        description: "All that you need to act on a task: goal, criteria, authority, what is known, its version and your next call. Read it before you accept, work or retest.",
    },
    Definition {
        name: "create",
        operations: &["create"],
        description: "Create a task. With `to_role` it is also offered, which needs `acceptance` and `next_required`. The receiver gets only what you write here, so give your facts, decisions and dead ends.",
    },
    Definition {
        name: "offer",
        operations: &["offer"],
        description: "Hand a task to another role. You stay responsible until it accepts. If you hold the task, give a `reason` and add to the record; earlier entries are inherited.",
    },
    Definition {
        name: "accept",
        operations: &["accept"],
        description: "Accept an offer and become responsible for the task.",
    },
    Definition {
        name: "record",
        operations: &["record"],
        description: "Add to a task's record, which reaches every later holder, or confirm, refute or retract entries by id.",
    },
    Definition {
        name: "submit_result",
        operations: &["submit-result"],
        description: "Submit your finished work for a retest, with an artifact of each required type, such as {type: commit, ref: repo@4d7e9b1} and {type: test_report, ref: URL}.",
    },
    Definition {
        name: "retest",
        operations: &["retest"],
        description: "As the verifier, pass a result, which closes the task, or fail it. Test it yourself first.",
    },
    Definition {
        name: "command",
        operations: &[
            "decline",
            "withdraw",
            "start",
            "ask",
            "block",
            "resume",
            "release",
            "takeover",
            "amend",
            "escalate",
            "reassign",
            "cancel",
            "message",
            "heartbeat",
            "usage",
        ],
        description: "Other writes. All but the last three need `expected_version`. With `reason`: decline or withdraw an offer; block (optional `on_task`); \
            release it to a peer; escalate to a human; cancel; reassign (humans, `to_role`). ask: `question`, optional `to_role`. resume: `answer` or `already_in`. \
            start. takeover, after a lapse or release. amend: any field of `create`. message: `text`. heartbeat. usage: `tokens`, `cost`.",
    },
    Definition {
        name: "guard",
        operations: &["authorize", "lock", "unlock", "action begin", "action finish"],
        description: "Check before you touch shared things. authorize: may I use `tool` on `repository` or `resource`? lock: `resources`, optional `wait`. unlock. \
            action_begin: `key` and `description`, before a side effect that must happen once; go ahead only on `proceed: true`. action_finish: `key`, `outcome`.",
    },
    Definition {
        name: "read",
        operations: &["me", "list", "show", "log", "messages", "handoff"],
        description: "me: your role, whom you may hand off to, and your tasks. list: search by `q`, `state`, `owner`, `label`. \
            With `task_id`: show (the whole task; `after_seq` with `wait` waits for a change), log, messages, handoff (`handoff_id`).",
    },
];

/// Still accepted, but not worth their place in the list.
const UNLISTED: [&str; 9] =
    ["seconds", "exit_code", "handoff_id", "actor", "from_role", "format", "max_hops", "max_bounces", "budget"];
/// Explained by their name, their type or the tool's description.
const PLAIN: [&str; 14] = [
    "task_id",
    "expected_version",
    "wait",
    "limit",
    "cursor",
    "after",
    "known_facts",
    "hypotheses",
    "decisions",
    "rejected_paths",
    "open_questions",
    "artifacts",
    "labels",
    "sentiment",
];

pub fn named(name: &str) -> Option<&'static Definition> {
    TOOLS.iter().find(|tool| tool.name == name.replace('-', "_"))
}

pub fn list() -> Vec<Tool> {
    TOOLS.iter().map(Definition::tool).collect()
}

impl Definition {
    fn choices(&self) -> Vec<String> {
        self.operations.iter().map(|name| name.replace(' ', "_")).collect()
    }

    fn tool(&self) -> Tool {
        let is_single = self.operations.len() == 1;
        let mut properties = Map::new();
        let mut required = Vec::new();
        if !is_single {
            properties.insert("operation".into(), json!({"type": "string", "enum": self.choices()}));
            required.push("operation");
        }
        let operations = || self.operations.iter().map(|name| operations::named(name));
        let is_listed = |field: &Field| match &field.shape {
            Shape::Choice(choices) => choices.len() > 1 && !UNLISTED.contains(&field.name.as_str()),
            _ => !UNLISTED.contains(&field.name.as_str()) || (field.required && !is_single),
        };
        // The fields of `amend` and `reassign` are those of `create`, and are not listed twice.
        let fields = operations()
            .filter(|operation| !matches!(operation.name, "amend" | "reassign"))
            .flat_map(|operation| operation.fields());
        for field in fields.filter(|field| is_listed(field)) {
            let mut schema = outline(&field.shape);
            if is_single && !field.description.is_empty() && !PLAIN.contains(&field.name.as_str()) {
                schema["description"] = field.description.as_str().into();
            }
            // REST has defaults for these two that suit a packet file, and would only trip a model.
            let is_needed = field.required
                || matches!((self.name, field.name.as_str()), ("offer", "expected_version") | ("create", "goal"));
            if is_needed && operations().all(|operation| operation.fields().any(|own| own.name == field.name)) {
                crate::domain::push_new(&mut required, &field.name.as_str());
            }
            properties.entry(&field.name).or_insert(schema);
        }
        let writes = operations().any(|operation| operation.is_write());
        if writes {
            properties.insert("idempotency_key".into(), json!({"type": "string"}));
        }
        let schema = Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), properties.into()),
            ("required".into(), required.into()),
        ]);
        let tool = Tool::new(self.name, self.description, schema);
        if writes { tool } else { tool.with_annotations(ToolAnnotations::new().read_only(true)) }
    }

    pub fn call(&self, mut arguments: Map<String, Value>) -> Result<ToolCall> {
        let name = match self.operations {
            [only] => only,
            several => {
                let wanted = arguments.shift_remove("operation").unwrap_or_default();
                let chosen = self.choices().iter().position(|choice| wanted == *choice);
                &several[chosen.ok_or_else(|| {
                    Refusal::invalid(format!(
                        "Send an argument named `operation`, which must be one of {}.",
                        self.choices().join(", ")
                    ))
                })?]
            }
        };
        let key = arguments.shift_remove("idempotency_key").filter(|key| !key.is_null());
        let idempotency_key = key.map(|key| key.as_str().map_or_else(|| key.to_string(), Into::into));
        Ok(ToolCall { operation: operations::named(name), arguments, idempotency_key })
    }
}

fn outline(shape: &Shape) -> Value {
    match shape {
        Shape::Text { .. } => json!({"type": "string"}),
        Shape::Choice(choices) => json!({"type": "string", "enum": choices}),
        Shape::Integer(_) => json!({"type": "integer"}),
        Shape::Number(_) => json!({"type": "number"}),
        Shape::Flag => json!({"type": "boolean"}),
        Shape::List(item, _) => json!({"type": "array", "items": outline(item)}),
        Shape::Map(value, _) => json!({"type": "object", "additionalProperties": outline(value)}),
        Shape::Record(fields) => {
            let property = |field: &Field| (field.name.clone(), outline(&field.shape));
            let mut schema =
                json!({"type": "object", "properties": fields.iter().map(property).collect::<Map<_, _>>()});
            let required: Vec<_> = fields.iter().filter(|field| field.required).map(|field| &field.name).collect();
            if !required.is_empty() {
                schema["required"] = json!(required);
            }
            schema
        }
        Shape::Either(options) => json!({"anyOf": options.iter().map(outline).collect::<Vec<_>>()}),
    }
}

pub fn success(mut reply: Value) -> String {
    match reply {
        Value::Null => "Nothing to claim. Pass `wait` to wait for an offer.".into(),
        Value::String(markdown) => markdown,
        _ => {
            shorten(&mut reply, "");
            reply.to_string()
        }
    }
}

/// Fields that only a program would want, each after the field that it is in. A name alone would also match a user's label.
const FOR_PROGRAMS: [(&str, &str); 7] = [
    ("", "token_id"),
    ("items", "token_id"),
    ("data", "token_id"),
    ("result", "token_id"),
    ("holder", "token_id"),
    ("holder", "last_seen"),
    ("offer", "packet_digest"),
];

/// Drops what is empty, what only a program would want, and the tail of a long goal in a summary.
fn shorten(value: &mut Value, within: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, within)),
        Value::Object(fields) => {
            let is_summary = fields.get("next").is_some_and(Value::is_array) && !fields.contains_key("acceptance");
            if let (true, Some(Value::String(goal))) = (is_summary, fields.get_mut("goal"))
                && let Some((end, _)) = goal.char_indices().nth(200)
            {
                goal.replace_range(end.., "…");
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

pub fn refusal(refusal: &Refusal) -> String {
    let effect = match refusal.code {
        Code::Unavailable => "Call again shortly; for a write, with the same `idempotency_key`.",
        Code::VersionConflict => "Nothing changed. Call `context` to see what has happened, then decide again.",
        _ if refusal.changed => "The task was escalated to a human: stop working on it.",
        _ => "Nothing changed.",
    };
    format!("{}: {} {effect}", <&str>::from(refusal.code), refusal.detail)
}
