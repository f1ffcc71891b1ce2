//! A scope, and the algebra of its name patterns.

use super::text::Pattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What may be touched. Each name may end in `*`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scope {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<Pattern>>", length(max = 256))]
    pub allowed_repositories: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<Pattern>>", length(max = 256))]
    pub allowed_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<Pattern>>", length(max = 256))]
    pub allowed_resources: Option<Vec<String>>,
    /// Matched against both the action and the tool. A denial in any layer wins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Pattern>", length(max = 256))]
    pub denied_actions: Vec<String>,
}

impl Scope {
    /// Repositories, tools and resources, in that order.
    pub fn allowances(&self) -> [&Option<Vec<String>>; 3] {
        [&self.allowed_repositories, &self.allowed_tools, &self.allowed_resources]
    }

    /// The same scope with an absent list read as "nothing", as it is for a task and a role.
    pub fn closed(&self) -> Scope {
        Self::from_parts(self.allowances().map(|list| Some(list.clone().unwrap_or_default())), &self.denied_actions)
    }

    /// A task's scope as a role holds it. Its `default` authority stands in where the task grants it no allowances.
    pub fn as_held_or(&self, granted: bool, default: &Scope) -> Scope {
        let is_stated = granted && self.allowances().iter().any(|list| list.is_some());
        if is_stated { self.closed() } else { default.closed().denying(&self.denied_actions) }
    }

    /// This scope, with the allowances of `more` added. A denial of exactly one of them is lifted.
    pub fn widened_by(&self, more: &Scope) -> Scope {
        let mut lists = self.closed().allowances().map(|list| list.clone().unwrap_or_default());
        for (list, added) in lists.iter_mut().zip(more.allowances()) {
            added.iter().flatten().for_each(|name| super::push_new(list, name));
        }
        let mut denials = self.denied_actions.clone();
        denials.retain(|denial| !more.allowed_tools.iter().flatten().any(|tool| tool == denial));
        Self::from_parts(lists.map(Some), &denials).denying(&more.denied_actions)
    }

    /// Every name that it allows.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.allowances().into_iter().flatten().flatten()
    }

    /// The names here that `other` does not wholly cover.
    pub fn names_not_in(&self, other: &Scope) -> Vec<&String> {
        self.names_where(other, |name, theirs| !lists(theirs, name))
    }

    /// The names here of which `ceiling` lets nothing through.
    pub fn names_beyond(&self, ceiling: &Scope) -> Vec<&String> {
        let mut beyond =
            self.names_where(ceiling, |name, theirs| intersection(std::slice::from_ref(name), theirs).is_empty());
        for tool in self.allowed_tools.iter().flatten().filter(|tool| lists(&ceiling.denied_actions, tool)) {
            super::push_new(&mut beyond, &tool);
        }
        beyond
    }

    fn names_where(&self, other: &Scope, holds: impl Fn(&String, &[String]) -> bool) -> Vec<&String> {
        let mut names = Vec::new();
        for (ours, theirs) in self.allowances().into_iter().zip(other.allowances()) {
            names.extend(ours.iter().flatten().filter(|name| holds(name, theirs.as_deref().unwrap_or_default())));
        }
        names
    }

    pub fn allows_tool(&self, tool: &str) -> bool {
        lists(self.allowed_tools.as_deref().unwrap_or_default(), tool) && !lists(&self.denied_actions, tool)
    }

    pub fn allows_the_same_as(&self, other: &Scope) -> bool {
        self.closed().allowances() == other.closed().allowances()
    }

    /// What both allow, less what either denies. An absent list narrows nothing.
    pub fn narrowed_by(&self, other: &Scope) -> Scope {
        let ours = self.allowances();
        let theirs = other.allowances();
        let lists = [0, 1, 2].map(|i| match (ours[i], theirs[i]) {
            (Some(ours), Some(theirs)) => Some(intersection(ours, theirs)),
            (ours, theirs) => ours.clone().or_else(|| theirs.clone()),
        });
        Self::from_parts(lists, &self.denied_actions).denying(&other.denied_actions)
    }

    /// The part of this scope that `stated` lists. It never allows a request that this scope would deny.
    pub fn cut_to(&self, stated: &Scope) -> Scope {
        let cut = self.narrowed_by(&stated.closed());
        // With no place left, its tools would need none to be named.
        if self.lists_places() && !cut.lists_places() { cut.only_denials().closed() } else { cut }
    }

    pub fn lists_places(&self) -> bool {
        self.allowed_repositories.iter().chain(&self.allowed_resources).any(|list| !list.is_empty())
    }

    pub fn denying(mut self, denials: &[String]) -> Scope {
        denials.iter().for_each(|denial| super::push_new(&mut self.denied_actions, denial));
        self
    }

    pub fn only_denials(&self) -> Scope {
        Scope::default().denying(&self.denied_actions)
    }

    fn from_parts([repositories, tools, resources]: [Option<Vec<String>>; 3], denials: &[String]) -> Scope {
        Scope {
            allowed_repositories: repositories,
            allowed_tools: tools,
            allowed_resources: resources,
            denied_actions: denials.to_vec(),
        }
    }
}

pub fn lists(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix)))
}

/// Two prefix patterns are nested or disjoint, so their intersection is whichever the other covers.
fn intersection(ours: &[String], theirs: &[String]) -> Vec<String> {
    let covered = ours.iter().filter(|name| lists(theirs, name)).chain(theirs.iter().filter(|name| lists(ours, name)));
    let mut both = Vec::new();
    covered.for_each(|name| super::push_new(&mut both, name));
    both
}
