//! What a pack could hold, in reading order, before the budget is applied.

use super::{Item, Rank, Section, Source};
use crate::domain::Time;
use crate::domain::evidence::{COMMIT, Evidence, Job};
use crate::domain::names::{RoleName, TaskId};
use crate::domain::record::{Entry, HandoffStatus, Kind, Outcome, Remark};
use crate::domain::task::{Flag, State, Submission, Task};
use crate::domain::text::excerpt;
use std::borrow::Cow;

impl<'a> Item<'a> {
    fn saying(text: impl Into<Cow<'a, str>>) -> Self {
        Item { text: text.into(), ..Item::default() }
    }

    fn named(self, id: impl Into<String>) -> Self {
        Item { id: Some(id.into()), ..self }
    }

    fn by(self, author: &RoleName) -> Self {
        Item { author: Some(author.clone()), ..self }
    }

    fn with(self, label: &str, value: Option<impl ToString>) -> Self {
        self.quoting(label, value.map(|value| value.to_string()))
    }

    fn quoting(mut self, label: &str, text: Option<impl Into<Cow<'a, str>>>) -> Self {
        self.details.extend(text.map(|text| (label.into(), text.into())));
        self
    }

    fn listing(self, label: &str, names: &[String]) -> Self {
        self.with(label, (!names.is_empty()).then(|| names.join(", ")))
    }

    fn with_result(self, result: &Submission) -> Self {
        result.artifacts.iter().fold(self, |item, artifact| {
            item.with(artifact.kind.as_deref().unwrap_or("artifact"), Some(&artifact.reference))
        })
    }

    fn of_entry(entry: &'a Entry) -> Self {
        let item = Item::saying(entry.gist().unwrap_or_default());
        let item = if entry.kind() == Kind::Criterion { item } else { item.by(&entry.author) };
        (item.named(&entry.id).quoting("why", entry.why.as_deref()).quoting("evidence", entry.evidence.as_deref()))
            .with("type", entry.artifact_type.as_ref())
            .with("version", entry.version.as_ref())
    }

    fn of_remark(remark: &'a Remark) -> Self {
        Item::saying(&remark.reason).by(&remark.by)
    }
}

pub(super) fn gather<'a>(source: Source<'a>) -> Vec<(Rank, Section<'a>)> {
    let Source { task, record, caller, since, .. } = source;
    let entries = |kind: Kind, wanted: fn(&Entry) -> bool| -> Vec<Item> {
        let live = record.live().filter(|filed| filed.entry.kind() == kind && wanted(&filed.entry));
        live.filter(|filed| filed.seq > since).map(|filed| Item::of_entry(&filed.entry)).collect()
    };
    let changes = &record.changes;
    let if_new = |seq: u32, items: Vec<Item<'a>>| if seq > since { items } else { vec![] };
    let text = |text: Option<&'a String>| if_new(changes.terms, text.map(Item::saying).into_iter().collect());
    let pause = |state| {
        task.pause.iter().filter(move |pause| pause.state == state && changes.pause > since).map(|pause| {
            let item = Item::saying(&pause.text).by(&pause.by).listing("missing", &pause.missing);
            let item = item.with("requests", pause.authority.as_ref().map(crate::to_json));
            item.with("until this task ends", pause.on_task.as_ref())
        })
    };
    let escalation = task.escalation.iter().map(|raised| Item::saying(&raised.reason).named(raised.cause.to_string()));
    let flag = |flag: &'a Flag| Item::saying(&flag.detail).named(flag.code.to_string());
    let (own_flags, flags): (Vec<_>, Vec<_>) = task.attention.iter().partition(|flag| flag.to_role == caller.role);
    let flags = flags.into_iter().map(flag);
    let mood = task.sentiment.iter().map(|mood| Item::saying(mood.to_string()));
    let remarks = record.remarks.iter().filter(|remark| remark.seq > since).map(Item::of_remark);
    let locks = task.locks.iter().map(|lock| Item::saying(&lock.resource).with("fence", Some(lock.fence)));
    let failed_retest = record.failed_retests.last().filter(|remark| remark.seq > since).map(Item::of_remark);
    let mut answers = answers(source);
    let newest_answer = answers.pop();
    // A message can set the mood, and is not among the record's events.
    let mood_changed = task.last_messages.values().copied().fold(changes.flags, u32::max);
    let mood = if_new(mood_changed, mood.map(|item| item.named("customer's mood")).collect());
    let watch_out = if_new(changes.flags, flags.collect()).into_iter().chain(mood);
    use Rank::*;
    let all: [(Rank, &str, &str, Vec<Item>); _] = [
        (Always, "flags", "Flagged for you", if_new(changes.flags, own_flags.into_iter().map(flag).collect())),
        (Always, "escalation", "Why it is escalated", if_new(changes.pause, escalation.collect())),
        (Always, "goal", "Goal", text(Some(&task.goal))),
        (Always, "hop_goal", "Goal of this hop", text(task.current_hop_goal())),
        (Always, "next_required", "Required next", text(task.current_next_required())),
        (Always, "acceptance", "Acceptance criteria", entries(Kind::Criterion, |_| true)),
        (Always, "required_jobs", "CI jobs that must pass", if_new(changes.terms, required_jobs(source))),
        (Always, "question", "Open question", pause(State::NeedsInfo).collect()),
        (Always, "block", "Blocked by", pause(State::Blocked).collect()),
        (Always, "newest_answer", "Newest answer", newest_answer.into_iter().collect()),
        (Always, "failed_retest", "Last failed retest", failed_retest.into_iter().collect()),
        (First, "withdrawn", "No longer in the record", withdrawn(source)),
        (First, "result", "Latest result", result(source)),
        (First, "failing_tests", "Failing in CI", failing_tests(source)),
        (First, "linked", "Linked tasks", linked(source)),
        (First, "children", "Children", children(source)),
        (First, "key_facts", "Key facts", entries(Kind::Fact, |entry| entry.key.is_some())),
        (Rest, "known_facts", "Facts", entries(Kind::Fact, |entry| entry.key.is_none())),
        (First, "decisions", "Decisions", entries(Kind::Decision, |_| true)),
        (First, "rejected_paths", "Rejected paths: do not try these again", entries(Kind::RejectedPath, |_| true)),
        (First, "actions", "Outside actions: do not repeat these", actions(source)),
        (Rest, "answers", "Questions already asked", answers),
        (Rest, "hypotheses", "Hypotheses: unverified", entries(Kind::Hypothesis, |_| true)),
        (Rest, "open_questions", "Still unknown", entries(Kind::Question, |_| true)),
        (Rest, "artifacts", "Artifacts", entries(Kind::Artifact, |_| true)),
        (Rest, "handoffs", "Handoffs", handoffs(source)),
        (Rest, "remarks", "Notes on releasing and resuming", remarks.collect()),
        (Rest, "locks", "Locks held", if_new(changes.locks, locks.collect())),
        (Rest, "attention", "Watch out", watch_out.collect()),
    ];
    all.into_iter()
        .map(|(rank, name, title, items)| (rank, Section { name: name.into(), title: title.into(), items }))
        .collect()
}

