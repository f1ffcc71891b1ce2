//! Reading a receiver's answer.

use crate::domain::chat::Format;
use crate::domain::delivery::Outcome;
use crate::domain::text::printable;
use crate::outbound::read_reply;
use crate::store::subscriptions::Receiver;
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;
use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const PAUSE_IF_UNSTATED: Duration = Duration::from_secs(10);
const REASON_CHARS: usize = 200;

pub(super) async fn outcome(receiver: &Receiver, response: Result<Response, String>) -> Outcome {
    let response = match response {
        Ok(response) => response,
        Err(error) => return Outcome { error: Some(error), ..Outcome::default() },
    };
    let format = receiver.format;
    let status = response.status();
    let headers = response.headers().clone();
    let body = String::from_utf8_lossy(&read_reply(response).await.unwrap_or_default()).into_owned();
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let verdict = verdict_in(format, &json).filter(|_| status.is_success());
    let retry_after = header(&headers, "retry-after").and_then(delay).max(seconds(json["retry_after"].as_f64()));
    let pause = match (status, verdict) {
        (StatusCode::TOO_MANY_REQUESTS, _) => Some(retry_after.unwrap_or(PAUSE_IF_UNSTATED)),
        (_, Some(Verdict::Code(code))) => rate_block(format, code),
        _ => discord_reset(&headers).filter(|_| format == Format::Discord),
    };
    let fault = match verdict {
        Some(Verdict::Code(code)) => Some(format!("the receiver answered with the error code {code}")),
        Some(Verdict::Foreign) => Some(format!("the receiver answered {status}, but not as {format} does")),
        None => (!status.is_success()).then(|| format!("the receiver answered {status}")),
    };
    let is_page = header(&headers, "content-type").is_some_and(|kind| kind.contains("html"));
    let reason = Some(reason_in(&json, &body, receiver)).filter(|reason| !is_page && !reason.is_empty());
    Outcome {
        error: fault.map(|fault| reason.map_or(fault.clone(), |reason| format!("{fault}: {reason}"))),
        retry_after: retry_after.unwrap_or_default(),
        pause,
        is_gone: status == StatusCode::GONE
            || (status == StatusCode::NOT_FOUND && matches!(format, Format::Slack | Format::Discord)),
    }
}

/// A failure that came with a status of 200.
#[derive(Clone, Copy)]
enum Verdict {
    Code(i64),
    /// An answer such as a captive portal's page, where the service would have given a code.
    Foreign,
}

fn verdict_in(format: Format, json: &Value) -> Option<Verdict> {
    let code = match format {
        Format::Feishu => &json["code"],
        Format::Dingtalk | Format::Wecom => &json["errcode"],
        Format::Cloudevents | Format::Slack | Format::Discord | Format::Ntfy => return None,
    };
    match code.as_i64().or_else(|| code.as_str()?.parse().ok()) {
        Some(0) => None,
        Some(code) => Some(Verdict::Code(code)),
        None => Some(Verdict::Foreign),
    }
}

/// How long a service keeps refusing after the code with which it says that its rate was passed.
fn rate_block(format: Format, code: i64) -> Option<Duration> {
    match (format, code) {
        (Format::Feishu, 11232) | (Format::Wecom, 45009) => Some(Duration::from_secs(60)),
        (Format::Dingtalk, 410_100) => Some(Duration::from_secs(600)),
        _ => None,
    }
}

/// Discord says with each answer whether the next call would be one too many.
fn discord_reset(headers: &HeaderMap) -> Option<Duration> {
    header(headers, "x-ratelimit-remaining").filter(|left| *left == "0")?;
    seconds(header(headers, "x-ratelimit-reset-after")?.parse().ok())
}

/// The receiver's own words. Participants read them, so what they repeat of its URL or its secret is taken out.
fn reason_in(json: &Value, body: &str, receiver: &Receiver) -> String {
    let stated = ["errmsg", "msg", "message", "error", "detail"].into_iter().find_map(|field| json[field].as_str());
    let mut reason = stated.unwrap_or(body).split_whitespace().collect::<Vec<_>>().join(" ");
    let url = Url::parse(&receiver.url).expect("it has just been called");
    let segments = url.path_segments().into_iter().flatten().map(String::from);
    let values = url.query_pairs().map(|(_, value)| value.into_owned());
    let mut secrets: Vec<_> = segments.chain(values).chain(url.password().map(Into::into)).collect();
    // The short ones are words such as `robot`, which a reason may well use.
    secrets.retain(|secret| secret.len() >= 8);
    secrets.extend(Some(receiver.secret.clone()).filter(|secret| !secret.is_empty()));
    for secret in secrets {
        reason = reason.replace(&secret, "[masked]");
    }
    printable(&reason.chars().take(REASON_CHARS).collect::<String>())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn seconds(count: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(count?.min(LONGEST_WAIT.as_secs_f64())).ok()
}

/// `Retry-After` is seconds or a date.
fn delay(retry_after: &str) -> Option<Duration> {
    let until = |date: chrono::DateTime<_>| (date.to_utc() - chrono::Utc::now()).as_seconds_f64();
    seconds(retry_after.parse().ok().or_else(|| chrono::DateTime::parse_from_rfc2822(retry_after).ok().map(until)))
}
