//! A2A's methods, as the ledger's operations.

use super::task::{self, CONTEXT_LABEL};
use super::{Fault, INVALID_PARAMS, NO_PUSH_NOTIFICATIONS, NOT_CANCELABLE, UNSUPPORTED_CONTENT, fault, param, text};
use crate::api::reply::Reply;
use crate::api::views::{Listed, Page, TaskView};
use crate::domain::Time;
use crate::domain::decide::Answer;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::refusal::{Code, Refusal};
use crate::domain::task::State;
use crate::domain::text::check_format;
use crate::ledger::{Call, Ledger};
use crate::operations::named;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use std::time::{Duration, Instant};

/// How long `SendMessage` blocks before it returns the task as it stands.
const BLOCKING_TIME: Duration = Duration::from_secs(25);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// `ListTasks` orders and counts this many pages of 500 tasks at a time, newest first.
const PAGES_ORDERED: usize = 4;

/// Where a listing stands: the cursor at which its stretch of tasks begins, and the last one given.
type PageToken = (Option<String>, Option<(Time, TaskId)>);

pub struct Session {
    pub ledger: Ledger,
    pub call: Call,
}

fn required<'a>(params: &'a Value, name: &str) -> Result<&'a str, Fault> {
    text(params, name).ok_or_else(|| fault(INVALID_PARAMS, format!("`{name}` is required.")))
}

/// A message's data parts as one map, and its text parts as one text.
fn contents(message: &Value) -> Result<(Map<String, Value>, Option<String>), Fault> {
    let parts = message["parts"]
        .as_array()
        .filter(|parts| !parts.is_empty())
        .ok_or_else(|| fault(INVALID_PARAMS, "`message.parts` is required."))?;
    let mut data = Map::new();
    let mut texts = Vec::new();
    for part in parts {
        match (&part["data"], &part["text"]) {
            (Value::Object(fields), _) if fields.keys().all(|name| !data.contains_key(name)) => {
                data.extend(fields.clone())
            }
            (Value::Object(_), _) => return Err(fault(INVALID_PARAMS, "Two data parts give the same field.")),
            (_, Value::String(text)) => texts.push(text.as_str()),
            _ => {
                return Err(fault(
                    UNSUPPORTED_CONTENT,
                    "Send text parts, and data parts that are objects. Refer to a file in `artifacts`.",
                ));
            }
        }
    }
    data.values_mut().for_each(whole_numbers);
    Ok((data, Some(texts.join("\n")).filter(|text| !text.trim().is_empty())))
}

/// A2A has only doubles, so `order: 881` arrives as 881.0.
fn whole_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => {
            *value = number
                .as_f64()
                .filter(|double| number.is_f64() && double.fract() == 0.0 && double.abs() < 9e15)
                .map_or(value.clone(), |whole| (whole as i64).into())
        }
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(whole_numbers),
        _ => {}
    }
}

/// Text goes in `field` if that is free, and into the record otherwise.
fn place_text(data: &mut Map<String, Value>, field: &str, text: Option<String>) {
    let Some(text) = text else { return };
    if !data.contains_key(field) {
        data.insert(field.into(), text.into());
    } else if let Value::Array(facts) = data.entry("known_facts").or_insert(json!([])) {
        facts.push(text.into());
    }
}

impl Session {
    pub fn role(&self) -> &RoleName {
        &self.call.caller.role
    }

    async fn invoke(&self, operation: &str, arguments: Value, key: Option<String>) -> Result<Reply, Refusal> {
        let mut call = self.call.another();
        call.idempotency_key = key;
        named(operation).invoke_flat(&self.ledger, call, arguments).await
    }

    async fn view(&self, task_id: &str, after: Option<(u32, Duration)>) -> Result<TaskView, Refusal> {
        check_format("slug", task_id).map_err(|_| Refusal::no_task(&task_id.into()))?;
        let (after_seq, wait) = after.unzip();
        let arguments =
            json!({"task_id": task_id, "after_seq": after_seq, "wait": wait.map(|wait| wait.as_secs_f64())});
        Ok(self.invoke("show", arguments, None).await?.into_view())
    }

