//! A task's files: images as they are, and the start of each text.

use super::Visit;
use super::widgets::task_path;
use crate::api::views::Excerpt;
use crate::domain::record::Entry;
use crate::domain::refusal::Result;
use crate::doors::http::response;
use crate::operations;
use axum::response::Response;
use maud::{Markup, html};
use serde_json::json;

const FILES_SHOWN: usize = 20;
const TOKENS_SHOWN: u32 = 1500;

pub async fn download(visit: Visit) -> Result<Response> {
    let operation = operations::named("download");
    let reply = operation.invoke_flat(&visit.ledger, visit.call.another(), visit.path.clone()).await?;
    Ok(response::success(operation, reply))
}

/// The newest first. A reference that leads to no file of this task's is left out.
pub async fn section(visit: &Visit, task_id: &str, artifacts: &[Entry]) -> Markup {
    let ids: Vec<_> = artifacts.iter().rev().filter_map(Entry::attachment_id).collect();
    let mut files = Vec::new();
    for id in &ids[..ids.len().min(FILES_SHOWN)] {
        let query = json!({"task_id": task_id, "attachment_id": id, "max_tokens": TOKENS_SHOWN});
        files.extend(visit.read::<Excerpt>("attachment", query).await);
    }
    html! {
        @if !files.is_empty() {
            section.attachments {
                h2 { "Attachments" }
                @if ids.len() > FILES_SHOWN { p.soft { "The newest " (FILES_SHOWN) ". " code { "taskledger download" } " gives the others." } }
                @for Excerpt { attachment, text, next_line, .. } in &files {
                    @let link = format!("{}/attachments/{}", task_path(task_id), attachment.id);
                    p { a href=(link) { (attachment.name) } span.soft { " " (indicatif::HumanBytes(attachment.size)) ", from " (attachment.added_by) } }
                    @if attachment.is_image() { img src=(link) alt=(attachment.name) loading="lazy"; }
                    @if let Some(text) = text {
                        details {
                            summary { @if next_line.is_some() { "The start of its " } (attachment.lines.unwrap_or_default()) " lines" }
                            pre { (text) }
                        }
                    }
                }
            }
        }
    }
}