/// Entries that the caller had at `since`, and must now forget. Only their ids: the text stays out.
fn withdrawn(Source { record, since, .. }: Source) -> Vec<Item> {
    let known = record.entries.iter().filter(|filed| filed.seq <= since);
    let gone = known.filter_map(|filed| Some((filed, filed.retired.filter(|(seq, _)| *seq > since)?.1)));
    gone.map(|(filed, how)| Item::saying(how.to_string()).named(&filed.entry.id)).collect()
}

fn required_jobs(Source { task, team, .. }: Source) -> Vec<Item> {
    let worker = task.offer.as_ref().map_or(&task.owner, |offer| &offer.to_role);
    let jobs = task.terms.required_jobs.as_ref().unwrap_or(&team.role(worker).required_jobs);
    if jobs.is_empty() { vec![] } else { vec![Item::saying(jobs.join(", "))] }
}

impl Source<'_> {
    /// For what has a time and no `seq`.
    fn may_be_new(&self, at: Time) -> bool {
        at >= self.record.changes.time_of(self.since)
    }

    fn has_news_from_ci(&self) -> bool {
        let Evidence { reports, deployments, merges } = self.evidence;
        let times = reports.iter().map(|report| report.at).chain(deployments.iter().map(|deployed| deployed.at));
        times.chain(merges.iter().map(|merge| merge.at)).any(|at| self.may_be_new(at))
    }
}

fn linked(source: Source) -> Vec<Item> {
    let terms = &source.task.terms;
    let links = (terms.parent.iter().map(|id| ("its parent", id)))
        .chain(terms.follows.iter().map(|id| ("it follows this one", id)))
        .chain(terms.depends_on.iter().map(|id| ("it depends on this one", id)));
    let are_new = source.record.changes.terms > source.since;
    let item = |(link, id): (&str, &TaskId)| {
        let Some(other) = source.linked.iter().find(|other| other.id == *id) else {
            return are_new.then(|| Item::saying("A task that your role takes no part in.").with("link", Some(link)));
        };
        let item = Item::saying(excerpt(&other.goal)).named(id.as_str()).with("link", Some(link));
        let commits = other.result.iter().flat_map(|result| &result.artifacts).filter(|artifact| artifact.is(COMMIT));
        let commits: Vec<_> = commits.map(|artifact| artifact.reference.clone()).collect();
        (are_new || source.may_be_new(other.updated_at))
            .then(|| item.with("state", Some(other.state())).listing("result", &commits))
    };
    links.filter_map(item).collect()
}