    pub async fn get(&self, params: &Value) -> Result<TaskView, Fault> {
        Ok(self.view(required(params, "id")?, None).await?)
    }

    pub async fn send(&self, params: &Value) -> Result<TaskView, Fault> {
        if !param(&params["configuration"], "taskPushNotificationConfig").is_null() {
            return Err(fault(NO_PUSH_NOTIFICATIONS, "Push notifications are not served. Stream the task."));
        }
        let message = &params["message"];
        let message_id = required(message, "messageId")?;
        let (mut data, words) = contents(message)?;
        // The same message is the same write, whatever state it finds the task in the second time.
        let key =
            hex::encode(&Sha256::digest(json!([message_id, param(message, "taskId"), data, words]).to_string())[..16]);
        let Some(task_id) = text(message, "taskId") else {
            place_text(&mut data, "goal", words);
            // In A2A the server makes the id. The one that a packet file has stays findable as a label.
            let asked_id = data.shift_remove("task_id").map(|id| ("requested_id".to_owned(), id));
            if let Value::Object(labels) = data.entry("labels").or_insert(json!({})) {
                labels.extend(
                    asked_id
                        .into_iter()
                        .chain([(CONTEXT_LABEL.into(), text(message, "contextId").unwrap_or(&key).into())]),
                );
            }
            let created: Answer = self.invoke("create", data.into(), Some(key)).await?.into_view();
            return Ok(self.view(&created.task.task_id, None).await?);
        };
        let view = self.view(task_id, None).await?;
        if text(message, "contextId").is_some_and(|context| context != task::context_id(&view)) {
            return Err(fault(INVALID_PARAMS, "`contextId` is not this task's. Send the task's own, or leave it out."));
        }
        let task = view.summary;
        let (operation, text_field) = match task.state {
            _ if data.contains_key("passed") => ("retest", "reason"),
            _ if data.contains_key("answer") || data.contains_key("already_in") => ("resume", "answer"),
            _ if data.contains_key("to_role") => ("offer", "reason"),
            // A2A lets no message reach a task that has ended. The ledger would take one, but refuses an entry.
            _ if !data.is_empty() || task.state.is_final() => ("record", "known_facts"),
            State::NeedsInfo if task.waiting_on.as_ref() == Some(self.role()) => ("resume", "answer"),
            _ => ("message", "text"),
        };
        if operation == "record" {
            data.entry(text_field).or_insert(json!([]));
        }
        place_text(&mut data, text_field, words);
        if named(operation).body.shape().field("expected_version").is_some() {
            data.entry("expected_version")
                .or_insert(message["metadata"].get("version").cloned().unwrap_or(task.version.into()));
        }
        data.insert("task_id".into(), task_id.into());
        match self.invoke(operation, data.into(), Some(key)).await {
            // The key covers the whole message, so a mismatch can only be this same message, sent again after it took effect.
            Err(refusal) if refusal.code != Code::IdempotencyMismatch => Err(refusal.into()),
            _ => Ok(self.view(task_id, None).await?),
        }
    }

    pub async fn send_and_wait(&self, params: &Value) -> Result<Value, Fault> {
        let mut view = self.send(params).await?;
        let started = Instant::now();
        let blocks = param(&params["configuration"], "returnImmediately") != true;
        while blocks && !task::rests(&view.summary, self.role()) && !self.ledger.draining.is_cancelled() {
            let Some(left) = BLOCKING_TIME.checked_sub(started.elapsed()) else { break };
            view = self.view(&view.summary.task_id, Some((view.summary.seq, left))).await?;
        }
        Ok(json!({"task": task::task(&view, self.role())}))
    }

    /// The task, then its updates until it rests. `None` is a sign of life.
    pub fn updates(self, view: TaskView, awaits_change: bool) -> impl Stream<Item = Option<Value>> + use<> {
        let first = json!({"task": task::task(&view, self.role())});
        let rest = stream::unfold((self, view, awaits_change), |(session, before, awaits_change)| async move {
            if session.ledger.draining.is_cancelled()
                || (!awaits_change && task::rests(&before.summary, session.role()))
            {
                return None;
            }
            let after = session.view(&before.summary.task_id, Some((before.summary.seq, KEEP_ALIVE))).await.ok()?;
            let updates: Vec<_> = task::updates(&before, &after, session.role()).into_iter().map(Some).collect();
            let awaits_change = awaits_change && updates.is_empty();
            Some((stream::iter(if updates.is_empty() { vec![None] } else { updates }), (session, after, awaits_change)))
        });
        stream::iter([Some(first)]).chain(rest.flatten())
    }

