//! Keeping the ledger's own tokens out of what it stores.

use super::Ledger;
use crate::domain::refusal::Result;
use crate::domain::secrets::OwnTokens;
use serde_json::Value;
use std::time::Instant;

fn any_text(value: &Value, holds: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => holds(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, holds)),
        Value::Object(members) => members.iter().any(|(key, member)| holds(key) || any_text(member, holds)),
        _ => false,
    }
}

fn mask(value: &mut Value, tokens: &OwnTokens) {
    match value {
        Value::String(text) => tokens.mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, tokens)),
        Value::Object(members) => {
            for (mut key, mut member) in std::mem::take(members) {
                tokens.mask(&mut key);
                mask(&mut member, tokens);
                members.insert(key, member);
            }
        }
        _ => {}
    }
}

impl Ledger {
    pub async fn mask_own_tokens(&self, input: &mut Value) -> Result<()> {
        let admin_token = &self.settings.admin_token;
        if any_text(input, &|text| OwnTokens::may_be_in(text, admin_token)) {
            // Another replica may have just made it.
            mask(input, &OwnTokens { admin_token, team: &*self.team.since(Instant::now()).await? });
        }
        Ok(())
    }

    pub(super) async fn holds_own_token(&self, text: &str) -> Result<bool> {
        let mut masked = Value::from(text);
        self.mask_own_tokens(&mut masked).await?;
        Ok(masked != text)
    }
}
