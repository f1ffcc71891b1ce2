//! Taking out what should not be there. Neither stores a reply: sending one again is safe, and finishes it.

use super::prelude::*;
use crate::domain::removal::Redaction;

pub(super) fn rows() -> Vec<Operation> {
    use Callers::Humans;
    vec![
        row(
            "redact",
            "POST /tasks/{task_id}/redact",
            Humans,
            "As a human, replace a text with a marker wherever it went",
        )
        .commands(redact)
        .slow()
        .never_storing("text")
        .example("{text: sk-live-51Hx9, reason: A key was pasted}"),
        row(
            "erase",
            "DELETE /tasks/{task_id}",
            Humans,
            "As a human, erase an ended task's content, and leave a tombstone",
        )
        .commands(|commanding, on: OnTask, _: Nothing| async move { commanding.erase(&on.task_id).await })
        .slow(),
    ]
}

async fn redact(commanding: Commanding, on: OnTask, redaction: Redaction) -> Result<Redacted> {
    let is_in_id = on.task_id.contains(redaction.text.trim());
    let found = commanding.redact(&on.task_id, redaction).await?;
    let sources = Vec::from_iter(found.sources);
    let seen = store::tasks::get_many(&mut *commanding.db().await?, &commanding.caller().visibility, &sources).await?;
    let mut warnings: Vec<_> =
        seen.iter().map(|task| format!("It was copied from `{}`. Redact it there too.", task.id)).collect();
    if seen.len() < sources.len() {
        warnings.push("It was copied from a task that you may not see. Ask the admin to redact it there too.".into());
    }
    if is_in_id {
        warnings.push("It is part of the task's id, which cannot change.".into());
    }
    if found.replaced == 0 {
        warnings.push(
            "The text was not found. It must match exactly, in case too. If it is in a CI failure, name its `commit`."
                .into(),
        );
    }
    Ok(Redacted { replaced: found.replaced, tasks: found.tasks, warnings })
}
