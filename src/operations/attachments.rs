//! Files that have no other home.

use super::context::visible_task;
use super::prelude::*;
use crate::api::reply::Download;
use crate::domain::attachment::{self, Attachment, Excerpting, Lines, MAX_ATTACHMENT_BYTES};
use crate::domain::names::TaskId;
use crate::domain::permit::may_attach;
use crate::domain::visibility::HIDDEN;
use base64::Engine;
use futures_util::{StreamExt, TryStreamExt};

/// In base64 that is just under 5 MB, which is what models' APIs commonly take.
const MAX_IMAGE_BYTES: u64 = 7 << 19;

pub(super) fn rows() -> Vec<Operation> {
    let any = |name, route, summary| row(name, route, Callers::AnyToken, summary);
    vec![
        any(
            "attach",
            "POST /tasks/{task_id}/attachments",
            "Attach a file of up to 32 MiB, as an artifact of the record",
        )
        .commands(attach)
        .creating()
        .uploading(MAX_ATTACHMENT_BYTES, attachment::too_large),
        any("download", "GET /tasks/{task_id}/attachments/{attachment_id}", "An attachment's bytes").reads(download),
        any(
            "attachment",
            "GET /tasks/{task_id}/attachments/{attachment_id}/excerpt",
            "Read an attachment by lines or by a search, within a token budget",
        )
        .reads(excerpt),
    ]
}

async fn attach(commanding: Commanding, on: OnTask<NewAttachment>, _: Nothing) -> Result<Attachment> {
    let task = visible_task(&mut *commanding.db().await?, commanding.caller(), &on.task_id).await?;
    may_attach(&task, commanding.caller(), on.rest.run_output)?;
    commanding.attach(&task, on.rest.name, on.rest.run_output).await
}

/// A task has its own attachments, and those of the tasks that it descends from.
async fn find(reading: &Reading, task_id: &TaskId, path: &AttachmentPath) -> Result<Attachment> {
    let id = attachment::id_in(&path.attachment_id).unwrap_or(&path.attachment_id);
    let mut db = reading.db().await?;
    visible_task(&mut db, reading.caller(), task_id).await?;
    match store::attachments::get(&mut db, id).await? {
        Some(own) if own.task_id == *task_id => Ok(own),
        Some(shared) if store::links::heirs(&mut db, &shared.task_id).await?.contains(task_id) => {
            let is_seen = store::tasks::get(&mut db, &reading.caller().visibility, &shared.task_id).await?.is_some();
            Ok(if is_seen { shared } else { Attachment { task_id: HIDDEN.into(), ..shared } })
        }
        _ => Err(absent("attachment", id)),
    }
}

async fn download(reading: Reading, on: OnTask<AttachmentPath>, _: Nothing) -> Result<Download> {
    let attachment = find(&reading, &on.task_id, &on.rest).await?;
    let pieces = reading.file(&attachment).map_ok(|(piece, _)| piece).boxed();
    Ok(Download { attachment, pieces })
}

async fn excerpt(reading: Reading, on: OnTask<ExcerptQuery>, _: Nothing) -> Result<Excerpt> {
    let attachment = find(&reading, &on.task_id, &on.rest.path).await?;
    let mut pieces = reading.file(&attachment);
    if !attachment.is_text() {
        let mut image = None;
        if on.rest.image && attachment.is_image() && attachment.size <= MAX_IMAGE_BYTES {
            let bytes = pieces.map_ok(|(piece, _)| piece).try_concat().await?;
            image = Some(base64::engine::general_purpose::STANDARD.encode(bytes));
        }
        return Ok(Excerpt { attachment, text: None, next_line: None, image });
    }
    let mut lines = Lines::default();
    let mut excerpting = Excerpting::of(on.rest.wanted);
    while !excerpting.has_enough
        && let Some((piece, is_last)) = pieces.try_next().await?
    {
        lines.feed(&piece, is_last, |number, line| excerpting.consider(number, line));
    }
    // Counting tokens takes milliseconds, and the first count loads the vocabulary.
    let (text, next_line) = crate::heavy::compute(|| excerpting.finish()).await;
    Ok(Excerpt { attachment, text: Some(text), next_line, image: None })
}