    pub async fn cancel(&self, params: &Value) -> Result<Value, Fault> {
        let task = self.get(params).await?.summary;
        let reason = text(&params["metadata"], "reason").unwrap_or("Canceled by its requester over A2A.");
        let arguments = json!({"task_id": task.task_id, "expected_version": task.version, "reason": reason});
        match self.invoke("cancel", arguments, None).await {
            Err(refusal) if matches!(refusal.code.status(), 403 | 409) => {
                Err(Fault { code: NOT_CANCELABLE, ..refusal.into() })
            }
            Err(refusal) => Err(refusal.into()),
            Ok(_) => Ok(task::task(&self.view(&task.task_id, None).await?, self.role())),
        }
    }

    pub async fn list(&self, params: &Value) -> Result<Value, Fault> {
        let bad = |name| fault(INVALID_PARAMS, format!("`{name}` is not valid."));
        let after = text(params, "statusTimestampAfter").map(|time| time.parse::<Time>()).transpose();
        let after = after.map_err(|_| bad("statusTimestampAfter"))?;
        let read_token = |token: &str| serde_json::from_slice::<PageToken>(&hex::decode(token).ok()?).ok();
        let token = text(params, "pageToken").map(|token| read_token(token).ok_or_else(|| bad("pageToken")));
        let (start, last) = token.transpose()?.unwrap_or_default();
        let size = Some(param(params, "pageSize")).filter(|size| !size.is_null()).map_or(Some(50.0), Value::as_f64);
        let size = size
            .filter(|size| (1.0..=100.0).contains(size))
            .ok_or_else(|| fault(INVALID_PARAMS, "`pageSize` must be from 1 to 100."))? as u32;
        let wanted = text(params, "status").filter(|status| *status != "TASK_STATE_UNSPECIFIED");
        let labels: Vec<_> =
            text(params, "contextId").map(|context| format!("{CONTEXT_LABEL}={context}")).into_iter().collect();
        let states = wanted.map(task::states_behind).unwrap_or_default();
        let mut listed = Vec::new();
        let mut cursor = start.clone();
        for _ in 0..PAGES_ORDERED {
            let query = json!({"state": states, "label": labels, "cursor": cursor, "limit": 500});
            let page: Page<Listed> = self.invoke("list", query, None).await?.into_view();
            listed.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
        listed.retain(|task| {
            wanted.is_none_or(|wanted| task::state(&task.summary, self.role()) == wanted)
                && after.is_none_or(|after| task.updated_at >= after)
        });
        let total = listed.len();
        let place = |task: &Listed| (task.updated_at, task.summary.task_id.clone());
        listed.retain(|task| last.as_ref().is_none_or(|last| place(task) < *last));
        listed.sort_by_cached_key(|task| std::cmp::Reverse(place(task)));
        let next: Option<PageToken> = match listed.len() > size as usize {
            true => Some((start, Some(place(&listed[size as usize - 1])))),
            false => cursor.map(|cursor| (Some(cursor), None)),
        };
        let next = next.map(|token| hex::encode(crate::to_json(&token)));
        let mut tasks = Vec::new();
        for Listed { summary, .. } in listed.iter().take(size as usize) {
            let mut view = match self.view(&summary.task_id, None).await {
                // Its history is damaged, which must not cost the list its other tasks.
                Err(refusal) if refusal.code == Code::Internal => continue,
                view => view?,
            };
            view.result.take_if(|_| param(params, "includeArtifacts") != true);
            tasks.push(task::task(&view, self.role()));
        }
        Ok(json!({"tasks": tasks, "nextPageToken": next.unwrap_or_default(), "pageSize": size, "totalSize": total}))
    }
}
