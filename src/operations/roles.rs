//! The team's roles.

use super::paging::page_of_keys;
use super::prelude::*;
use crate::domain::names::RoleName;
use crate::domain::team::{ADMIN, Role, Team};
use crate::domain::team_change::TeamFile;
use crate::domain::visibility::Visibility;
use crate::ledger::Transaction;
use crate::outbound::signing_secret;
use sqlx::PgConnection;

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
            .bare("file")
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
    let caller = reading.caller();
    let page = page_of_keys(team.known_to(&caller.role), &paging)?;
    let own = team.role(&caller.role);
    Ok(page.map(|name| {
        let may_hand_to = caller.is_human() || team.lists_target(&caller.role, name) || own.escalate_to == *name;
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
    let mut team = Team::clone(&write.team);
    team.set_role(name.clone(), role)?;
    team.check()?;
    put(&writing, &mut write, &mut team, std::slice::from_ref(&name)).await?;
    write.commit(view(&team, &name)?).await
}

async fn apply(writing: Writing, Applying { dry_run, adopt }: Applying, file: TeamFile) -> Written<Applied> {
    let names: Vec<RoleName> = file.roles.keys().cloned().collect();
    let applied = |before: &Team, team: &Team, losing_authority| -> Result<Applied> {
        let items = names.iter().map(|name| view(team, name)).collect::<Result<_>>()?;
        Ok(Applied {
            roles: Page { items, next_cursor: None },
            changes: team.differences_from(before),
            losing_authority,
        })
    };
    if dry_run {
        let before = writing.latest_team().await?;
        let mut team = Team::clone(&before);
        team.apply(file, adopt)?;
        let mut db = writing.db().await?;
        check_roles(&writing, &mut db, &before, &team, &names).await?;
        let mut losses = Vec::new();
        for ids in store::tasks::in_hand(&mut db).await?.chunks(500) {
            let tasks = store::tasks::get_many(&mut db, &Visibility::All, ids).await?;
            losses.extend(tasks.iter().filter_map(|task| team.loss_since(&before, task)));
        }
        return Ok(applied(&before, &team, Some(losses))?);
    }
    let mut write = writing.begin().await?;
    let mut team = Team::clone(&write.team);
    team.apply(file, adopt)?;
    put(&writing, &mut write, &mut team, &names).await?;
    let applied = applied(&write.team, &team, None)?;
    write.commit(applied).await
}

/// What the team alone cannot tell.
async fn check_roles(
    writing: &Writing,
    db: &mut PgConnection,
    before: &Team,
    team: &Team,
    names: &[RoleName],
) -> Result<()> {
    for name in names {
        let role = team.role(name);
        if before.roles.get(name).is_some_and(|old| old.kind != role.kind)
            && store::tasks::is_involved(db, name).await?
        {
            return Err(Code::InUse.because(format!(
                "Live tasks or flags involve `{name}`, so its `kind` cannot change until they end."
            )));
        }
        if let Some(url) = &role.handoff_gate {
            writing.outbound().check_url("handoff_gate", url)?;
        }
    }
    Ok(())
}

/// Stores these roles as `team` has them, and the scopes and tools in which it differs.
async fn put(writing: &Writing, write: &mut Transaction, team: &mut Team, names: &[RoleName]) -> Result<()> {
    let before = write.team.clone();
    let db = write.db();
    check_roles(writing, db, &before, team, names).await?;
    let mut owed = Vec::new();
    for name in names {
        if team.role(name).handoff_gate.is_some() {
            team.gate_secrets.entry(name.clone()).or_insert_with(signing_secret);
        } else {
            team.gate_secrets.remove(name);
        }
        store::team::put_role(db, name, team).await?;
        let Some(old) = before.roles.get(name) else { continue };
        if team.role(name).hastens(old) {
            owed.extend(store::ticks::start_retiming(db, name).await?);
        }
        if old.project() != team.role(name).project() {
            store::projects::move_role(db, name, old.project(), team).await?;
        }
    }
    for (key @ (kind, name), project) in &team.scope_projects {
        if before.scopes.get(key) != team.scopes.get(key) || before.scope_projects.get(key) != Some(project) {
            store::team::put_scope(db, *kind, name, &team.scopes[key], project).await?;
        }
    }
    for (project, tools) in &team.tools {
        for (name, meaning) in tools {
            if before.tools.get(project).and_then(|tools| tools.get(name)) != Some(meaning) {
                store::team::put_tool(db, project, name, meaning).await?;
            }
        }
    }
    write.owe(owed);
    Ok(())
}

async fn list(reading: Reading, paging: Paging, _: Nothing) -> Result<Page<RoleView>> {
    let team = reading.latest_team().await?;
    Ok(page_of_keys(team.roles.keys(), &paging)?.map(|name| view(&team, name).expect("it is the team's")))
}

async fn show(reading: Reading, ByName { name }: ByName, _: Nothing) -> Result<RoleView> {
    view(&*reading.latest_team().await?, &name)
}

async fn delete(writing: Writing, ByName { name }: ByName, _: Nothing) -> Written<()> {
    let mut write = writing.begin().await?;
    let team = write.team.clone();
    view(&team, &name)?;
    let subscriptions = store::subscriptions::all(write.db()).await?;
    let referrers = [
        (name == ADMIN, "it is built in"),
        (team.tokens.values().any(|token| token.role == name), "it has tokens"),
        (team.roles.iter().any(|(other, role)| *other != name && role.refers_to(&name)), "another role names it"),
        (
            subscriptions.iter().any(|subscription| subscription.receiver.role.as_ref() == Some(&name)),
            "a subscription names it",
        ),
        // A new role of the same name would see those tasks.
        (store::tasks::has_taken_part(write.db(), &name).await?, "it has taken part in tasks"),
    ];
    if let Some((_, why)) = referrers.iter().find(|(refers, _)| *refers) {
        return Err(Code::InUse.because(format!("The role `{name}` cannot be deleted: {why}.")).into());
    }
    store::team::delete_role(write.db(), &name).await?;
    write.commit(()).await
}
