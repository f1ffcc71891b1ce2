//! Running one operation from the command line, and following the feed.

use super::flags;
use crate::api::views::Problem;
use crate::client::exit::Exit;
use crate::client::{Client, Connection, Sending, render, scalar, shown};
use crate::domain::names::TaskId;
use crate::domain::permit::Callers;
use crate::domain::refusal::Refusal;
use crate::operations::Operation;
use anstream::eprintln;
use anyhow::Result;
use clap::ArgMatches;
use serde_json::{Map, Value, json};

pub async fn run(connection: &Connection, matches: &ArgMatches) -> Result<()> {
    let (operation, matches) = flags::chosen(matches);
    let outcome = call(connection, operation, matches).await;
    if let (true, Some(refusal)) =
        (connection.json, outcome.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>()))
    {
        render::print_json(&json!(Problem::from(refusal.clone())))?;
    }
    match outcome {
        // Whatever keeps the ledger from saying yes is a no.
        Err(error) if operation.name == "authorize" && !error.is::<Exit>() => {
            eprintln!("denied: {}", render::error(&error));
            Err(Exit(1).into())
        }
        outcome => outcome,
    }
}

async fn call(connection: &Connection, operation: &Operation, matches: &ArgMatches) -> Result<()> {
    let administers = operation.callers == Callers::Admin || operation.name == "board";
    let mut client = if administers { connection.admin_client() } else { connection.client() }?;
    let mut arguments = flags::arguments(operation, matches)?;
    fill_in_version(&client, operation, &mut arguments)?;
    let json =
        connection.json || arguments.get("format").is_some_and(|format| scalar(format).eq_ignore_ascii_case("json"));
    match operation.name {
        // As data, so that its version can be remembered. The Markdown is made here.
        "context" => {
            arguments.insert("format".into(), "json".into());
            arguments.entry("door").or_insert("cli".into());
        }
        "authorize" => client.impatience = Some(std::time::Duration::from_secs(5)),
        _ => {}
    }
    let waited_after = arguments.get("wait").and(arguments.get("after_seq")).and_then(|seq| scalar(seq).parse().ok());
    let idempotency_key = matches.try_get_one::<String>("idempotency_key").ok().flatten().cloned();
    let mut reply = client.send(operation, Sending { arguments, upload: None, idempotency_key }).await?;
    shown::remember(&client, &reply);
    if operation.name == "board" && reply["url"].is_null() {
        reply["url"] = format!("{}{}", client.url.as_str().trim_end_matches('/'), scalar(&reply["path"])).into();
    }
    if json { render::print_json(&reply) } else { render::reply(operation.name, &reply) }?;
    if let Some(after_seq) = waited_after.filter(|seq| reply["seq"].as_u64() <= Some(*seq)) {
        eprintln!("The wait timed out with nothing after seq {after_seq}.");
    }
    match operation.name {
        "authorize" if reply["allowed"] != true => Err(Exit(1).into()),
        "subscription test" if reply["delivered"] != true => Err(Exit(1).into()),
        "claim" if reply.is_null() => Err(Exit(8).into()),
        _ => Ok(()),
    }
}

fn fill_in_version(client: &Client, operation: &Operation, arguments: &mut Map<String, Value>) -> Result<(), Refusal> {
    let Some(field) =
        operation.body.shape().field("expected_version").filter(|field| !arguments.contains_key(&field.name))
    else {
        return Ok(());
    };
    let task_id = arguments.get("task_id").map(scalar).unwrap_or_default();
    match shown::recall(client, &task_id).or_else(|| shown::recall(client, TaskId::as_typed(&task_id))) {
        Some(version) => {
            arguments.insert(field.name.clone(), version.into());
        }
        None if field.required => {
            return Err(Refusal::invalid(format!(
                "You have not been shown this task. Read it with `taskledger show {task_id}`, or pass --expected-version."
            )));
        }
        None => {}
    }
    Ok(())
}

/// Print events as they happen
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger watch export-stall-23")]
pub struct Watch {
    /// Only this task's, from its first until it ends
    task_id: Option<String>,
    /// Start after this cursor, in place of now
    #[arg(long, conflicts_with = "task_id")]
    after: Option<String>,
}

impl Watch {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let print =
            |event: &Value| if connection.json { render::print(&format!("{event}\n")) } else { render::event(event) };
        let Some(task_id) = self.task_id else {
            // `now` becomes a cursor at once: sent again after a lost connection, it would skip what came meanwhile.
            let start = json!({"after": self.after.as_deref().unwrap_or("now"), "limit": 500});
            let mut page: Value = client.call("events", start).await?;
            loop {
                page["items"].as_array().into_iter().flatten().try_for_each(print)?;
                page = client
                    .call_patiently("events", json!({"after": page["next_cursor"], "wait": 30, "limit": 500}))
                    .await?;
            }
        };
        let mut task: Value = client.call("show", json!({"task_id": task_id})).await?;
        let mut printed = 0;
        loop {
            while task["seq"].as_u64() > Some(printed) {
                let page: Value = client
                    .call_patiently("log", json!({"task_id": task_id, "after_seq": printed, "limit": 500}))
                    .await?;
                let events = page["items"].as_array().cloned().unwrap_or_default();
                events.iter().try_for_each(print)?;
                printed = events.last().and_then(|event| event["seq"].as_u64()).unwrap_or(u64::MAX);
            }
            if task["waiting_on"].is_null() {
                return Ok(());
            }
            task = client.call_patiently("show", json!({"task_id": task_id, "after_seq": printed, "wait": 30})).await?;
        }
    }
}
