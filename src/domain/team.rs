//! Roles, tokens and who is calling.

use super::Time;
use super::names::{Project, RoleName};
use super::projects::DEFAULT_PROJECT;
use super::refusal::{Code, Refusal, Result};
use super::scope::Scope;
use super::text::{Name, Text, closest, excerpt};
use super::visibility::Visibility;
use imbl::ordmap::DiffItem;
use imbl::{HashMap, OrdMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The built-in human role, and the id of the token that the server is started with.
pub const ADMIN: &str = "admin";
/// The actor of timers and other consequences. No role can have this name.
pub const LEDGER: &str = "@ledger";
/// What a task waits on while its result is held for CI. No role can have this name either.
pub static CI: LazyLock<RoleName> = LazyLock::new(|| "@ci".into());
pub const MAX_SECONDS: u32 = 10 * 366 * 24 * 3600;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RoleKind {
    #[default]
    Agent,
    Human,
    Ci,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Role {
    /// A human sees every task of its project and settles escalations. `ci` posts reports and deployments, and sees no task.
    pub kind: RoleKind,
    /// The team that it belongs to; `default` unless one is named.
    #[schemars(with = "Option<Name>")]
    pub project: Option<Project>,
    /// What it is for, as the roles that may hand work to it are told. Its `instructions` by default.
    #[schemars(with = "Option<Text>")]
    pub purpose: Option<String>,
    /// The roles it may offer work to, or `*` for all in its project.
    #[schemars(with = "Vec<super::text::Line>")]
    pub can_handoff_to: Vec<RoleName>,
    /// Sees every task of its project.
    pub reads_all: bool,
    /// May pass its own result. The task then shows as unreviewed.
    pub may_review_own: bool,
    /// The ceiling of its authority as a holder.
    pub scope: Scope,
    /// Its authority as the holder of a task that gives it none.
    pub default_authority: Scope,
    /// Its authority while it retests.
    pub retest_scope: Scope,
    /// The CI jobs that its results with commits must pass, unless the task lists its own.
    #[schemars(with = "Vec<super::text::Line>", length(max = 64))]
    pub required_jobs: Vec<String>,
    /// Opens each of its context packs.
    #[schemars(with = "Option<Text>")]
    pub instructions: Option<String>,
    /// How long a holder may be silent before another agent of the role can take over.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub lease_seconds: u32,
    /// How long it may leave an offer, question, block, release or result unanswered.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub respond_within_seconds: u32,
    /// The role that an offer moves on to when this one has not answered it in that time.
    #[schemars(with = "Option<Name>")]
    pub on_stall: Option<RoleName>,
    /// Its SLA: how long it may work on a task after accepting it.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub finish_within_seconds: Option<u32>,
    /// The role that a task is reassigned to when the SLA is breached.
    #[schemars(with = "Option<Name>")]
    pub on_breach: Option<RoleName>,
    /// The human role that gets its escalations.
    #[schemars(with = "Name")]
    pub escalate_to: RoleName,
    /// A URL that must allow each of its offers.
    #[schemars(with = "Option<Text>")]
    pub handoff_gate: Option<String>,
}

impl Default for Role {
    fn default() -> Self {
        Role {
            kind: RoleKind::Agent,
            project: None,
            purpose: None,
            can_handoff_to: vec![],
            reads_all: false,
            may_review_own: false,
            scope: Scope::default(),
            default_authority: Scope::default(),
            retest_scope: Scope::default(),
            required_jobs: vec![],
            instructions: None,
            lease_seconds: 1800,
            respond_within_seconds: 3600,
            finish_within_seconds: None,
            on_stall: None,
            on_breach: None,
            escalate_to: ADMIN.into(),
            handoff_gate: None,
        }
    }
}

impl Role {
    /// Whether a timer that was set under `old` could now be too late. One that fires early is harmless.
    pub fn hastens(&self, old: &Role) -> bool {
        let sla = |role: &Role| role.finish_within_seconds.unwrap_or(u32::MAX);
        self.lease_seconds < old.lease_seconds
            || self.respond_within_seconds < old.respond_within_seconds
            || sla(self) < sla(old)
            || self.on_stall != old.on_stall
    }

    pub fn refers_to(&self, name: &RoleName) -> bool {
        let mut targets = self.on_stall.iter().chain(&self.on_breach).chain(&self.can_handoff_to);
        self.escalate_to == *name || targets.any(|role| role == name)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub role: RoleName,
    pub label: Option<String>,
    /// Whom it acts for.
    pub user: Option<String>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

/// The layers of authority that an admin sets by name.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ScopeKind {
    User,
    Tool,
    Resource,
}

/// The calls of an agent program that count as using a tool of this name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolMeaning {
    /// A program, and words that must follow it in this order, such as `kubectl apply`. Each may hold `*`.
    #[schemars(with = "Vec<super::text::Line>", length(max = 256))]
    pub commands: Vec<String>,
    /// As `SERVER/TOOL`, which may end in `*`.
    #[schemars(with = "Vec<super::text::Pattern>", length(max = 256))]
    pub mcp_tools: Vec<String>,
    /// The resource that those calls touch, if the task must list one.
    #[schemars(with = "Option<super::text::Line>")]
    pub resource: Option<String>,
}

/// Everything that the admin sets, as of one revision. Its maps share what they have not changed, so a copy costs nothing.
#[derive(Debug, Clone, Default)]
pub struct Team {
    pub revision: i64,
    pub roles: OrdMap<RoleName, Role>,
    pub scopes: OrdMap<(ScopeKind, String), Scope>,
    /// The project whose team file may change each scope.
    pub scope_projects: OrdMap<(ScopeKind, String), Project>,
    pub tools: OrdMap<Project, BTreeMap<String, ToolMeaning>>,
    pub tokens: OrdMap<String, Token>,
    /// Token ids by the SHA-256 of their secret.
    pub token_ids: HashMap<Vec<u8>, String>,
    pub gate_secrets: HashMap<RoleName, String>,
}

impl Team {
    /// A name that is no role's, such as [`LEDGER`] or [`CI`], gets the defaults.
    pub fn role(&self, name: &RoleName) -> &Role {
        static DEFAULTS: LazyLock<Role> = LazyLock::new(Role::default);
        self.roles.get(name).unwrap_or(&DEFAULTS)
    }

    /// Whether a caller may have lost its token or its sight of a task since `before`.
    pub fn takes_from(&self, before: &Team) -> bool {
        let is_revocation = |change| !matches!(change, DiffItem::Add(..));
        !self.roles.ptr_eq(&before.roles) || before.tokens.diff(&self.tokens).any(is_revocation)
    }

    /// The roles that can take part in a task.
    pub fn workers(&self) -> impl Iterator<Item = &RoleName> {
        self.roles.iter().filter(|(_, role)| role.kind != RoleKind::Ci).map(|(name, _)| name)
    }

    pub fn is_worker(&self, name: &RoleName) -> bool {
        self.roles.get(name).is_some_and(|role| role.kind != RoleKind::Ci)
    }

    pub fn require_worker(&self, field: &str, name: &RoleName) -> Result<()> {
        if self.is_worker(name) { Ok(()) } else { Err(unknown_role(field, name, self.workers())) }
    }

    pub fn caller(&self, token_id: &str, instance: Option<String>, now: Time) -> Option<Caller> {
        let token = self.tokens.get(token_id).filter(|token| token.expires_at.is_none_or(|end| now < end))?;
        let role = self.roles.get(&token.role)?;
        Some(Caller {
            role: token.role.clone(),
            kind: role.kind,
            visibility: Visibility::of(&token.role, self),
            seat: Seat { token_id: token.id.clone(), instance },
            user: token.user.clone(),
        })
    }

    pub fn caller_in(&self, seat: &Seat, now: Time) -> Option<Caller> {
        self.caller(&seat.token_id, seat.instance.clone(), now)
    }

    /// Checks what must hold between roles. `can_handoff_to` may name a role that is yet to be made.
    pub fn check(&self) -> Result<()> {
        let admin = self.role(&ADMIN.into());
        if admin.kind != RoleKind::Human || *admin.project() != *DEFAULT_PROJECT {
            return Err(Refusal::invalid("The built-in role `admin` must keep `kind: human` and `project: default`."));
        }
        for (name, role) in &self.roles {
            let can_rule = |other: &&RoleName| {
                **other == ADMIN || (self.role(other).kind == RoleKind::Human && self.share_project(name, other))
            };
            if !can_rule(&&role.escalate_to) {
                let humans = self.workers().filter(can_rule);
                let detail = format!(
                    "`escalate_to` of `{name}` must be a human role of its project, and `{}` is not.",
                    role.escalate_to
                );
                return Err(Code::UnknownRole.because(detail).among(humans.cloned().collect()));
            }
            for (field, target) in [("on_stall", &role.on_stall), ("on_breach", &role.on_breach)] {
                target.iter().try_for_each(|target| self.require_worker(&format!("{name}.{field}"), target))?;
            }
            if role.on_stall.as_ref() == Some(name) {
                return Err(Refusal::invalid(format!("`on_stall` of `{name}` must be another role.")));
            }
        }
        Ok(())
    }
}

pub fn unknown_role<'a>(field: &str, name: &RoleName, valid: impl Iterator<Item = &'a RoleName>) -> Refusal {
    let valid: Vec<RoleName> = valid.cloned().collect();
    let meant = closest(name, valid.iter().map(RoleName::as_str));
    let hint = meant.map(|role| format!(" Did you mean `{role}`?")).unwrap_or_default();
    let detail = format!("`{field}` is `{}`, which is not a role that can be named here.{hint}", excerpt(name));
    Code::UnknownRole.because(detail).among(valid)
}

/// One running agent: several can share a role, and even a token.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seat {
    pub token_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
}

impl Seat {
    /// One text for it, which starts with its token's id and a space.
    pub fn key(&self) -> String {
        format!("{} {}", self.token_id, self.instance.as_deref().unwrap_or_default())
    }
}

#[derive(Debug, Clone)]
pub struct Caller {
    pub role: RoleName,
    pub kind: RoleKind,
    pub visibility: Visibility,
    pub seat: Seat,
    pub user: Option<String>,
}

impl Caller {
    pub fn ledger() -> Self {
        let seat = Seat { token_id: LEDGER.into(), instance: None };
        Caller { role: LEDGER.into(), kind: RoleKind::Agent, visibility: Visibility::All, seat, user: None }
    }

    pub fn is_human(&self) -> bool {
        self.kind == RoleKind::Human
    }
}
