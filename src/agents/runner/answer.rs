//! Finding an agent's answer in what it printed, wherever it put it.

use crate::api::shape::loosen_members;
use crate::domain::evidence::commit_of;
use crate::operations::named;
use serde_json::{Map, Value};

pub const COMMANDS: [&str; 9] =
    ["submit-result", "offer", "ask", "request", "block", "release", "escalate", "retest", "resume"];
/// Of JSON within a string within JSON, as programs wrap their model's words.
const MAX_ENVELOPES: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub command: &'static str,
    pub body: Map<String, Value>,
}

impl Answer {
    pub fn submits_commit(&self) -> bool {
        let mut artifacts = self.body.get("artifacts").and_then(Value::as_array).into_iter().flatten();
        self.command == "submit-result"
            && artifacts.any(|artifact| {
                commit_of(artifact["type"].as_str(), artifact["ref"].as_str().unwrap_or_default()).is_some()
            })
    }
}

/// Why the last thing that starts like an answer is none.
fn fault_in(output: &str) -> Option<serde_json::Error> {
    let start = output[..output.rfind("\"command\"")?].rfind('{')?;
    serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next()?.err()
}

/// The last answer in `output`. One that the prompt holds is an example or someone else's text, echoed.
pub fn find(output: &str, prompt: &str) -> Result<Answer, String> {
    let [mut found, mut echoes] = [vec![], vec![]];
    collect(output, 0, &mut found);
    collect(prompt, 0, &mut echoes);
    let is_echo = |fields: &Map<String, Value>| {
        let is_placeholder = |text: &str| text.contains('…') || text.contains("\"<");
        echoes.contains(fields)
            && (is_placeholder(&crate::to_json(fields))
                || output.lines().any(|line| line.starts_with("> ") && prompt.contains(line)))
    };
    found.retain(|fields| !is_echo(fields));
    match found.iter().rev().find_map(as_answer) {
        Some(answer) => Ok(answer),
        None if found.is_empty() => Err(match fault_in(output) {
            Some(fault) => format!("it is not valid JSON: {fault}."),
            None => "it printed none, and its last line is not a JSON object.".into(),
        }),
        None => Err(format!("`command` must be one of {}.", COMMANDS.join(", "))),
    }
}

fn as_answer(fields: &Map<String, Value>) -> Option<Answer> {
    let mut body = fields.clone();
    let name = body.shift_remove("command")?.as_str()?.trim().to_lowercase().replace(['_', ' '], "-");
    let command = COMMANDS.into_iter().find(|command| *command == name)?;
    loosen_members(named(command).fields(), &mut body);
    Some(Answer { command, body })
}

/// Every object with a `command`, in order.
fn collect(text: &str, envelopes: usize, found: &mut Vec<Map<String, Value>>) {
    let mut rest = text;
    while let Some(start) = rest.find('{').filter(|_| envelopes < MAX_ENVELOPES) {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(value)) => {
                look_in(value, envelopes, found);
                values.byte_offset()
            }
            _ => 1,
        };
        rest = &rest[start + length..];
    }
}

fn look_in(value: Value, envelopes: usize, found: &mut Vec<Map<String, Value>>) {
    match value {
        Value::Object(fields) if as_answer(&fields).is_some() => found.push(fields),
        Value::Object(fields) => {
            if fields.get("command").is_some_and(Value::is_string) {
                found.push(fields.clone());
            }
            fields.into_iter().for_each(|(_, value)| look_in(value, envelopes, found));
        }
        Value::Array(items) => items.into_iter().for_each(|item| look_in(item, envelopes, found)),
        Value::String(text) => collect(&text, envelopes + 1, found),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
