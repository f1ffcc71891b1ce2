//! The chat services, their limits, and the text of a message.

use super::names::RoleName;
use super::secrets::masked;
use super::summons::Summons;
use super::text::printable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A chat notification waits this long for others to share its message.
pub const GATHER: Duration = Duration::from_secs(2);
/// Of the tasks in one message, at most this many are told in full.
pub const MOST_TOLD: usize = 6;

/// How a subscription's receiver is written to.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    #[default]
    Cloudevents,
    Slack,
    Discord,
    Feishu,
    Dingtalk,
    Wecom,
    Ntfy,
}

impl Format {
    /// No chat service takes a CloudEvent, so its address can only mean its own format.
    pub fn of_host(host: &str) -> Format {
        match host {
            "hooks.slack.com" => Format::Slack,
            "discord.com" | "discordapp.com" => Format::Discord,
            "open.feishu.cn" | "open.larksuite.com" => Format::Feishu,
            "oapi.dingtalk.com" => Format::Dingtalk,
            "qyapi.weixin.qq.com" => Format::Wecom,
            _ => Format::Cloudevents,
        }
    }

    pub fn is_chat(self) -> bool {
        self != Format::Cloudevents
    }

    /// Whether the service has a secret apart from its URL.
    pub fn takes_secret(self) -> bool {
        matches!(self, Format::Feishu | Format::Dingtalk | Format::Ntfy)
    }

    /// The time between two messages that keeps within the service's rate.
    pub fn gap(self) -> Duration {
        Duration::from_secs(match self {
            Format::Cloudevents => 0,
            Format::Slack | Format::Feishu => 1,
            Format::Discord => 2,
            Format::Dingtalk | Format::Wecom => 4,
            Format::Ntfy => 5,
        })
    }

    /// Discord's and WeCom's limits are about 2,000, and ntfy's 4,096. The others take more than anyone would read.
    fn max_bytes(self) -> usize {
        if matches!(self, Format::Discord | Format::Wecom) { 2000 } else { 4000 }
    }

    /// A character as it must be sent for the service to show it, and not to obey it.
    fn escaped(self, c: char) -> String {
        match (self, c) {
            (Format::Slack, '&') => "&amp;".into(),
            (Format::Slack, '<') => "&lt;".into(),
            (Format::Slack, '>') => "&gt;".into(),
            (Format::Discord, '\\' | '*' | '_' | '~' | '`' | '|' | '[' | '<') => format!("\\{c}"),
            // These have no escape for the tags that mention people, nor Feishu for the links that hide their target.
            (Format::Feishu | Format::Wecom, '<') => "＜".into(),
            (Format::Feishu, '[') => "［".into(),
            _ => c.into(),
        }
    }

    /// Someone's text on one line, so that it cannot pose as a line of the ledger's, in at most `bytes`.
    fn quote(self, text: &str, bytes: usize) -> String {
        const CUT: char = '…';
        let line = printable(&masked(text).split_whitespace().collect::<Vec<_>>().join(" "));
        let mut quoted = String::new();
        for piece in line.chars().map(|c| self.escaped(c)) {
            if quoted.len() + piece.len() + CUT.len_utf8() > bytes {
                quoted.push(CUT);
                break;
            }
            quoted += &piece;
        }
        quoted
    }

    /// One message for all of `summonses`, which come most urgent first. `board` is the board's address.
    pub fn message(self, role: &RoleName, summonses: &[Summons], board: &str) -> String {
        let role = self.quote(role, 130);
        let (mut text, room) = match summonses.len() {
            1 => (format!("taskledger: a task needs {role}"), self.max_bytes() / 4),
            count => (format!("taskledger: {count} matters need {role}"), self.max_bytes() / 12),
        };
        for (told, summons) in summonses.iter().enumerate() {
            let why = summons.why.as_ref().map(|why| format!("Why: {}\n", self.quote(why, room)));
            let item = format!(
                "\n\n{}: {}\n{}To do: {}\n{board}/tasks/{}",
                self.quote(&summons.headline, 100),
                self.quote(&summons.goal, room * 2 / 3),
                why.unwrap_or_default(),
                self.quote(&summons.asks, room * 2 / 3),
                summons.task_id
            );
            let rest = format!("\n\n… and {} more: {board}", summonses.len() - told);
            if told == MOST_TOLD || text.len() + item.len() + rest.len() > self.max_bytes() {
                return text + &rest;
            }
            text += &item;
        }
        text
    }

    pub fn trial_message(self, role: &RoleName, board: &str) -> String {
        format!("taskledger: this is a test. What needs {} will be told here.\n{board}", self.quote(role, 130))
    }
}
