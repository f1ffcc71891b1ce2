//! Which tasks a caller may see, and how a task's links to the others are kept from it.

use super::event::{Change, Event};
use super::names::{Project, RoleName, TaskId};
use super::projects::placing;
use super::task::{Attention, Flag, Task};
use super::team::{ADMIN, Role, RoleKind, Team};
use super::terms::Terms;
use imbl::OrdMap;

/// Stands in for the id of a linked task that the reader may not see. No task can have this id.
pub const HIDDEN: &str = "(hidden)";

#[derive(Debug, Clone, PartialEq)]
pub enum Visibility {
    All,
    /// The tasks that any of this project's roles takes part in. It has all the roles, to tell which those are.
    Project(Project, OrdMap<RoleName, Role>),
    /// The tasks that this role takes part in.
    TasksOf(RoleName),
    Nothing,
}

/// What all the callers that see the same tasks have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Sight {
    All,
    Project(Project),
    TasksOf(RoleName),
    Nothing,
}

impl Sight {
    /// Those that see a task with these participants.
    pub fn onto(participants: &[RoleName], team: &Team) -> Vec<Sight> {
        let projects = team.projects_of(participants).into_iter().cloned().map(Sight::Project);
        participants.iter().cloned().map(Sight::TasksOf).chain(projects).chain([Sight::All]).collect()
    }
}

fn is_member(role: &RoleName, project: &Project, roles: &OrdMap<RoleName, Role>) -> bool {
    roles.get(role).is_some_and(|role| role.project() == project)
}

impl Visibility {
    pub fn sight(&self) -> Sight {
        match self {
            Visibility::All => Sight::All,
            Visibility::Project(project, _) => Sight::Project(project.clone()),
            Visibility::TasksOf(role) => Sight::TasksOf(role.clone()),
            Visibility::Nothing => Sight::Nothing,
        }
    }
    pub fn of(name: &RoleName, team: &Team) -> Visibility {
        let role = team.role(name);
        let whole_project = || match team.bound_of(name) {
            Some(project) => Visibility::Project(project.clone(), team.roles.clone()),
            None => Visibility::All,
        };
        match role.kind {
            RoleKind::Human => whole_project(),
            RoleKind::Agent if role.reads_all => whole_project(),
            RoleKind::Agent => Visibility::TasksOf(name.clone()),
            RoleKind::Ci => Visibility::Nothing,
        }
    }

    pub fn admits(&self, task: &Task) -> bool {
        match self {
            Visibility::All => true,
            Visibility::Project(project, roles) => {
                placing(&task.participants).any(|role| is_member(role, project, roles))
            }
            Visibility::TasksOf(role) => task.has_participant(role),
            Visibility::Nothing => false,
        }
    }

    /// Whether it admits every task that can wait on this role. The admin's come from all projects.
    pub fn admits_all_of(&self, role: &RoleName) -> bool {
        match self {
            Visibility::All => true,
            Visibility::Project(project, roles) => is_member(role, project, roles) && *role != ADMIN,
            Visibility::TasksOf(own) => own == role,
            Visibility::Nothing => false,
        }
    }
}

/// Is asked about each link, and says whether the reader must not see that task.
pub type IsHidden<'a> = dyn FnMut(&TaskId) -> bool + 'a;

/// Something that can name other tasks.
pub trait Linking {
    /// Takes out the id of each hidden task, and whatever the ledger wrote of its fate.
    fn hide_links(&mut self, is_hidden: &mut IsHidden);
}

fn hide<'a>(ids: impl IntoIterator<Item = &'a mut TaskId>, is_hidden: &mut IsHidden) {
    for id in ids {
        if is_hidden(id) {
            *id = HIDDEN.into();
        }
    }
}

impl<T: Linking> Linking for Vec<T> {
    fn hide_links(&mut self, is_hidden: &mut IsHidden) {
        self.iter_mut().for_each(|item| item.hide_links(is_hidden));
    }
}

impl Linking for Terms {
    fn hide_links(&mut self, is_hidden: &mut IsHidden) {
        hide(self.parent.iter_mut().chain(&mut self.follows).chain(&mut self.depends_on), is_hidden);
    }
}

impl Linking for Flag {
    fn hide_links(&mut self, is_hidden: &mut IsHidden) {
        let dependency = self.cause.as_deref().filter(|_| self.code == Attention::DependencyCanceled);
        if dependency.is_some_and(|id| is_hidden(&id.into())) {
            self.cause = Some(HIDDEN.into());
            self.detail = "It depends on a task that you may not see, and a human has been asked to look.".into();
        }
    }
}

impl Linking for Task {
    fn hide_links(&mut self, is_hidden: &mut IsHidden) {
        self.terms.hide_links(is_hidden);
        self.attention.hide_links(is_hidden);
        hide(&mut self.open_dependencies, is_hidden);
        hide(self.pause.iter_mut().flat_map(|pause| &mut pause.on_task), is_hidden);
    }
}

impl Linking for Event {
    fn hide_links(&mut self, is_hidden: &mut IsHidden) {
        use Change::*;
        hide(self.entries.iter_mut().flat_map(|entry| &mut entry.inherited_from), is_hidden);
        match &mut self.change {
            Created(charter) | Amended { charter, .. } => {
                charter.terms.hide_links(is_hidden);
                hide(&mut charter.open_dependencies, is_hidden);
            }
            Asked(pause) | Blocked(pause) => hide(&mut pause.on_task, is_hidden),
            Resumed { blocker, answer, .. } => {
                if blocker.as_ref().is_some_and(is_hidden) {
                    *blocker = Some(HIDDEN.into());
                    *answer = Some("It no longer waits for the task that blocked it.".into());
                }
            }
            AttentionRaised(flag) => flag.hide_links(is_hidden),
            DependenciesClosed { task_ids } => hide(task_ids, is_hidden),
            Offered { .. }
            | Accepted { .. }
            | Declined(_)
            | Withdrawn(_)
            | Started { .. }
            | ResultHeld(_)
            | CiFailed { .. }
            | Granted { .. }
            | ResultSubmitted(_)
            | RetestPassed { .. }
            | RetestFailed { .. }
            | Released { .. }
            | TakenOver
            | Escalated(_)
            | Reassigned { .. }
            | Canceled { .. }
            | Recorded
            | Message(_)
            | UsageReported(_)
            | GateRefused { .. }
            | AttentionCleared { .. }
            | AttentionDismissed { .. }
            | LeaseRenewed
            | Redacted { .. }
            | Erased
            | DenialsInherited { .. }
            | ChildrenEnded { .. }
            | Locked { .. }
            | Unlocked { .. }
            | ActionBegun { .. }
            | ActionFinished { .. } => {}
        }
    }
}