fn result(source: Source) -> Vec<Item> {
    let Source { task, record, evidence, since, .. } = source;
    let is_new = record.changes.result > since || source.has_news_from_ci();
    let Some(result) = task.result.as_ref().filter(|_| is_new) else { return vec![] };
    let commits = result.commits();
    let item =
        Item::saying(result.summary.as_deref().unwrap_or("No summary.")).by(&result.submitted_by).with_result(result);
    let merges: Vec<_> = evidence.merges_of(&commits).map(|merge| merge.successor.clone()).collect();
    let item = item.listing("merged as", &merges).with("tests", evidence.assess(result).explained());
    let deployments = evidence.live_deployments(&commits);
    vec![deployments.fold(item, |item, deployed| item.with("deployed at", Some(&deployed.reference)))]
}

fn failing_tests(source: Source) -> Vec<Item> {
    let Source { task, record, evidence, since, .. } = source;
    let has_new_commit =
        record.changes.result > since || record.live().any(|filed| filed.seq > since && filed.entry.commit().is_some());
    if !(has_new_commit || source.has_news_from_ci()) {
        return vec![];
    }
    let jobs = evidence.jobs(&record.commits_in_play(task));
    let items = jobs.iter().filter_map(Job::failure).flat_map(|report| {
        let job = format!("{} at {}", report.job(), report.commit);
        let tests = report.failures.iter().map(|failure| {
            Item::saying(&failure.name).with("message", Some(&failure.message).filter(|message| !message.is_empty()))
        });
        let failed = report.totals.failed + report.totals.errored;
        let total = Item::saying(format!("{failed} of {} tests failed", report.totals.tests)).named(job);
        [total.with("exit code", report.exit_code.filter(|code| *code != 0))].into_iter().chain(tests)
    });
    items.collect()
}

fn children(source: Source) -> Vec<Item> {
    let Source { children, caller, .. } = source;
    if !children.iter().any(|child| source.may_be_new(child.updated_at)) {
        return vec![];
    }
    let item = |child: &Task| {
        let item = Item::saying(child.goal.clone())
            .named(child.id.as_str())
            .by(&child.owner)
            .with("state", Some(child.state()));
        child.result.iter().fold(item, |item, result| item.with("result", result.summary.as_ref()).with_result(result))
    };
    let (visible, hidden): (Vec<_>, Vec<_>) = children.iter().partition(|child| caller.visibility.admits(child));
    // They hold up `submit-result`, so their number is told, and nothing else.
    let open = hidden.iter().filter(|child| !child.has_ended()).count();
    let unseen =
        format!("{} that your role takes no part in, {open} of them open. Ask their creator or a human.", hidden.len());
    visible.into_iter().map(item).chain((!hidden.is_empty()).then(|| Item::saying(unseen))).collect()
}

fn actions(Source { record, since, .. }: Source) -> Vec<Item> {
    let items = record.actions.iter().filter(|action| action.seq > since).map(|action| {
        let outcome = match action.outcome {
            Outcome::Done => "done",
            Outcome::Failed => "failed, so it may be tried again",
            Outcome::Unknown => "unknown: find out whether it happened",
        };
        let item = Item::saying(&action.description).named(&action.key).by(&action.begun_by);
        item.with("outcome", Some(outcome)).with("detail", action.detail.as_ref())
    });
    items.collect()
}

fn answers(Source { task, record, since, .. }: Source) -> Vec<Item> {
    let still_open = task.pause.as_ref().is_some_and(|pause| pause.state == State::NeedsInfo);
    let settled = &record.exchanges[..record.exchanges.len().saturating_sub(still_open.into())];
    let items = settled.iter().filter(|exchange| exchange.seq > since).map(|exchange| {
        let item = Item::saying(&exchange.question).by(&exchange.asked_by);
        let unanswered = exchange.answered_by.is_none().then_some("none was given");
        item.with("answer", exchange.answer.as_deref().or(unanswered)).with("answered in", exchange.already_in.as_ref())
    });
    items.collect()
}

fn handoffs(Source { record, since, .. }: Source) -> Vec<Item> {
    let told = record
        .handoffs
        .iter()
        .filter(|handoff| handoff.changed_seq > since && handoff.status != HandoffStatus::Offered);
    let items = told.map(|handoff| {
        let item = Item::saying(format!("{} to {}: {}", handoff.from_role, handoff.to_role, handoff.status));
        item.with("why", handoff.outcome_reason.as_ref()).listing("missing", &handoff.missing)
    });
    items.collect()
}
