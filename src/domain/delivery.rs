//! What becomes of a notification after an attempt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(inline)]
pub enum Status {
    Pending,
    Delivered,
    Dead,
}

/// How a call to a receiver ended.
#[derive(Debug, Default)]
pub struct Outcome {
    /// `None` if it was delivered.
    pub error: Option<String>,
    /// This call is not to be made again sooner.
    pub retry_after: Duration,
    /// No call at all is to be made for this long.
    pub pause: Option<Duration>,
    /// The receiver says that it no longer exists.
    pub is_gone: bool,
}

impl Outcome {
    /// The delivery's status, and how long until its next attempt. `delay` is the next of the retry delays, if any is left.
    pub fn fate(&self, delay: Option<Duration>) -> (Status, Duration) {
        match delay {
            _ if self.error.is_none() => (Status::Delivered, Duration::ZERO),
            Some(delay) if !self.is_gone => (Status::Pending, delay.max(self.retry_after)),
            Some(_) | None => (Status::Dead, Duration::ZERO),
        }
    }
}
