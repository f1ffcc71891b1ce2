//! The record: what the next holder needs. It grows with the task, so it is folded from the events on demand
//! and most commands never load it.

use super::Time;
use super::changes::Changes;
use super::event::{Change, Event};
use super::evidence::commit_of;
use super::names::{Project, RoleName, TaskId};
use super::packet::Artifact;
use super::task::{Offer, Submission, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use strum::VariantArray;

const UNVERIFIED: &str = "unverified";

/// The numbers go into stored digests and the letters into ids, so a new kind takes new ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray)]
pub enum Kind {
    Fact = 0,
    Hypothesis = 1,
    Decision = 2,
    RejectedPath = 3,
    Question = 4,
    Artifact = 5,
    Criterion = 6,
}

impl Kind {
    pub fn id(self, number: u32) -> String {
        format!("{}{number}", self.letter())
    }

    fn of_id(id: &str) -> Option<Kind> {
        Kind::VARIANTS.iter().copied().find(|kind| id.starts_with(kind.letter()))
    }

    fn letter(self) -> char {
        match self {
            Kind::Fact => 'F',
            Kind::Hypothesis => 'H',
            Kind::Decision => 'D',
            Kind::RejectedPath => 'R',
            Kind::Question => 'Q',
            Kind::Artifact => 'A',
            Kind::Criterion => 'C',
        }
    }
}

/// How many entries of each kind were ever added. It is stored by letter, so a row written before a kind existed has none of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EntryCounts(BTreeMap<char, u32>);

impl EntryCounts {
    pub fn of(&self, kind: Kind) -> u32 {
        self.0.get(&kind.letter()).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn count(&mut self, kind: Kind) {
        *self.0.entry(kind.letter()).or_default() += 1;
    }
}

/// Refusing a damaged id here is what lets [`Entry::kind`] be sure of its answer.
fn entry_id<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?;
    Kind::of_id(&id).map(|_| id).ok_or_else(|| serde::de::Error::custom("an entry's id names no kind"))
}

/// Shared between an entry's copies, since a record can be too large to hold twice.
pub type Words = std::sync::Arc<str>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// A letter for its list and a number, such as `F1`.
    #[serde(deserialize_with = "entry_id")]
    pub id: String,
    /// The role that wrote it.
    pub author: RoleName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement: Option<Words>,
    /// Set on a `key: value` fact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<Words>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Words>,
    /// `unverified` on every hypothesis: a confirmed one becomes a fact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// Any other status that a hypothesis's author gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_status: Option<String>,
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The entry that was confirmed or refuted to make this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<String>,
    /// The parent or the followed task that it was copied from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_from: Option<TaskId>,
}

impl Entry {
    pub fn stating(statement: &str) -> Self {
        Entry { statement: Some(statement.into()), ..Entry::default() }
    }

    pub fn pairing(key: &str, value: &str) -> Self {
        Entry { key: Some(key.into()), ..Entry::stating(&format!("{key}: {value}")) }
    }

    pub fn supposing(statement: &str, status: Option<&str>) -> Self {
        let claimed_status = status.filter(|status| !status.eq_ignore_ascii_case(UNVERIFIED)).map(Into::into);
        Entry { status: Some(UNVERIFIED.into()), claimed_status, ..Entry::stating(statement) }
    }

    pub fn pointing_to(artifact: &Artifact) -> Self {
        let Artifact { kind, reference, version } = artifact.clone();
        Entry { artifact_type: kind, reference: Some(reference), version, ..Entry::default() }
    }

    pub fn kind(&self) -> Kind {
        Kind::of_id(&self.id).expect("ids are made by `Kind::id`")
    }

    /// Its statement, or an artifact's reference.
    pub fn gist(&self) -> Option<&str> {
        self.statement.as_deref().or(self.reference.as_deref())
    }

    pub fn commit(&self) -> Option<String> {
        commit_of(self.artifact_type.as_deref(), self.reference.as_deref()?)
    }

    /// Everything that it says.
    pub fn texts(&self) -> [Option<&str>; 6] {
        let Entry { statement, why, evidence, artifact_type, reference, version, .. } = self;
        [
            statement.as_deref(),
            why.as_deref(),
            evidence.as_deref(),
            artifact_type.as_deref(),
            reference.as_deref(),
            version.as_deref(),
        ]
    }

