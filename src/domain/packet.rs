//! The handoff packet, as a sender writes it.

use super::names::RoleName;
use super::record::{Entry, Kind};
use super::scope::Scope;
use super::text::{Line, Text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Packet {
    /// What the task is for. In a later offer it narrows the goal for that hop.
    #[schemars(with = "Option<Text>")]
    pub goal: Option<String>,
    /// The role to offer the task to.
    #[schemars(with = "Option<Text>")]
    pub to_role: Option<RoleName>,
    /// What the receiver must produce next.
    #[schemars(with = "Option<Text>")]
    pub next_required: Option<String>,
    /// Why the work is passed on. Kept as a decision.
    #[schemars(with = "Option<Text>")]
    pub reason: Option<String>,
    /// A name for this handoff; `handoff-N` if absent.
    #[schemars(with = "Option<Line>")]
    pub handoff_id: Option<String>,
    #[serde(flatten)]
    pub lists: Lists,
    /// What the receiver may touch once it accepts; its role's default if none is stated. Hooks know the tools repo_read, patch_write, test_run, git_push and browser.
    pub authority: Option<Scope>,
    pub sentiment: Option<Sentiment>,
}

/// The fields that go into a digest even when they are empty. Digests are stored, so this list never changes.
const ALWAYS_DIGESTED: [&str; 19] = [
    "goal",
    "to_role",
    "next_required",
    "reason",
    "handoff_id",
    "known_facts",
    "hypotheses",
    "decisions",
    "rejected_paths",
    "open_questions",
    "artifacts",
    "acceptance",
    "authority",
    "sentiment",
    "evidence",
    "status",
    "allowed_repositories",
    "allowed_tools",
    "allowed_resources",
];

impl Packet {
    /// Tells an offer that is sent again from one that was edited.
    pub fn digest(&self) -> String {
        digest(json!(self))
    }
}

/// Any other field counts only where it is used, so adding one to the packet leaves the stored digests true.
fn digest(mut packet: Value) -> String {
    fn drop_unused(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(drop_unused),
            Value::Object(fields) => fields.retain(|name, field| {
                drop_unused(field);
                let is_unused = [json!(null), json!(false), json!([]), json!({})].contains(field);
                !is_unused || ALWAYS_DIGESTED.contains(&name.as_str())
            }),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
    drop_unused(&mut packet);
    hex::encode(&Sha256::digest(crate::to_json(&packet))[..8])
}

/// A customer's mood.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Sentiment {
    Calm,
    Uneasy,
    Frustrated,
    Angry,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lists {
    /// What is known: text, `key: value`, or a statement with its evidence.
    pub known_facts: Vec<Fact>,
    /// What is suspected. Each is unverified until confirmed with evidence.
    pub hypotheses: Vec<Hypothesis>,
    /// What was decided, and why.
    pub decisions: Vec<Reasoned>,
    /// What was ruled out, and why.
    pub rejected_paths: Vec<Reasoned>,
    /// What nobody knows yet.
    #[schemars(with = "Vec<Text>")]
    pub open_questions: Vec<String>,
    /// References to traces, commits, documents and the like.
    pub artifacts: Vec<Artifact>,
    /// The criteria that a passing retest must confirm.
    #[schemars(with = "Option<Vec<Text>>")]
    pub acceptance: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Fact {
    Text(#[schemars(with = "Text")] String),
    Stated {
        #[schemars(with = "Text")]
        statement: String,
        evidence: Option<String>,
    },
    Pairs(#[schemars(extend("minProperties" = 1))] BTreeMap<String, String>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Hypothesis {
    Text(#[schemars(with = "Text")] String),
    Stated {
        #[schemars(with = "Text")]
        statement: String,
        status: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reasoned {
    #[schemars(with = "Text")]
    pub statement: String,
    #[schemars(with = "Text")]
    pub why: String,
    pub evidence: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// Such as `commit`, `test_report` or `resolution`.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Line>")]
    pub kind: Option<String>,
    /// Where it is. `uri` means the same.
    #[serde(rename = "ref")]
    #[schemars(with = "Text", extend("x-alias" = "uri"))]
    pub reference: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl Artifact {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(kind))
    }
}

impl Lists {
    /// The entries that these lists ask for, not yet numbered or signed.
    pub fn entries(&self) -> Vec<(Kind, Entry)> {
        let facts = self.known_facts.iter().flat_map(|fact| match fact {
            Fact::Text(statement) => vec![Entry::stating(statement)],
            Fact::Stated { statement, evidence } => {
                vec![Entry { evidence: evidence.as_deref().map(Into::into), ..Entry::stating(statement) }]
            }
            Fact::Pairs(pairs) => pairs.iter().map(|(key, value)| Entry::pairing(key, value)).collect(),
        });
        let hypotheses = self.hypotheses.iter().map(|hypothesis| match hypothesis {
            Hypothesis::Text(statement) => Entry::supposing(statement, None),
            Hypothesis::Stated { statement, status } => Entry::supposing(statement, status.as_deref()),
        });
        let reasoned = |item: &Reasoned| Entry {
            why: Some(item.why.as_str().into()),
            evidence: item.evidence.as_deref().map(Into::into),
            ..Entry::stating(&item.statement)
        };
        (facts.map(|entry| (Kind::Fact, entry)))
            .chain(hypotheses.map(|entry| (Kind::Hypothesis, entry)))
            .chain(self.decisions.iter().map(|item| (Kind::Decision, reasoned(item))))
            .chain(self.rejected_paths.iter().map(|item| (Kind::RejectedPath, reasoned(item))))
            .chain(self.open_questions.iter().map(|text| (Kind::Question, Entry::stating(text))))
            .chain(self.artifacts.iter().map(|artifact| (Kind::Artifact, Entry::pointing_to(artifact))))
            .chain(self.acceptance.iter().flatten().map(|text| (Kind::Criterion, Entry::stating(text))))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_field_changes_a_digest_only_where_it_is_used() {
        let packet: Packet = serde_json::from_value(json!({"goal": "Fix it", "artifacts": [{"ref": "a"}]})).unwrap();
        let mut later = json!(packet);
        later["risks"] = json!([]);
        later["artifacts"][0]["size"] = Value::Null;
        assert_eq!(digest(later.clone()), packet.digest());
        later["risks"] = json!(["It may be slow"]);
        assert_ne!(digest(later), packet.digest());
    }
}
