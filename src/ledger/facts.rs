//! Loads what a batch's commands declared that they need. Each query is sent only if someone needs it.

use super::writer::Job;
use crate::domain::Time;
use crate::domain::facts::{Facts, LoadedEvidence, Needs, Subject};
use crate::domain::names::{Project, TaskId};
use crate::domain::team::Team;
use crate::store::guards::Guards;
use crate::store::snapshot::TaskRow;
use crate::{heavy, store};
use sqlx::PgConnection;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// The facts, and what must stay as it is for them to hold.
#[derive(Default)]
pub(super) struct Grounds {
    pub facts: Facts,
    pub guards: Guards,
    /// Tasks that are to be linked to, and those above them.
    pub linked_to: Vec<TaskRow>,
    /// A lock that was found free may have been released as late as this, and must not be dated earlier.
    pub not_before: Time,
}

/// The tasks of some projects that need CI's word, and what about.
#[derive(Default)]
struct Inquiry<'a> {
    task_ids: Vec<&'a TaskId>,
    commits: Vec<String>,
    places: Vec<String>,
}

pub(super) async fn load(
    db: &mut PgConnection,
    team: &Team,
    jobs: &[Arc<Job>],
    rows: &HashMap<TaskId, TaskRow>,
) -> sqlx::Result<Grounds> {
    let mut needs = Needs::default();
    let mut inquiries: HashMap<BTreeSet<&Project>, Inquiry> = HashMap::new();
    for Job { request, .. } in jobs.iter().map(Arc::as_ref) {
        let task = rows.get(&request.task_id).map(|row| &row.task);
        let own = request.command.needs(&request.task_id, task);
        if let Some(task) = task.filter(|_| !(own.commits.is_empty() && own.places.is_empty())) {
            let inquiry = inquiries.entry(team.projects_of(&task.participants)).or_default();
            inquiry.task_ids.push(&task.id);
            inquiry.commits.extend_from_slice(&own.commits);
            inquiry.places.extend_from_slice(&own.places);
        }
        needs.add(own);
    }
    let mut grounds = Grounds { guards: Guards::changing(&needs.changes), ..Grounds::default() };
    grounds.load_links(db, &needs, rows).await?;
    // After the rows that they are copied from, or a redaction in between would go unnoticed.
    if !needs.records.is_empty() {
        let bulk = |id: &TaskId| rows.get(id).map_or(0, |row| row.task.bulk_kib);
        heavy::check(BTreeSet::from_iter(&needs.records).into_iter().map(bulk).sum())?;
        grounds.facts.records = store::events::records(db, &needs.records).await?.into_iter().collect();
    }
    let mut by_task = HashMap::new();
    for (projects, Inquiry { task_ids, commits, places }) in inquiries {
        let evidence = Arc::new(store::evidence::load(db, Some(&projects), &commits, &places).await?);
        let commits = commits.iter().chain(evidence.merges.iter().map(|merge| &merge.successor));
        let places = places.into_iter().chain(evidence.deployments.iter().map(|deployed| deployed.reference.clone()));
        for subject in commits.map(|hash| Subject::commit(hash)).chain(places.map(Subject::Place)) {
            grounds.guards.rely_on(&subject);
        }
        by_task.extend(task_ids.into_iter().map(|id| (id.clone(), evidence.clone())));
    }
    let facts = &mut grounds.facts;
    facts.evidence = LoadedEvidence::new(by_task, needs.commits.into_iter().chain(needs.places));
    for key in needs.shared_actions {
        facts.shared_actions.insert(key.clone(), store::actions::outcomes(db, &key).await?);
    }
    if !needs.failing_subscriptions.is_empty() {
        let troubles = store::subscriptions::troubles(db, &needs.failing_subscriptions).await?;
        facts.failing_subscriptions = troubles.into_iter().collect();
    }
    if !needs.locks.is_empty() {
        let holders = store::locks::holders(db, &needs.locks).await?;
        facts.locks = holders.by_resource.into_iter().collect();
        facts.fence = Some(holders.fence);
        grounds.not_before = holders.read_at;
    }
    Ok(grounds)
}

impl Grounds {
    /// `rows` has the tasks that the commands name, as well as their own.
    async fn load_links(
        &mut self,
        db: &mut PgConnection,
        needs: &Needs,
        rows: &HashMap<TaskId, TaskRow>,
    ) -> sqlx::Result<()> {
        let facts = &mut self.facts;
        for id in &needs.named {
            facts.named.insert(id.clone(), rows.get(id).map(|row| row.task.clone()));
            self.linked_to.extend(rows.get(id).cloned());
        }
        if !needs.linked.is_empty() {
            let linked = store::links::linked(db, &needs.linked).await?;
            facts.linked = linked.into_iter().map(|task| (task.id.clone(), task)).collect();
        }
        let has_children = |id: &&TaskId| rows.get(*id).is_some_and(|row| row.has_children);
        let parents: Vec<_> = needs.children.iter().filter(has_children).cloned().collect();
        facts.children = needs.children.iter().map(|id| (id.clone(), vec![])).collect();
        if !parents.is_empty() {
            for (parent, children) in store::links::children(db, &parents).await? {
                facts.children.insert(parent, children);
            }
        }
        for id in BTreeSet::from_iter(&needs.waiters) {
            let waiters = if rows.contains_key(id) { store::links::waiters(db, id).await? } else { Default::default() };
            facts.waiters.insert(id.clone(), waiters);
        }
        for id in BTreeSet::from_iter(&needs.ancestors) {
            let has_parent = rows.get(id).is_some_and(|row| row.task.terms.parent.is_some());
            let ancestors = if has_parent { store::links::ancestors(db, id).await? } else { vec![] };
            facts.ancestors.insert(id.clone(), ancestors.iter().map(|row| row.task.clone()).collect());
            self.linked_to.extend(ancestors);
            self.guards.rely_on(&Subject::Links);
        }
        for id in &needs.levels_below {
            let levels = if has_children(&id) { store::links::levels_below(db, id).await? } else { 0 };
            facts.levels_below.insert(id.clone(), levels);
        }
        Ok(())
    }
}
