//! One pass over all of a task's events, for what its present state does not tell.

use super::chain::Chain;
use super::{Visit, forms, widgets};
use crate::api::views::Page;
use crate::domain::event::{Change, Event};
use crate::domain::record::Kind;
use crate::domain::refusal::Result;
use crate::domain::task::Task;
use crate::domain::terms::Term;
use serde_json::json;
use std::collections::{BTreeSet, HashMap};
use strum::VariantArray;

pub const EVENTS_SHOWN: u32 = 200;

/// Something that an amendment changed. An empty side means that there was none, or is none.
pub struct Difference {
    pub what: String,
    pub before: String,
    pub after: String,
}

pub struct Told {
    pub event: Event,
    pub differences: Vec<Difference>,
}

#[derive(Default)]
pub struct History {
    pub chain: Chain,
    pub shown: Vec<Told>,
    pub commits: BTreeSet<String>,
    /// All of them. The task's own counts start again when a human ends an escalation.
    pub handoffs: u32,
    pub bounces: u32,
    /// The event that passed or failed the latest result.
    pub verdict: Option<Event>,
    task: Task,
    criteria: HashMap<String, String>,
}

impl History {
    /// Keeps the [`EVENTS_SHOWN`] events after `after_seq`.
    pub async fn read(visit: &Visit, after_seq: u32) -> Result<History> {
        let mut history = History::default();
        loop {
            let query = json!({"task_id": visit.segment("task_id"), "after_seq": history.task.seq, "limit": 500});
            let page: Page<Event> = visit.read("log", query).await?;
            for event in page.items {
                let differences = history.take(&event);
                if event.seq > after_seq && event.seq - after_seq <= EVENTS_SHOWN {
                    history.commits.extend(event.commits());
                    history.shown.push(Told { event, differences });
                }
            }
            if page.next_cursor.is_none() {
                return Ok(history);
            }
        }
    }

    fn take(&mut self, event: &Event) -> Vec<Difference> {
        let before = matches!(event.change, Change::Amended { .. }).then(|| self.task.clone());
        self.task.apply(event);
        self.chain.take(event, &self.task);
        self.handoffs += u32::from(matches!(event.change, Change::Accepted { .. }));
        self.bounces += u32::from(event.change.is_bounce());
        match event.change {
            Change::ResultHeld(_) | Change::ResultSubmitted(_) => self.verdict = None,
            Change::CiFailed { .. } | Change::RetestFailed { .. } | Change::RetestPassed { .. } => {
                self.verdict = Some(event.clone())
            }
            _ => {}
        }
        let added = event.entries.iter().filter(|entry| entry.kind() == Kind::Criterion);
        self.criteria.extend(
            added.clone().map(|entry| (entry.id.clone(), entry.statement.as_deref().unwrap_or_default().into())),
        );
        let Some(before) = before else { return vec![] };
        let term = |term: &Term| Difference {
            what: forms::label_of(&term.to_string()).map_or(format!("{term:?}"), Into::into),
            before: in_words(*term, &before),
            after: in_words(*term, &self.task),
        };
        let text = |id: &String| self.criteria.get(id).cloned().unwrap_or_default();
        let criterion = |id: &String, before, after| Difference { what: format!("Criterion {id}"), before, after };
        (Term::VARIANTS.iter().map(term).filter(|term| term.before != term.after))
            .chain(event.retired.iter().map(|gone| criterion(&gone.id, text(&gone.id), String::new())))
            .chain(added.map(|entry| criterion(&entry.id, String::new(), text(&entry.id))))
            .collect()
    }
}

fn in_words(term: Term, task: &Task) -> String {
    let terms = &task.terms;
    let listed = |items: Vec<Option<String>>| Vec::from_iter(items.into_iter().flatten()).join(", ");
    match term {
        Term::Goal => task.goal.clone(),
        Term::NextRequired => task.current_next_required().cloned().unwrap_or_default(),
        // Each criterion is told by itself.
        Term::Acceptance => String::new(),
        Term::Authority => {
            let scope = task.offer.as_ref().map_or(&task.authority, |offer| &offer.authority);
            let allowed = match widgets::names(scope) {
                _ if scope.allowances().iter().all(|list| list.is_none()) => "its role's default".into(),
                names if names.is_empty() => "nothing".into(),
                names => names,
            };
            scope.denied_actions.iter().fold(allowed, |text, name| format!("{text}, never {name}"))
        }
        Term::Verifier => terms.verifier.to_string(),
        Term::RequiredEvidence => terms.required_evidence.join(", "),
        Term::RequiredJobs => {
            terms.required_jobs.as_ref().map_or("those of the submitter's role".into(), |jobs| jobs.join(", "))
        }
        Term::Priority => terms.priority.to_string(),
        Term::Labels => listed(terms.labels.iter().map(|(key, value)| Some(format!("{key}={value}"))).collect()),
        Term::MaxHops => terms.max_hops.to_string(),
        Term::MaxBounces => terms.max_bounces.to_string(),
        Term::Budget => listed(vec![
            terms.budget.tokens.map(|tokens| format!("{tokens} tokens")),
            terms.budget.cost.map(|cost| format!("a cost of {cost}")),
        ]),
        Term::Parent => terms.parent.as_deref().unwrap_or_default().into(),
        Term::DependsOn => terms.depends_on.join(", "),
        Term::Follows => terms.follows.as_deref().unwrap_or_default().into(),
    }
}
