//! Turning a submitted form into a call, and a refusal back into the form.

use super::forms::{self, Form, Returned};
use super::layout::{self, Live};
use super::widgets::task_path;
use super::{Fields, Visit, login, status_of, task, timeline};
use crate::api::shape::{Shape, artifact_from_text};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::doors::http::prose;
use crate::operations;
use crate::operations::Operation;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde_json::{Map, Value};

fn arguments(operation: &Operation, form: &Form, typed: &Fields) -> Result<Map<String, Value>> {
    let mut arguments: Map<_, _> =
        form.fixed.iter().map(|(name, value)| (name.to_string(), Value::from(*value))).collect();
    for field in operation.fields() {
        let name = if field.name == "expected_version" { "_version" } else { &field.name };
        let text = typed.all(name).collect::<Vec<_>>().join("\n");
        let was = format!("_was_{name}");
        if typed.all(&was).next().map_or(text.trim().is_empty(), |was| was == text) {
            continue;
        }
        let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
        let pair =
            |line: &str| line.split_once('=').map(|(key, value)| (key.trim().to_owned(), Value::from(value.trim())));
        let value = match &field.shape {
            Shape::List(..) if name == "artifacts" => lines().map(artifact_from_text).collect(),
            Shape::List(..) => lines().collect(),
            Shape::Map(..) => lines()
                .map(pair)
                .collect::<Option<Map<_, _>>>()
                .ok_or_else(|| Refusal::invalid(format!("Each line of `{name}` must be key=value.")))?
                .into(),
            _ => text.trim().into(),
        };
        arguments.insert(field.name.clone(), value);
    }
    Ok(arguments)
}

async fn perform(visit: &Visit, form: &Form) -> Result<Value> {
    let operation = operations::named(form.operation);
    let mut call = visit.call.another();
    let mut arguments = arguments(operation, form, &visit.fields)?;
    arguments.extend(visit.path.clone().into_iter().filter(|(name, _)| operation.params.shape().field(name).is_some()));
    // A double click is one write.
    visit.fields.all("_key").try_for_each(|key| call.set_idempotency_key(key))?;
    Ok(operation.invoke_flat(&visit.ledger, call, arguments).await?.into_value())
}

fn complaint(refusal: &Refusal) -> Markup {
    // The rest is the commands that an agent could send, and a person has buttons for those.
    html! { p.alert role="alert" { (prose(refusal.fault())) } }
}

pub async fn to_task(visit: Visit) -> Result<Response> {
    let form = forms::named(visit.segment("form"))
        .filter(|form| form.name != "create")
        .ok_or_else(|| Code::NotFound.because("There is no such form."))?;
    let refusal = match perform(&visit, form).await {
        Ok(_) => {
            return Ok(Redirect::to(login::on_board(visit.fields.get("_back")).unwrap_or("/board")).into_response());
        }
        Err(refusal) => refusal,
    };
    let complaint = match refusal.code {
        Code::VersionConflict => {
            let seen = visit.fields.get("_seq").parse().unwrap_or(0);
            let steps: Vec<_> =
                task::events_after(&visit, seen).await?.into_iter().filter(|event| event.change.is_step()).collect();
            html! {
                div.alert role="alert" {
                    p { "The task changed while you were looking at it, so nothing was sent. What you typed is kept. Since then:" }
                    ul { @for event in &steps { li { b { (event.actor) } " " (timeline::told(event)) } } }
                }
            }
        }
        _ => complaint(&refusal),
    };
    Ok((status_of(&refusal), task::render(&visit, Some(&Returned { form, typed: &visit.fields, complaint })).await?)
        .into_response())
}

fn creation() -> &'static Form {
    forms::named("create").expect("it is in the table")
}

async fn creation_page(visit: &Visit, returned: Option<&Returned<'_>>) -> Result<Markup> {
    let form = creation().render(visit, &visit.roles().await?, None, "", returned);
    let lead = "The receiver gets only what you write here. To offer it now, give at least one criterion and what must come next.";
    Ok(layout::page(
        visit,
        "",
        "New task",
        Live::Never,
        html! { div.column { h1 { "New task" } p.soft { (lead) } (form) } },
    ))
}

pub async fn new_task_page(visit: Visit) -> Result<Response> {
    Ok(creation_page(&visit, None).await?.into_response())
}

pub async fn new_task(visit: Visit) -> Result<Response> {
    match perform(&visit, creation()).await {
        Ok(task) => Ok(Redirect::to(&task_path(task["task_id"].as_str().unwrap_or_default())).into_response()),
        Err(refusal) => {
            let returned = Returned { form: creation(), typed: &visit.fields, complaint: complaint(&refusal) };
            Ok((status_of(&refusal), creation_page(&visit, Some(&returned)).await?).into_response())
        }
    }
}
