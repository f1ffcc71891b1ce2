//! What a model sees of the ledger. Every word here costs tokens in each of its requests.

use super::{PATH_ARGUMENT, SESSION_ARGUMENT, ToolCall};
use crate::api::shape::{Field, Shape, loosen_members};
use crate::domain::refusal::{Refusal, Result};
use crate::operations;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

/// Codex repeats this in every tool's description.
pub const INSTRUCTIONS: &str = "taskledger records who is responsible for a task. \
To take work: `inbox` or `claim`, read `context`, `accept`, `record` what you learn, then `submit_result` or `offer` it on. \
To hand work over: `create` with `to_role`, wait with `inbox`, then `retest`. \
Send the last `version` that you saw as `expected_version`. Any other command is an operation of `command`.";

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
        description: "As the verifier, pass a result, which closes the task, or fail it. Test it first.",
    },
    Definition {
        name: "command",
        operations: &[
            "decline",
            "withdraw",
            "start",
            "ask",
            "request",
            "grant",
            "block",
            "resume",
            "release",
            "takeover",
            "amend",
            "escalate",
            "reassign",
            "cancel",
            "reopen",
            "message",
            "attach",
            "heartbeat",
            "usage",
            "dismiss",
        ],
        description: "Other writes. All but the last six need `expected_version`. With `reason`: decline or withdraw an offer; block (optional `on_task`); \
            release it to a peer; escalate; cancel; reopen if ended; request more `authority`. ask: `question`, optional `to_role`. resume: `answer` or `already_in`. \
            start. takeover, after a lapse or release. amend: any field of `create`. message: `text`. attach: a local file's `path`. heartbeat. usage: `tokens`, `cost`. For humans: grant, reassign, dismiss.",
    },
    Definition {
        name: "guard",
        operations: &["authorize", "lock", "unlock", "action begin", "action finish"],
        description: "authorize: may I use `tool` on `repository` or `resource`? lock: `resources`, optional `wait`. unlock. \
            action_begin: `key` and `description`, before a side effect that must happen once in `scope`; go ahead only on `proceed: true`. action_finish: `key`, `outcome`.",
    },
    Definition {
        name: "read",
        operations: &["me", "team", "list", "show", "log", "messages", "handoff", "attachment"],
        description: "me: your role and tasks. team: the roles that you may hand work to, with their purpose and scope. list: search by `q`, `state`, `owner`, `label`. \
            With `task_id`: show (the whole task; `after_seq` with `wait` waits for a change), log, messages, handoff, attachment (`from_line` or `q`).",
    },
];

/// Still accepted, but not worth their place in the list.
const UNLISTED: &[&str] = &[
    "output",
    "run_output",
    "image",
    "to_line",
    "name",
    "door",
    "code",
    "anywhere",
    "seconds",
    "exit_code",
    "handoff_id",
    "actor",
    "from_role",
    "format",
    "max_hops",
    "max_bounces",
    "budget",
    "new_task_id",
    "keep_question",
    "up_to_seq",
    "order",
    "part",
];
/// Explained by their name, their type or the tool's description.
const PLAIN: &[&str] = &[
    "repository",
    "label",
    "to_role",
    "acceptance",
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
            _ => !UNLISTED.contains(&field.name.as_str()) || (field.name == "handoff_id" && !is_single),
        };
        // The fields of `amend` and `reassign` are those of `create`, and are not listed twice.
        let fields = operations()
            .filter(|operation| !matches!(operation.name, "amend" | "reassign"))
            .flat_map(|operation| operation.fields());
        for field in fields.filter(|field| is_listed(field)) {
            let mut schema = outline(&field.shape, self.name == "record");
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
        if operations().any(|operation| operation.upload.is_some()) {
            properties.insert(PATH_ARGUMENT.into(), json!({"type": "string"}));
        }
        let writes = operations().any(|operation| operation.is_write());
        if writes {
            properties.insert("idempotency_key".into(), json!({"type": "string"}));
        }
        let mut schema = Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        let tool = Tool::new(self.name, self.description, schema);
        if writes { tool } else { tool.with_annotations(ToolAnnotations::new().read_only(true)) }
    }

    pub fn call(&self, mut arguments: Map<String, Value>, session: Option<String>) -> Result<ToolCall> {
        let from_hook = arguments.shift_remove(SESSION_ARGUMENT).and_then(|id| id.as_str().map(String::from));
        let name = match self.operations {
            [only] => only,
            several => {
                let wanted = arguments.shift_remove("operation").unwrap_or_default();
                let wanted = wanted.as_str().unwrap_or_default().trim().to_lowercase().replace(['-', ' '], "_");
                let chosen = self.choices().iter().position(|choice| wanted == *choice);
                &several[chosen.ok_or_else(|| {
                    Refusal::invalid(format!(
                        "Send an argument named `operation`, which must be one of {}.",
                        self.choices().join(", ")
                    ))
                })?]
            }
        };
        let operation = operations::named(name);
        let is_blank = |value: &Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
        // A client may fill in every field of a tool, those of its other operations too.
        arguments.retain(|name, value| {
            let is_unused = is_blank(value) || *value == json!([]) || *value == json!({});
            !is_unused || operation.fields().any(|field| field.name == *name)
        });
        loosen_members(operation.fields(), &mut arguments);
        match operation.name {
            "context" => drop(arguments.insert("door".into(), "mcp".into())),
            "attachment" => drop(arguments.insert("image".into(), true.into())),
            _ => {}
        }
        let key = arguments.shift_remove("idempotency_key");
        let idempotency_key = key.map(|key| key.as_str().map_or_else(|| key.to_string(), Into::into));
        Ok(ToolCall { operation, arguments, idempotency_key, session: from_hook.or(session) })
    }
}

/// Where a value has several forms, the plainest will do, unless the tool is the one for `all_forms`.
fn outline(shape: &Shape, all_forms: bool) -> Value {
    let outline = |shape: &Shape| outline(shape, all_forms);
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
        Shape::Either(options) if !all_forms => outline(&options[0]),
        Shape::Either(options) => json!({"anyOf": options.iter().map(outline).collect::<Vec<_>>()}),
    }
}
