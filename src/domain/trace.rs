//! A task as one trace. Its spans last for hours and cross replicas, so they are made from its history, with ids that
//! are the same each time. They hold ids, role names, hashes and numbers, and nothing that a user wrote as prose.

use super::Time;
use super::event::{Change, Event};
use super::evidence::{Evidence, Verdict, same_commit};
use super::names::{RoleName, TaskId};
use super::task::{State, Task, Turn};
use chrono::TimeDelta;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub type SpanId = [u8; 8];

/// With the time, since two ledgers may each have a task of this id.
pub fn trace_id(task_id: &TaskId, created_at: Time) -> [u8; 16] {
    digest(&format!("{task_id} {}", created_at.timestamp_micros()))
}

fn digest<const N: usize>(text: &str) -> [u8; N] {
    *Sha256::digest(text).first_chunk().expect("SHA-256 has 32 bytes")
}

#[derive(Debug, Clone)]
pub struct Span {
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub name: String,
    pub start: Time,
    pub end: Time,
    pub failed: bool,
    /// Text, numbers and flags, by name. One that is null does not apply.
    pub attributes: Vec<(&'static str, Value)>,
    /// The `traceparent` of each call that had a part in it.
    pub links: Vec<String>,
    /// The event that completed it.
    pub seq: u32,
    /// The report or the deployment that it shows, which may have come long after that event.
    pub evidence_id: Option<String>,
}

impl Span {
    fn with(mut self, name: &'static str, value: impl serde::Serialize) -> Span {
        self.attributes.push((name, json!(value)));
        self
    }

    fn link(&mut self, traceparent: &Option<String>) {
        // As many as OpenTelemetry keeps by default.
        if let Some(traceparent) = traceparent.as_ref().filter(|_| self.links.len() < 128) {
            super::push_new(&mut self.links, traceparent);
        }
    }

    fn ended_by(mut self, event: &Event) -> Span {
        self.link(&event.traceparent);
        Span { end: event.at, seq: event.seq, ..self }
    }
}

/// Names the task's own span, in the W3C header's form.
pub fn traceparent(task: &Task) -> String {
    let trace = hex::encode(trace_id(&task.id, task.created_at));
    let root: SpanId = digest(&format!("{trace} task"));
    format!("00-{trace}-{}-01", hex::encode(root))
}

/// The spans that have ended. The task's own, which is the root, ends last.
pub fn spans(events: &[Event], evidence: &Evidence) -> Vec<Span> {
    let Some(first) = events.first() else { return vec![] };
    let mut tracer = Tracer {
        task: Task::default(),
        trace: hex::encode(trace_id(&first.task_id, first.at)),
        root: None,
        stint: None,
        wait: None,
        commits: vec![],
        ended: vec![],
    };
    tracer.root = Some(tracer.begin("task", "task".into(), first));
    events.iter().for_each(|event| tracer.take(event));
    for (commit, span) in std::mem::take(&mut tracer.commits) {
        tracer.add_evidence(&commit, &span, evidence);
        tracer.ended.push(span);
    }
    tracer.ended
}

struct Tracer {
    task: Task,
    trace: String,
    root: Option<Span>,
    stint: Option<Span>,
    wait: Option<Span>,
    commits: Vec<(String, Span)>,
    ended: Vec<Span>,
}

impl Tracer {
    fn span_id(&self, key: &str) -> SpanId {
        digest(&format!("{} {key}", self.trace))
    }

    /// A span that begins with `event`, inside the stint if one is under way. `kind` tells it from others that do.
    fn begin(&self, kind: &str, name: String, event: &Event) -> Span {
        let is_root = event.seq == 1 && kind == "task";
        Span {
            id: if is_root { self.span_id("task") } else { self.span_id(&format!("{kind} {}", event.seq)) },
            parent: (!is_root).then(|| self.stint.as_ref().map_or(self.span_id("task"), |stint| stint.id)),
            name,
            start: event.at,
            end: event.at,
            failed: false,
            attributes: vec![("taskledger.task.id", json!(event.task_id))],
            links: event.traceparent.iter().cloned().collect(),
            seq: event.seq,
            evidence_id: None,
        }
    }

    fn waiting_for(&self) -> Option<(Turn, RoleName, Time)> {
        let (turn, role) = self.task.turn().filter(|(turn, _)| *turn != Turn::Work)?;
        Some((turn, role.clone(), self.task.clocks.waiting_since))
    }

