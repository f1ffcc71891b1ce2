//! Tokens, and the links that sign a browser in with one.

use super::paging::page_of_keys;
use super::prelude::*;
use crate::domain::team::{ADMIN, Token, unknown_role};
use crate::ledger::sessions::{self, LINK_TIME};
use chrono::TimeDelta;
use sha2::{Digest, Sha256};

pub(super) fn rows() -> Vec<Operation> {
    use Callers::{Admin, AnyToken};
    vec![
        row("board", "POST /login-links", AnyToken, "Make a one-time link that signs a browser in to the board")
            .writes(Locks::Nothing, login_link)
            .creating(),
        row("token create", "POST /tokens", Admin, "Make a token for a role")
            .writes(Locks::TeamAdditions, create)
            .creating()
            .bare("role")
            .example("{role: backend-agent, label: laptop}"),
        row("token list", "GET /tokens", Admin, "List the tokens, without their secrets").reads(list),
        row("token revoke", "DELETE /tokens/{id}", Admin, "Revoke a token, and release what it holds")
            .writes(Locks::Team, revoke),
        row(
            "token revoke-user",
            "DELETE /tokens",
            Admin,
            "Revoke all of a person's tokens, and release what they hold",
        )
        .writes(Locks::Team, revoke_user)
        .variant_of("token revoke"),
    ]
}

async fn login_link(writing: Writing, _: Nothing, _: Nothing) -> Written<LoginLink> {
    // Under a key, the reply would be stored, and the code with it.
    let mut write = writing.begin_with(None, &[]).await?;
    let now = writing.now();
    let code = sessions::add_link(write.db(), &writing.call, now).await?;
    let path = format!("/board/login?code={code}");
    let url = writing.public_url().map(|origin| format!("{origin}{path}"));
    write.commit(LoginLink { path, url, expires_at: now + LINK_TIME }).await
}

/// The stored reply leaves the secret out, so a repeat derives it again.
async fn create(writing: Writing, _: Nothing, wanted: NewToken) -> Written<IssuedToken> {
    let mut write = match writing.begin().await {
        Ok(write) => write,
        Err(not_written) => {
            let details: Token = not_written.into_reply()?;
            return Ok(IssuedToken { token: writing.call.derive_secret(&details.id), details });
        }
    };
    let NewToken { role, label, user, expires_in_seconds } = wanted;
    if !write.team.roles.contains_key(&role) {
        return Err(unknown_role("role", &role, write.team.roles.keys()).into());
    }
    let expires_at = expires_in_seconds.map(|seconds| write.now + TimeDelta::seconds(seconds.into()));
    let details = Token { id: crate::new_id("tok"), role, label, user, created_at: write.now, expires_at };
    let token = writing.call.derive_secret(&details.id);
    store::team::add_token(write.db(), &details, &Sha256::digest(&token)).await?;
    Ok(IssuedToken { details: write.commit(details).await?, token })
}

async fn list(reading: Reading, paging: Paging, _: Nothing) -> Result<Page<ListedToken>> {
    let team = reading.latest_team().await?;
    let page = page_of_keys(team.tokens.keys().filter(|id| *id != ADMIN), &paging)?;
    let sightings = store::team::token_sightings(&mut *reading.db_with_sightings().await?, &page.items).await?;
    Ok(page.map(|id| ListedToken { details: team.tokens[id].clone(), last_seen: sightings.get(id).copied() }))
}

async fn revoke(writing: Writing, ById { id }: ById, _: Nothing) -> Written<()> {
    let mut write = writing.begin().await?;
    if !store::team::delete_token(write.db(), &id).await? {
        return Err(absent("token", &id).into());
    }
    let owed = store::ticks::add_for_holder(write.db(), &id).await?;
    write.owe(owed);
    write.commit(()).await
}

async fn revoke_user(writing: Writing, ByUser { user }: ByUser, _: Nothing) -> Written<Page<Token>> {
    let mut write = writing.begin().await?;
    let items: Vec<_> =
        write.team.tokens.values().filter(|token| token.user.as_ref() == Some(&user)).cloned().collect();
    if items.is_empty() {
        return Err(absent("token of the user", &user).into());
    }
    for token in &items {
        store::team::delete_token(write.db(), &token.id).await?;
        let owed = store::ticks::add_for_holder(write.db(), &token.id).await?;
        write.owe(owed);
    }
    write.commit(Page { items, next_cursor: None }).await
}
