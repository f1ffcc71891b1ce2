//! The only statements that change history.

use super::changes::{TaskChange, put_event_doc};
use super::{Result, digests, documents, tags};
use crate::domain::Time;
use crate::domain::decide::Answer;
use crate::domain::event::Event;
use crate::domain::evidence::{Report, commit_prefix};
use crate::domain::names::{Project, TaskId};
use crate::domain::record::Record;
use crate::domain::wording::{Editor, Worded};
use crate::to_json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::PgConnection;
use uuid::Uuid;

pub async fn ended_before(db: &mut PgConnection, moment: Time, limit: i64) -> Result<Vec<TaskId>> {
    let sql = "select id from taskledger.task where kept_since < $1 order by kept_since limit $2";
    sqlx::query_scalar(sql).bind(moment).bind(limit).fetch_all(db).await
}

/// Puts a task that cannot be erased behind those that can.
pub async fn put_off(db: &mut PgConnection, id: &TaskId, since: Time) -> Result<()> {
    sqlx::query("update taskledger.task set kept_since = $2 where id = $1")
        .bind(id)
        .bind(since)
        .execute(db)
        .await
        .map(drop)
}

/// A task's history, as it is being edited.
pub struct Edited {
    pub events: Vec<Event>,
    /// The places in `events` of those that differ from what is stored, and the tags that they had.
    changed: Vec<usize>,
    old_tags: Vec<String>,
}

impl Edited {
    pub fn of(mut events: Vec<Event>, mut edit: impl FnMut(&mut Event)) -> Edited {
        let mut changed = Vec::new();
        let mut old_tags = Vec::new();
        for (place, event) in events.iter_mut().enumerate() {
            let before = event.clone();
            edit(event);
            if *event != before {
                changed.push(place);
                old_tags.extend(tags::of_event(&before));
            }
        }
        Edited { events, changed, old_tags }
    }

    pub fn differs(&self) -> bool {
        !self.changed.is_empty()
    }
}

/// Stores the events that differ, and what comes of them that `change` itself does not carry.
pub async fn rewrite(db: &mut PgConnection, change: &TaskChange, edited: Edited) -> Result<()> {
    let task = &change.after;
    let Edited { events, changed, old_tags } = edited;
    let mut new_tags = Vec::new();
    for event in changed.into_iter().map(|place| &events[place]) {
        put_event_doc(db, event).await?;
        new_tags.extend(tags::of_event(event).into_iter().map(|tag| (tag, task)));
    }
    let all_digests = Record::from_events(events).digests();
    let (older, newest) = digests::split(&all_digests);
    let query = sqlx::query("update taskledger.task set older_digests = $2, newest_digests = $3 where id = $1");
    query.bind(&task.id).bind(digests::pack(older)).bind(digests::pack(newest)).execute(&mut *db).await?;

    tags::remove(db, task, old_tags).await?;
    tags::add(db, &new_tags).await?;

    // An agent's marks are filed under its instance.
    let old_seat = change.old().and_then(|old| old.seat_key()).filter(|key| Some(key) != task.seat_key().as_ref());
    let query = sqlx::query("delete from taskledger.read_mark where task_id = $1 and reader = $2");
    query.bind(&task.id).bind(old_seat).execute(db).await.map(drop)
}

/// `None` if the document is not a `T`, or has nothing to change.
fn edited<T: Worded + Serialize + DeserializeOwned>(doc: &str, editor: &mut dyn Editor) -> Option<String> {
    let mut value: T = serde_json::from_str(doc).ok()?;
    let before = to_json(&value);
    value.reword(editor);
    Some(to_json(&value)).filter(|after| *after != before)
}

/// Edits the reports of a commit that these projects posted, where `None` is the admin. Gives their ids, changed or not.
pub async fn reword_reports(
    db: &mut PgConnection,
    commit: &str,
    projects: &[Option<&Project>],
    editor: &mut (impl Editor + Send),
) -> Result<Vec<String>> {
    let sql = "select number, doc from taskledger.report where commit_prefix = $1 and array_position($2, project) > 0
        order by number + 0 for update";
    let rows: Vec<(i64, String)> =
        sqlx::query_as(sql).bind(commit_prefix(commit)).bind(projects).fetch_all(&mut *db).await?;
    let mut ids = Vec::new();
    for (number, doc) in rows {
        ids.push(documents::decode::<Report>("report", commit, &doc)?.id);
        if let Some(doc) = edited::<Report>(&doc, editor) {
            let query = sqlx::query("update taskledger.report set doc = $2 where number = $1");
            query.bind(number).bind(doc).execute(&mut *db).await?;
        }
    }
    Ok(ids)
}

/// Edits the stored replies about these tasks and reports.
pub async fn reword_replies(db: &mut PgConnection, ids: &[String], editor: &mut (impl Editor + Send)) -> Result<()> {
    let sql = "select key, doc from taskledger.reply where split_part(left(doc, 200), '\"', 4) collate \"C\" = any($1) for update";
    let rows: Vec<(Uuid, String)> = sqlx::query_as(sql).bind(ids).fetch_all(&mut *db).await?;
    let edit = |(key, doc): (Uuid, String)| {
        Some((key, edited::<Answer>(&doc, editor).or_else(|| edited::<Report>(&doc, editor))?))
    };
    let (keys, docs): (Vec<_>, Vec<_>) = rows.into_iter().filter_map(edit).unzip();
    let sql = "update taskledger.reply set doc = edited.doc from unnest($1::uuid[], $2::text[]) edited(key, doc)
        where reply.key = edited.key";
    sqlx::query(sql).bind(keys).bind(docs).execute(db).await.map(drop)
}
