//! Running one operation from the command line, and following the feed.

use super::client::{Client, Connection, Sending, scalar};
use super::{Exit, flags, render, shown};
use crate::api::operation::Operation;
use crate::api::views::Problem;
use crate::domain::refusal::{Code, Refusal};
use anstream::eprintln;
use anyhow::Result;
use clap::ArgMatches;
use serde::de::DeserializeOwned;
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
    let administers =
        ["role ", "token ", "scope ", "subscription ", "board"].iter().any(|group| operation.name.starts_with(group));
    let mut client = if administers { connection.admin_client() } else { connection.client() }?;
    let mut arguments = flags::arguments(operation, matches)?;
    fill_in_version(&client, operation, &mut arguments)?;
    let json =
        connection.json || arguments.get("format").is_some_and(|format| scalar(format).eq_ignore_ascii_case("json"));
    match operation.name {
        // As data, so that its version can be remembered. The Markdown is made here.
        "context" => drop(arguments.insert("format".into(), "json".into())),
        "authorize" => client.impatience = Some(std::time::Duration::from_secs(5)),
        _ => {}
    }
    let idempotency_key = matches.try_get_one::<String>("idempotency_key").ok().flatten().cloned();
    let mut reply = client.send(operation, Sending { arguments, upload: None, idempotency_key }).await?;
    shown::remember(&client, &reply);
    if operation.name == "board" {
        reply["url"] = format!("{}{}", client.url.as_str().trim_end_matches('/'), scalar(&reply["path"])).into();
    }
    if json { render::print_json(&reply) } else { render::reply(operation.name, &reply) }?;
    match operation.name {
        "authorize" if reply["allowed"] != true => Err(Exit(1).into()),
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
    match shown::recall(client, &task_id) {
        Some(version) => drop(arguments.insert(field.name.clone(), version.into())),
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
            let mut after = json!(self.after.as_deref().unwrap_or("now"));
            client.call::<Value>("me", json!({})).await?;
            loop {
                let page: Value =
                    patiently(&client, "events", json!({"after": after, "wait": 30, "limit": 500})).await?;
                page["items"].as_array().into_iter().flatten().try_for_each(print)?;
                after = page["next_cursor"].clone();
            }
        };
        let mut task: Value = client.call("show", json!({"task_id": task_id})).await?;
        let mut printed = 0;
        loop {
            while task["seq"].as_u64() > Some(printed) {
                let page: Value =
                    patiently(&client, "log", json!({"task_id": task_id, "after_seq": printed, "limit": 500})).await?;
                let events = page["items"].as_array().cloned().unwrap_or_default();
                events.iter().try_for_each(print)?;
                printed = events.last().and_then(|event| event["seq"].as_u64()).unwrap_or(u64::MAX);
            }
            if task["waiting_on"].is_null() {
                return Ok(());
            }
            task = patiently(&client, "show", json!({"task_id": task_id, "after_seq": printed, "wait": 30})).await?;
        }
    }
}

/// Outlasts a restart of the ledger. Every try has the same key, so a write happens once.
pub async fn patiently<T: DeserializeOwned>(client: &Client, name: &str, arguments: Value) -> Result<T, Refusal> {
    let key = uuid::Uuid::now_v7().to_string();
    loop {
        match client.call_with_key(name, arguments.clone(), Some(key.clone())).await {
            Err(refusal) if refusal.code == Code::Unavailable => eprintln!("{} Trying again.", refusal.detail),
            outcome => return outcome,
        }
    }
}
