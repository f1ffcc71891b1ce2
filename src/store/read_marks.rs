//! What readers have been shown: a role its messages, and an agent the cancel of a task that it held.

use super::{Result, documents};
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::Task;
use crate::domain::team::Seat;
use sqlx::PgConnection;

/// The mark of a cancel that an inbox has listed, and that the agent has not read.
pub const ONLY_LISTED: u32 = 0;

/// A mark never goes back.
pub async fn advance(db: &mut PgConnection, task_id: &TaskId, reader: &str, seq: u32) -> Result<()> {
    let sql = "insert into taskledger.read_mark (task_id, reader, seq) values ($1, $2, $3)
        on conflict (task_id, reader) do update set seq = $3 where read_mark.seq < $3";
    sqlx::query(sql).bind(task_id).bind(reader).bind(seq as i32).execute(db).await.map(drop)
}

/// Those of these tasks that have messages which `role` has not read.
pub async fn with_unread(db: &mut PgConnection, role: &RoleName, tasks: &[&Task]) -> Result<Vec<TaskId>> {
    let latest = tasks.iter().filter_map(|task| Some((&task.id, task.last_message_for(role)? as i32)));
    let (ids, seqs): (Vec<_>, Vec<_>) = latest.unzip();
    if ids.is_empty() {
        return Ok(vec![]);
    }
    let sql = "select id from unnest($1::text[], $2::int[]) latest(id, seq)
        where seq > coalesce((select seq from taskledger.read_mark where task_id = id and reader = $3), 0)";
    sqlx::query_scalar(sql).bind(ids).bind(seqs).bind(role).fetch_all(db).await
}

pub struct UnreadCancel {
    pub task: Task,
    pub was_listed: bool,
}

/// Among the newest tasks that were canceled under this agent.
pub async fn unread_cancels(db: &mut PgConnection, seat: &Seat) -> Result<Vec<UnreadCancel>> {
    let sql = "select id, doc, mark is not null from (
            select id, doc, (select seq from taskledger.read_mark where task_id = id and reader = $1) as mark
            from taskledger.task where holder = $1 and waiting_on is null order by created_at desc limit 20
        ) newest where coalesce(mark, $2) = $2";
    let rows: Vec<(TaskId, String, bool)> =
        sqlx::query_as(sql).bind(seat.key()).bind(ONLY_LISTED as i32).fetch_all(db).await?;
    let readable = |(id, doc, was_listed): (TaskId, String, bool)| {
        Some(UnreadCancel { task: documents::task(&id, &doc).ok()?, was_listed })
    };
    Ok(rows.into_iter().filter_map(readable).collect())
}
