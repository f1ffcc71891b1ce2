//! The team's roles.

use super::paging::page_of_all;
use super::prelude::*;
use crate::domain::names::RoleName;
use crate::domain::team::{ADMIN, Role, ScopeKind, Team};
use crate::domain::text::{check_format, excerpt};
use crate::ledger::Transaction;
use crate::outbound::signing_secret;
use std::collections::BTreeMap;

pub(super) fn rows() -> Vec<Operation> {
    use Callers::{Admin, AnyToken};
    vec![
        row(
            "team",
            "GET /team",
            AnyToken,
            "The roles that can take part in tasks, and what those that you may hand to are for",
        )
        .reads(teammates),
        row("role set", "PUT /roles/{name}", Admin, "Create or replace a role")
            .writes(Locks::Team, set)
            .example("{can_handoff_to: [backend-agent], lease_seconds: 600}"),
        row("role apply", "PUT /roles", Admin, "Set a whole team at once, checked as a whole")
            .writes(Locks::Team, apply)
            .example(include_str!("../../examples/teams/frontend-backend.yaml")),
        row("role list", "GET /roles", Admin, "List the roles").reads(list),
        row("role show", "GET /roles/{name}", Admin, "A role's settings").reads(show),
        row("role delete", "DELETE /roles/{name}", Admin, "Delete a role that nothing refers to")
            .writes(Locks::Team, delete),
    ]
}

fn view(team: &Team, name: &RoleName) -> Result<RoleView> {
    let role = team.roles.get(name).ok_or_else(|| absent("role", name))?.clone();
    Ok(RoleView { name: name.clone(), role, gate_secret: team.gate_secrets.get(name).cloned() })
}

async fn teammates(reading: Reading, paging: Paging, _: Nothing) -> Result<Page<Teammate>> {
    let team = reading.team().await?;
    let page = page_of_all(team.workers(), &paging, |name| (*name).clone())?;
    let caller = reading.caller();
    let own = team.role(&caller.role);
    Ok(page.map(|name| {
        let may_hand_to = caller.is_human() || own.lists_target(name) || own.escalate_to == *name;
        let shown = Some(team.role(name)).filter(|_| may_hand_to);
        Teammate {
            name: name.clone(),
            kind: team.role(name).kind,
            may_hand_to,
            purpose: shown.and_then(|role| role.purpose.clone().or(role.instructions.clone())),
            scope: shown.map(|role| role.scope.clone()),
            default_authority: shown.map(|role| role.default_authority.clone()),
        }
    }))
}

async fn set(writing: Writing, ByName { name }: ByName, role: Role) -> Written<RoleView> {
    let mut write = writing.begin().await?;
    let team = put_roles(&writing, &mut write, BTreeMap::from([(name.clone(), role)])).await?;
    write.commit(view(&team, &name)?).await
}

async fn apply(writing: Writing, _: Nothing, TeamFile { roles, scopes, tools }: TeamFile) -> Written<Page<RoleView>> {
    let mut write = writing.begin().await?;
    let names: Vec<RoleName> = roles.keys().cloned().collect();
    let team = put_roles(&writing, &mut write, roles).await?;
    for name in &names {
        let mut targets = team.role(name).can_handoff_to.iter().filter(|target| **target != "*");
        targets.try_for_each(|target| team.require_worker(&format!("{name}.can_handoff_to"), target))?;
    }
    for (kind, scopes) in
        [(ScopeKind::User, scopes.user), (ScopeKind::Tool, scopes.tool), (ScopeKind::Resource, scopes.resource)]
    {
        for (name, scope) in scopes {
            check_format("line", &name).map_err(|rule| Refusal::invalid(format!("A scope's name must be {rule}.")))?;
            store::team::put_scope(write.db(), kind, &name, &scope).await?;
        }
    }
    for (name, meaning) in tools {
        check_format("line", &name).map_err(|rule| Refusal::invalid(format!("A tool's name must be {rule}.")))?;
        store::team::put_tool(write.db(), &name, &meaning).await?;
    }
    let items = names.iter().map(|name| view(&team, name)).collect::<Result<_>>()?;
    write.commit(Page { items, next_cursor: None }).await
}

/// Gives the team as it will be.
async fn put_roles(writing: &Writing, write: &mut Transaction, roles: BTreeMap<RoleName, Role>) -> Result<Team> {
    let mut team = Team::clone(&write.team);
    let mut retimed = Vec::new();
    for (name, role) in roles {
        check_format("slug", &name)
            .map_err(|rule| Refusal::invalid(format!("The role name `{}` must be {rule}.", excerpt(&name))))?;
        let before = team.roles.get(&name);
        if before.is_some_and(|before| before.kind != role.kind) && store::tasks::is_involved(write.db(), &name).await?
        {
            return Err(Code::InUse.because(format!(
                "Live tasks or flags involve `{name}`, so its `kind` cannot change until they end."
            )));
        }
        if before.is_some_and(|before| before.timing() != role.timing()) {
            retimed.push(name.clone());
        }
        if let Some(url) = &role.handoff_gate {
            writing.outbound().check_url("handoff_gate", url)?;
            team.gate_secrets.entry(name.clone()).or_insert_with(signing_secret);
        } else {
            team.gate_secrets.remove(&name);
        }
        store::team::put_role(write.db(), &name, &role, team.gate_secrets.get(&name)).await?;
        team.roles.insert(name, role);
    }
    team.check()?;
    if !retimed.is_empty() {
        store::ticks::add_for_roles(write.db(), &retimed).await?;
    }
    Ok(team)
}

async fn list(reading: Reading, paging: Paging, _: Nothing) -> Result<Page<RoleView>> {
    let team = reading.latest_team().await?;
    page_of_all(team.roles.keys().flat_map(|name| view(&team, name)), &paging, |role| role.name.clone())
}

async fn show(reading: Reading, ByName { name }: ByName, _: Nothing) -> Result<RoleView> {
    view(&*reading.latest_team().await?, &name)
}

async fn delete(writing: Writing, ByName { name }: ByName, _: Nothing) -> Written<()> {
    let mut write = writing.begin().await?;
    let team = write.team.clone();
    view(&team, &name)?;
    let subscriptions = store::deliveries::subscriptions(write.db()).await?;
    let referrers = [
        (name == ADMIN, "it is built in"),
        (team.tokens.values().any(|token| token.role == name), "it has tokens"),
        (team.roles.iter().any(|(other, role)| *other != name && role.refers_to(&name)), "another role names it"),
        (subscriptions.iter().any(|subscription| subscription.role.as_ref() == Some(&name)), "a subscription names it"),
        // A new role of the same name would see those tasks.
        (store::tasks::has_taken_part(write.db(), &name).await?, "it has taken part in tasks"),
    ];
    if let Some((_, why)) = referrers.iter().find(|(refers, _)| *refers) {
        return Err(Code::InUse.because(format!("The role `{name}` cannot be deleted: {why}.")).into());
    }
    store::team::delete_role(write.db(), &name).await?;
    write.commit(()).await
}
