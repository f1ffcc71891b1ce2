//! Turning a submitted form into a call, and a refusal back into the form.

use super::forms::{self, Form, Opened, Subject};
use super::history::History;
use super::layout::{self, Live};
use super::widgets::task_path;
use super::{Visit, status_of, task, timeline};
use crate::api::views::TaskView;
use crate::domain::refusal::{Code, Refusal, Result};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::{Value, json};

const SENT_BEFORE: &str = "This form had been sent already, and only the first sending counts.";

fn form_of(visit: &Visit) -> Result<&'static Form> {
    match visit.segment("form") {
        "" => Ok(&forms::CREATE),
        name => forms::named(name).ok_or_else(|| Code::NotFound.because("The board has no such page.")),
    }
}

/// The page that has the form, with the form unfolded.
async fn page(visit: &Visit, opened: Opened<'_>) -> Result<Markup> {
    if !visit.segment("task_id").is_empty() {
        return task::render(visit, Some(&opened)).await;
    }
    let subject = Subject { visit, teammates: &visit.teammates().await?, task: None, back: "" };
    let body = html! { div.column { h1 { "New task" } (opened.form.render(subject, Some(&opened))) } };
    Ok(layout::page(visit, "", "New task", Live::Never, body))
}

/// The query fills inputs in, which is how the script gets a receiver's choices of authority.
pub async fn open(visit: Visit) -> Result<Response> {
    let opened = Opened { form: form_of(&visit)?, typed: &visit.fields, complaint: None };
    Ok(page(&visit, opened).await?.into_response())
}

pub async fn send(visit: Visit) -> Result<Response> {
    let form = form_of(&visit)?;
    let task = match visit.segment("task_id") {
        "" => None,
        id => Some(task::view(&visit, id).await?),
    };
    let refusal = match perform(&visit, form, task.as_ref()).await {
        Ok(reply) => {
            let made = reply["task_id"].as_str().filter(|_| form.operation().status == 201).map(task_path);
            return Ok(visit.done(&form.action(task.as_ref()), made.as_deref(), &notes(&reply)));
        }
        Err(refusal) => refusal,
    };
    let complaint = Some(complaint(&visit, form, &refusal).await?);
    Ok((status_of(&refusal), page(&visit, Opened { form, typed: &visit.fields, complaint }).await?).into_response())
}

async fn perform(visit: &Visit, form: &Form, task: Option<&TaskView>) -> Result<Value> {
    let arguments = form.arguments(Subject { visit, teammates: &visit.teammates().await?, task, back: "" })?;
    match visit.write(form.operation(), arguments).await {
        // The key is this form's alone, so it has been taken already. Laid over its own effect, it makes another request.
        Err(refusal) if refusal.code == Code::IdempotencyMismatch => Ok(json!({"warnings": [SENT_BEFORE]})),
        reply => Ok(reply?.into_value()),
    }
}

fn notes(reply: &Value) -> Vec<String> {
    let replaced = reply["replaced"].as_u64().map(|count| format!("Places where the text was replaced: {count}."));
    let warnings = reply["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
    replaced.into_iter().chain(warnings.map(Into::into)).collect()
}

async fn complaint(visit: &Visit, form: &Form, refusal: &Refusal) -> Result<Markup> {
    if refusal.code != Code::VersionConflict {
        // The rest is the commands that an agent could send, and a person has buttons for those.
        return Ok(html! { p.alert role="alert" { (forms::plain(refusal.fault(), Some(form))) } });
    }
    let history = History::read(visit, visit.fields.get("_seq").parse().unwrap_or(0)).await?;
    let news = history.shown.iter().filter(|told| told.event.change.is_step() || told.event.changes_entries());
    Ok(html! {
        div.alert role="alert" {
            p { "The task changed while you were looking at it, so nothing was sent. What you typed is kept. Since then:" }
            ul { @for told in news { li { b { (told.event.actor) } " " (timeline::told(told)) } } }
        }
    })
}
