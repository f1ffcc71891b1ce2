//! Which of this replica's background jobs are not getting their work done.

use crate::domain::Time;
use chrono::TimeDelta;
use std::collections::BTreeMap;
use std::sync::Mutex;

pub const RELAY: &str = "relay";
const STUCK_AFTER: TimeDelta = TimeDelta::seconds(30);

/// For each job, when it began the first round since its last success.
#[derive(Default)]
pub struct Health(Mutex<BTreeMap<&'static str, Option<Time>>>);

impl Health {
    pub fn note_start(&self, job: &'static str, now: Time) {
        self.0.lock().unwrap().entry(job).or_default().get_or_insert(now);
    }

    pub fn note_success(&self, job: &'static str) {
        self.0.lock().unwrap().insert(job, None);
    }

    /// How long each has been trying.
    pub fn unfinished(&self, now: Time) -> Vec<(&'static str, TimeDelta)> {
        self.0.lock().unwrap().iter().map(|(job, since)| (*job, now - since.unwrap_or(now))).collect()
    }

    pub fn stuck(&self, now: Time) -> Vec<&'static str> {
        self.unfinished(now).into_iter().filter(|(_, time)| *time > STUCK_AFTER).map(|(job, _)| job).collect()
    }
}