    fn take(&mut self, event: &Event) {
        let awaited = self.waiting_for();
        let was_open = self.task.phase == State::Open;
        self.task.apply(event);
        let wait_has_changed = awaited != self.waiting_for();
        let begins_stint = matches!(event.change, Change::Accepted { .. })
            || (was_open && matches!(event.change, Change::Started { .. }));
        let ends_stint = begins_stint || self.task.has_ended() || matches!(event.change, Change::Reassigned { .. });

        if let Some(wait) = self.wait.take_if(|_| wait_has_changed) {
            let failed = matches!(event.change, Change::RetestFailed { .. } | Change::CiFailed { .. });
            let wait = Span { failed, ..wait }.with("taskledger.ended_by", event.change.name()).ended_by(event);
            // An offer that comes with the creation was never waited for.
            self.ended.extend((wait.end > wait.start).then_some(wait));
        }
        if let Some(stint) = self.stint.take_if(|_| ends_stint) {
            self.ended.push(stint.with("taskledger.ended_by", event.change.name()).ended_by(event));
        }
        if begins_stint {
            let stint = self.begin("stint", format!("stint {}", event.actor), event);
            self.stint = Some(stint.with("taskledger.role", &event.actor));
        }
        if let Some((turn, role, _)) = self.waiting_for().filter(|_| wait_has_changed) {
            self.wait = Some(self.begin("wait", format!("wait {turn}"), event).with("taskledger.role", role));
        }
        if let Some(span) = self.stint.as_mut().or(self.root.as_mut()) {
            span.link(&event.traceparent);
        }
        self.add_run(event);
        self.add_commits(event);
        if let Some(root) = self.root.take_if(|_| self.task.has_ended()) {
            let root = root.with("taskledger.state", self.task.phase).with("taskledger.role", &self.task.creator);
            self.ended.push(root.ended_by(event));
        }
    }

    fn add_run(&mut self, event: &Event) {
        let Change::UsageReported(spending) = &event.change else { return };
        let took = TimeDelta::milliseconds((spending.seconds.unwrap_or(0.0) * 1e3) as i64);
        let run = Span {
            start: event.at - took,
            failed: spending.exit_code.is_some_and(|code| code != 0),
            ..self.begin("run", "agent run".into(), event)
        };
        self.ended.push(
            run.with("taskledger.role", &event.actor)
                .with("taskledger.tokens", spending.usage.tokens)
                .with("taskledger.cost", spending.usage.cost)
                .with("process.exit.code", spending.exit_code),
        );
    }

    fn add_commits(&mut self, event: &Event) {
        for commit in event.commits() {
            if !self.commits.iter().any(|(known, _)| same_commit(known, &commit)) {
                let span = self.begin(&commit, "commit".into(), event).with("vcs.ref.head.revision", &commit);
                self.commits.push((commit, span));
            }
        }
    }

    fn add_evidence(&mut self, commit: &String, of_commit: &Span, evidence: &Evidence) {
        let instant = |id: &String, name: &str, at: Time, traceparent: &Option<String>| Span {
            id: self.span_id(id),
            parent: Some(of_commit.id),
            name: name.into(),
            start: at,
            end: at,
            links: traceparent.iter().cloned().collect(),
            evidence_id: Some(id.clone()),
            ..of_commit.clone()
        };
        let ended = evidence.reports_of(std::slice::from_ref(commit)).filter(|report| !report.is_open());
        let reports = ended.map(|report| {
            Span {
                start: report.started_at.unwrap_or(report.at),
                failed: report.verdict == Verdict::Fail,
                ..instant(&report.id, "ci report", report.at, &report.traceparent)
            }
            .with("taskledger.report.id", &report.id)
            .with("taskledger.report.verdict", report.verdict)
            .with("taskledger.report.tests", report.totals.tests)
            .with("taskledger.report.failed", report.totals.failed + report.totals.errored)
        });
        let deployments = evidence.deployments_of(std::slice::from_ref(commit)).map(|deployed| {
            instant(&deployed.id, "deployment", deployed.at, &deployed.traceparent).with("deployment.id", &deployed.id)
        });
        let spans: Vec<_> = reports.chain(deployments).collect();
        self.ended.extend(spans);
    }
}
