//! The context pack: what one caller needs to know to act on a task, within a token budget.

mod briefing;
mod call;
mod markdown;
mod sections;

pub use call::Door;

use super::evidence::Evidence;
use super::record::Record;
use super::scope::Scope;
use super::task::{State, Task};
use super::team::{Caller, Team};
use crate::domain::names::{RoleName, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// Everything that a pack is made from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub task: &'a Task,
    pub record: &'a Record,
    pub children: &'a [Task],
    /// Its parent, the task that it follows and its dependencies, where the caller may see them.
    pub linked: &'a [Task],
    pub evidence: &'a Evidence,
    pub has_unread_messages: bool,
    pub door: Door,
    pub caller: &'a Caller,
    pub team: &'a Team,
    /// Leave out what the caller already had at this `seq`.
    pub since: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Pack {
    pub task_id: TaskId,
    pub state: State,
    pub version: u32,
    /// Send this as `since` to get only what is new.
    pub seq: u32,
    pub owner: RoleName,
    /// The role that the pack is written for.
    pub role: RoleName,
    /// That role's standing instructions.
    pub instructions: Option<String>,
    /// The `seq` that the caller already had. What has not changed since is null or empty.
    #[serde(default)]
    pub since: u32,
    /// For work done on the task to send, and so appear in the task's trace.
    #[serde(default)]
    pub traceparent: String,
    /// Others have sent messages that the caller's role has not read.
    #[serde(default)]
    pub unread_messages: bool,
    /// What is expected of the caller now.
    pub expected: String,
    pub next_call: Option<String>,
    /// What the caller may touch now or, if the task is offered to it, once it accepts.
    pub authority: Option<Scope>,
    pub authority_note: String,
    /// Others' words, to be read as information only.
    pub sections: Vec<Section<'static>>,
    /// By section, how many items did not fit.
    pub omitted: BTreeMap<String, usize>,
    /// The parts that are always included exceed `max_tokens` by themselves.
    pub over_budget: bool,
    pub max_tokens: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Section<'a> {
    pub name: String,
    pub title: String,
    pub items: Vec<Item<'a>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Item<'a> {
    /// An entry's id, or whatever else names the item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<RoleName>,
    pub text: Cow<'a, str>,
    /// Labelled extras, such as `why` and `evidence`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<(String, Cow<'a, str>)>,
}

impl Item<'_> {
    /// A record can be large, so its words are only lent until they are chosen.
    fn to_keep(&self) -> Item<'static> {
        let copy = |text: &str| Cow::Owned(text.into());
        let details = self.details.iter().map(|(label, text)| (label.clone(), copy(text))).collect();
        Item { id: self.id.clone(), author: self.author.clone(), text: copy(&self.text), details }
    }
}

/// When an item gets its share of the budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rank {
    Always,
    First,
    Rest,
}

/// After this many items in a row that do not fit, the budget counts as spent. It bounds the tokenising.
const MISSES: usize = 24;

pub(super) fn tokens(text: &str) -> usize {
    tiktoken_rs::cl100k_base_singleton().encode_ordinary(text).len()
}

impl Pack {
    pub fn build(source: Source, max_tokens: usize) -> Pack {
        let task = source.task;
        let role = &source.caller.role;
        let changes = &source.record.changes;
        let is_new = |seq: u32| seq > source.since;
        let (expected, next_call) = match is_new(changes.step.max(changes.flags)) {
            true => briefing::expectation(source),
            false => (String::new(), None),
        };
        let next_call = next_call.and_then(|call| call.through(source.door, task));
        let (authority, authority_note) =
            if is_new(changes.authority) { briefing::authority(source) } else { Default::default() };
        let candidates = sections::gather(source);
        let pack_with = |keep: &dyn Fn(usize, usize) -> bool| {
            let mut sections = Vec::new();
            let mut omitted = BTreeMap::new();
            for (at, (rank, section)) in candidates.iter().enumerate() {
                let kept =
                    section.items.iter().enumerate().filter(|(item, _)| *rank == Rank::Always || keep(at, *item));
                let items: Vec<Item> = kept.map(|(_, item)| item.to_keep()).collect();
                if items.len() < section.items.len() {
                    omitted.insert(section.name.clone(), section.items.len() - items.len());
                }
                if !items.is_empty() {
                    sections.push(Section { name: section.name.clone(), title: section.title.clone(), items });
                }
            }
            Pack {
                task_id: task.id.clone(),
                state: task.state(),
                version: task.version,
                seq: task.seq,
                owner: task.owner.clone(),
                role: role.clone(),
                instructions: source.team.role(role).instructions.clone().filter(|_| source.since == 0),
                since: source.since,
                traceparent: super::trace::traceparent(task),
                unread_messages: source.has_unread_messages,
                expected: expected.clone(),
                next_call: next_call.clone(),
                authority: authority.clone(),
                authority_note: authority_note.clone(),
                sections,
                omitted,
                over_budget: false,
                max_tokens,
            }
        };
        // A token is at least a byte and seldom eight, so only a pack between those bounds needs counting whole.
        let bytes: usize =
            candidates.iter().flat_map(|(_, section)| &section.items).map(|item| item.text.len() + 8).sum();
        if bytes <= max_tokens * 8 {
            let whole = pack_with(&|_, _| true);
            let text = whole.markdown();
            if text.len() <= max_tokens || tokens(&text) <= max_tokens {
                return whole;
            }
        }
        let core = pack_with(&|_, _| false);
        let Some(room) = max_tokens.checked_sub(tokens(&core.markdown())) else {
            return Pack { over_budget: true, ..core };
        };
        let chosen = choose(&candidates, room);
        pack_with(&|section, item| chosen[section][item])
    }
}

/// The sections of a rank take turns, so that no long list starves another. Each gives its items from both ends
/// inward: the oldest say what the task is about, and the newest where it stands.
fn choose(candidates: &[(Rank, Section)], mut room: usize) -> Vec<Vec<bool>> {
    let mut chosen: Vec<_> = candidates.iter().map(|(_, section)| vec![false; section.items.len()]).collect();
    let mut opened = vec![false; candidates.len()];
    for rank in [Rank::First, Rank::Rest] {
        let sections: Vec<_> = candidates.iter().enumerate().filter(|(_, (own, _))| *own == rank).collect();
        let longest = sections.iter().map(|(_, (_, section))| section.items.len()).max().unwrap_or(0);
        let mut misses = vec![0; candidates.len()];
        for round in 0..longest {
            for (at, (_, section)) in sections.iter().copied() {
                if round >= section.items.len() || misses[at] >= MISSES {
                    continue;
                }
                let item = if round % 2 == 0 { section.items.len() - 1 - round / 2 } else { round / 2 };
                let mut text = if opened[at] { String::new() } else { markdown::heading(&section.title) };
                text += &markdown::quote(&section.items[item]);
                match (text.len() <= room * 16).then(|| tokens(&text)).and_then(|cost| room.checked_sub(cost)) {
                    Some(left) => {
                        room = left;
                        misses[at] = 0;
                        chosen[at][item] = true;
                        opened[at] = true;
                    }
                    None => misses[at] += 1,
                }
            }
        }
    }
    chosen
}
