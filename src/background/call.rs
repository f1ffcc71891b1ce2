//! One call for leased deliveries: an event to a webhook, or a message to a chat.

use crate::domain::chat::MOST_TOLD;
use crate::domain::delivery::{Outcome, Status};
use crate::domain::names::RoleName;
use crate::domain::summons::{Prompt, Summons, gap_before};
use crate::domain::visibility::Visibility;
use crate::ledger::Ledger;
use crate::notifications;
use crate::operations::feed::notice;
use crate::store;
use crate::store::deliveries::{Attempted, Claimed, Reminder};
use crate::store::subscriptions::Contact;
use std::collections::HashSet;

/// What must be stored of a call.
pub struct Finished {
    pub contact: Contact,
    pub attempts: Vec<Attempted>,
    pub receiver_is_gone: bool,
    /// Deliveries whose matter was settled before it could be told.
    pub moot: Vec<String>,
    pub reminders: Vec<Reminder>,
}

impl Finished {
    /// Nothing was sent. Deliveries that are not `moot` are claimed again when their lease ends.
    fn without_call(ledger: &Ledger, subscription_id: String, moot: Vec<String>) -> Finished {
        let next_call_at = ledger.now();
        let contact = Contact { subscription_id, delivered_at: None, failure: None, paused_until: None, next_call_at };
        Finished { contact, attempts: vec![], receiver_is_gone: false, moot, reminders: vec![] }
    }

    fn of(ledger: &Ledger, sent: &[&Claimed], outcome: &Outcome) -> Finished {
        let now = ledger.now();
        // One for the whole call, so that a message's deliveries are tried again together.
        let jitter = rand::random_range(1.0..1.2);
        let attempted = |claimed: &&Claimed| {
            let delay = ledger.settings.retry_delays.get(claimed.tries as usize - 1);
            let (status, wait) = outcome.fate(delay.map(|delay| delay.mul_f64(jitter)));
            Attempted {
                id: claimed.id.clone(),
                task_id: claimed.event.task_id.clone(),
                attempts: claimed.attempts,
                status,
                next_at: now + wait,
                error: outcome.error.clone(),
            }
        };
        Finished {
            contact: notifications::contact(&sent[0].receiver, outcome, now),
            attempts: sent.iter().map(attempted).collect(),
            receiver_is_gone: outcome.is_gone,
            moot: vec![],
            reminders: vec![],
        }
    }
}

pub async fn to_webhook(ledger: Ledger, claimed: Claimed) -> Finished {
    let event = notice(claimed.event.clone());
    let outcome = notifications::send_event(&ledger, &claimed.receiver, &claimed.id, event).await;
    Finished::of(&ledger, &[&claimed], &outcome)
}

/// `claimed` are all one subscription's, oldest first.
pub async fn to_chat(ledger: Ledger, claimed: Vec<Claimed>) -> Finished {
    let receiver = &claimed[0].receiver;
    let role = receiver.role.as_ref().expect("a chat's subscription has a role");
    let standing = summonses(&ledger, role, &claimed).await;
    let Ok(standing) = standing.inspect_err(|error| tracing::warn!(%error, "a chat's message could not be made"))
    else {
        return Finished::without_call(&ledger, receiver.subscription_id.clone(), vec![]);
    };
    let (sent, summonses): (Vec<&Claimed>, Vec<Summons>) = standing.into_iter().unzip();
    let ids = claimed.iter().map(|delivery| delivery.id.clone());
    let moot = ids.filter(|id| sent.iter().all(|delivery| delivery.id != *id)).collect();
    if sent.is_empty() {
        return Finished::without_call(&ledger, receiver.subscription_id.clone(), moot);
    }
    let text = receiver.format.message(role, &summonses, &ledger.board_url());
    let outcome = notifications::send_text(&ledger, receiver, text).await;
    let finished = Finished::of(&ledger, &sent, &outcome);
    // One that was given up on is followed by a reminder too, since the receiver may be back by then.
    let told = sent.iter().zip(&summonses).zip(&finished.attempts);
    let escalations = told.filter(|((_, summons), attempt)| summons.is_escalation && attempt.status != Status::Pending);
    let reminders = escalations.map(|((delivery, _), _)| Reminder {
        after_delivery: delivery.id.clone(),
        due_at: ledger.now() + gap_before(delivery.reminder as u32 + 1),
    });
    let reminders = reminders.collect();
    Finished { moot, reminders, ..finished }
}

/// The deliveries that still have something to say, each thing once, most urgent first.
async fn summonses<'a>(
    ledger: &Ledger,
    role: &RoleName,
    claimed: &'a [Claimed],
) -> anyhow::Result<Vec<(&'a Claimed, Summons)>> {
    let visibility = Visibility::of(role, &*ledger.team.current().await?);
    let mut db = ledger.worker().await?;
    let ids: Vec<_> = claimed.iter().map(|delivery| delivery.event.task_id.clone()).collect();
    let mut tasks = store::tasks::get_many(&mut db, &visibility, &ids).await?;
    store::tasks::hide_links(&mut db, &visibility, &mut tasks).await?;
    let summons = |delivery: &'a Claimed| {
        let event = &delivery.event;
        let prompt =
            Prompt { kind: &event.kind, seq: event.seq as u32, at: event.mark.at, is_reminder: delivery.reminder > 0 };
        Some((delivery, Summons::of(tasks.iter().find(|task| task.id == event.task_id)?, role, prompt)?))
    };
    // Of two about one wait, the later has the reason that holds now.
    let mut standing: Vec<_> = claimed.iter().rev().filter_map(summons).collect();
    let mut told = HashSet::new();
    standing.retain(|(_, summons)| told.insert((summons.task_id.clone(), summons.asks.clone())));
    standing
        .sort_by_key(|(delivery, summons)| (!summons.is_escalation, summons.priority, delivery.event.mark.position));
    for (_, summons) in standing.iter_mut().take(MOST_TOLD).filter(|(_, summons)| summons.why.is_none()) {
        let event = store::events::one(&mut db, &visibility, &summons.task_id, summons.seq).await?;
        event.iter().for_each(|event| summons.explain(event));
    }
    Ok(standing)
}
