//! The example under each subcommand's `--help`.

use super::flags::{flag, flagged_fields};
use crate::operations::Operation;
use serde_json::{Value, json};

/// The operation's example as arguments: a file if it is long, and flags otherwise.
pub fn example(operation: &Operation) -> String {
    let sample = |name| match name {
        "task_id" => " export-stall-23",
        "handoff_id" => " handoff-1",
        "key" => " refund-881",
        "kind" => " user",
        "name" if operation.name.starts_with("role") => " frontend-agent",
        "name" => " on-call",
        _ => " ID",
    };
    let mut words: String = operation.path_params().map(sample).collect();
    let body = match operation.name {
        "create" | "offer" => return words + " -f handoff.yaml",
        "role apply" => return " team.yaml".into(),
        "redact" => return words + " --reason 'A key was pasted' < key.txt",
        "attachment" => json!({"q": "timeout"}),
        "claim" | "inbox" | "events" => json!({"wait": 30}),
        "list" => json!({"state": "OFFERED", "q": "export"}),
        "stats" => json!({"since": "7d", "group_by": "label:mode"}),
        "reports" => json!({"commit": "4d7e9b1"}),
        _ => operation.example_body().unwrap_or_default(),
    };
    for field in
        flagged_fields(operation).filter(|field| !matches!(field.name.as_str(), "expected_version" | "transition"))
    {
        let value = &body[&field.name];
        let flag = flag(operation, field);
        let text = |item: &Value| {
            item["ref"]
                .as_str()
                .zip(item["type"].as_str())
                .map_or(crate::client::scalar(item), |(at, kind)| format!("{kind}={at}"))
        };
        let mut texts: Vec<_> = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .filter(|item| !item.is_null())
            .map(text)
            .collect();
        if flag.get_value_delimiter().is_some() && !texts.is_empty() {
            texts = vec![texts.join(",")];
        }
        for text in texts {
            let quote = if text.contains([' ', '{', '?']) { "'" } else { "" };
            words += &format!(" --{} {quote}{text}{quote}", flag.get_long().unwrap_or_default());
        }
    }
    words
}
