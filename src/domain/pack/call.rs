//! A pack's next call, as it is made through the reader's own door.

use crate::domain::command::Verb;
use crate::domain::task::Task;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Door {
    #[default]
    Rest,
    Mcp,
    Cli,
    Runner,
}

pub(super) enum NextCall {
    Step(Verb, Value),
    Dismiss(Value),
    Wait,
}

fn joined(first: Value, rest: Value) -> Map<String, Value> {
    [first, rest].into_iter().filter_map(|fields| fields.as_object().cloned()).flatten().collect()
}

impl NextCall {
    /// `None` where the door has no such call.
    pub fn through(self, door: Door, task: &Task) -> Option<String> {
        let Task { id, version, seq, .. } = task;
        let versioned = |body| Value::from(joined(json!({"expected_version": version}), body));
        Some(match (door, self) {
            (Door::Rest, NextCall::Step(verb, body)) => format!("POST /tasks/{id}/{verb} {}", versioned(body)),
            (Door::Rest, NextCall::Dismiss(body)) => format!("POST /tasks/{id}/dismiss {body}"),
            (Door::Rest, NextCall::Wait) => format!("GET /tasks/{id}?after_seq={seq}&wait=30"),
            (Door::Mcp, NextCall::Step(verb, body)) => {
                let has_own_tool = matches!(verb, Verb::Offer | Verb::Accept | Verb::SubmitResult | Verb::Retest);
                let (tool, head) = match has_own_tool {
                    true => (verb.to_string().replace('-', "_"), json!({"task_id": id})),
                    false => ("command".into(), json!({"operation": verb, "task_id": id})),
                };
                format!("{tool} {}", Value::from(joined(head, versioned(body))))
            }
            (Door::Mcp, NextCall::Dismiss(body)) => {
                format!("command {}", Value::from(joined(json!({"operation": "dismiss", "task_id": id}), body)))
            }
            (Door::Mcp, NextCall::Wait) => {
                format!("read {}", json!({"operation": "show", "task_id": id, "after_seq": seq, "wait": 25}))
            }
            (Door::Cli, NextCall::Step(verb, body)) => format!("taskledger {verb} {id}{}", flags(&body)),
            (Door::Cli, NextCall::Dismiss(body)) => format!("taskledger dismiss {id}{}", flags(&body)),
            (Door::Cli, NextCall::Wait) => format!("taskledger show {id} --after-seq {seq} --wait 30"),
            (Door::Runner, NextCall::Step(verb, body)) => {
                Value::from(joined(json!({"command": verb}), body)).to_string()
            }
            (Door::Runner, NextCall::Dismiss(_) | NextCall::Wait) => return None,
        })
    }
}

fn flags(body: &Value) -> String {
    let mut flags = String::new();
    for (name, value) in body.as_object().into_iter().flatten() {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let artifact = item["type"].as_str().zip(item["ref"].as_str()).map(|(kind, at)| format!("{kind}={at}"));
            let text = artifact.or(item.as_str().map(Into::into)).unwrap_or(item.to_string());
            flags += &format!(" --{} {}", name.replace('_', "-"), shlex::try_quote(&text).unwrap_or_default());
        }
    }
    flags
}
