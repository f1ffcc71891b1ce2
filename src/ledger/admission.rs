//! Bounds the work under way, in all and for each token, so that overload sheds and one runaway cannot starve the rest.

use super::Call;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::heavy::Crowded;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A request takes one unit, and one more for each of these in its body.
const BYTES_PER_UNIT: usize = 32 * 1024;
const UNITS_PER_TOKEN: usize = 128;
/// More than an agent or two would have under way.
const FLOOD_REQUESTS: usize = 4;
const UNITS: usize = 512;
const QUEUE_TIME: Duration = Duration::from_secs(3);

pub struct Admission {
    all: Arc<Semaphore>,
    by_token: Mutex<HashMap<String, Arc<Semaphore>>>,
}

pub(super) type Permit = [OwnedSemaphorePermit; 2];

impl Default for Admission {
    fn default() -> Self {
        Admission { all: Arc::new(Semaphore::new(UNITS)), by_token: Mutex::default() }
    }
}

impl From<Crowded> for Refusal {
    fn from(_: Crowded) -> Refusal {
        Code::Unavailable.because("The ledger is overloaded, and changed nothing. Try again shortly.")
    }
}

impl Call {
    pub(super) fn is_of_flood(&self) -> bool {
        // Each request has one reference to its token's semaphore, and `by_token` has one.
        let requests = |[own, _]: &Permit| Arc::strong_count(own.semaphore()) - 1;
        self.permit.lock().unwrap().as_ref().is_some_and(|permit| requests(permit) > FLOOD_REQUESTS)
    }
}

impl Admission {
    /// Call before reading the body. The permit goes back when the call ends, or starts to wait.
    pub async fn admit(&self, call: &Call, body_bytes: usize) -> Result<()> {
        let Admission { all, by_token } = self;
        let units = (1 + body_bytes / BYTES_PER_UNIT) as u32;
        let token_id = call.caller.seat.token_id.clone();
        let own = by_token
            .lock()
            .unwrap()
            .entry(token_id)
            .or_insert_with(|| Arc::new(Semaphore::new(UNITS_PER_TOKEN)))
            .clone();
        let both = async {
            Some([own.acquire_many_owned(units).await.ok()?, all.clone().acquire_many_owned(units).await.ok()?])
        };
        let permit = tokio::time::timeout(QUEUE_TIME, both).await.ok().flatten();
        let permit = permit.ok_or(Crowded)?;
        *call.permit.lock().unwrap() = Some(permit);
        Ok(())
    }
}
