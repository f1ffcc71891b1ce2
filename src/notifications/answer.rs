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
    let code = error_code(format, &json).filter(|_| status.is_success());
    let retry_after = header(&headers, "retry-after").and_then(delay).max(seconds(json["retry_after"].as_f64()));
    let pause = match (status, code) {
        (StatusCode::TOO_MANY_REQUESTS, _) => Some(retry_after.unwrap_or(PAUSE_IF_UNSTATED)),
        (_, Some(code)) => rate_block(code),
        _ => discord_reset(&headers).filter(|_| format == Format::Discord),
    };
    let is_page = header(&headers, "content-type").is_some_and(|kind| kind.contains("html"));
    let fault = match code {
        Some(code) => Some(format!("the receiver answered with the error code {code}")),
        None if !status.is_success() => Some(format!("the receiver answered {status}")),
        // Such as a captive portal's. Slack's own `ok` is labelled as HTML too.
        None if format.is_chat() && is_page && body.contains('<') => {
            Some(format!("the receiver answered with a web page, which {format} never does"))
        }
        None => None,
    };
    let reason = Some(reason_in(&json, &body, receiver))
        .filter(|reason| !(reason.is_empty() || (is_page && body.contains('<'))));
    Outcome {
        error: fault.map(|fault| reason.map_or(fault.clone(), |reason| format!("{fault}: {reason}"))),
        retry_after: retry_after.unwrap_or_default(),
        pause,
        is_gone: status == StatusCode::GONE
            || (status == StatusCode::NOT_FOUND && matches!(format, Format::Slack | Format::Discord)),
    }
}

/// The code of a failure that came with a status of 200. A webhook's own `code` could mean anything, so there only
/// Feishu's count, as from a bot that was subscribed without its format.
fn error_code(format: Format, json: &Value) -> Option<i64> {
    let number = |field: &str| json[field].as_i64().or_else(|| json[field].as_str()?.parse().ok());
    let is_feishus = |code: &i64| format == Format::Feishu || matches!(code, 9499 | 11232 | 19_000..20_000);
    number("errcode").or(number("code").filter(is_feishus)).filter(|code| *code != 0)
}

/// How long Feishu, WeCom and DingTalk keep refusing after the code with which they say that their rate was passed.
fn rate_block(code: i64) -> Option<Duration> {
    match code {
        11232 | 45009 => Some(Duration::from_secs(60)),
        410_100 => Some(Duration::from_secs(600)),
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
