//! Who may touch what: user ∩ task ∩ role ∩ tool ∩ resource. Derived from the task each time, never stored.

use super::command::Verb;
use super::names::TaskId;
use super::permit::permit;
use super::scope::{Scope, lists};
use super::task::{State, Task};
use super::team::{Caller, ScopeKind, Team};
use super::text::{Line, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    /// The task that the work is for.
    #[schemars(with = "Name")]
    pub task_id: TaskId,
    /// The tool about to be used.
    #[schemars(with = "Line")]
    pub tool: String,
    /// The repository that it will touch.
    #[schemars(with = "Option<Line>")]
    pub repository: Option<String>,
    /// The resource that it will touch.
    #[schemars(with = "Option<Line>")]
    pub resource: Option<String>,
    /// What it will do, to be matched against `denied_actions`.
    #[schemars(with = "Option<Line>")]
    pub action: Option<String>,
    /// The caller cannot tell what it will touch, so any place that the task lists will do.
    #[serde(default)]
    pub anywhere: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Layer {
    Holder,
    Task,
    Role,
    User,
    Tool,
    Resource,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub allowed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denied_by: Option<Layer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

type Layers = Vec<(Layer, Scope)>;

/// The caller's layers for this task, or why it has no authority.
fn layers(task: &Task, caller: &Caller, team: &Team) -> Result<Layers, &'static str> {
    let role = team.role(&caller.role);
    let retests = task.result.as_ref().is_some_and(|result| result.reviewer == caller.role);
    let own = match task.phase {
        State::Closed | State::Canceled => return Err("The task has ended, and its authority with it."),
        _ if task.escalation.is_some() => return Err("The task is escalated, so nobody has its authority."),
        State::ReadyForRetest if retests => {
            (task.authority.only_denials(), role.retest_scope.closed().denying(&role.scope.denied_actions))
        }
        State::ReadyForRetest => return Err("A result is submitted, so only its verifier has authority."),
        State::AwaitingCi => return Err("A result waits for CI, so nobody has authority."),
        _ if !task.is_held_by(&caller.seat) => return Err("You do not hold this task."),
        State::Open | State::Offered | State::Accepted | State::InProgress | State::NeedsInfo | State::Blocked => {
            (task.held_scope(role), role.scope.closed())
        }
    };
    Ok(with_users(own, task, caller, team))
}

fn with_users((of_task, of_role): (Scope, Scope), task: &Task, caller: &Caller, team: &Team) -> Layers {
    let users = task.users.iter().chain(&caller.user).filter_map(|user| named(team, ScopeKind::User, user));
    [(Layer::Task, of_task), (Layer::Role, of_role)]
        .into_iter()
        .chain(users.map(|scope| (Layer::User, scope)))
        .collect()
}

fn named(team: &Team, kind: ScopeKind, name: &str) -> Option<Scope> {
    team.scopes.get(&(kind, name.to_owned())).cloned()
}

fn intersect(layers: &Layers) -> Scope {
    layers.iter().fold(Scope::default(), |all, (_, scope)| all.narrowed_by(scope))
}

/// What the caller may touch now. The scope of a tool or a resource can narrow it further.
pub fn effective_scope(task: &Task, caller: &Caller, team: &Team) -> Result<Scope, &'static str> {
    layers(task, caller, team).map(|layers| intersect(&layers))
}

/// What the holder may touch now, if anyone holds the task and has its authority.
pub fn holder_scope(task: &Task, team: &Team) -> Option<Scope> {
    let seat = &task.holder.as_ref().filter(|_| !task.phase.is_submitted())?.seat;
    effective_scope(task, &team.caller_in(seat, task.updated_at)?, team).ok()
}

