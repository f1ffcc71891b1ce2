//! Every piece of free text that is stored, so that it can be taken out again. Ids, and the names that the admin gives
//! to roles and users, are not among it. The patterns here name each field, so that a new one must be placed.

use super::command::{Message, Rejection, Spending};
use super::decide::Answer;
use super::event::{Change, Charter, Event};
use super::evidence::{Failure, Report};
use super::packet::Artifact;
use super::record::{Entry, Retirement};
use super::scope::Scope;
use super::task::{Escalation, Flag, Offer, Pause, Submission};
use super::terms::Terms;
use std::collections::BTreeMap;

/// What is done to the text.
pub trait Editor {
    fn edit(&mut self, text: &mut String);

    /// Whether lists and optional texts are dropped, as opposed to edited.
    fn drops_all(&self) -> bool {
        false
    }
}

pub trait Worded {
    fn reword(&mut self, editor: &mut dyn Editor);
}

macro_rules! reword {
    ($editor:ident: $($part:expr),+) => {{ $($part.reword($editor);)+ }};
}

impl Worded for String {
    fn reword(&mut self, editor: &mut dyn Editor) {
        editor.edit(self);
    }
}

impl Worded for super::record::Words {
    fn reword(&mut self, editor: &mut dyn Editor) {
        let mut text = self.to_string();
        editor.edit(&mut text);
        if *text != **self {
            *self = text.into();
        }
    }
}

impl<T: Worded> Worded for Option<T> {
    fn reword(&mut self, editor: &mut dyn Editor) {
        self.take_if(|_| editor.drops_all());
        self.iter_mut().for_each(|part| part.reword(editor));
    }
}

impl<T: Worded> Worded for Vec<T> {
    fn reword(&mut self, editor: &mut dyn Editor) {
        self.retain(|_| !editor.drops_all());
        self.iter_mut().for_each(|part| part.reword(editor));
    }
}

impl Worded for (String, String) {
    fn reword(&mut self, editor: &mut dyn Editor) {
        reword!(editor: self.0, self.1);
    }
}

impl Worded for BTreeMap<String, String> {
    fn reword(&mut self, editor: &mut dyn Editor) {
        let mut pairs = Vec::from_iter(std::mem::take(self));
        pairs.reword(editor);
        self.extend(pairs);
    }
}

/// `worded!(Type { free, text } but { other, fields })`
macro_rules! worded {
    ($type:ident { $($text:ident),+ } $(but { $($other:ident),+ })?) => {
        impl Worded for $type {
            fn reword(&mut self, editor: &mut dyn Editor) {
                let $type { $($text,)+ $($($other: _,)+)? } = self;
                reword!(editor: $($text),+);
            }
        }
    };
}

worded!(Scope { allowed_repositories, allowed_tools, allowed_resources, denied_actions });
worded!(Artifact { kind, reference, version });
worded!(Entry { statement, key, why, evidence, claimed_status, artifact_type, reference, version }
    but { id, author, status, was, inherited_from });
worded!(Retirement { why } but { id, how });
worded!(Terms { required_evidence, required_jobs, labels }
    but { verifier, priority, max_hops, max_bounces, budget, parent, depends_on, follows });
worded!(Charter { goal, terms, next_required, authority } but { users, open_dependencies });
worded!(Offer { handoff_id, goal, next_required, authority } but { to_role, authority_written_by, route, packet_digest, stalled_at });
worded!(Rejection { reason, missing });
worded!(Submission { artifacts, summary, required_jobs } but { submitted_by, token_id, reviewer });
worded!(Pause { text, missing, authority } but { state, by, by_holder, waits_on, on_task });
worded!(Escalation { reason } but { cause, to_role });
worded!(Flag { detail } but { code, to_role, cause, seq });
worded!(Message { text } but { sentiment });
worded!(Spending { output } but { usage, seconds, exit_code });
worded!(Failure { name, message });
worded!(Event { change, instance, entries, retired }
    but { task_id, seq, version, actor, human, token_id, user, at, from_state, state, traceparent, sentiment });

impl Worded for Change {
    fn reword(&mut self, editor: &mut dyn Editor) {
        use Change::*;
        match self {
            Created(charter) => charter.reword(editor),
            Amended { charter, reason, sets: _, grants: _, reviewer: _ } => reword!(editor: charter, reason),
            Offered { offer, reason, owner: _ } | Reassigned { offer, reason, owner: _ } => {
                reword!(editor: offer, reason)
            }
            Declined(rejection) | Withdrawn(rejection) => rejection.reword(editor),
            ResultHeld(result) | ResultSubmitted(result) => result.reword(editor),
            RetestPassed { tested, reason, criteria_met, unreviewed: _ } => {
                reword!(editor: tested, reason, criteria_met)
            }
            RetestFailed { reason, tested, criteria_met } => reword!(editor: reason, tested, criteria_met),
            Asked(pause) | Blocked(pause) => pause.reword(editor),
            Granted { added, authority, reason } => reword!(editor: added, authority, reason),
            Resumed { answer, already_in: _, answers_question: _, keeps_question: _, blocker: _ } => {
                answer.reword(editor)
            }
            Escalated(escalation) => escalation.reword(editor),
            Message(message) => message.reword(editor),
            UsageReported(spending) => spending.reword(editor),
            AttentionRaised(flag) => flag.reword(editor),
            AttentionDismissed { reason, codes: _, up_to_seq: _ } => reason.reword(editor),
            DenialsInherited { denied_actions } => denied_actions.reword(editor),
            Locked { resources, fence: _ } | Unlocked { resources } => resources.reword(editor),
            ActionBegun { key, description, project: _ } => reword!(editor: key, description),
            ActionFinished { key, detail, outcome: _, project: _ } => reword!(editor: key, detail),
            CiFailed { reason }
            | Released { reason }
            | Redacted { reason }
            | Canceled { reason, by_human: _ }
            | GateRefused { reason, to_role: _ } => reason.reword(editor),
            Accepted { finish_within_seconds: _ }
            | Started { finish_within_seconds: _ }
            | AttentionCleared { codes: _ }
            | DependenciesClosed { task_ids: _ }
            | ChildrenEnded { ended: _, open: _ }
            | TakenOver
            | Recorded
            | LeaseRenewed
            | Erased => {}
        }
    }
}

/// A job's name says which failure a later pass clears, and so stays.
impl Worded for Report {
    fn reword(&mut self, editor: &mut dyn Editor) {
        reword!(editor: self.failures, self.reference);
    }
}

impl Worded for Answer {
    fn reword(&mut self, editor: &mut dyn Editor) {
        reword!(editor: self.task.goal, self.warnings);
        self.task.holder.iter_mut().for_each(|holder| holder.instance.reword(editor));
    }
}
