//! Checks what is stored against the history that it is supposed to follow from.

use super::{documents, schema};
use crate::domain::names::{RoleName, TaskId};
use crate::domain::record::Record;
use crate::domain::task::Task;
use anyhow::Result;
use sqlx::{Connection, Executor, PgConnection};

#[derive(sqlx::FromRow)]
struct AuditedRow {
    id: TaskId,
    doc: String,
    seq: i32,
    state: String,
    owner: RoleName,
    waiting_on: Option<RoleName>,
    holder: Option<String>,
    flagged_for: Vec<RoleName>,
    claimable: bool,
    digests: Vec<u8>,
    events: Vec<String>,
    locks: Vec<String>,
}

/// Each finds what should not exist, and names it.
const INVARIANTS: [(&str, &str); 4] = [
    (
        "has an attachment that lacks some of its bytes",
        "select distinct task_id from attachment where doc is not null
            and size <> (select coalesce(sum(length(bytes)), 0) from attachment_piece where attachment_id = id)",
    ),
    ("has events and no task", "select distinct task_id from event e where not exists (select from task where id = e.task_id)"),
    (
        "does not have each event once in the feed or the outbox",
        "select distinct task_id from (select task_id, seq, 1 as sign from event union all select task_id, seq, -1 from feed
            union all select task_id, seq, -1 from outbox) every group by task_id, seq having sum(sign) <> 0",
    ),
    (
        "has its events out of order in the feed",
        "select distinct task_id from (select task_id, seq, row_number() over (partition by task_id order by position) from feed) f where seq <> row_number",
    ),
];

/// Reports each fault. Gives the numbers of tasks and of events. The ledger may be in use meanwhile.
pub async fn run(db: &mut PgConnection, mut report: impl FnMut(String)) -> Result<(usize, usize)> {
    let mut db =
        db.begin_with("begin isolation level repeatable read read only; set local statement_timeout = 0").await?;
    schema::require_current_format(&mut db).await?;
    db.execute("set local search_path = taskledger").await?;
    let sql = "select id, doc, seq, state, owner, waiting_on, holder, claimable, coalesce(flagged.roles, '{}') as flagged_for,
            older_digests || newest_digests as digests,
            array(select doc from event where task_id = id order by seq) as events,
            coalesce(locked.resources, '{}') as locks
        from task left join (select task_id as id, array_agg(resource order by resource) as resources from lock group by 1) locked using (id)
            left join (select task_id as id, priority, array_agg(role order by role) as roles from flag group by 1, 2) flagged using (id, priority)
        where id > $1 order by id limit 500";
    let mut after = TaskId::default();
    let mut tasks = 0;
    let mut events = 0;
    loop {
        let rows: Vec<AuditedRow> = sqlx::query_as(sql).bind(&after).fetch_all(&mut *db).await?;
        let Some(last) = rows.last() else { break };
        after = last.id.clone();
        tasks += rows.len();
        for row in &rows {
            events += row.events.len();
            if let Some(fault) = fault_in(row).unwrap_or(Some("has a document that cannot be read")) {
                report(format!("`{}` {fault}", row.id));
            }
        }
    }
    for (fault, sql) in INVARIANTS {
        sqlx::query_scalar::<_, String>(sql)
            .fetch_all(&mut *db)
            .await?
            .into_iter()
            .for_each(|id| report(format!("`{id}` {fault}")));
    }
    Ok((tasks, events))
}

fn fault_in(row: &AuditedRow) -> super::Result<Option<&'static str>> {
    let stored = documents::task(&row.id, &row.doc)?;
    let events = documents::events(&row.id, &row.events)?;
    let mut task = Task::default();
    for event in &events {
        task.apply(event);
        if (event.seq, event.version, event.state) != (task.seq, task.version, task.state()) {
            return Ok(Some("has a history with a gap, or an event that does not follow from those before it"));
        }
    }
    task.keep_heartbeat_of(&stored);
    let digests = Record::from_events(&events).digests();
    let mut locks: Vec<_> = task.locks.iter().map(|lock| lock.resource.clone()).collect();
    locks.sort();
    // A redaction can make two names one.
    locks.dedup();
    let columns_agree = row.seq as u32 == task.seq
        && row.state == <&str>::from(task.state())
        && row.owner == task.owner
        && row.waiting_on.as_ref() == task.waiting_on()
        && row.holder == task.seat_key()
        && row.claimable == task.is_claimable();
    let faults = [
        (task != stored, "differs from what its history gives"),
        (!columns_agree, "has columns that disagree with it"),
        (!row.flagged_for.iter().eq(task.flagged_for()), "has flag rows that disagree with it"),
        (row.digests != super::digests::pack(&digests), "has entry digests that disagree with its record"),
        (row.locks != locks, "has lock rows that disagree with it"),
    ];
    Ok(faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault)))
}
