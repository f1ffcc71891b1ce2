//! Signing in to the board. A session stands for a token, so it ends when that token does.

use super::directory::unauthenticated;
use super::{Call, Ledger, random_secret};
use crate::api::requests::Nothing;
use crate::api::views::LoginLink;
use crate::domain::refusal::Result;
use crate::store;
use chrono::TimeDelta;
use sha2::{Digest, Sha256};

pub const SESSION_TIME: TimeDelta = TimeDelta::days(7);
const LINK_TIME: TimeDelta = TimeDelta::minutes(10);

impl Ledger {
    pub async fn login_link(&self, call: &Call, _: Nothing) -> Result<LoginLink> {
        let code = self.add_session(&Sha256::digest(&call.bearer), true).await?;
        Ok(LoginLink { path: format!("/board/login?code={code}"), expires_at: self.now() + LINK_TIME })
    }

    /// Gives the session's secret.
    pub async fn sign_in_with_token(&self, token: &str) -> Result<String> {
        self.authenticate(Some(token), None).await?;
        self.add_session(&Sha256::digest(token), false).await
    }

    pub async fn sign_in_with_link(&self, code: &str) -> Result<String> {
        let token_hash =
            store::sessions::take(&mut *self.reader().await?, &Sha256::digest(code), true, self.now()).await?;
        self.add_session(&token_hash.ok_or_else(unauthenticated)?, false).await
    }

    pub async fn resume_session(&self, secret: &str) -> Result<Call> {
        let token_hash = store::sessions::find(&mut *self.reader().await?, &Sha256::digest(secret), self.now()).await?;
        Ok(Call::new(self.caller_with(&token_hash.ok_or_else(unauthenticated)?, None).await?, secret))
    }

    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        store::sessions::take(&mut *self.reader().await?, &Sha256::digest(secret), false, self.now()).await?;
        Ok(())
    }

    async fn add_session(&self, token_hash: &[u8], is_link: bool) -> Result<String> {
        let secret = random_secret();
        let now = self.now();
        let ends = now + if is_link { LINK_TIME } else { SESSION_TIME };
        store::sessions::add(&mut *self.reader().await?, &Sha256::digest(&secret), token_hash, is_link, now, ends)
            .await?;
        Ok(secret)
    }
}
