//! Looking after deliveries.

use super::context::visible_task;
use super::paging::{decode, page};
use super::prelude::*;
use crate::domain::delivery::Status;
use crate::domain::team::Caller;
use crate::store::deliveries::DeliveryRow;
use std::time::Duration;

/// How long a reader waits for the latest events' deliveries to be queued.
const CATCH_UP: Duration = Duration::from_secs(2);

pub(super) fn rows() -> Vec<Operation> {
    use Callers::{AnyToken, Humans};
    vec![
        row(
            "delivery list",
            "GET /tasks/{task_id}/deliveries",
            AnyToken,
            "A task's deliveries; with no task, the dead ones of all",
        )
        .reads(of_task),
        row(
            "delivery list-all",
            "GET /deliveries",
            AnyToken,
            "The dead deliveries of the tasks that you may see, latest first",
        )
        .reads(across_tasks)
        .variant_of("delivery list"),
        row("delivery retry", "POST /deliveries/{id}/retry", Humans, "As a human, send a delivery again")
            .writes(Locks::Webhooks, retry),
    ]
}

fn view(row: DeliveryRow, caller: &Caller) -> Delivery {
    let DeliveryRow {
        id, subscription_id, task_id, seq, kind, reminder, status, attempts, last_error, next_at, ..
    } = row;
    Delivery {
        receiver: row.url.filter(|_| caller.is_human()).and_then(|url| crate::outbound::host_of(&url)),
        next_attempt_at: (status == Status::Pending).then(|| next_at.max(row.paused_until.unwrap_or(next_at))),
        finished_at: (status != Status::Pending).then_some(next_at),
        id,
        subscription_id,
        task_id,
        seq,
        kind,
        reminder,
        status,
        attempts,
        last_error,
    }
}

async fn of_task(reading: Reading, on: OnTask<DeliveryFilter>, _: Nothing) -> Result<Page<Delivery>> {
    let DeliveryFilter { status, paging } = on.rest;
    reading.signals().deliveries_are_queued(CATCH_UP).await;
    let after = decode(paging.cursor.as_ref())?.unwrap_or_default();
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, reading.caller(), &on.task_id).await?;
    let rows = store::deliveries::of_task(&mut db, &task, status, after, paging.size() + 1).await?;
    Ok(page(rows, &paging, |row| (row.position, row.id.clone())).map(|row| view(row, reading.caller())))
}

async fn across_tasks(
    reading: Reading,
    DeliveryFilter { status, paging }: DeliveryFilter,
    _: Nothing,
) -> Result<Page<Delivery>> {
    let status = status.unwrap_or(Status::Dead);
    if status == Status::Pending {
        reading.signals().deliveries_are_queued(CATCH_UP).await;
    }
    let before = decode(paging.cursor.as_ref())?;
    let visibility = &reading.caller().visibility;
    let rows = store::deliveries::with_status(&mut *reading.db().await?, visibility, status, before, paging.size() + 1)
        .await?;
    Ok(page(rows, &paging, |row| (row.next_at, row.id.clone())).map(|row| view(row, reading.caller())))
}

async fn retry(writing: Writing, ById { id }: ById, _: Nothing) -> Written<Delivery> {
    let mut write = writing.begin().await?;
    let now = writing.now();
    let found = store::deliveries::get(write.db(), &writing.caller().visibility, &id).await?;
    let row = found.ok_or_else(|| absent("delivery", &id))?;
    let deleted = || Code::IllegalTransition.because("Its subscription was deleted, so there is nowhere to send it.");
    let owed = store::subscriptions::mend(write.db(), &row.subscription_id).await?.ok_or_else(deleted)?;
    write.owe(owed);
    store::deliveries::retry(write.db(), &id, now).await?;
    store::deliveries::remind_of_standing(write.db(), &row.subscription_id, now).await?;
    write.commit(view(DeliveryRow { status: Status::Pending, next_at: now, ..row }, writing.caller())).await
}
