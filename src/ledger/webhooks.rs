//! Subscriptions, and looking after their deliveries.

use super::call::begin_write;
use super::outbound::signing_secret;
use super::paging::{decode, page, page_of_all};
use super::reads::visible_task;
use super::team::{absent, new_id};
use super::{Call, Ledger};
use crate::api::requests::{ById, NewSubscription, OnTask, Paging};
use crate::api::views::{IssuedSubscription, Page};
use crate::domain::event::Change;
use crate::domain::permit;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::store;
use crate::store::deliveries::{Delivery, Subscription};
use strum::VariantNames;

/// An event's type in a CloudEvent is this and its name.
pub const EVENT_TYPE_PREFIX: &str = "taskledger.task.";

fn event_type(given: String) -> Result<String> {
    let name = given.strip_prefix(EVENT_TYPE_PREFIX).unwrap_or(&given);
    if Change::VARIANTS.contains(&name) {
        return Ok(name.into());
    }
    Err(Refusal::invalid(format!(
        "`types` lists `{given}`, which is not an event type. They are: {}.",
        Change::VARIANTS.join(", ")
    )))
}

impl Ledger {
    pub async fn subscribe(
        &self,
        call: &Call,
        NewSubscription { url, role, types }: NewSubscription,
    ) -> Result<IssuedSubscription> {
        permit::administers(&call.caller)?;
        self.outbound.check_url("url", &url)?;
        let types = types.map(|types| types.into_iter().map(event_type).collect()).transpose()?;
        // What happened before now is not the subscriber's.
        self.published().await;
        let mut write = begin_write!(self, call);
        if let Some(role) = &role {
            self.roster_in(&mut write).await?.team.require_worker("role", role)?;
        }
        let details = Subscription { id: new_id("sub"), url, role, types, disabled: false, created_at: write.now };
        let secret = signing_secret();
        store::deliveries::subscribe(write.db(), &details, &secret).await?;
        write.commit(IssuedSubscription { details, secret }).await
    }

    pub async fn subscriptions(&self, call: &Call, paging: Paging) -> Result<Page<Subscription>> {
        permit::administers(&call.caller)?;
        page_of_all(store::deliveries::subscriptions(&mut *self.reader().await?).await?, &paging, |subscription| {
            subscription.id.clone()
        })
    }

    pub async fn unsubscribe(&self, call: &Call, ById { id }: ById) -> Result<()> {
        permit::administers(&call.caller)?;
        let mut write = begin_write!(self, call);
        let now = write.now;
        if !store::deliveries::unsubscribe(write.db(), &id, now).await? {
            return Err(absent("subscription", &id));
        }
        write.commit(()).await
    }

    pub async fn deliveries(&self, call: &Call, OnTask { task_id, rest }: OnTask<Paging>) -> Result<Page<Delivery>> {
        self.published().await;
        let after = decode(rest.cursor.as_ref())?.unwrap_or_default();
        let mut db = self.reader().await?;
        visible_task(&mut db, &call.caller, &task_id).await?;
        let deliveries = store::deliveries::of_task(&mut db, &task_id, after, rest.size() + 1).await?;
        Ok(page(deliveries, &rest, |delivery| (delivery.position, delivery.id.clone())))
    }

    pub async fn retry_delivery(&self, call: &Call, ById { id }: ById) -> Result<Delivery> {
        permit::retries_deliveries(&call.caller)?;
        let mut write = begin_write!(self, call);
        let delivery = store::deliveries::get(write.db(), &id).await?.ok_or_else(|| absent("delivery", &id))?;
        if !store::deliveries::retry(write.db(), &delivery, self.now()).await? {
            return Err(
                Code::IllegalTransition.because("Its subscription was deleted, so there is nowhere to send it.")
            );
        }
        let queued =
            write.commit(Delivery { status: "pending".into(), next_attempt_at: Some(self.now()), ..delivery }).await?;
        self.signals.deliveries_queued.notify_one();
        Ok(queued)
    }
}
