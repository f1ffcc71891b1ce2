//! Reading the JSON in a row. A row that cannot be read is logged and counted here, wherever it is met. Each caller
//! then keeps the cost to that row's own task.

use super::Result;
use crate::domain::event::Event;
use crate::domain::names::TaskId;
use crate::domain::task::Task;
use prometheus_client::metrics::counter::Counter;
use serde::de::DeserializeOwned;
use std::sync::LazyLock;

pub static UNREADABLE_ROWS: LazyLock<Counter> = LazyLock::new(Counter::default);

#[derive(Debug, thiserror::Error)]
#[error("the row `{key}` of the table `{table}` cannot be read")]
pub struct UnreadableRow {
    table: &'static str,
    key: String,
}

fn unreadable(table: &'static str, key: &str, fault: &str) -> sqlx::Error {
    UNREADABLE_ROWS.inc();
    tracing::error!(table, key, fault, "a stored row is unreadable; `taskledger verify` lists the damage");
    sqlx::Error::Decode(UnreadableRow { table, key: key.into() }.into())
}

pub(super) fn decode<T: DeserializeOwned>(table: &'static str, key: &str, doc: &str) -> Result<T> {
    // The parser's own message can quote a user's text, which the log never holds.
    let describe = |error: serde_json::Error| format!("{:?} error at column {}", error.classify(), error.column());
    serde_json::from_str(doc).map_err(|error| unreadable(table, key, &describe(error)))
}

pub(super) fn task(id: &TaskId, doc: &str) -> Result<Task> {
    let task: Task = decode("task", id, doc)?;
    // Each of a task's fields has a default, so any JSON object would pass for one.
    if task.id == *id { Ok(task) } else { Err(unreadable("task", id, "it is not this task")) }
}

pub(super) fn events(task_id: &TaskId, docs: &[String]) -> Result<Vec<Event>> {
    docs.iter().map(|doc| decode("event", task_id, doc)).collect()
}
