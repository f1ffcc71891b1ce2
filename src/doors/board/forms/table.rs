//! Which forms there are, what each asks for, and when it is offered.

use super::Control::{self, *};
use super::{Form, Input};
use crate::api::views::TaskView;
use crate::domain::permit::is_party_to_reopening;
use crate::domain::team::Caller;

const fn input(path: &'static str, label: &'static str) -> Input {
    Input { path, label, hint: "", control: Derived, is_needed: false }
}

impl Input {
    const fn hint(self, hint: &'static str) -> Input {
        Input { hint, ..self }
    }

    const fn with(self, control: Control) -> Input {
        Input { control, ..self }
    }

    const fn needed(self) -> Input {
        Input { is_needed: true, ..self }
    }
}

const fn form(name: &'static str, operation: &'static str, title: &'static str, inputs: &'static [Input]) -> Form {
    Form {
        name,
        operation,
        title,
        inputs,
        lead: "",
        more: &[],
        fixed: &[],
        applies: |_, _| true,
        edits_terms: false,
        is_grave: false,
        is_on_cards: true,
    }
}

const CRITERIA_HINT: &str = "One to a line. Indent a line to go on with the one above.";
const GOAL: Input = input("goal", "Goal").needed();
const REASON: Input = input("reason", "Reason");
const TO: Input = input("to_role", "To").with(Receiver).needed();
const CRITERIA: Input = input("acceptance", "Acceptance criteria").hint(CRITERIA_HINT);
const NEXT: Input = input("next_required", "What the receiver must produce next");
const FACTS: Input = input("known_facts", "Known facts").hint("One to a line.");
const AUTHORITY: Input = input("authority", "Authority").with(Authority);
const PRIORITY: Input = input("priority", "Priority").with(Priority);
const VERIFIER: Input = input("verifier", "Verifier").with(Role);
const TOKENS: Input = input("budget.tokens", "Budget in tokens");
const COST: Input = input("budget.cost", "Budget in money");
const EVIDENCE: Input =
    input("required_evidence", "Evidence that a result needs").hint("One type to a line.").with(Names);
const MORE_TERMS: &[Input] = &[
    input("required_jobs", "CI jobs that must pass").hint("One to a line."),
    input("labels", "Labels").hint("One to a line, as key=value."),
    input("depends_on", "Depends on").hint("One task's id to a line.").with(Names),
    input("max_hops", "Most handoffs"),
    input("max_bounces", "Most bounces"),
];

fn may_talk(task: &TaskView, caller: &Caller) -> bool {
    crate::domain::permit::is_party_to_talk(caller, &task.participants)
}

fn has_question(task: &TaskView) -> bool {
    task.pause.as_ref().is_some_and(|pause| pause.state == crate::domain::task::State::NeedsInfo)
}

pub static CREATE: Form = Form {
    lead: "The receiver gets only what you write here. To offer it now, give at least one criterion and what must come next.",
    more: MORE_TERMS,
    ..form(
        "create",
        "create",
        "Create task",
        &[
            GOAL,
            input("to_role", "Offer it to").with(Receiver),
            PRIORITY,
            VERIFIER,
            CRITERIA,
            NEXT,
            AUTHORITY,
            FACTS,
            input("hypotheses", "Hypotheses").hint("One to a line."),
            EVIDENCE,
            TOKENS,
            COST,
        ],
    )
};