    /// Equal for entries of one list that say the same, whoever sent them. Stored, so it must not change.
    pub fn digest(&self, kind: Kind) -> u64 {
        let mut hash = Sha256::new_with_prefix([kind as u8]);
        for text in self.texts() {
            hash.update(text.unwrap_or_default().trim());
            hash.update([0]);
        }
        u64::from_be_bytes(*hash.finalize().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}

/// An entry leaving the live record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retirement {
    pub id: String,
    pub how: Retired,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Retired {
    Confirmed,
    Refuted,
    Retracted,
    /// A criterion that an amendment left out.
    Dropped,
}

#[derive(Debug, Clone)]
pub struct Filed {
    pub entry: Entry,
    pub seq: u32,
    pub retired: Option<(u32, Retired)>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Handoff {
    pub handoff_id: String,
    /// The event that made the offer.
    pub seq: u32,
    pub from_role: RoleName,
    pub to_role: RoleName,
    pub reason: Option<String>,
    pub offered_at: Time,
    pub status: HandoffStatus,
    /// Why it was declined or withdrawn.
    pub outcome_reason: Option<String>,
    /// The packet fields that were found lacking.
    pub missing: Vec<String>,
    /// The event that last changed it.
    #[serde(skip)]
    pub changed_seq: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HandoffStatus {
    Offered,
    Accepted,
    Declined,
    Withdrawn,
    /// Ended by another offer, a reassignment or a cancel.
    Superseded,
}

/// A question that paused the task, and its answer.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exchange {
    /// The event that last changed it.
    pub seq: u32,
    pub asked_by: RoleName,
    pub question: String,
    pub answered_by: Option<RoleName>,
    pub answer: Option<String>,
    pub already_in: Option<String>,
}

/// Something said in the course of a command: why a retest failed, or why a holder let go.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Remark {
    pub seq: u32,
    pub by: RoleName,
    pub reason: String,
}

/// A side effect outside the ledger that must happen at most once.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    pub key: String,
    pub description: String,
    pub begun_by: RoleName,
    pub outcome: Outcome,
    pub detail: Option<String>,
    /// The event that last changed it.
    pub seq: u32,
    /// The project in which it must happen once, if not only in its task.
    #[serde(skip)]
    pub project: Option<Project>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Unknown,
    Done,
    Failed,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub entries: Vec<Filed>,
    positions: HashMap<String, usize>,
    pub handoffs: Vec<Handoff>,
    pub exchanges: Vec<Exchange>,
    pub actions: Vec<Action>,
    pub failed_retests: Vec<Remark>,
    /// Reasons given on `release` and `resume`.
    pub remarks: Vec<Remark>,
    pub submitted_commits: Vec<String>,
    pub changes: Changes,
}

impl Record {
    /// Events that are given, not lent, are freed one by one.
    pub fn from_events(events: impl IntoIterator<Item = impl Borrow<Event>>) -> Self {
        let mut record = Record::default();
        events.into_iter().for_each(|event| record.apply(event.borrow()));
        record
    }

    pub fn live(&self) -> impl DoubleEndedIterator<Item = &Filed> {
        self.entries.iter().filter(|filed| filed.retired.is_none())
    }

    pub fn find(&self, id: &str) -> Option<&Entry> {
        let filed = &self.entries[*self.positions.get(&id.to_ascii_uppercase())?];
        filed.retired.is_none().then_some(&filed.entry)
    }

    pub fn criteria(&self) -> impl Iterator<Item = &Entry> {
        self.live().map(|filed| &filed.entry).filter(|entry| entry.kind() == Kind::Criterion)
    }

    pub fn recorded_commits(&self) -> impl Iterator<Item = String> {
        self.live().filter_map(|filed| filed.entry.commit())
    }

    /// The latest result's commits and those in the live record.
    pub fn commits_in_play(&self, task: &Task) -> Vec<String> {
        task.result.iter().flat_map(Submission::commits).chain(self.recorded_commits()).collect()
    }

    pub fn action(&self, key: &str) -> Option<&Action> {
        self.actions.iter().find(|action| action.key == key)
    }

    /// What may not be added again. A settled hypothesis counts, so that a re-sent packet cannot revive it.
    pub fn digests(&self) -> Vec<u64> {
        let standing = |filed: &&Filed| !matches!(filed.retired, Some((_, Retired::Retracted | Retired::Dropped)));
        self.entries.iter().filter(standing).map(|filed| filed.entry.digest(filed.entry.kind())).collect()
    }

