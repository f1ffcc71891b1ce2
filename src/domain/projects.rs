//! Projects: the bounds between teams that share a ledger. The admin stands outside them, and deals with all.

use super::names::{Project, RoleName};
use super::refusal::Result;
use super::team::{ADMIN, Role, RoleKind, Team, unknown_role};
use std::collections::BTreeSet;
use std::sync::LazyLock;

pub static DEFAULT_PROJECT: LazyLock<Project> = LazyLock::new(|| "default".into());

impl Role {
    pub fn project(&self) -> &Project {
        self.project.as_ref().unwrap_or(&DEFAULT_PROJECT)
    }
}

/// The participants that put a task in their projects. The admin does so only while it is the only one, or each of its
/// rulings would show a task to the project `default`.
pub fn placing(participants: &[RoleName]) -> impl Iterator<Item = &RoleName> {
    participants.iter().filter(|role| **role != ADMIN || participants.len() == 1)
}

impl Team {
    /// `None` for the admin.
    pub fn bound_of(&self, name: &RoleName) -> Option<&Project> {
        (*name != ADMIN).then(|| self.role(name).project())
    }

    pub fn projects_of(&self, participants: &[RoleName]) -> BTreeSet<&Project> {
        placing(participants).map(|name| self.role(name).project()).collect()
    }

    pub fn members(&self, project: &Project) -> BTreeSet<RoleName> {
        self.roles.iter().filter(|(_, role)| role.project() == project).map(|(name, _)| name.clone()).collect()
    }

    pub fn share_project(&self, one: &RoleName, other: &RoleName) -> bool {
        self.bound_of(one).zip(self.bound_of(other)).is_none_or(|(one, other)| one == other)
    }

    pub fn lists_target(&self, sender: &RoleName, target: &RoleName) -> bool {
        let mut listed = self.role(sender).can_handoff_to.iter();
        listed.any(|listed| listed == target || (*listed == "*" && self.share_project(sender, target)))
    }

    /// The workers that [`Team::lists_target`] holds for.
    pub fn targets_of<'a>(&'a self, sender: &RoleName) -> impl Iterator<Item = &'a RoleName> + use<'a> {
        self.reached_by(sender, self.role(sender).can_handoff_to.iter().any(|listed| *listed == "*"))
    }

    /// The roles that `name` may be told of, and may bring into a task: its project's, and those that it lists.
    pub fn known_to<'a>(&'a self, name: &RoleName) -> impl Iterator<Item = &'a RoleName> + use<'a> {
        self.reached_by(name, true)
    }

    fn reached_by<'a>(&'a self, name: &RoleName, whole_project: bool) -> impl Iterator<Item = &'a RoleName> + use<'a> {
        let listed = &self.role(name).can_handoff_to;
        let own = self.bound_of(name);
        let reached = self.roles.iter().filter(move |(other, role)| {
            let shares_project = own.is_none_or(|own| own == role.project()) || **other == ADMIN;
            role.kind != RoleKind::Ci && ((whole_project && shares_project) || listed.contains(other))
        });
        reached.map(|(other, _)| other)
    }

    fn knows(&self, name: &RoleName, other: &RoleName) -> bool {
        self.share_project(name, other) || self.lists_target(name, other)
    }

    /// For a role that `name` gives a part in a task.
    pub fn require_known(&self, name: &RoleName, field: &str, other: &RoleName) -> Result<()> {
        if self.is_worker(other) && self.knows(name, other) {
            Ok(())
        } else {
            Err(unknown_role(field, other, self.known_to(name)))
        }
    }
}
