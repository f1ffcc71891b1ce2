//! What a command needs to know beyond its task. It declares the need, and the ledger loads it.

use super::Time;
use super::command::{BeginAction, Command, Creation};
use super::event::Event;
use super::evidence::{Evidence, commit_prefix, places_in};
use super::names::{Project, RoleName, TaskId};
use super::record::{Outcome, Record};
use super::task::{Task, commits_in};
use super::team::Team;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

const UNDECLARED: &str = "a command reads only what `Command::needs` declares";

/// One kind of fact, by what it is about. Reading one that was not declared panics, since a guard that took it for
/// "there is none" would let the command through.
#[derive(Debug)]
pub struct Loaded<K, V>(HashMap<K, V>);

impl<K: Eq + Hash, V> Loaded<K, V> {
    pub fn of(&self, key: &K) -> &V {
        self.0.get(key).expect(UNDECLARED)
    }

    pub fn insert(&mut self, key: K, fact: V) {
        self.0.insert(key, fact);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }
}

impl<K, V> Default for Loaded<K, V> {
    fn default() -> Self {
        Loaded(HashMap::new())
    }
}

impl<K: Eq + Hash, V> FromIterator<(K, V)> for Loaded<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(facts: I) -> Self {
        Loaded(facts.into_iter().collect())
    }
}

/// What CI has said about the commits and places that were declared. Tasks of the same projects share it.
#[derive(Debug, Default)]
pub struct LoadedEvidence {
    by_task: HashMap<TaskId, Arc<Evidence>>,
    none: Evidence,
    subjects: HashSet<String>,
}

impl LoadedEvidence {
    pub fn new(by_task: HashMap<TaskId, Arc<Evidence>>, commits_and_places: impl IntoIterator<Item = String>) -> Self {
        LoadedEvidence { by_task, none: Evidence::default(), subjects: commits_and_places.into_iter().collect() }
    }

    pub fn about(&self, task_id: &TaskId, commits_or_places: &[String]) -> &Evidence {
        assert!(commits_or_places.iter().all(|subject| self.subjects.contains(subject)), "{UNDECLARED}");
        self.by_task.get(task_id).map_or(&self.none, |evidence| evidence)
    }
}

#[derive(Debug, Clone)]
pub struct LockHolder {
    pub task_id: TaskId,
    pub owner: RoleName,
}

impl LockHolder {
    /// Each project has its own names for things.
    pub fn keeps_out(&self, task_id: &TaskId, owner: &RoleName, team: &Team) -> bool {
        self.task_id != *task_id && team.share_project(&self.owner, owner)
    }
}

/// A subscription that has given up on a delivery. The admin is told by a flag on that delivery's task.
#[derive(Debug, Clone)]
pub struct Trouble {
    pub subscription_id: String,
    pub since: Time,
    pub is_disabled: bool,
}

/// Facts for a whole batch of commands. [`Needs`] says what each is.
#[derive(Debug, Default)]
pub struct Facts {
    pub digests: Loaded<TaskId, Vec<u64>>,
    pub records: Loaded<TaskId, Record>,
    pub named: Loaded<TaskId, Option<Task>>,
    pub linked: Loaded<TaskId, Task>,
    pub children: Loaded<TaskId, Vec<Task>>,
    pub waiters: Loaded<TaskId, HashSet<TaskId>>,
    pub ancestors: Loaded<TaskId, Vec<Task>>,
    pub levels_below: Loaded<TaskId, u32>,
    pub evidence: LoadedEvidence,
    pub shared_actions: Loaded<String, HashMap<Project, Outcome>>,
    pub failing_subscriptions: Loaded<TaskId, Vec<Trouble>>,
    pub locks: Loaded<String, Vec<LockHolder>>,
    /// Above every earlier one. It comes with `locks`.
    pub fence: Option<i64>,
}

impl Facts {
    /// Keeps the facts true for the next command of the batch.
    pub fn absorb(&mut self, event: &Event) {
        let mut record = self.records.0.get_mut(&event.task_id);
        if let Some(record) = &mut record {
            record.apply(event);
        }
        if !event.changes_entries() {
            return;
        }
        let digests = self.digests.0.get_mut(&event.task_id).expect(UNDECLARED);
        match record {
            Some(record) => *digests = record.digests(),
            None => digests.extend(event.entries.iter().map(|entry| entry.digest(entry.kind()))),
        }
    }
}

/// Something that tasks share. A write that read one fails if another has changed it meanwhile.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// All the links between tasks. Otherwise A→B and B→A would both pass their cycle checks.
    Links,
    /// What CI has said about the commits with this prefix.
    Commit(String),
    /// What is deployed there.
    Place(String),
    Lock(String),
    Action(String),
}

impl Subject {
    pub fn commit(hash: &str) -> Subject {
        Subject::Commit(commit_prefix(hash).into())
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    pub changes: Vec<Subject>,
    /// It adds entries. The digests of its task's entries, which are read with the row, keep it from doubling one.
    pub digests: bool,
    pub records: Vec<TaskId>,
    /// Tasks that the command names, which may not exist.
    pub named: Vec<TaskId>,
    /// Tasks that its own is already linked to.
    pub linked: Vec<TaskId>,
    pub children: Vec<TaskId>,
    /// For each of these, every task that waits for it, directly or not.
    pub waiters: Vec<TaskId>,
    /// For each of these, its parent, that one's parent, and so on up to the root.
    pub ancestors: Vec<TaskId>,
    /// For each of these, how deep its children nest.
    pub levels_below: Vec<TaskId>,
    pub commits: Vec<String>,
    /// Places where something may be deployed.
    pub places: Vec<String>,
    /// The keys of actions that must happen once in a whole project.
    pub shared_actions: Vec<String>,
    /// For each of these, the subscriptions whose trouble began with it.
    pub failing_subscriptions: Vec<TaskId>,
    pub locks: Vec<String>,
}

impl Needs {
    /// Whether anything must be read beyond the task's own row.
    pub fn takes_queries(&self) -> bool {
        *self != Needs { digests: self.digests, ..Needs::default() }
    }

