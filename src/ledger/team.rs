//! Administration of roles, tokens and scopes.

use super::call::{Write, begin_write};
use super::outbound::signing_secret;
use super::paging::page_of_all;
use super::{Call, Ledger};
use crate::api::requests::{ById, ByName, NewToken, Paging, ScopePath, ScopesOfKind, TeamFile};
use crate::api::views::{IssuedToken, Page, RoleView, ScopeView};
use crate::domain::permit;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::scope::Scope;
use crate::domain::team::{ADMIN, Role, ScopeKind, Token, unknown_role};
use crate::domain::text::{check_format, excerpt};
use crate::store;
use crate::store::team::Roster;
use chrono::TimeDelta;
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

pub(super) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::now_v7().simple())
}

pub(super) fn absent(what: &str, name: &str) -> Refusal {
    Code::NotFound.because(format!("There is no {what} `{}`.", excerpt(name)))
}

fn role_view(roster: &Roster, name: &str) -> Result<RoleView> {
    let role = roster.team.roles.get(name).ok_or_else(|| absent("role", name))?.clone();
    Ok(RoleView { name: name.into(), role, gate_secret: roster.gate_secrets.get(name).cloned() })
}

impl Ledger {
    pub async fn put_role(&self, call: &Call, ByName { name }: ByName, role: Role) -> Result<RoleView> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        let roster = self.set_roles(&mut write, BTreeMap::from([(name.clone(), role)])).await?;
        self.commit_team(write, role_view(&roster, &name)?).await
    }

    pub async fn apply_team(&self, call: &Call, TeamFile { roles, scopes }: TeamFile) -> Result<Page<RoleView>> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        let names: Vec<String> = roles.keys().cloned().collect();
        let roster = self.set_roles(&mut write, roles).await?;
        for name in &names {
            let mut targets = roster.team.role(name).can_handoff_to.iter().filter(|target| *target != "*");
            targets.try_for_each(|target| roster.team.require_worker(&format!("{name}.can_handoff_to"), target))?;
        }
        for (kind, scopes) in
            [(ScopeKind::User, scopes.user), (ScopeKind::Tool, scopes.tool), (ScopeKind::Resource, scopes.resource)]
        {
            for (name, scope) in scopes {
                check_format("line", &name)
                    .map_err(|rule| Refusal::invalid(format!("A scope's name must be {rule}.")))?;
                store::team::put_scope(write.db(), kind, &name, &scope).await?;
            }
        }
        let items = names.iter().map(|name| role_view(&roster, name)).collect::<Result<_>>()?;
        self.commit_team(write, Page { items, next_cursor: None }).await
    }

    async fn set_roles(&self, write: &mut Write, roles: BTreeMap<String, Role>) -> Result<Roster> {
        let mut roster = Roster::clone(&*self.roster_in(write).await?);
        let mut changed = Vec::new();
        for (name, role) in roles {
            check_format("slug", &name)
                .map_err(|rule| Refusal::invalid(format!("The role name `{}` must be {rule}.", excerpt(&name))))?;
            let before = roster.team.roles.get(&name);
            if before.is_some_and(|before| before.kind != role.kind)
                && store::listing::is_involved_in_live_task(write.db(), &name).await?
            {
                return Err(Code::InUse
                    .because(format!("Live tasks involve `{name}`, so its `kind` cannot change until they end.")));
            }
            changed.extend(before.filter(|before| before.timing() != role.timing()).map(|_| name.clone()));
            match &role.handoff_gate {
                Some(url) => {
                    self.outbound.check_url("handoff_gate", url)?;
                    roster.gate_secrets.entry(name.clone()).or_insert_with(signing_secret);
                }
                None => drop(roster.gate_secrets.remove(&name)),
            }
            store::team::put_role(write.db(), &name, &role, roster.gate_secrets.get(&name)).await?;
            roster.team.roles.insert(name, role);
        }
        roster.team.check()?;
        if !changed.is_empty() {
            store::links::nudge_roles(write.db(), &changed).await?;
        }
        Ok(roster)
    }

    pub async fn roles(&self, call: &Call, paging: Paging) -> Result<Page<RoleView>> {
        let roster = self.roster_for_admin(call).await?;
        page_of_all(roster.team.roles.keys().flat_map(|name| role_view(&roster, name)), &paging, |role| {
            role.name.clone()
        })
    }

    pub async fn role(&self, call: &Call, ByName { name }: ByName) -> Result<RoleView> {
        role_view(&*self.roster_for_admin(call).await?, &name)
    }

    pub async fn delete_role(&self, call: &Call, ByName { name }: ByName) -> Result<()> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        let roster = self.roster_in(&mut write).await?;
        role_view(&roster, &name)?;
        let subscriptions = store::deliveries::subscriptions(write.db()).await?;
        let referrers = [
            (name == ADMIN, "it is built in"),
            (roster.team.tokens.values().any(|token| token.role == name), "it has tokens"),
            (
                roster.team.roles.iter().any(|(other, role)| *other != name && role.refers_to(&name)),
                "another role names it",
            ),
            (
                subscriptions.iter().any(|subscription| subscription.role.as_ref() == Some(&name)),
                "a subscription names it",
            ),
            // A new role of the same name would see those tasks.
            (store::listing::has_taken_part(write.db(), &name).await?, "it has taken part in tasks"),
        ];
        if let Some((_, why)) = referrers.iter().find(|(refers, _)| *refers) {
            return Err(Code::InUse.because(format!("The role `{name}` cannot be deleted: {why}.")));
        }
        store::team::delete_role(write.db(), &name).await?;
        self.commit_team(write, ()).await
    }

    pub async fn issue_token(&self, call: &Call, wanted: NewToken) -> Result<IssuedToken> {
        let id = new_id("tok");
        let mut token = None;
        let details = self.add_token(call, wanted, id.clone(), token.insert(call.derive_secret(&id))).await?;
        // A repeat gets the first call's token, whose secret it derives again: the secret itself is never stored.
        let token = token.filter(|_| details.id == id).unwrap_or_else(|| call.derive_secret(&details.id));
        Ok(IssuedToken { details, token })
    }

    async fn add_token(&self, call: &Call, wanted: NewToken, id: String, secret: &str) -> Result<Token> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        let roster = self.roster_in(&mut write).await?;
        let NewToken { role, label, user, expires_in_seconds } = wanted;
        if !roster.team.roles.contains_key(&role) {
            return Err(unknown_role("role", &role, roster.team.roles.keys().map(String::as_str)));
        }
        let expires_at = expires_in_seconds.map(|seconds| write.now + TimeDelta::seconds(seconds.into()));
        let token = Token { id, role, label, user, created_at: write.now, expires_at };
        store::team::add_token(write.db(), &token, &Sha256::digest(secret)).await?;
        self.commit_team(write, token).await
    }

    pub async fn tokens(&self, call: &Call, paging: Paging) -> Result<Page<Token>> {
        let roster = self.roster_for_admin(call).await?;
        page_of_all(roster.team.tokens.values().filter(|token| token.id != ADMIN).cloned(), &paging, |token| {
            token.id.clone()
        })
    }

    pub async fn revoke_token(&self, call: &Call, ById { id }: ById) -> Result<()> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        let roster = self.roster_in(&mut write).await?;
        let token =
            roster.team.tokens.get(&id).filter(|token| token.id != ADMIN).ok_or_else(|| absent("token", &id))?;
        store::team::delete_token(write.db(), &id).await?;
        store::links::nudge_held_by(write.db(), &token.role, &id).await?;
        self.commit_team(write, ()).await
    }

    pub async fn put_scope(&self, call: &Call, ScopePath { kind, name }: ScopePath, scope: Scope) -> Result<ScopeView> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        store::team::put_scope(write.db(), kind, &name, &scope).await?;
        self.commit_team(write, ScopeView { kind, name, scope }).await
    }

    pub async fn scopes(&self, call: &Call, paging: Paging) -> Result<Page<ScopeView>> {
        self.scopes_where(call, paging, None).await
    }

    pub async fn scopes_of_kind(
        &self,
        call: &Call,
        ScopesOfKind { kind, paging }: ScopesOfKind,
    ) -> Result<Page<ScopeView>> {
        self.scopes_where(call, paging, Some(kind)).await
    }

    async fn scopes_where(&self, call: &Call, paging: Paging, only: Option<ScopeKind>) -> Result<Page<ScopeView>> {
        let scopes = self.roster_for_admin(call).await?.team.scopes.clone().into_iter();
        let views = scopes
            .filter(|((kind, _), _)| only.is_none_or(|only| only == *kind))
            .map(|((kind, name), scope)| ScopeView { kind, name, scope });
        page_of_all(views, &paging, |view| (view.kind, view.name.clone()))
    }

    pub async fn delete_scope(&self, call: &Call, ScopePath { kind, name }: ScopePath) -> Result<()> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        if !store::team::delete_scope(write.db(), kind, &name).await? {
            return Err(absent("scope", &name));
        }
        self.commit_team(write, ()).await
    }

    async fn roster_for_admin(&self, call: &Call) -> Result<Arc<Roster>> {
        permit::administers(&call.caller)?;
        self.roster_since(Instant::now()).await
    }

    /// Call it before the write changes the team, or the cache would take in what may yet be rolled back.
    pub(super) async fn roster_in(&self, write: &mut Write) -> Result<Arc<Roster>> {
        let asked = Instant::now();
        let revision = store::team::revision(write.db()).await?;
        Ok(self.roster_at(write.db(), revision, asked).await?)
    }

    /// The change bites on this replica before the caller hears of it.
    async fn commit_team<T: Serialize>(&self, mut write: Write, reply: T) -> Result<T> {
        store::team::bump_revision(write.db()).await?;
        let reply = write.commit(reply).await?;
        self.roster_since(Instant::now()).await?;
        self.settle_quietly().await;
        Ok(reply)
    }
}
