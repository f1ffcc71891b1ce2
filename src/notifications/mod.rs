//! One call to a subscription's receiver, in its format, and what came of it.

mod answer;

use crate::api::views::Notice;
use crate::domain::Time;
use crate::domain::chat::Format;
use crate::domain::delivery::Outcome;
use crate::domain::event::EVENT_TYPE_PREFIX;
use crate::ledger::Ledger;
use crate::outbound::{hmac_base64, root_cause};
use crate::store::subscriptions::{Contact, Receiver};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

pub async fn send_event(ledger: &Ledger, receiver: &Receiver, delivery_id: &str, notice: Notice) -> Outcome {
    let event = CloudEvent {
        id: format!("{}:{}", notice.task_id, notice.seq),
        kind: format!("{EVENT_TYPE_PREFIX}{}", notice.kind),
        subject: notice.task_id.to_string(),
        time: notice.at,
        data: json!(notice),
    };
    event.send(ledger, receiver, delivery_id).await
}

pub async fn send_trial(ledger: &Ledger, receiver: &Receiver) -> Outcome {
    if let Some(role) = receiver.role.as_ref().filter(|_| receiver.format.is_chat()) {
        return send_text(ledger, receiver, receiver.format.trial_message(role, &ledger.board_url())).await;
    }
    let id = crate::new_id("msg");
    let event = CloudEvent {
        id: id.clone(),
        kind: "taskledger.subscription.test".into(),
        subject: receiver.subscription_id.clone(),
        time: ledger.now(),
        data: json!({"subscription_id": receiver.subscription_id}),
    };
    event.send(ledger, receiver, &id).await
}

pub async fn send_text(ledger: &Ledger, receiver: &Receiver, text: String) -> Outcome {
    let sending = async {
        let request = chat_request(ledger.outbound.request(&receiver.url)?, receiver, text);
        request.send().await.map_err(root_cause)
    };
    answer::outcome(receiver, sending.await).await
}

/// What is kept of a call that ended at `now`.
pub fn contact(receiver: &Receiver, outcome: &Outcome, now: Time) -> Contact {
    Contact {
        subscription_id: receiver.subscription_id.clone(),
        delivered_at: outcome.error.is_none().then_some(now),
        failure: outcome.error.clone().map(|error| (now, error)),
        paused_until: outcome.pause.map(|pause| now + pause),
        next_call_at: now + receiver.format.gap(),
    }
}

struct CloudEvent {
    id: String,
    kind: String,
    subject: String,
    time: Time,
    data: Value,
}

impl CloudEvent {
    async fn send(self, ledger: &Ledger, receiver: &Receiver, webhook_id: &str) -> Outcome {
        let body = json!({
            "specversion": "1.0",
            "id": self.id,
            "source": format!("/taskledger/{}", ledger.id),
            "type": self.kind,
            "subject": self.subject,
            "time": self.time,
            "datacontenttype": "application/json",
            "data": self.data,
        });
        let Receiver { url, secret, .. } = receiver;
        let response = ledger.outbound.post(url, secret, webhook_id, "application/cloudevents+json", body.to_string());
        answer::outcome(receiver, response.await).await
    }
}

fn chat_request(mut request: RequestBuilder, receiver: &Receiver, text: String) -> RequestBuilder {
    let secret = Some(&receiver.secret).filter(|secret| !secret.is_empty());
    // The services check it against their own clocks.
    let now = chrono::Utc::now();
    match receiver.format {
        Format::Slack => request.json(&json!({"text": text, "mrkdwn": false, "unfurl_links": false})),
        // Without `wait`, Discord answers before it has saved the message. The flag keeps it from fetching previews.
        Format::Discord => request
            .query(&[("wait", "true")])
            .json(&json!({"content": text, "allowed_mentions": {"parse": []}, "flags": 4})),
        Format::Feishu => {
            let mut body = json!({"msg_type": "text", "content": {"text": text}});
            if let Some(secret) = secret {
                let timestamp = now.timestamp().to_string();
                body["sign"] = hmac_base64(format!("{timestamp}\n{secret}").as_bytes(), "").into();
                body["timestamp"] = timestamp.into();
            }
            request.json(&body)
        }
        Format::Dingtalk | Format::Wecom => {
            if let Some(secret) = secret {
                let timestamp = now.timestamp_millis().to_string();
                let sign = hmac_base64(secret.as_bytes(), &format!("{timestamp}\n{secret}"));
                request = request.query(&[("timestamp", timestamp), ("sign", sign)]);
            }
            request.json(&json!({"msgtype": "text", "text": {"content": text}}))
        }
        Format::Ntfy => {
            if let Some(token) = secret {
                request = request.bearer_auth(token);
            }
            // Every message ends in a link, which a tap on the notification then opens.
            let link = text.split_whitespace().next_back().unwrap_or_default().to_owned();
            request.header("click", link).header("content-type", "text/plain; charset=utf-8").body(text)
        }
        Format::Cloudevents => unreachable!("only a chat is sent text"),
    }
}
