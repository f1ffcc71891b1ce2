//! Setting roles, scopes and tools, and what that would change.

use super::authority::{effective_scope, holder_scope};
use super::names::{Project, RoleName, TaskId};
use super::projects::DEFAULT_PROJECT;
use super::refusal::{Code, Refusal, Result};
use super::scope::Scope;
use super::task::{State, Task};
use super::team::{Caller, Role, ScopeKind, Team, ToolMeaning};
use super::text::{Name, check_format, excerpt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct TeamFile {
    /// The project of its tools, and of each of its roles that names none; `default` if absent.
    #[schemars(with = "Option<Name>")]
    pub project: Option<Project>,
    /// Roles by name. Each replaces the role of that name; other roles stay.
    #[schemars(extend("minProperties" = 1, "maxProperties" = 1000))]
    pub roles: BTreeMap<RoleName, Role>,
    /// Scopes to set with them.
    #[serde(default)]
    pub scopes: NamedScopes,
    /// For tools' names, the commands and MCP tools that count as using them. Each replaces the one of that name.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 256))]
    pub tools: BTreeMap<String, ToolMeaning>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NamedScopes {
    pub user: BTreeMap<String, Scope>,
    pub tool: BTreeMap<String, Scope>,
    pub resource: BTreeMap<String, Scope>,
}

/// One setting that is new or different.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// Such as `roles.backend-agent.scope`.
    pub setting: String,
    /// Null if it is new.
    pub from: Value,
    pub to: Value,
}

/// A live task whose holder or verifier may do less after a change.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    pub task_id: TaskId,
    pub role: RoleName,
    /// The tools, repositories, resources and actions that it loses.
    pub loses: Vec<String>,
}

fn taken(what: &str, name: &str, holder: &Project) -> Refusal {
    Code::InUse.because(format!(
        "The {what} `{name}` belongs to the project `{holder}`, so nothing was changed. Give yours another name, or pass `adopt` to move it."
    ))
}

impl Team {
    /// A role that names no project stays in the one that it is in.
    pub fn set_role(&mut self, name: RoleName, mut role: Role) -> Result<()> {
        check_format("slug", &name)
            .map_err(|rule| Refusal::invalid(format!("The role name `{}` must be {rule}.", excerpt(&name))))?;
        role.project.get_or_insert_with(|| self.role(&name).project().clone());
        self.roles.insert(name, role);
        Ok(())
    }

    /// Unless it `adopts` them, a file changes nothing of another project's.
    pub fn apply(&mut self, file: TeamFile, adopts: bool) -> Result<()> {
        let TeamFile { project, roles, scopes, tools } = file;
        let project = project.unwrap_or_else(|| DEFAULT_PROJECT.clone());
        let names: Vec<_> = roles.keys().cloned().collect();
        for (name, mut role) in roles {
            let wanted = role.project.get_or_insert_with(|| project.clone());
            if let Some(holder) = self.roles.get(&name).map(Role::project).filter(|own| *own != wanted && !adopts) {
                return Err(taken("role", &name, holder));
            }
            self.set_role(name, role)?;
        }
        self.check()?;
        for name in &names {
            let mut targets = self.role(name).can_handoff_to.iter().filter(|target| **target != "*");
            targets.try_for_each(|target| self.require_worker(&format!("{name}.can_handoff_to"), target))?;
        }
        let layers =
            [(ScopeKind::User, scopes.user), (ScopeKind::Tool, scopes.tool), (ScopeKind::Resource, scopes.resource)];
        for (kind, scopes) in layers {
            for (name, scope) in scopes {
                check_format("line", &name)
                    .map_err(|rule| Refusal::invalid(format!("A scope's name must be {rule}.")))?;
                let key = (kind, name);
                match self.scope_projects.get(&key).filter(|own| **own != project && !adopts) {
                    Some(_) if self.scopes.get(&key) == Some(&scope) => continue,
                    Some(holder) => return Err(taken("scope", &key.1, holder)),
                    None => {}
                }
                self.scope_projects.insert(key.clone(), project.clone());
                self.scopes.insert(key, scope);
            }
        }
        for (name, meaning) in tools {
            check_format("line", &name).map_err(|rule| Refusal::invalid(format!("A tool's name must be {rule}.")))?;
            self.tools.entry(project.clone()).or_default().insert(name, meaning);
        }
        Ok(())
    }

    pub fn differences_from(&self, before: &Team) -> Vec<Difference> {
        let mut differences = Vec::new();
        let mut compare = |setting: String, from: Value, to: Value| {
            differences.extend((from != to).then_some(Difference { setting, from, to }));
        };
        for (name, role) in self.roles.iter().filter(|(name, role)| before.roles.get(*name) != Some(role)) {
            let Some(old) = before.roles.get(name).map(|old| json!(old)) else {
                compare(format!("roles.{name}"), Value::Null, json!({"project": role.project, "kind": role.kind}));
                continue;
            };
            for (field, to) in json!(role).as_object().into_iter().flatten() {
                compare(format!("roles.{name}.{field}"), old[field].clone(), to.clone());
            }
        }
        for (key @ (kind, name), scope) in &self.scopes {
            compare(format!("scopes.{}.{name}", <&str>::from(kind)), json!(before.scopes.get(key)), json!(scope));
        }
        for (project, tools) in &self.tools {
            for (name, meaning) in tools {
                let from = before.tools.get(project).and_then(|tools| tools.get(name));
                compare(format!("tools.{name}"), json!(from), json!(meaning));
            }
        }
        differences
    }

    pub fn loss_since(&self, before: &Team, task: &Task) -> Option<Loss> {
        let retester =
            task.result.as_ref().filter(|_| task.phase == State::ReadyForRetest).map(|result| &result.reviewer);
        let scope_in = |team| match retester {
            Some(role) => effective_scope(task, &Caller { role: role.clone(), ..Caller::ledger() }, team).ok(),
            None => holder_scope(task, team),
        };
        let (old, new) = scope_in(before).zip(scope_in(self))?;
        let mut loses: Vec<_> = old.names_not_in(&new).into_iter().cloned().collect();
        let denied = new.denied_actions.iter().filter(|action| !old.denied_actions.contains(action));
        denied.for_each(|action| super::push_new(&mut loses, action));
        let role = retester.unwrap_or(&task.owner).clone();
        (!loses.is_empty()).then(|| Loss { task_id: task.id.clone(), role, loses })
    }
}
