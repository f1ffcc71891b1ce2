//! Redacting attachments, a piece at a time.

use crate::domain::attachment::{Attachment, Lines};
use crate::domain::names::TaskId;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::removal::Redactor;
use crate::domain::visibility::Visibility;
use crate::domain::wording::Editor;
use crate::store::{self, Exclusion};
use sha2::{Digest, Sha256};
use sqlx::{Connection, PgConnection};

#[derive(Clone, Copy, PartialEq)]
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
    let mut editing = db.begin().await?;
    let mut new = edit_pieces(&mut editing, &old, redactor, pass).await?;
    // The pieces now end at other places, which a download that is under way can tell only by the hash.
    if new.sha256 == old.sha256 {
        editing.rollback().await?
    } else {
        editing.commit().await?
    }
    redactor.edit(&mut new.name);
    if pass == Pass::Edit {
        store::attachments::describe(&mut db, &new).await?;
    }
    Ok(db.commit().await?)
}

/// Gives the file as it is once edited.
async fn edit_pieces(
    db: &mut PgConnection,
    old: &Attachment,
    redactor: &mut Redactor,
    pass: Pass,
) -> Result<Attachment> {
    let mut hash = Sha256::new();
    let mut lines = Lines::default();
    let mut unedited = Vec::new();
    let mut read = 0;
    let mut size = 0;
    for number in 0.. {
        let Some(piece) = store::attachments::piece(db, old, number).await? else { break };
        read += piece.len() as u64;
        unedited.extend(piece);
        let is_last = read >= old.size;
        let edited = redactor.edit_file(&mut unedited, is_last, old.is_text());
        size += edited.len() as u64;
        hash.update(&edited);
        lines.only_count(&edited, is_last);
        if pass == Pass::Edit {
            store::attachments::replace_piece(db, &old.id, number, &edited).await?;
        }
        if is_last {
            break;
        }
    }
    Ok(Attachment { size, sha256: hex::encode(hash.finalize()), lines: old.lines.map(|_| lines.count), ..old.clone() })
}