    /// Whether it changes something shared that `other` reads or changes.
    pub fn disturbs(&self, other: &Needs) -> bool {
        let is_read = |subject: &Subject| *subject == Subject::Links && !other.ancestors.is_empty();
        self.changes.iter().any(|subject| other.changes.contains(subject) || is_read(subject))
    }

    pub fn add(&mut self, more: Needs) {
        let Needs {
            changes,
            digests,
            records,
            named,
            linked,
            children,
            waiters,
            ancestors,
            levels_below,
            commits,
            places,
            shared_actions,
            failing_subscriptions,
            locks,
        } = more;
        self.changes.extend(changes);
        self.digests |= digests;
        self.records.extend(records);
        self.named.extend(named);
        self.linked.extend(linked);
        self.children.extend(children);
        self.waiters.extend(waiters);
        self.ancestors.extend(ancestors);
        self.levels_below.extend(levels_below);
        self.commits.extend(commits);
        self.places.extend(places);
        self.shared_actions.extend(shared_actions);
        self.failing_subscriptions.extend(failing_subscriptions);
        self.locks.extend(locks);
    }

    fn to_link(id: &TaskId, sent: &Creation, is_new: bool) -> Needs {
        if sent.linked_tasks().next().is_none() {
            return Needs::default();
        }
        // A new task that only waits, or is only waited for, cannot be part of a cycle.
        let may_close_cycle = !is_new || (sent.parent.is_some() && sent.depends_on.is_some());
        Needs {
            changes: Vec::from_iter(may_close_cycle.then_some(Subject::Links)),
            named: sent.linked_tasks().cloned().collect(),
            waiters: sent.parent.iter().chain([id]).cloned().collect(),
            ancestors: sent.parent.iter().cloned().collect(),
            levels_below: sent.parent.iter().map(|_| id.clone()).collect(),
            ..Needs::default()
        }
    }
}

impl Command {
    /// Without `task`, as before it is read, this leaves out only what is found through the task.
    pub fn needs(&self, id: &TaskId, task: Option<&Task>) -> Needs {
        let own = || vec![id.clone()];
        let own_if = |wanted: bool| if wanted { own() } else { vec![] };
        let result_commits = || task.iter().flat_map(|task| &task.result).flat_map(|result| result.commits());
        let nothing = Needs::default();
        match self {
            Command::Create(creation) => Needs {
                digests: true,
                records: creation.parent.iter().chain(&creation.follows).cloned().collect(),
                ..Needs::to_link(id, creation, true)
            },
            Command::Reopen(ended, _) => Needs {
                digests: true,
                records: vec![ended.clone()],
                ..Needs::to_link(id, &Creation { follows: Some(ended.clone()), ..Creation::default() }, true)
            },
            Command::Amend(amendment) => Needs {
                digests: true,
                records: own_if(
                    amendment.terms.packet.lists.acceptance.is_some() || !amendment.drop_acceptance.is_empty(),
                ),
                ..Needs::to_link(id, &amendment.terms, false)
            },
            Command::Offer(_) | Command::Reassign(_) | Command::Attach { .. } => Needs { digests: true, ..nothing },
            Command::Record(additions) => {
                Needs { digests: true, records: own_if(additions.settles_entries()), ..nothing }
            }
            Command::Block(block) => match &block.on_task {
                Some(blocker) => {
                    Needs { changes: vec![Subject::Links], named: vec![blocker.clone()], waiters: own(), ..nothing }
                }
                None => nothing,
            },
            Command::SubmitResult(result) => {
                Needs { children: own(), commits: commits_in(&result.artifacts), ..nothing }
            }
            Command::Retest(retest) if retest.passed => Needs {
                commits: result_commits().collect(),
                places: retest.tested.iter().flat_map(|tested| places_in(&tested.text())).collect(),
                ..nothing
            },
            Command::Resume(resume) => Needs { records: own_if(resume.already_in.is_some()), ..nothing },
            Command::BeginAction(BeginAction { key, .. }) | Command::FinishAction(key, _) => Needs {
                changes: vec![Subject::Action(key.clone())],
                records: own(),
                shared_actions: vec![key.clone()],
                ..nothing
            },
            Command::Lock(lock) => Needs {
                changes: lock.resources.iter().cloned().map(Subject::Lock).collect(),
                locks: lock.resources.clone(),
                ..nothing
            },
            Command::Tick => Needs {
                linked: task.into_iter().flat_map(Task::watched_tasks).cloned().collect(),
                children: own(),
                failing_subscriptions: own(),
                commits: task.into_iter().flat_map(Task::unsubmitted_commits).chain(result_commits()).collect(),
                ..nothing
            },
            Command::Accept(_)
            | Command::Decline(_)
            | Command::Withdraw(_)
            | Command::Start
            | Command::Retest(_)
            | Command::Ask(_)
            | Command::Request(_)
            | Command::Grant(_)
            | Command::Release(_)
            | Command::Takeover
            | Command::Escalate(_)
            | Command::Cancel(_)
            | Command::Claim
            | Command::Message(_)
            | Command::Usage(_)
            | Command::Heartbeat
            | Command::Dismiss(_)
            | Command::Unlock(_)
            | Command::RefuseChild { .. } => nothing,
        }
    }
}
