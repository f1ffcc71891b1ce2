//! Loads what a batch's commands declared that they need. Each query is sent only if someone needs it.

use crate::domain::decide::Request;
use crate::domain::facts::{Facts, LoadedEvidence, Needs};
use crate::domain::names::TaskId;
use crate::domain::team::Team;
use crate::store;
use crate::store::snapshot::TaskRow;
use sqlx::PgConnection;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

pub(super) fn needs<'a>(requests: impl Iterator<Item = &'a Request>, rows: &HashMap<TaskId, TaskRow>) -> Needs {
    let mut needs = Needs::default();
    for Request { task_id, command, .. } in requests {
        needs.add(command.needs(task_id, rows.get(task_id).map(|row| &row.task)));
    }
    needs
}

pub(super) async fn load(
    db: &mut PgConnection,
    team: &Team,
    mut needs: Needs,
    rows: &HashMap<TaskId, TaskRow>,
) -> sqlx::Result<Facts> {
    let mut facts = Facts::default();
    if !needs.records.is_empty() {
        facts.records = store::events::records(db, &needs.records).await?.into_iter().collect();
    }
    if !needs.named.is_empty() {
        let found = store::links::named(db, &needs.named).await?;
        facts.named = needs.named.into_iter().map(|id| (id, None)).collect();
        found.into_iter().for_each(|task| facts.named.insert(task.id.clone(), Some(task)));
    }
    if !needs.linked.is_empty() {
        facts.linked =
            store::links::linked(db, &needs.linked).await?.into_iter().map(|task| (task.id.clone(), task)).collect();
    }
    let has_children = |id: &&TaskId| rows.get(*id).is_some_and(|row| row.has_children);
    let parents: Vec<_> = needs.children.iter().filter(has_children).cloned().collect();
    facts.children = needs.children.into_iter().map(|id| (id, vec![])).collect();
    if !parents.is_empty() {
        for (parent, children) in store::links::children(db, &parents).await? {
            facts.children.insert(parent, children);
        }
    }
    for id in needs.waiters {
        facts.waiters.insert(id.clone(), store::links::waiters(db, &id).await?);
    }
    for id in needs.ancestors {
        facts.ancestors.insert(id.clone(), store::links::ancestors(db, &id).await?);
    }
    for id in needs.levels_below {
        let levels = if has_children(&&id) { store::links::levels_below(db, &id).await? } else { 0 };
        facts.levels_below.insert(id, levels);
    }
    for key in needs.shared_actions {
        facts.shared_actions.insert(key.clone(), store::actions::outcomes(db, &key).await?);
    }
    if !needs.failing_subscriptions.is_empty() {
        let troubles = store::subscriptions::troubles(db, &needs.failing_subscriptions).await?;
        facts.failing_subscriptions = troubles.into_iter().collect();
    }
    if !needs.locks.is_empty() {
        facts.locks = store::locks::holders(db, &needs.locks).await?.into_iter().collect();
        facts.fence = Some(store::locks::next_fence(db).await?);
    }
    for id in &needs.recorded_commits {
        needs.commits.extend(facts.records.of(id).recorded_commits());
    }
    let mut by_projects = HashMap::new();
    let mut by_task = HashMap::new();
    if !(needs.commits.is_empty() && needs.places.is_empty()) {
        for (id, row) in rows {
            let evidence = match by_projects.entry(team.projects_of(&row.task.participants)) {
                Entry::Occupied(loaded) => loaded.into_mut(),
                Entry::Vacant(place) => {
                    let evidence = store::evidence::load(db, Some(place.key()), &needs.commits, &needs.places).await?;
                    place.insert(Arc::new(evidence))
                }
            };
            by_task.insert(id.clone(), evidence.clone());
        }
    }
    facts.evidence = LoadedEvidence::new(by_task, needs.commits.into_iter().chain(needs.places));
    Ok(facts)
}
