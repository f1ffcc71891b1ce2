//! Moving a file into the store and out of it, a piece at a time. Its task is not locked meanwhile.

use super::{Call, Ledger, Upload, commands};
use crate::domain::attachment::{self, Attachment, Lines, Used};
use crate::domain::command::Command;
use crate::domain::decide::Request;
use crate::domain::names::{Project, TaskId};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::secrets::OwnTokens;
use crate::store::attachments::PIECE_BYTES;
use crate::store::{self, Exclusion};
use futures_util::{Stream, stream};
use sha2::{Digest, Sha256};
use std::io::Read;
use std::time::Instant;

/// The caller has been found to be one who may attach to the task. The same file under the same name is stored once,
/// so that sending it again is safe.
pub async fn attach(
    ledger: &Ledger,
    call: &Call,
    task_id: &TaskId,
    name: String,
    is_run_output: bool,
) -> Result<Attachment> {
    let added_by = call.caller.role.clone();
    let project = ledger.team.current().await?.role(&added_by).project().clone();
    let id = crate::new_id("att");
    let empty = Attachment {
        id: id.clone(),
        task_id: task_id.clone(),
        name,
        added_by,
        at: ledger.now(),
        ..Attachment::default()
    };
    let used = {
        let mut db = ledger.reader().await?;
        store::attachments::begin(&mut db, &id, task_id, &project, empty.at).await?;
        // It may turn out to be one of these again, which takes no more room.
        let namesakes = store::attachments::of_task(&mut db, task_id).await?.into_iter();
        let largest = namesakes.filter(|old| old.name == empty.name).map(|old| old.size).max();
        store::attachments::used(&mut db, task_id, &project).await?.less(largest.unwrap_or(0))
    };
    let storing = async {
        let received = receive(ledger, call.take_upload(), empty, &used).await?;
        let kept = keep(ledger, received, &project).await?;
        let command = Command::Attach { artifact: kept.artifact(), is_run_output };
        commands::execute(ledger, &call.another(), Request::new(task_id.clone(), command)).await?;
        Ok::<_, Refusal>(kept)
    };
    let outcome = storing.await;
    // After a lost connection the record may have it.
    if outcome.as_ref().map_or_else(|refusal| refusal.code != Code::Unavailable, |kept| kept.id != id) {
        store::attachments::delete(&mut *ledger.reader().await?, &id).await?;
    }
    outcome
}

async fn receive(ledger: &Ledger, mut upload: Upload, mut attachment: Attachment, used: &Used) -> Result<Attachment> {
    let team = ledger.team.since(Instant::now()).await?;
    let tokens = OwnTokens { admin_token: &ledger.settings.admin_token, team: &team };
    let mut hash = Sha256::new();
    let mut lines = Lines::default();
    let mut held_back = Vec::new();
    for number in 0.. {
        let reading = tokio::task::spawn_blocking(move || {
            let count = upload.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut held_back);
            count.map(|count| (upload, held_back, count < PIECE_BYTES))
        });
        let cut_short = |_| Code::MalformedBody.because("The file did not arrive whole, so nothing was attached.");
        let (rest, mut piece, is_last) = reading.await.expect("reading does not panic").map_err(cut_short)?;
        upload = rest;
        tokens.mask_file(&mut piece);
        // A token may straddle two pieces.
        held_back = piece.split_off(piece.len().saturating_sub(if is_last { 0 } else { tokens.longest() }));
        attachment.size += piece.len() as u64;
        used.has_room_for(attachment.size, ledger.settings.attachment_quota)?;
        if number == 0 {
            attachment.media_type = attachment::media_type(&piece).into();
        }
        if attachment.is_text() {
            lines.only_count(&piece, is_last);
        }
        hash.update(&piece);
        let _turn = ledger.moving_piece.lock().await;
        store::attachments::add_piece(&mut *ledger.reader().await?, &attachment.id, number, &piece).await?;
        if is_last {
            break;
        }
    }
    if attachment.size == 0 {
        return Err(Refusal::invalid(
            "The file is empty. Send its bytes as the body, as `curl --data-binary @FILE` does.",
        ));
    }
    Ok(Attachment {
        sha256: hex::encode(hash.finalize()),
        lines: attachment.is_text().then_some(lines.count),
        ..attachment
    })
}

/// Gives the earlier attachment in its place, if there is one of the same name and content.
async fn keep(ledger: &Ledger, new: Attachment, project: &Project) -> Result<Attachment> {
    let mut connection = ledger.reader().await?;
    let mut db = store::begin(&mut connection, Exclusion::OtherAttachers).await?;
    let earlier = store::attachments::of_task(&mut db, &new.task_id).await?;
    if let Some(same) = earlier.into_iter().find(|old| (&old.name, &old.sha256) == (&new.name, &new.sha256)) {
        return Ok(same);
    }
    let used = store::attachments::used(&mut db, &new.task_id, project).await?;
    used.has_room_for(new.size, ledger.settings.attachment_quota)?;
    store::attachments::describe(&mut db, &new).await?;
    db.commit().await?;
    Ok(new)
}

/// Each piece, and whether it is the last. It holds no connection while the reader takes its time.
pub fn pieces(ledger: Ledger, attachment: Attachment) -> impl Stream<Item = Result<(Vec<u8>, bool)>> + Send + 'static {
    stream::try_unfold((ledger, attachment, 0, 0), |(ledger, attachment, number, given)| async move {
        if given >= attachment.size {
            return Ok(None);
        }
        let piece = {
            let _turn = ledger.moving_piece.lock().await;
            store::attachments::piece(&mut *ledger.reader().await?, &attachment, number).await?
        };
        let piece =
            piece.ok_or_else(|| Code::Unavailable.because("The attachment was redacted or erased meanwhile."))?;
        let given = given + piece.len() as u64;
        Ok(Some(((piece, given >= attachment.size), (ledger, attachment, number + 1, given))))
    })
}
