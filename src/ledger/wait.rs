//! Long polls. A waiting client holds no database connection and no admission permit.

use super::signals::{Listener, Topic};
use super::{Call, Ledger};
use crate::domain::refusal::Result;
use crate::domain::team::Caller;
use crate::store::feed::Mark;
use std::pin::pin;
use std::time::Duration;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until};

pub struct Wait<'a> {
    /// Kept up to date: a role's rights can change during a wait.
    pub caller: Caller,
    ledger: &'a Ledger,
    call: &'a Call,
    is_wanted: bool,
    listener: Option<Listener<'a>>,
    deadline: Instant,
}

impl<'a> Wait<'a> {
    pub fn new(ledger: &'a Ledger, call: &'a Call, seconds: f64) -> Self {
        Wait {
            caller: call.caller.clone(),
            ledger,
            call,
            is_wanted: seconds > 0.0,
            listener: None,
            deadline: Instant::now() + Duration::from_secs_f64(seconds),
        }
    }

    /// In place of any earlier topic.
    pub fn listening_to(self, topic: Topic) -> Self {
        Wait { listener: self.is_wanted.then(|| self.ledger.signals.listen(topic)), ..self }
    }

    /// Waits for the feed to have something after `reached` that the caller may see, and moves `reached` past what it
    /// may not. False once the time is up or the server drains.
    pub async fn for_feed(&mut self, reached: &mut Mark) -> Result<bool> {
        if !self.is_wanted {
            return Ok(false);
        }
        let sight = self.caller.visibility.sight();
        let mut follower = self.ledger.window.follow(*reached, sight.clone());
        let has_news = self.during(follower.woken()).await?.is_some();
        let quiet_until = follower.leave().await;
        if self.caller.visibility.sight() == sight && quiet_until.position > reached.position {
            *reached = quiet_until;
        }
        Ok(has_news)
    }

    /// Brings `caller` up to date, or refuses if its token has ended.
    pub async fn reauthenticate(&mut self) -> Result<()> {
        self.caller = self.ledger.reauthenticate(&self.caller.seat).await?;
        Ok(())
    }

    /// False once the time is up or the server drains.
    pub async fn for_signal(&mut self) -> Result<bool> {
        let Some(mut listener) = self.listener.take() else { return Ok(false) };
        let signaled = self.during(listener.signal.changed()).await?.is_some();
        self.listener = Some(listener);
        Ok(signaled)
    }

    /// Waits behind the topic's earlier listeners.
    pub async fn queue_up(&mut self) -> Result<Option<OwnedMutexGuard<()>>> {
        let Some(line) = self.listener.as_ref().map(|listener| listener.channel.line.clone()) else { return Ok(None) };
        self.during(line.lock_owned()).await
    }

    /// Refuses as soon as the caller's token is revoked or expires.
    async fn during<T>(&mut self, awaited: impl Future<Output = T>) -> Result<Option<T>> {
        self.call.give_back_permit();
        let ledger = self.ledger;
        let mut awaited = pin!(awaited);
        let mut team = ledger.team.changes();
        let mut outcome = None;
        loop {
            self.reauthenticate().await?;
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
            let expiry = team.borrow().tokens.get(&self.caller.seat.token_id).and_then(|token| token.expires_at);
            let token_lasts = expiry.map(|end| (end - ledger.now()).to_std().unwrap_or_default());
            outcome = tokio::select! {
                biased;
                () = ledger.draining.cancelled() => Some(None),
                () = sleep_until(self.deadline) => Some(None),
                done = &mut awaited => Some(Some(done)),
                _ = team.changed() => None,
                () = tokio::time::sleep(token_lasts.unwrap_or_default()), if token_lasts.is_some() => None,
            };
        }
    }
}
