//! The scopes of users, tools and resources.

use super::paging::page_of_all;
use super::prelude::*;
use crate::domain::projects::DEFAULT_PROJECT;
use crate::domain::scope::Scope;
use crate::domain::team::ScopeKind;

pub(super) fn rows() -> Vec<Operation> {
    use Callers::Admin;
    vec![
        row("scope set", "PUT /scopes/{kind}/{name}", Admin, "Set the scope of a user, a tool or a resource")
            .writes(Locks::Team, set)
            .example("{denied_actions: [production_write]}"),
        row("scope list", "GET /scopes", Admin, "List the scopes")
            .reads(|reading, paging, _: Nothing| list(reading, paging, None)),
        row("scope of", "GET /scopes/{kind}", Admin, "List the scopes of one layer")
            .reads(|reading, ScopesOfKind { kind, paging }, _: Nothing| list(reading, paging, Some(kind))),
        row("scope delete", "DELETE /scopes/{kind}/{name}", Admin, "Delete a scope").writes(Locks::Team, delete),
    ]
}

async fn set(writing: Writing, ScopePath { kind, name }: ScopePath, scope: Scope) -> Written<ScopeView> {
    let mut write = writing.begin().await?;
    let project = write.team.scope_projects.get(&(kind, name.clone())).unwrap_or(&DEFAULT_PROJECT).clone();
    store::team::put_scope(write.db(), kind, &name, &scope, &project).await?;
    write.commit(ScopeView { kind, name, scope }).await
}

async fn list(reading: Reading, paging: Paging, only: Option<ScopeKind>) -> Result<Page<ScopeView>> {
    let scopes = reading.latest_team().await?.scopes.clone().into_iter();
    let views = scopes
        .filter(|((kind, _), _)| only.is_none_or(|only| only == *kind))
        .map(|((kind, name), scope)| ScopeView { kind, name, scope });
    page_of_all(views.collect(), &paging, |view| (view.kind, view.name.clone()))
}

async fn delete(writing: Writing, ScopePath { kind, name }: ScopePath, _: Nothing) -> Written<()> {
    let mut write = writing.begin().await?;
    if !store::team::delete_scope(write.db(), kind, &name).await? {
        return Err(absent("scope", &name).into());
    }
    write.commit(()).await
}
