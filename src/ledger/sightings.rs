//! When each token was last used. A replica notes it in memory, so that a request costs no write.

use super::Ledger;
use crate::domain::Time;
use crate::store;
use std::collections::HashMap;
use std::sync::Mutex;

#[derive(Default)]
pub(super) struct Sightings(Mutex<HashMap<String, Time>>);

impl Sightings {
    pub fn note(&self, token_id: &str, now: Time) {
        let mut unstored = self.0.lock().unwrap();
        match unstored.get_mut(token_id) {
            Some(last) => *last = now,
            None => drop(unstored.insert(token_id.into(), now)),
        }
    }
}

/// If this fails, they are lost, and the tokens' next calls make up for it.
pub async fn store(ledger: &Ledger) -> sqlx::Result<()> {
    let unstored = std::mem::take(&mut *ledger.sightings.0.lock().unwrap());
    if unstored.is_empty() {
        return Ok(());
    }
    let mut db = ledger.begin_work().await?;
    store::team::note_sightings(&mut db, unstored).await?;
    db.commit().await
}