/// Those that settle a task come first.
pub(super) static ON_TASKS: &[Form] = &[
    Form {
        applies: |task, _| task.pause.as_ref().is_some_and(|pause| pause.authority.is_some()),
        ..form("grant", "grant", "Grant", &[])
    },
    Form {
        // What is typed here is never taken for the answer to a question.
        fixed: &[("keep_question", "true")],
        applies: |task, _| task.summary.escalated || !has_question(task),
        ..form("resume", "resume", "Resume", &[input("answer", "A note for whoever goes on")])
    },
    Form {
        applies: |task, _| has_question(task),
        ..form(
            "answer",
            "resume",
            "Answer",
            &[input("answer", "Answer"), input("already_in", "Or the entry that already says it").with(Entry)],
        )
    },
    Form {
        fixed: &[("passed", "true")],
        ..form(
            "pass",
            "retest",
            "Pass the retest",
            &[input("criteria_met", "What you have checked").with(CriteriaMet), input("tested", "What you tested")],
        )
    },
    Form {
        fixed: &[("passed", "false")],
        ..form("fail", "retest", "Fail the retest", &[input("reason", "What is still wrong").needed()])
    },
    form("accept", "accept", "Accept", &[]),
    form("decline", "decline", "Decline", &[REASON]),
    form("start", "start", "Start", &[]),
    form("takeover", "takeover", "Take over", &[]),
    form("offer", "offer", "Offer", &[TO, NEXT, CRITERIA, AUTHORITY, FACTS, REASON]),
    form(
        "submit",
        "submit-result",
        "Submit a result",
        &[
            input("summary", "Summary"),
            input("artifacts", "Artifacts").hint("One to a line, as type=reference, such as commit=4d7e9b1."),
            input("await_ci", "Wait for CI if it has not finished"),
        ],
    ),
    form("ask", "ask", "Ask", &[input("question", "Question"), input("to_role", "Whom to ask").with(Role)]),
    form("withdraw", "withdraw", "Withdraw", &[REASON]),
    form("release", "release", "Release", &[REASON]),
    Form { is_on_cards: false, ..form("block", "block", "Block", &[REASON, input("on_task", "Until this task ends")]) },
    Form { applies: |_, caller| !caller.is_human(), ..form("escalate", "escalate", "Escalate", &[REASON]) },
    Form {
        applies: |task, caller| caller.is_human() && !task.flags.is_empty(),
        ..form("dismiss", "dismiss", "Dismiss flags", &[input("reason", "Why it needs no action")])
    },
    form("reassign", "reassign", "Reassign", &[TO, REASON.needed(), AUTHORITY]),
    Form {
        more: MORE_TERMS,
        edits_terms: true,
        ..form(
            "amend",
            "amend",
            "Amend",
            &[
                GOAL,
                input("add_acceptance", "More acceptance criteria").hint(CRITERIA_HINT).with(CriteriaChanges),
                NEXT,
                AUTHORITY,
                PRIORITY,
                VERIFIER,
                TOKENS,
                COST,
                EVIDENCE,
                REASON,
            ],
        )
    },
    Form {
        lead: "This task stays as it is. A follow-up with the same goal, criteria, terms and authority is offered to its last owner.",
        applies: |task, caller| {
            task.summary.state.is_final() && is_party_to_reopening(caller, &task.creator, &task.summary.verifier)
        },
        ..form("reopen", "reopen", "Reopen", &[REASON])
    },
    Form { applies: may_talk, ..form("message", "message", "Comment", &[input("text", "Comment")]) },
    Form {
        applies: |task, caller| !task.summary.state.is_final() && may_talk(task, caller),
        is_on_cards: false,
        ..form("attach", "attach", "Attach a file", &[input("name", "File").hint("Up to 32 MiB.").with(File)])
    },
    Form { is_grave: true, ..form("cancel", "cancel", "Cancel task", &[REASON]) },
    Form {
        lead: "The text is replaced wherever it went, and cannot be brought back. A key that was pasted must still be revoked.",
        applies: |_, caller| caller.is_human(),
        is_grave: true,
        is_on_cards: false,
        ..form(
            "redact",
            "redact",
            "Redact",
            &[
                input("text", "The exact text"),
                REASON,
                input("commit", "Commit")
                    .hint("Only for a text in CI's failures for a commit that the task does not name."),
            ],
        )
    },
    Form {
        applies: |task, caller| caller.is_human() && task.summary.state.is_final(),
        is_grave: true,
        is_on_cards: false,
        ..form("erase", "erase", "Erase", &[input("_consent", "Erase its text and its files for good").with(Consent)])
    },
];

pub fn named(name: &str) -> Option<&'static Form> {
    ON_TASKS.iter().find(|form| form.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::command::Verb;
    use crate::domain::terms::Term;
    use strum::VariantArray;

    #[test]
    fn each_form_fits_its_operation() {
        for form in ON_TASKS.iter().chain([&CREATE]) {
            let inputs = form.all_inputs().filter(|input| input.control != Consent).map(|input| input.path);
            let sent: Vec<_> = inputs.chain(form.fixed.iter().map(|(name, _)| *name)).collect();
            assert_eq!(sent.iter().find(|path| form.field(path).is_none()), None, "{}", form.name);
            for field in form.operation().fields().filter(|field| field.required) {
                let name = field.name.as_str();
                assert!(
                    sent.contains(&name) || ["task_id", "expected_version"].contains(&name),
                    "{} lacks {name}",
                    form.name
                );
            }
        }
    }

    #[test]
    fn a_person_can_send_every_command_and_set_every_term() {
        // Only a holder's tools are held to its authority, and a person has none.
        for verb in Verb::VARIANTS.iter().filter(|verb| **verb != Verb::Request) {
            assert!(ON_TASKS.iter().any(|form| form.operation == <&str>::from(verb)), "{verb} has no form");
        }
        // Agents make children, and Reopen makes follow-ups.
        for term in Term::VARIANTS.iter().filter(|term| ![Term::Parent, Term::Follows].contains(term)) {
            for form in [&CREATE, named("amend").unwrap()] {
                assert!(
                    form.all_inputs().any(|input| input.path.contains(&term.to_string())),
                    "{} lacks {term}",
                    form.name
                );
            }
        }
    }
}
