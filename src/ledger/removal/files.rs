//! Redacting attachments, a piece at a time.

use crate::domain::attachment::{Attachment, Lines};
use crate::domain::names::TaskId;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::removal::Redactor;
use crate::domain::visibility::Visibility;
use crate::domain::wording::Editor;
use crate::store::{self, Exclusion};
use sha2::{Digest, Sha256};
use sqlx::PgConnection;

#[derive(PartialEq)]
enum Pass {
    Search,
    Edit,
}

/// Those of the task and of its heirs. It changes none of them, but `redactor` counts the places.
pub async fn with_text(
    db: &mut PgConnection,
    visibility: &Visibility,
    id: &TaskId,
    redactor: &mut Redactor,
) -> Result<Vec<Attachment>> {
    let own = store::tasks::get(db, visibility, id).await?.ok_or_else(|| Refusal::no_task(id))?;
    let heirs = store::links::heirs(db, id).await?;
    let mut tasks = store::tasks::get_many(db, visibility, &heirs).await?;
    tasks.push(own.into_task());
    let mut files = Vec::new();
    for task in tasks {
        for file in store::attachments::of_task(db, &task.id).await? {
            let count = redactor.replaced;
            go_through(db, &file.id, redactor, Pass::Search).await?;
            files.extend((redactor.replaced > count).then_some(file));
        }
    }
    Ok(files)
}

pub async fn redact(db: &mut PgConnection, id: &str, redactor: &mut Redactor) -> Result<()> {
    go_through(db, id, redactor, Pass::Edit).await
}

async fn go_through(connection: &mut PgConnection, id: &str, redactor: &mut Redactor, pass: Pass) -> Result<()> {
    let mut db = store::begin(connection, Exclusion::Nobody).await?;
    store::attachments::lock(&mut db, id).await?;
    let Some(old) = store::attachments::get(&mut db, id).await? else { return Ok(()) };
    let mut hash = Sha256::new();
    let mut lines = Lines::default();
    let mut unedited = Vec::new();
    let mut read = 0;
    let mut size = 0;
    for number in 0.. {
        let Some(piece) = store::attachments::piece(&mut db, &old, number).await? else { break };
        read += piece.len() as u64;
        unedited.extend(piece);
        let is_last = read >= old.size;
        let edited = redactor.edit_file(&mut unedited, is_last, old.is_text());
        if pass == Pass::Edit {
            size += edited.len() as u64;
            hash.update(&edited);
            lines.feed(&edited, is_last, |_, _| {});
            store::attachments::replace_piece(&mut db, id, number, &edited).await?;
        }
        if is_last {
            break;
        }
    }
    let mut new =
        Attachment { size, sha256: hex::encode(hash.finalize()), lines: old.lines.map(|_| lines.count), ..old };
    redactor.edit(&mut new.name);
    if pass == Pass::Edit {
        store::attachments::describe(&mut db, &new).await?;
    }
    Ok(db.commit().await?)
}