/// What the caller could touch once it accepted the offer made to it.
pub fn offered_scope(task: &Task, caller: &Caller, team: &Team) -> Option<Scope> {
    let offer = task.offer.as_ref().filter(|offer| offer.to_role == caller.role)?;
    let of_task = offer.held_scope(team).denying(&task.authority.denied_actions);
    let own = (of_task, team.role(&caller.role).scope.closed());
    Some(intersect(&with_users(own, task, caller, team)))
}

pub fn authorize(task: &Task, caller: &Caller, team: &Team, intent: &Intent) -> Ruling {
    let denial = match layers(task, caller, team) {
        Err(reason) => Some((Layer::Holder, reason.to_owned())),
        Ok(mut layers) => {
            layers.extend(named(team, ScopeKind::Tool, &intent.tool).map(|scope| (Layer::Tool, scope)));
            let of_resource = intent.resource.as_ref().and_then(|name| named(team, ScopeKind::Resource, name));
            layers.extend(of_resource.map(|scope| (Layer::Resource, scope)));
            first_denial(&layers, intent)
        }
    };
    let with_remedy = |(layer, why)| (layer, format!("{why} {}", way_to_ask(layer, task, caller, team, intent)));
    let (denied_by, reason) = denial.map(with_remedy).unzip();
    Ruling { allowed: denied_by.is_none(), denied_by, reason }
}

fn way_to_ask(layer: Layer, task: &Task, caller: &Caller, team: &Team, intent: &Intent) -> String {
    let wanted = Scope {
        allowed_tools: Some(vec![intent.tool.clone()]),
        allowed_repositories: intent.repository.clone().map(|name| vec![name]),
        allowed_resources: intent.resource.clone().map(|name| vec![name]),
        denied_actions: vec![],
    };
    let is_within_role = wanted.names_beyond(&team.role(&caller.role).scope).is_empty();
    match layer {
        Layer::Task if permit(Verb::Request, task, caller).is_ok() => format!(
            "To ask a human for it, send `request` with a `reason` and `authority: {}`.{}",
            serde_json::json!(wanted),
            if is_within_role { "" } else { " Your role's scope lacks it too, which only the admin can change." }
        ),
        Layer::Holder if task.has_ended() || task.escalation.is_some() => "Its `context` says what comes next.".into(),
        Layer::Holder => "Only a task's holder can `request` authority; anyone in it can `escalate` to a human.".into(),
        Layer::Task => "To ask a human, send `escalate`.".into(),
        Layer::Role | Layer::User | Layer::Tool | Layer::Resource => {
            "Only the admin can change that, so a `request` is not enough. To ask a human, send `escalate`.".into()
        }
    }
}

fn first_denial(layers: &Layers, intent: &Intent) -> Option<(Layer, String)> {
    let denied = layers.iter().find_map(|(layer, scope)| {
        let name = intent.action.iter().chain([&intent.tool]).find(|name| lists(&scope.denied_actions, name))?;
        Some((*layer, format!("The {layer}'s scope denies `{name}`.")))
    });
    let named = [
        ("repository", intent.repository.as_ref()),
        ("tool", Some(&intent.tool)),
        ("resource", intent.resource.as_ref()),
    ];
    let unlisted = layers.iter().find_map(|(layer, scope)| {
        scope.allowances().into_iter().zip(named).find_map(|(allowed, (what, name))| {
            let name = name.filter(|name| allowed.as_ref().is_some_and(|allowed| !lists(allowed, name)))?;
            Some((*layer, format!("The {layer}'s scope does not list the {what} `{name}`.")))
        })
    });
    // The first layer that has lists sets the places: the task's for a holder, the retest scope for a verifier.
    let placeless = layers.iter().find(|(_, scope)| scope.allowed_tools.is_some()).and_then(|(layer, scope)| {
        (scope.lists_places() && !intent.anywhere && intent.repository.is_none() && intent.resource.is_none())
            .then(|| (*layer, format!("The {layer}'s scope lists places, so name a `repository` or a `resource`.")))
    });
    denied.or(unlisted).or(placeless)
}
