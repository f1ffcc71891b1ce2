//! What keeps writes apart when they share something other than a task. Each [`Subject`] is hashed to a slot, which is
//! locked while it is relied on or changed, and notes the last transaction to change it.

use super::Result;
use crate::domain::facts::Subject;
use sqlx::PgConnection;
use std::collections::BTreeSet;

/// Two subjects seldom share one, and all of them together fit in PostgreSQL's table of locks.
const SLOTS: u64 = 2048;

#[derive(Debug, Clone, Default)]
pub struct Guards {
    slots: BTreeSet<i32>,
    changed: BTreeSet<i32>,
}

fn slot(subject: &Subject) -> i32 {
    let (kind, name) = match subject {
        Subject::Links => (0, ""),
        Subject::Commit(prefix) => (1, prefix.as_str()),
        Subject::Place(place) => (2, place.as_str()),
        Subject::Lock(resource) => (3, resource.as_str()),
        Subject::Action(key) => (4, key.as_str()),
    };
    (xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), kind) % SLOTS) as i32
}

impl Guards {
    pub fn changing(subjects: &[Subject]) -> Guards {
        let changed: BTreeSet<_> = subjects.iter().map(slot).collect();
        Guards { slots: changed.clone(), changed }
    }

    pub fn rely_on(&mut self, subject: &Subject) {
        self.slots.insert(slot(subject));
    }

    pub(super) fn slots(&self) -> Vec<i32> {
        self.slots.iter().copied().collect()
    }

    pub(super) fn changed(&self) -> Vec<i32> {
        self.changed.iter().copied().collect()
    }
}

/// For a write that has lost a race, before it reads again.
pub async fn lock(db: &mut PgConnection, guards: &Guards) -> Result<()> {
    let query = sqlx::query("select taskledger.lock_guards($1, $2)");
    query.bind(guards.slots()).bind(guards.changed()).execute(db).await.map(drop)
}

/// For a write to something other than a task, before it reads.
pub async fn change(db: &mut PgConnection, subjects: &[Subject]) -> Result<()> {
    let query = sqlx::query("select taskledger.lock_guards($1, $1), taskledger.mark_guards($1)");
    query.bind(Guards::changing(subjects).changed()).execute(db).await.map(drop)
}
