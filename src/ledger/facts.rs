//! Loads what a batch's commands declared that they need. Each query is sent only if someone needs it.

use crate::domain::decide::Request;
use crate::domain::facts::{Facts, Needs};
use crate::store;
use crate::store::snapshot::Read;
use sqlx::PgConnection;
use std::collections::HashMap;

pub(super) fn needs<'a>(requests: impl Iterator<Item = &'a Request>, tasks: &HashMap<String, Read>) -> Needs {
    let mut needs = Needs::default();
    requests.for_each(|request| {
        request.command.declare(&request.task_id, tasks.get(&request.task_id).map(|read| &read.task), &mut needs)
    });
    needs.children.retain(|id| tasks.get(id).is_some_and(|read| read.has_children));
    needs
}

pub(super) async fn load(db: &mut PgConnection, mut needs: Needs) -> sqlx::Result<Facts> {
    let mut facts = Facts::default();
    if !needs.records.is_empty() {
        facts.records = store::events::records(db, &needs.records).await?;
    }
    if !needs.related.is_empty() {
        facts.related =
            store::tasks::get_many(db, &needs.related).await?.into_iter().map(|task| (task.id.clone(), task)).collect();
    }
    if !needs.children.is_empty() {
        facts.children = store::links::children(db, &needs.children).await?;
    }
    for id in needs.waiters {
        let waiters = store::links::waiters(db, &id).await?;
        facts.waiters.insert(id, waiters);
    }
    if !needs.resources.is_empty() {
        facts.locks = store::links::lock_holders(db, &needs.resources).await?;
        facts.fence = store::links::next_fence(db).await?;
    }
    for id in &needs.recorded_commits {
        needs.commits.extend(facts.records[id].live().filter_map(|filed| filed.entry.commit()));
    }
    facts.evidence = store::evidence::load(db, &needs.commits, &needs.deployments).await?;
    Ok(facts)
}
