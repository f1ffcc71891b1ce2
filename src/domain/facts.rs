//! What a command needs to know beyond its task. It declares the need, and the ledger loads it.

use super::command::Command;
use super::event::Event;
use super::evidence::Evidence;
use super::record::Record;
use super::task::{Task, commits_in};
use std::collections::{HashMap, HashSet};

/// Facts for a whole batch of commands.
#[derive(Debug, Default)]
pub struct Facts {
    /// By task, the digests of its entries, in order: enough to avoid doubling one without loading the record.
    pub digests: HashMap<String, Vec<u64>>,
    pub records: HashMap<String, Record>,
    pub related: HashMap<String, Task>,
    pub children: HashMap<String, Vec<Task>>,
    /// By task, every task that waits for it, directly or not.
    pub waiters: HashMap<String, HashSet<String>>,
    pub evidence: Evidence,
    /// By resource, the task that has locked it and that task's owner.
    pub locks: HashMap<String, (String, String)>,
    pub fence: i64,
}

impl Facts {
    /// Keeps the facts true for the next command of the batch.
    pub fn absorb(&mut self, event: &Event) {
        let mut record = self.records.get_mut(&event.task_id);
        if let Some(record) = &mut record {
            record.apply(event);
        }
        if !event.changes_entries() {
            return;
        }
        let digests = self.digests.entry(event.task_id.clone()).or_default();
        match record {
            Some(record) => *digests = record.digests(),
            None => digests.extend(event.entries.iter().map(|entry| entry.digest(entry.kind()))),
        }
    }
}

/// Task ids, commits and names to load [`Facts`] for.
#[derive(Debug, Default)]
pub struct Needs {
    pub records: Vec<String>,
    pub related: Vec<String>,
    pub children: Vec<String>,
    pub waiters: Vec<String>,
    pub commits: Vec<String>,
    /// Tasks whose recorded commits are wanted too, once their records are loaded.
    pub recorded_commits: Vec<String>,
    pub deployments: Vec<String>,
    pub resources: Vec<String>,
}

impl Command {
    /// Whether it ties tasks together, and so must run with no other write under way. Otherwise A→B and B→A
    /// would both pass their cycle checks.
    pub fn runs_alone(&self) -> bool {
        match self {
            Command::Create(creation) | Command::Amend(creation) => creation.linked_tasks().next().is_some(),
            Command::Block(block) => block.on_task.is_some(),
            Command::Lock(_) => true,
            _ => false,
        }
    }

    /// Whether it needs [`Facts::digests`], which are read with the task's row.
    pub fn adds_entries(&self) -> bool {
        matches!(self, Command::Offer(_) | Command::Reassign(_) | Command::Amend(_) | Command::Record(_))
    }

    pub fn declare(&self, id: &String, task: Option<&Task>, needs: &mut Needs) {
        let own = || [id.clone()];
        let result_commits =
            || task.and_then(|task| task.result.as_ref()).map(|result| result.commits()).unwrap_or_default();
        match self {
            Command::Create(creation) | Command::Amend(creation) => {
                needs.related.extend(creation.linked_tasks().cloned());
                if self.runs_alone() {
                    needs.waiters.extend(creation.parent.iter().chain([id]).cloned());
                }
                match self {
                    Command::Create(_) => {
                        needs.records.extend(creation.parent.iter().chain(&creation.follows).cloned())
                    }
                    _ if creation.packet.lists.acceptance.is_some() => needs.records.extend(own()),
                    _ => {}
                }
            }
            Command::Block(block) if block.on_task.is_some() => {
                needs.related.extend(block.on_task.clone());
                needs.waiters.extend(own());
            }
            Command::SubmitResult(result) => {
                needs.children.extend(own());
                needs.commits.extend(commits_in(&result.artifacts));
            }
            Command::Retest(retest) if retest.passed => {
                needs.commits.extend(result_commits());
                needs.deployments.extend(retest.tested.as_ref().map(|tested| tested.trim().to_owned()));
            }
            Command::Resume(resume) if resume.already_in.is_some() => needs.records.extend(own()),
            Command::Record(additions)
                if additions.confirm.len() + additions.refute.len() + additions.retract.len() > 0 =>
            {
                needs.records.extend(own());
            }
            Command::BeginAction(_) | Command::FinishAction(..) => needs.records.extend(own()),
            Command::Lock(lock) => needs.resources.extend(lock.resources.iter().cloned()),
            Command::Tick => {
                let Some(task) = task else { return };
                needs
                    .related
                    .extend(task.terms.parent.iter().chain(&task.open_dependencies).chain(task.blocked_on()).cloned());
                needs.children.extend(own());
                needs.records.extend(own());
                needs.recorded_commits.extend(own());
                needs.commits.extend(result_commits());
            }
            _ => {}
        }
    }
}