    pub fn apply(&mut self, event: &Event) {
        let seq = event.seq;
        self.changes.note(event);
        for entry in &event.entries {
            self.positions.insert(entry.id.clone(), self.entries.len());
            self.entries.push(Filed { entry: entry.clone(), seq, retired: None });
        }
        for retirement in &event.retired {
            if let Some(&position) = self.positions.get(&retirement.id) {
                self.entries[position].retired = Some((seq, retirement.how));
            }
        }
        let remark = |reason: &String| Remark { seq, by: event.actor.clone(), reason: reason.clone() };
        match &event.change {
            Change::Offered { offer, reason, owner } => {
                self.add_handoff(event, owner.as_ref().unwrap_or(&event.actor), offer, reason)
            }
            Change::Reassigned { offer, reason, owner } => self.add_handoff(event, owner, offer, reason),
            Change::Accepted { .. } => self.settle_offer(seq, HandoffStatus::Accepted, None, &[]),
            Change::Declined(no) => self.settle_offer(seq, HandoffStatus::Declined, Some(&no.reason), &no.missing),
            Change::Withdrawn(no) => self.settle_offer(seq, HandoffStatus::Withdrawn, Some(&no.reason), &no.missing),
            Change::Canceled { .. } => self.settle_offer(seq, HandoffStatus::Superseded, None, &[]),
            Change::Asked(pause) => self.exchanges.push(Exchange {
                seq,
                asked_by: event.actor.clone(),
                question: pause.text.clone(),
                answered_by: None,
                answer: None,
                already_in: None,
            }),
            Change::Resumed { answer, already_in, answers_question, .. } => match self.exchanges.last_mut() {
                Some(exchange) if *answers_question => {
                    exchange.answer = answer.clone();
                    exchange.already_in = already_in.clone();
                    exchange.seq = seq;
                    exchange.answered_by = Some(event.actor.clone());
                }
                _ => self.remarks.extend(answer.as_ref().map(remark)),
            },
            Change::Released { reason } => self.remarks.push(remark(reason)),
            Change::ResultHeld(result) | Change::ResultSubmitted(result) => {
                self.submitted_commits.extend(result.commits())
            }
            Change::RetestFailed { reason, .. } => self.failed_retests.push(remark(reason)),
            Change::ActionBegun { key, description, project } => {
                self.actions.retain(|action| action.key != *key);
                self.actions.push(Action {
                    key: key.clone(),
                    description: description.clone(),
                    begun_by: event.actor.clone(),
                    outcome: Outcome::Unknown,
                    detail: None,
                    seq,
                    project: project.clone(),
                });
            }
            Change::ActionFinished { key, outcome, detail, .. } => {
                if let Some(action) = self.actions.iter_mut().find(|action| action.key == *key) {
                    action.outcome = *outcome;
                    action.detail = detail.clone();
                    action.seq = seq;
                }
            }
            Change::Created(_)
            | Change::Started { .. }
            | Change::CiFailed { .. }
            | Change::Granted { .. }
            | Change::RetestPassed { .. }
            | Change::Blocked(_)
            | Change::TakenOver
            | Change::Amended { .. }
            | Change::Escalated(_)
            | Change::Recorded
            | Change::Message(_)
            | Change::UsageReported(_)
            | Change::GateRefused { .. }
            | Change::AttentionRaised(_)
            | Change::AttentionCleared { .. }
            | Change::AttentionDismissed { .. }
            | Change::LeaseRenewed
            | Change::Redacted { .. }
            | Change::Erased
            | Change::DenialsInherited { .. }
            | Change::DependenciesClosed { .. }
            | Change::ChildrenEnded { .. }
            | Change::Locked { .. }
            | Change::Unlocked { .. } => {}
        }
    }

    fn add_handoff(&mut self, event: &Event, from_role: &RoleName, offer: &Offer, reason: &Option<String>) {
        self.settle_offer(event.seq, HandoffStatus::Superseded, None, &[]);
        self.handoffs.push(Handoff {
            handoff_id: offer.handoff_id.clone(),
            seq: event.seq,
            from_role: from_role.clone(),
            to_role: offer.to_role.clone(),
            reason: reason.clone(),
            offered_at: event.at,
            status: HandoffStatus::Offered,
            outcome_reason: None,
            missing: vec![],
            changed_seq: event.seq,
        });
    }

    fn settle_offer(&mut self, seq: u32, status: HandoffStatus, reason: Option<&String>, missing: &[String]) {
        if let Some(handoff) = self.handoffs.last_mut().filter(|handoff| handoff.status == HandoffStatus::Offered) {
            handoff.changed_seq = seq;
            handoff.status = status;
            handoff.outcome_reason = reason.cloned();
            handoff.missing = missing.to_vec();
        }
    }
}

/// Live entries, in the packet's lists.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct EntryLists {
    pub known_facts: Vec<Entry>,
    pub hypotheses: Vec<Entry>,
    pub decisions: Vec<Entry>,
    pub rejected_paths: Vec<Entry>,
    pub open_questions: Vec<Entry>,
    pub artifacts: Vec<Entry>,
    pub acceptance: Vec<Entry>,
}

impl FromIterator<Filed> for EntryLists {
    fn from_iter<I: IntoIterator<Item = Filed>>(entries: I) -> Self {
        let mut lists = EntryLists::default();
        for Filed { entry, .. } in entries.into_iter().filter(|filed| filed.retired.is_none()) {
            let list = match entry.kind() {
                Kind::Fact => &mut lists.known_facts,
                Kind::Hypothesis => &mut lists.hypotheses,
                Kind::Decision => &mut lists.decisions,
                Kind::RejectedPath => &mut lists.rejected_paths,
                Kind::Question => &mut lists.open_questions,
                Kind::Artifact => &mut lists.artifacts,
                Kind::Criterion => &mut lists.acceptance,
            };
            list.push(entry);
        }
        lists
    }
}
